import pytest

from kubewright.local.cluster import LocalCluster
from tests.framework.shipping.helm import Helm


@pytest.fixture(params=[3, 4], ids="helm{}".format)
def helm(request, tmp_path):
    return Helm(tmp_path, request.param)


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    """One without CRDs or webhooks, since these tests install their own."""
    with LocalCluster(tmp_path_factory.mktemp("shipping")) as cluster:
        cluster.start_controllers()
        yield cluster
