"""Installations on a real cluster: rights, watches, immutable fields and garbage collection."""

import json

import pytest

from controllers.common.kinds import SERVICE
from controllers.whisk.kinds import CLUSTER_ISSUER, MIDDLEWARE, OLD_MIDDLEWARE
from kubewright.cache.origin import WRITTEN_ON
from kubewright.testing import condition, eventually
from kubewright.testing.backup import restore
from tests.kinds.whisk import support
from tests.kinds.whisk.support import (
    EKS,
    ISSUER,
    KIND,
    NAME,
    TLS,
    Installation,
    action_pod,
    container,
    controllers,
    everything,
    lean,
    only,
    reference,
    states,
)

pytestmark = controllers


def test_an_installation_with_tls_from_creation_to_deletion(
    platform, cert_manager, whisk, kube, manager, node
):
    platform(EKS)
    kube.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config", "annotations": {"own": "1"}}}
    )
    kube.create(reference("eks-whisk", components={"etcd": True}, ectd={"replicas": 3, "volume-size": 7}))
    assert kube.warnings == ["spec.ectd is a misspelling of spec.etcd; both are read"]
    made = whisk.wait()
    assert kube.find(CLUSTER_ISSUER, ISSUER)
    assert kube.get("Pod", "nuvolaris-postgres-1-0")["metadata"]["labels"]["replicationRole"] == "primary"
    etcd = [each for each in kube.list("PersistentVolumeClaim") if "etcd" in each["metadata"]["name"]]
    assert [each["spec"]["resources"]["requests"]["storage"] for each in etcd] == ["7Gi"] * 3

    # No password is anywhere but in Secrets and the published annotations.
    kinds = ("StatefulSet", "Deployment", "Job", "CronJob", "Pod", "Event")
    visible = [kube.list(kind) for kind in kinds] + [each.get("data") for each in kube.list("ConfigMap")]
    text = json.dumps([visible, made["status"]])
    assert not [each for each in ("some_passw0rd", "s0meP@ass3", "s0meP%40ass3", "0therPa55") if each in text]

    # A new host moves everything together.
    static = kube.get("Pod", "nuvolaris-static-0")["metadata"]["uid"]
    whisk.edit(nuvolaris={"apihost": "api.example.test"})
    assert set(whisk.hosts.values()) == {"api.example.test", "www.api.example.test"}
    assert whisk.published["apihost"] == "https://api.example.test"
    assert kube.get("Pod", "nuvolaris-static-0")["metadata"]["uid"] == static

    # Deletion needs no service to be up, and no memory of the above.
    kube.create(action_pod())
    generated = whisk.secret("whisk-credentials"), whisk.secret("nuvolaris-etcd-jwt-token")
    claims = whisk.names("PersistentVolumeClaim")
    node.fail(kube.namespace, "couchdb-0")
    manager.restart()
    kube.delete("Whisk", NAME, wait=True)
    eventually(
        lambda: not (kube.list("Ingress") or kube.list("StatefulSet") or kube.find("Pod", "action")), 90
    )
    assert not kube.find(CLUSTER_ISSUER, ISSUER)
    assert whisk.names("PersistentVolumeClaim") == claims
    assert kube.get("ConfigMap", "config")["metadata"]["annotations"] == {"own": "1"}
    assert (whisk.secret("whisk-credentials"), whisk.secret("nuvolaris-etcd-jwt-token")) == generated


