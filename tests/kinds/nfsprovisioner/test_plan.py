"""Plans for an NFSProvisioner, checked against what the manager then does."""

import pytest

from tests.kinds.nfsprovisioner.support import KIND, RUNNER, SERVER, nfs
from tests.kinds.plans import changes, restarts
from tests.support import placed

pytestmark = [pytest.mark.long, pytest.mark.controllers("nfsprovisioner")]
OUTSIDE_THE_NAMESPACE = ["StorageClass/nfs", f"ClusterRole/{RUNNER}", f"ClusterRoleBinding/{RUNNER}"]


def test_a_server_from_creation_to_deletion(no_earlier_server, kube, manager):
    server = placed(kube, nfs())
    plan = manager.assert_planned(server)
    assert changes(plan) >= {
        f"create {name}" for name in ("PersistentVolumeClaim/nfs-server", *OUTSIDE_THE_NAMESPACE)
    }

    plan = manager.assert_planned(server, {"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}})
    assert changes(plan) == {f"update {KIND}/main", f"update Deployment/{SERVER}"}
    assert restarts(plan) == {f"Deployment/{SERVER}"}

    plan = manager.assert_planned(server, delete=True)
    assert changes(plan) >= {
        f"delete {name}" for name in ("PersistentVolumeClaim/nfs-server", *OUTSIDE_THE_NAMESPACE)
    }
