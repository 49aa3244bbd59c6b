import json

import pytest

from kubewright import Kind
from kubewright.testing import condition, eventually
from tests.support import fields, open_crd, owned_by, pod_spec, refusal, shared

pytestmark = pytest.mark.controllers("nfsprovisioner")
KIND, SERVER, RUNNER = "NFSProvisioner", "nfs-provisioner", "nfs-provisioner-runner"
CLAIM, CLASS = Kind("v1", "PersistentVolumeClaim"), Kind("storage.k8s.io/v1", "StorageClass")


def nfs(name="main", **spec):
    return Kind("cache.jhouse.com/v1alpha1", KIND).new(name, spec=spec)


def claim(name, size="1Gi"):
    return CLAIM.new(
        name, spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    )


def in_phase(kube, phase, name="main"):
    def reached(obj):
        return (obj["status"]["phase"], obj["status"]["observedGeneration"]) == (
            phase,
            obj["metadata"]["generation"],
        )

    return kube.wait(KIND, name, reached)


def row(obj):
    return [
        (condition(obj, type)["status"], condition(obj, type)["reason"])
        for type in ("Ready", "Progressing", "Degraded")
    ]


def server(kube):
    return pod_spec(kube.get("Deployment", SERVER))


def subjects(kube):
    return {
        each.get("namespace", each["name"]) for each in kube.get("ClusterRoleBinding", RUNNER)["subjects"]
    }


def requested(kube):
    return kube.get(CLAIM, "nfs-server")["spec"]["resources"]["requests"]["storage"]


@pytest.fixture
def leftovers(cluster):
    """Cluster-scoped objects that a test makes itself."""
    made = []
    yield made
    cluster.purge(made)


def test_a_created_claim_gives_nine_objects_and_then_ready(kube, manager, node, namespace):
    node.hold(namespace, "nfs-provisioner-*")
    made = kube.create(nfs(scForNFSPvc="local-sc", storageSize="1G"))
    starting = kube.wait(KIND, "main", lambda obj: condition(obj)["reason"] == "DeploymentUnavailable")
    assert starting["status"]["phase"] == "Progressing"
    assert row(starting)[1:] == [("True", "Reconciling"), ("False", "ReconciliationSucceeded")]
    assert starting["metadata"]["finalizers"] == ["nfsprovisioner.finalizers.jhouse.io"]
    assert len(manager.children(made)) == 9
    assert (
        len(kube.get("Service", SERVER)["spec"]["ports"]) == len(server(kube)["containers"][0]["ports"]) == 12
    )
    assert "nodeSelector" not in server(kube)
    assert (kube.get(CLAIM, "nfs-server")["spec"]["storageClassName"], requested(kube)) == ("local-sc", "1G")
    assert kube.get(CLASS, "nfs")["mountOptions"] == ["vers=4.1"]

    node.release(namespace)
    ready = in_phase(kube, "Ready")
    assert row(ready) == [
        ("True", "ReconciliationSucceeded"),
        ("False", "ReconcileIdle"),
        ("False", "ReconciliationSucceeded"),
    ]
    assert (condition(ready, "Available")["status"], ready["status"]["nodes"]) == ("True", ["simulated"])
    assert not [write for write in manager.proxy.writes if write.resource == "securitycontextconstraints"]
    manager.assert_stable(made)


def test_defaults_are_never_stored(kube, manager):
    kube.create(nfs())
    assert in_phase(kube, "Ready")["spec"] == {}
    assert requested(kube) == "10Gi"
    assert "storageClassName" not in kube.get(CLAIM, "nfs-server")["spec"]
    assert server(kube)["containers"][0]["image"].endswith(":v4.0.8")
    assert kube.get(CLASS, "nfs")["provisioner"] == "example.com/nfs"


def test_host_path(kube, manager):
    kube.create(nfs(hostPathDir="/srv/nfs"))
    in_phase(kube, "Ready")
    assert not kube.list(CLAIM)
    assert server(kube)["volumes"][0]["hostPath"] == {"path": "/srv/nfs", "type": "Directory"}
    assert server(kube)["nodeSelector"] == {"app": "nfs-provisioner"}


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


@pytest.mark.parametrize(
    ("spec", "paths"),
    [
        (
            {"hostPathDir": "/srv", "pvc": "data", "storageSize": "lots"},
            ["hostPathDir", "pvc", "storageSize"],
        ),
        ({"storageSize": "0", "scForNFS": "Not_A_Name"}, ["storageSize", "scForNFS"]),
        ({"hostPathDir": "/srv/../etc", "nodeSelector": {"a b": "c"}}, ["hostPathDir", "nodeSelector[a b]"]),
        ({"hostPathDir": "//"}, ["hostPathDir"]),
        ({"scForNFSPvc": "nfs"}, ["scForNFSPvc"]),
        (
            {"nfsImageConfiguration": {"image": "two words", "imagePullPolicy": "Often"}},
            ["nfsImageConfiguration.image", "nfsImageConfiguration.imagePullPolicy"],
        ),
    ],
)
def test_admission_names_every_fault(kube, spec, paths):
    assert fields(refusal(kube.create, nfs(**spec))) == [f"spec.{path}" for path in paths]


