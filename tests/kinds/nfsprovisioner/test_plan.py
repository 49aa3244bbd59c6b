"""Plans for an NFSProvisioner, checked against what the manager then does."""

import pytest

from controllers.common.kinds import DEPLOYMENT
from tests.kinds.nfsprovisioner.support import CLASS, KIND, RUNNER, SERVER, claim, nfs
from tests.kinds.plans import assert_takeover_planned, changes, restarts
from tests.support import owned_by, placed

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


def test_the_takeover_of_a_server(no_earlier_server, kube, manager):
    manager.kill()
    owner = kube.create(nfs())
    labels = {"app": SERVER, "nfsprovisioner_cr": "main"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": SERVER, "image": "old"}]}}
    for each in (
        owned_by(claim("nfs-server", "10G"), owner),
        owned_by(
            DEPLOYMENT.new(SERVER, spec={"selector": {"matchLabels": labels}, "template": template}), owner
        ),
        CLASS.new("nfs", provisioner="example.com/nfs"),
    ):
        kube.create(each, fieldManager="manager")

    plan = assert_takeover_planned(manager, kube, lambda: kube.wait(KIND, "main"))
    assert changes(plan) >= {"adopt PersistentVolumeClaim/nfs-server", "adopt StorageClass/nfs"}
    assert restarts(plan) == {f"Deployment/{SERVER}"}