def test_edits_drift_and_switches_touch_only_what_they_concern(platform, whisk, kube, manager):
    platform()
    whisk.create(lean())
    templates, published = whisk.templates, whisk.published

    columns = kube.get("CustomResourceDefinition", "whisks.nuvolaris.org")["spec"]["versions"][0]
    for column in columns["additionalPrinterColumns"][1:]:
        key = column["jsonPath"].rpartition(".")[2]
        assert whisk.states[key] == ("on" if lean()["spec"]["components"].get(key) else "off")

    # Drift is repaired.
    kube.delete("Service", "controller")
    kube.patch("ConfigMap", "config", {"metadata": {"annotations": {"apihost": None}}})
    kube.wait_exists("Service", "controller")
    eventually(lambda: whisk.published == published)
    manager.assert_quiet()

    # A component comes back with its data.
    claim = kube.get("PersistentVolumeClaim", "redis-pvc-redis-0")["metadata"]["uid"]
    assert states(redis="off")(whisk.edit(components={"redis": False}))
    assert not kube.find("StatefulSet", "redis")
    assert not kube.find("Service", "redis")
    assert whisk.published == {key: value for key, value in published.items() if not key.startswith("redis_")}
    whisk.edit(components={"redis": True})
    assert kube.get("PersistentVolumeClaim", "redis-pvc-redis-0")["metadata"]["uid"] == claim
    assert whisk.published == published

    # Claims grow, though the templates of a StatefulSet cannot change.
    whisk.edit(couchdb={"volume-size": 12}, seaweedfs={"volume-size": 11})
    sizes = {
        each["metadata"]["name"]: each["spec"]["resources"] for each in kube.list("PersistentVolumeClaim")
    }
    assert sizes["couchdb-pvc-couchdb-0"]["requests"] == {"storage": "12Gi"}
    assert sizes["seaweedfs-pvc"]["requests"] == {"storage": "11Gi"}
    assert whisk.templates["couchdb"] == templates["couchdb"]

    # The controller follows the manifest of runtimes, but only a valid one.
    before = whisk.templates["controller"]
    kube.patch("ConfigMap", "openwhisk-runtimes", {"data": {"runtimes.json": "{"}})
    whisk.wait(states(openwhisk="error", controller="Degraded"))
    assert whisk.templates["controller"] == before

    kinds = [{"kind": "lua:5", "default": True, "image": {"prefix": "apache", "name": "lua", "tag": "5"}}]
    kube.patch(
        "ConfigMap",
        "openwhisk-runtimes",
        {"data": {"runtimes.json": json.dumps({"runtimes": {"lua": kinds}})}},
    )
    whisk.wait()
    assert container(kube.get("Job", "preload-runtimes"))["image"] == "apache/lua:5"
    assert whisk.templates["controller"] != before


def test_redis_keeps_its_claim_when_it_cannot_grow_and_when_persistence_ends(platform, whisk, kube, manager):
    platform(KIND, expands=False)
    whisk.create(only("redis", redis=lean()["spec"]["redis"]))

    # Node ports can be declined once they are open.
    assert kube.get("Service", "redis")["spec"]["type"] == "NodePort"
    kube.patch("Whisk", NAME, {"metadata": {"annotations": {"whisks.nuvolaris.org/node-ports": "false"}}})
    kube.wait("Service", "redis", lambda obj: obj["spec"]["type"] == "ClusterIP")

    # A class that cannot expand holds up no component.
    refused = whisk.edit(states(redis="on", controller="Degraded"), redis={"volume-size": 2})
    assert condition(refused)["message"].startswith("volumes: ")

    whisk.edit(redis={"persistence-enabled": False})
    assert "volumeClaimTemplates" not in kube.get("StatefulSet", "redis")["spec"]
    assert kube.find("PersistentVolumeClaim", "redis-pvc-redis-0")


def test_an_address_wakes_the_whisk_and_it_may_write_each_kind_of_route(
    install_crd, whisk, kube, manager, node
):
    install_crd(support.OLD_MIDDLEWARE_CRD, support.ROUTE_CRD)
    node.hold(kube.namespace, "balancer")
    kube.create(SERVICE.new("balancer", spec={"type": "LoadBalancer", "ports": [{"port": 80}]}))
    general = {"password": "login", "ingresslb": f"{kube.namespace}/balancer", "ingressclass": "traefik"}
    whisk.create(
        only("seaweedfs", "static", nuvolaris=general), states(static="on", controller="Progressing")
    )

    address = {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}
    kube.patch("Service", "balancer", {"status": address}, status=True)
    assert whisk.wait()["status"]["detected"]["apihost"] == "http://203.0.113.7.nip.io"
    assert kube.list(OLD_MIDDLEWARE)

    install_crd(support.MIDDLEWARE_CRD)
    manager.restart()
    eventually(lambda: kube.list(MIDDLEWARE))

    whisk.edit(nuvolaris={"kube": "openshift"})
    assert kube.list("Route")


def test_the_issuer_is_shared_and_goes_with_its_last_user(cert_manager, whisk, kube, cluster, manager):
    whisk.create(only("tls", tls=TLS))
    other = Installation(cluster.new_namespace(f"{kube.namespace}-later"))
    other.create(only("tls", tls=TLS | {"acme-registered-email": "later@example.com"}))
    manager.assert_quiet()
    assert kube.get(CLUSTER_ISSUER, ISSUER)["spec"]["acme"]["email"] == "admin@example.com"
    whisk.edit(components={"tls": False})
    kube.wait(CLUSTER_ISSUER, ISSUER, lambda obj: obj["spec"]["acme"]["email"] == "later@example.com")
    other.kube.delete("Whisk", NAME, wait=True)
    assert not kube.find(CLUSTER_ISSUER, ISSUER)