def test_admission_allows_tag_with_digest_and_confines_host_paths(kube, monkeypatch):
    image = {"image": "host.example:5000/a/b:v1@sha256:" + "0" * 64}
    kube.create(nfs(nfsImageConfiguration=image, nodeSelector={"a": "b"}), dryRun="All")
    assert "nodeSelector" in kube.warnings[0]
    monkeypatch.setenv("NFS_ALLOWED_HOST_PATHS", "/srv/nfs:/data")
    kube.create(nfs(hostPathDir="/srv/nfs/one"), dryRun="All")
    assert fields(refusal(kube.create, nfs(hostPathDir="/srv/nfs-other"))) == ["spec.hostPathDir"]


def test_without_webhooks_an_invalid_object_fails_and_can_be_deleted(cluster, manager):
    kube = cluster.new_namespace(webhooks=False)
    made = kube.create(nfs(storageSize="lots"))
    failed = in_phase(kube, "Failed")
    assert row(failed) == [
        ("False", "ValidationError"),
        ("False", "ReconcileIdle"),
        ("True", "ValidationError"),
    ]
    assert "spec.storageSize" in failed["status"]["error"]
    assert not manager.children(made)
    kube.delete(KIND, "main", wait=True)


def test_edits_reach_the_server_but_its_storage_is_fixed(kube, manager):
    kube.create(nfs())
    in_phase(kube, "Ready")
    before = kube.get("Service", SERVER)
    kube.patch(KIND, "main", {"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}})
    assert in_phase(kube, "Ready")["status"]["observedGeneration"] == 2
    assert server(kube)["containers"][0]["image"] == "example.com/nfs:2"
    assert kube.get("Service", SERVER) == before
    change = {"spec": {"pvc": "other", "scForNFS": "other"}}
    assert fields(refusal(kube.patch, KIND, "main", change)) == ["spec.pvc", "spec.scForNFS"]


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


def test_a_foreign_subject_keeps_the_binding(kube, manager, leftovers):
    kube.create(nfs())
    in_phase(kube, "Ready")
    guest = [{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "guest"}}]
    leftovers += [kube.patch("ClusterRoleBinding", RUNNER, guest), kube.get("ClusterRole", RUNNER)]
    manager.settle()
    assert subjects(kube) == {kube.namespace, "guest"}
    kube.delete(KIND, "main", wait=True)
    assert subjects(kube) == {"guest"}
    assert kube.find("ClusterRole", RUNNER)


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


def test_a_foreign_class_is_never_touched(kube, manager, leftovers):
    leftovers.append(foreign := kube.create(CLASS.new("nfs", provisioner="other.io/x")))
    kube.create(nfs())
    assert row(in_phase(kube, "Failed"))[2] == ("True", "ResourceError")
    kube.delete(KIND, "main", wait=True)
    assert kube.get(CLASS, "nfs") == foreign


@pytest.mark.parametrize("expandable", [True, False])
def test_the_claim_grows_but_never_shrinks(kube, manager, leftovers, expandable):
    leftovers.append(
        kube.create(CLASS.new(kube.namespace, provisioner="disks.io/x", allowVolumeExpansion=expandable))
    )
    kube.create(nfs(scForNFSPvc=kube.namespace, storageSize="1Gi"))
    in_phase(kube, "Ready")
    kube.wait(CLAIM, "nfs-server", lambda obj: obj["status"]["phase"] == "Bound")
    kube.patch(KIND, "main", {"spec": {"storageSize": "2Gi"}})
    result = in_phase(kube, "Ready" if expandable else "Failed")
    assert requested(kube) == ("2Gi" if expandable else "1Gi")
    assert condition(result, "Available")["status"] == "True"
    assert fields(refusal(kube.patch, KIND, "main", {"spec": {"storageSize": "500Mi"}})) == [
        "spec.storageSize"
    ]


def test_an_ownerless_claim_is_used_as_it_is(kube, manager):
    kube.create(claim("nfs-server"))
    kube.create(nfs(storageSize="5Gi"))
    in_phase(kube, "Ready")
    assert requested(kube) == "1Gi"
    assert not kube.get(CLAIM, "nfs-server")["metadata"].keys() & {"ownerReferences", "labels"}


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


def test_deletion_warns_of_volumes_in_use(kube, manager, leftovers):
    spec = {"storageClassName": "nfs", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"]}
    leftovers.append(
        kube.create(Kind("v1", "PersistentVolume").new("used", spec=spec | {"hostPath": {"path": "/x"}}))
    )
    leftovers[0]["metadata"]["finalizers"] = ["kubernetes.io/pv-protection"]
    made = kube.create(nfs())
    in_phase(kube, "Ready")
    kube.delete(KIND, "main", wait=True)
    eventually(lambda: any(event["message"].startswith("1 volume") for event in kube.events(made)))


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


def test_upstream_samples_through_kubectl(cluster, kube, manager):
    kube.create(claim("nfs-server"))
    for file in sorted(shared("reference/samples/nfs").iterdir()):
        result = cluster.kubectl("apply", "-n", kube.namespace, "-f", file)
        if file.name.startswith("nfs"):
            assert "pullPolicy" in result.stderr
            result = cluster.kubectl(
                "create", "-n", kube.namespace, "-f", file, "--validate=false", "-o", "json"
            )
            assert (
                json.loads(result.stdout)["spec"]["nfsImageConfiguration"]["imagePullPolicy"]
                == "IfNotPresent"
            )
        assert result.returncode == 0, result.stderr
        in_phase(kube, "Ready", "nfsprovisioner-sample")
        assert cluster.kubectl("delete", "-n", kube.namespace, "-f", file).returncode == 0
        assert not kube.find(CLASS, "nfs")


def test_crash_sweep(sweep):
    sweep(nfs(), edit={"spec": {"nfsImageConfiguration": {"image": "example.com/nfs:2"}}})
