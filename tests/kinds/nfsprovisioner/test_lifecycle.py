"""The controller on a real cluster: rights, watches, garbage collection, refusals and takeover."""

import pytest

from kubewright import Kind
from kubewright.testing import condition, eventually
from kubewright.testing.backup import restore
from tests.kinds.nfsprovisioner.support import (
    CLAIM,
    CLASS,
    KIND,
    RUNNER,
    SERVER,
    claim,
    nfs,
    requested,
    row,
    server,
    subjects,
)
from tests.support import fields, open_crd, owned_by, refusal

pytestmark = [pytest.mark.controllers("nfsprovisioner"), pytest.mark.usefixtures("no_earlier_server")]


def in_phase(kube, phase, name="main"):
    def reached(obj):
        return (obj["status"]["phase"], obj["status"]["observedGeneration"]) == (
            phase,
            obj["metadata"]["generation"],
        )

    return kube.wait(KIND, name, reached)


@pytest.fixture
def leftovers(cluster):
    """Cluster-scoped objects that a test makes itself."""
    made = []
    yield made
    cluster.purge(made)


def test_a_server_from_creation_to_deletion(kube, manager, leftovers):
    made = kube.create(nfs())
    ready = in_phase(kube, "Ready")
    assert ready["spec"] == {}
    assert len(manager.children(made)) == 9
    assert condition(ready, "Available")["status"] == "True"
    kube.wait(KIND, "main", lambda obj: obj["status"]["nodes"] == ["simulated"])  # pods come by another watch
    assert not [write for write in manager.proxy.writes if write.resource == "securitycontextconstraints"]
    manager.assert_stable(made)

    # Edits reach the server, but its storage is fixed.
    before = kube.get("Service", SERVER)
    kube.patch(KIND, "main", {"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}})
    assert in_phase(kube, "Ready")["status"]["observedGeneration"] == 2
    assert server(kube)["containers"][0]["image"] == "example.com/nfs:2"
    assert kube.get("Service", SERVER) == before
    change = {"spec": {"pvc": "other", "scForNFS": "other"}}
    assert fields(refusal(kube.patch, KIND, "main", change)) == ["spec.pvc", "spec.scForNFS"]

    # Deletion warns of volumes in use.
    spec = {"storageClassName": "nfs", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"]}
    volume = kube.create(Kind("v1", "PersistentVolume").new("used", spec=spec | {"hostPath": {"path": "/x"}}))
    volume["metadata"]["finalizers"] = ["kubernetes.io/pv-protection"]
    leftovers.append(volume)
    kube.delete(KIND, "main", wait=True)
    assert not kube.find(CLASS, "nfs")
    eventually(lambda: any(event["message"].startswith("1 volume") for event in kube.events(made)))


def test_an_existing_claim_is_awaited_and_left_behind(kube, manager):
    kube.create(nfs(pvc="data"))
    assert row(in_phase(kube, "Pending"))[:2] == [("False", "ResourceError"), ("True", "Reconciling")]
    assert not kube.find("Deployment", SERVER)
    kube.create(claim("data"))
    in_phase(kube, "Ready")
    assert server(kube)["volumes"][0]["persistentVolumeClaim"] == {"claimName": "data"}
    kube.delete(KIND, "main", wait=True)
    kube.wait_gone("Deployment", SERVER)
    assert "deletionTimestamp" not in kube.get(CLAIM, "data")["metadata"]


def test_two_objects_share_the_binding_until_the_last_goes(cluster, kube, manager, install_crd):
    install_crd(
        open_crd(
            "security.openshift.io",
            "v1",
            "SecurityContextConstraints",
            "securitycontextconstraints",
            "Cluster",
        )
    )
    second = cluster.new_namespace()
    kube.create(nfs())
    in_phase(kube, "Ready")
    assert "main" in str(refusal(kube.create, nfs("another", scForNFS="nfs3")))
    assert "main" in str(refusal(second.create, nfs("other")))
    second.create(nfs("other", scForNFS="nfs2"))
    in_phase(second, "Ready", "other")
    provisioner = f"{second.namespace}.cache.jhouse.com/nfs"
    assert kube.get(CLASS, "nfs2")["provisioner"] == provisioner
    assert subjects(kube) == {kube.namespace, second.namespace}

    def users():
        return {user.split(":")[2] for user in kube.get("SecurityContextConstraints", SERVER)["users"]}

    eventually(lambda: users() == {kube.namespace, second.namespace})
    manager.assert_quiet()

    kube.delete(KIND, "main", wait=True)
    manager.settle()
    assert not kube.find(CLASS, "nfs")
    assert subjects(kube) == users() == {second.namespace}
    in_phase(second, "Ready", "other")
    assert server(second)["containers"][0]["args"] == [f"-provisioner={provisioner}"]

    second.delete(KIND, "other", wait=True)
    gone = [
        (CLASS, "nfs2"),
        ("ClusterRole", RUNNER),
        ("ClusterRoleBinding", RUNNER),
        ("SecurityContextConstraints", SERVER),
    ]
    assert not any(kube.find(*each) for each in gone)


def test_the_younger_rival_fails_and_takes_over_later(cluster, manager):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(nfs("a"))
    in_phase(kube, "Ready", "a")
    for name in "bc":
        kube.create(nfs(name))
        assert f"{kube.namespace}/a" in in_phase(kube, "Failed", name)["status"]["error"]
    kube.delete(KIND, "c", wait=True)
    assert subjects(kube) == {kube.namespace}
    kube.delete(KIND, "a", wait=True)
    in_phase(kube, "Ready", "b")


def test_a_class_that_cannot_expand_fails_the_object_but_not_the_server(kube, manager, leftovers):
    fixed = CLASS.new(kube.namespace, provisioner="disks.io/x", allowVolumeExpansion=False)
    leftovers.append(kube.create(fixed))
    kube.create(nfs(scForNFSPvc=kube.namespace, storageSize="1Gi"))
    in_phase(kube, "Ready")
    kube.wait(CLAIM, "nfs-server", lambda obj: obj["status"]["phase"] == "Bound")
    kube.patch(KIND, "main", {"spec": {"storageSize": "2Gi"}})
    failed = in_phase(kube, "Failed")
    assert requested(kube) == "1Gi"
    assert condition(failed, "Available")["status"] == "True"


def test_refused_pods_show_in_degraded(kube, manager):
    kube.patch(
        "Namespace",
        kube.namespace,
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}},
    )
    kube.create(nfs(hostPathDir="/srv/nfs"))
    degraded = kube.wait(KIND, "main", lambda obj: "PodSecurity" in condition(obj, "Degraded")["message"])
    assert (degraded["status"]["phase"], row(degraded)[2]) == ("Progressing", ("True", "ResourceError"))


def test_passing_errors_and_refusals_are_told_apart(kube, manager):
    with manager.proxy.fail(503, resource="services", verb="patch"):
        kube.create(nfs())
        assert row(in_phase(kube, "Progressing"))[2] == ("True", "TransientError")
        with manager.proxy.fail(403, resource="services", verb="patch"):
            assert row(in_phase(kube, "Failed"))[2] == ("True", "ResourceError")


def test_what_old_upstream_made_is_taken_over(kube, start_manager):
    owner = kube.create(nfs())
    labels = {"app": SERVER, "nfsprovisioner_cr": "main"}
    container = {"name": SERVER, "image": "old", "args": ["'-provisioner=example.com/nfs'"]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": RUNNER}
    gone = {"kind": "ServiceAccount", "name": SERVER, "namespace": "long-gone"}
    upstream = [
        owned_by(claim("nfs-server", "10G"), owner),
        owned_by(
            Kind("v1", "Service").new(
                SERVER, spec={"selector": labels, "ports": [{"name": "nfs", "port": 2049}]}
            ),
            owner,
        ),
        owned_by(
            Kind("apps/v1", "Deployment").new(
                SERVER, spec={"selector": {"matchLabels": labels}, "template": template}
            ),
            owner,
        ),
        CLASS.new("nfs", provisioner="example.com/nfs", parameters={"mountOptions": "vers=4.1"}),
        Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding").new(RUNNER, roleRef=role, subjects=[gone]),
    ]
    before = [kube.create(obj, fieldManager="manager") for obj in upstream]
    manager = start_manager()
    in_phase(kube, "Ready")
    after = [kube.get(obj["kind"], obj["metadata"]["name"]) for obj in before]
    assert [obj["metadata"]["uid"] for obj in after] == [obj["metadata"]["uid"] for obj in before]
    assert (requested(kube), after[1]["spec"]["clusterIP"]) == ("10G", before[1]["spec"]["clusterIP"])
    assert (after[3]["parameters"], after[3].get("mountOptions")) == ({"mountOptions": "vers=4.1"}, None)
    assert after[2]["spec"]["strategy"] == {"type": "Recreate"}
    assert subjects(kube) == {kube.namespace}
    manager.assert_quiet()


def test_crash_sweep(sweep):
    sweep(nfs(), edit={"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}})


def test_life_cycle_sweep(life_cycle):
    life_cycle(
        nfs(),
        edit={"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}},
        skip=["restore elsewhere"],  # a StorageClass has one server, so admission refuses an exact copy
    )


def test_a_copy_needs_a_class_of_its_own_and_then_answers_to_its_own_name(cluster, kube, manager):
    kube.create(nfs())
    original, there = in_phase(kube, "Ready"), cluster.new_namespace()
    children = [obj for obj in manager.children(original) if "namespace" in obj["metadata"]]
    options = {"namespaces": {kube.namespace: there.namespace}, "managed_fields": True}
    restored = restore(there, children, **options)
    assert fields(refusal(restore, there, [original], **options)) == ["spec.scForNFS"]

    restore(there, [original | {"spec": {"scForNFS": "copy"}}], **options)
    in_phase(there, "Ready")
    provisioner = f"{there.namespace}.cache.jhouse.com/nfs"
    assert kube.get(CLASS, "copy")["provisioner"] == provisioner
    assert server(there)["containers"][0]["args"] == [f"-provisioner={provisioner}"]

    kube.delete(KIND, "main", wait=True)
    manager.settle()
    taken_up = {obj["metadata"]["uid"] for obj in manager.children(in_phase(there, "Ready"))}
    assert taken_up >= {obj["metadata"]["uid"] for obj in restored}
    assert subjects(kube) == {there.namespace}
    there.delete(KIND, "main", wait=True)


def test_an_orphaned_server_keeps_its_rights_for_as_long_as_it_runs(cluster, kube, manager, leftovers):
    second = cluster.new_namespace()
    kube.create(nfs())
    in_phase(kube, "Ready")
    second.create(nfs(scForNFS="nfs2"))
    in_phase(second, "Ready")
    leftovers += [
        kube.get(CLASS, "nfs"),
        kube.get("ClusterRole", RUNNER),
        kube.get("ClusterRoleBinding", RUNNER),
    ]

    kube.delete(KIND, "main", wait=True, propagationPolicy="Orphan")
    manager.settle()
    assert subjects(kube) == {kube.namespace, second.namespace}
    kube.delete("Deployment", SERVER)
    eventually(lambda: subjects(kube) == {second.namespace})
    second.delete(KIND, "main", wait=True)
