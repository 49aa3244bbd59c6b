import pytest

from kubewright import Kind
from tests.kinds.nfsprovisioner.support import SERVER


@pytest.fixture
def no_earlier_server(cluster):
    """One that the garbage collector has yet to remove would hold the first provisioner name."""
    cluster.purge(cluster.kube.list_if_served(Kind("apps/v1", "Deployment"), labels=f"app={SERVER}"))
