import pytest

from tests.framework.why.asking import Why


@pytest.fixture
def why(cluster, kube):
    return Why(cluster.kubeconfig, kube.namespace)