def test_a_warning_would_be_noticed(whisk, manager, api_warnings):
    amounts = {"cpu-req": "1", "cpu-lim": "1", "mem-req": "100m", "mem-lim": "1G"}
    whisk.create(only("couchdb", configs={"couchdb": {"resources": amounts}}))
    assert "fractional byte value" in api_warnings.pop()


@pytest.mark.long
def test_each_child_of_a_lean_installation_comes_back_when_deleted(whisk, manager):
    manager.assert_stable(whisk.create(lean()))


@pytest.mark.long
def test_a_distributed_installation_comes_to_rest(platform, whisk, kube, manager):
    platform(KIND)
    made = whisk.create(reference("kind-whisk-full"))
    assert kube.list("Pod", "name=nuvolaris-milvus")
    assert [each["reason"] for each in eventually(lambda: kube.events(made))] == ["NoMilvusPulsar"]
    generated = whisk.secret("nuvolaris-milvus"), whisk.published["milvus_token"]
    manager.assert_quiet()
    assert (whisk.secret("nuvolaris-milvus"), whisk.published["milvus_token"]) == generated


def test_a_lean_installation_survives_a_crash_at_any_write(sweep):
    obj = lean(components={"redis": False, "seaweedfs": False, "static": False})
    sweep(obj, edit={"spec": {"components": {"redis": True}}}, timeout=120)


def test_replacing_the_store_survives_a_crash_at_any_write(sweep):
    obj = only("seaweedfs", nuvolaris=lean()["spec"]["nuvolaris"])
    sweep(obj, edit={"spec": {"components": {"seaweedfs": False, "minio": True}}}, timeout=120)


# A Job is one run of a set-up. It must run again for a restored claim, which may have come back empty, and
# for the addresses of another namespace. Its template cannot change, so it is replaced.
SET_UP_JOBS = ["Job/*-init"]


def test_life_cycle_sweep(life_cycle):
    edit = {"spec": {"components": {"redis": False}}}
    life_cycle(lean(), edit=edit, derived=SET_UP_JOBS, timeout=120)


@pytest.mark.long
def test_life_cycle_sweep_with_every_component(cert_manager, life_cycle):
    life_cycle(everything(components={"tls": True}, tls=TLS), derived=SET_UP_JOBS, timeout=120)


def test_an_orphan_deletion_leaves_action_pods_and_what_is_published(whisk, kube, manager):
    whisk.create(lean(components={"redis": False, "seaweedfs": False, "static": False}))
    kube.create(action_pod())
    published = whisk.published
    kube.delete("Whisk", NAME, wait=True, propagationPolicy="Orphan")
    assert "deletionTimestamp" not in kube.get("Pod", "action")["metadata"]
    assert whisk.published == published


def test_no_job_runs_twice_because_its_claim_is_seen_late(cluster, whisk, manager):
    obj = lean(components={"redis": False, "seaweedfs": False, "static": False})
    whisk.create(obj)  # which starts the watch of claims
    with manager.proxy.freeze_watches(resource="persistentvolumeclaims"):
        Installation(cluster.new_namespace()).create(obj)
    manager.settle()
    assert [str(write) for write in manager.proxy.writes if write.verb == "delete"] == []


def test_a_backup_of_format_1_is_taken_up_in_another_namespace(cluster, whisk, kube, manager):
    original = whisk.create(lean(components={"redis": False, "seaweedfs": False, "static": False}))
    account = "nuvolaris-openwhisk-core"
    backup = [kube.get(kind, account) for kind in ("ServiceAccount", "Role", "RoleBinding")]
    backup += [kube.get("ConfigMap", name) for name in ("config", "openwhisk-runtimes")]
    for obj in backup:
        del obj["metadata"]["annotations"][WRITTEN_ON]
    original["metadata"].pop("annotations")

    there = cluster.new_namespace()
    restore(there, [*backup, original], namespaces={kube.namespace: there.namespace}, managed_fields=False)
    children = manager.children(Installation(there).wait())
    names = {(obj["kind"], obj["metadata"]["name"]) for obj in children}
    assert names >= {(obj["kind"], obj["metadata"]["name"]) for obj in backup}
    assert there.get("RoleBinding", account)["subjects"][0]["namespace"] == there.namespace
