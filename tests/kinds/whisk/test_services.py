"""Distributed mode, the optional services, and switching them."""

import json

import pytest
import yaml

from kubewright.testing import condition, eventually
from tests.kinds.whisk import support
from tests.kinds.whisk.support import KIND, NAME, container, everything, only, reference, states
from tests.support import env, pod_spec

pytestmark = support.controllers


def test_a_warning_would_be_noticed(whisk, manager, api_warnings):
    amounts = {"cpu-req": "1", "cpu-lim": "1", "mem-req": "100m", "mem-lim": "1G"}
    whisk.create(only("couchdb", configs={"couchdb": {"resources": amounts}}))
    assert "fractional byte value" in api_warnings.pop()


def test_a_distributed_installation_starts_in_order(platform, whisk, kube, manager, node, namespace):
    platform(KIND)
    node.hold(namespace, "zookeeper-0")
    node.hold(namespace, "kafka-0")
    whisk.create(reference("kind-whisk-full"), states(couchdb="on", zookeeper="starting"))
    assert not whisk.names("StatefulSet") & {"kafka", "invoker", "controller"}
    node.release(namespace, "zookeeper-0")
    whisk.wait(states(zookeeper="on"))
    assert whisk.names("StatefulSet") & {"kafka", "invoker", "controller"} == {"kafka"}
    node.release(namespace)
    made = whisk.wait()

    invoker, etcd = kube.get("StatefulSet", "invoker"), kube.get("StatefulSet", "nuvolaris-etcd")
    assert container(invoker)["image"].endswith(":0.3.0-morpheus.22122609")
    assert env(invoker)["CONFIG_whisk_kubernetes_timeouts_run"] == "5 minute"
    assert env(invoker)["CONFIG_whisk_memory_max"] == "2048m"
    assert (etcd["spec"]["replicas"], env(etcd)["ETCD_QUOTA_BACKEND_BYTES"]) == (3, "8589934592")
    assert kube.get("PodDisruptionBudget", "nuvolaris-etcd")["spec"]["minAvailable"] == "51%"
    assert kube.list("Pod", "name=nuvolaris-milvus")
    assert [each["reason"] for each in eventually(lambda: kube.events(made))] == ["NoMilvusPulsar"]
    generated = whisk.secret("nuvolaris-milvus"), whisk.published["milvus_token"]
    manager.assert_quiet()
    assert (whisk.secret("nuvolaris-milvus"), whisk.published["milvus_token"]) == generated


def test_mongodb_brings_postgres_along(whisk, kube, manager, namespace):
    obj = reference("eks-whisk", components={"postgres": False, "tls": False}, postgres={"failover": True})
    made = whisk.create(obj)
    assert states(postgres="on")(made)
    assert kube.get("Pod", "nuvolaris-postgres-1-0")["metadata"]["labels"]["replicationRole"] == "primary"
    host = f"nuvolaris-mongodb-0.nuvolaris-mongodb-svc.{namespace}.svc.cluster.local"
    assert whisk.published["mongodb_url"].startswith(
        f"mongodb://nuvolaris:s0meP%40ass3@{host}:27017/nuvolaris?"
    )
    assert condition(made, "PostgresFailover")["status"] == "False"


def test_placement_and_the_registry(platform, whisk, kube, manager):
    platform(KIND)
    whisk.create(reference("kind-whisk"))
    couchdb = pod_spec(kube.get("StatefulSet", "couchdb"))
    wishes = couchdb["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert [each["weight"] for each in wishes] == [100, 80]
    assert [(each["key"], each["value"]) for each in couchdb["tolerations"]] == [("nuvolaris-role", "core")]
    for template in whisk.templates.values():
        (apart,) = template["spec"]["affinity"]["podAntiAffinity"][
            "requiredDuringSchedulingIgnoredDuringExecution"
        ]
        assert apart["labelSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert "affinity" not in pod_spec(kube.get("Job", "couchdb-init"))
    assert whisk.published["registry_host"] == "img.miniops.me"
    assert list(json.loads(whisk.secret("registry-pull-secret")[".dockerconfigjson"])["auths"]) == [
        "127.0.0.1:32000"
    ]
    assert "CONFIG_whisk_kubernetes_podTemplate" in env(kube.get("StatefulSet", "controller"))
    assert (
        yaml.safe_load(whisk.secret("nuvolaris-milvus")["user.yaml"])["minio"]["secretAccessKey"]
        == "8_d$8zCrl7£m"
    )


def test_the_misspelt_etcd_block_is_read(whisk, kube, manager):
    kube.create(only("etcd", ectd={"replicas": 3, "volume-size": 7}, etcd={"auto-compaction-retention": 2}))
    assert kube.warnings == ["spec.ectd is a misspelling of spec.etcd; both are read"]
    made = whisk.wait()
    claims = [each["spec"] for each in kube.list("PersistentVolumeClaim")]
    assert [each["resources"]["requests"]["storage"] for each in claims] == ["7Gi"] * 3
    assert not any("storageClassName" in each for each in claims)
    assert condition(made, "DefaultStorageClass")["status"] == "False"
    assert env(kube.get("StatefulSet", "nuvolaris-etcd"))["ETCD_AUTO_COMPACTION_RETENTION"] == "2"


def test_an_external_registry_is_only_credentials(whisk, kube, manager):
    auth = {"username": "me", "password": "secret"}
    block = {"mode": "external", "hostname": "registry.example.com:444", "volume-size": 1, "auth": auth}
    whisk.create(only("registry", registry=block))
    assert not kube.list("StatefulSet")
    assert whisk.published["registry_host"] == "registry.example.com:444"
    assert "registry.example.com:444" in whisk.secret("registry-pull-secret")[".dockerconfigjson"]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("lks-whisk-full", {"lke.linode.com/pool-id": "1", "nuvolaris.io/apihost": "api.example.test"}),
        ("microk8s-whisk", {"microk8s.io/cluster": "true"}),
        ("kind-whisk-slim", KIND),
    ],
)
def test_the_other_upstream_samples_become_ready(platform, install_crd, whisk, manager, name, labels):
    install_crd(support.ISSUER_CRD)
    platform(labels)
    assert states(controller="Ready")(whisk.create(reference(name)))


# With each switch go those that need it. Beside it: the workloads that its absence may change.
SWITCHES = [
    (["redis"], []),
    (["registry"], ["invoker"]),
    (["cron", "quota", "static", "mongodb", "monitoring"], []),
    (["milvus", "etcd"], ["seaweedfs"]),
    (["postgres", "mongodb", "quota"], []),
    (["seaweedfs", "static", "milvus"], []),
    (["invoker", "kafka", "zookeeper"], ["controller", "nuvolaris-prometheus-server"]),
    (["couchdb", "openwhisk", "invoker", "cron"], ["nuvolaris-prometheus-server"]),
]


def shape(manager, whisk):
    """All that an installation consists of, less what the server assigns."""
    found = {}
    for obj in manager.children(whisk.kube.get("Whisk", NAME)):
        if obj["kind"] == "Service":
            obj["spec"] |= {"clusterIP": None, "clusterIPs": None}
        if obj["kind"] == "Job":
            obj["spec"] = obj["spec"]["template"]["spec"]
        if obj["metadata"]["name"] == "nuvolaris-static":  # it restarts when the store's address changes
            del obj["spec"]["template"]["metadata"]["annotations"]
        content = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        found[obj["kind"], obj["metadata"]["name"]] = content
    return found, whisk.published, whisk.states


def uids(objects):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in objects}


@pytest.mark.long
def test_switching_off_and_on_again_restores_all_and_restarts_nothing_else(whisk, kube, manager):
    def pods():
        running = kube.list("Pod", "!job-name")
        return uids(each for each in running if "deletionTimestamp" not in each["metadata"])

    general = {"affinity": True, "tolerations": True}
    whisk.create(everything(nuvolaris=general, monitoring={"alert-manager": {"enabled": True}}))
    invoker = pod_spec(kube.get("StatefulSet", "invoker"))
    assert list(invoker["affinity"]["nodeAffinity"]) == ["requiredDuringSchedulingIgnoredDuringExecution"]
    assert [each["value"] for each in invoker["tolerations"]] == ["core", "invoker"]
    fresh, claims = shape(manager, whisk), uids(kube.list("PersistentVolumeClaim"))

    for switches, related in SWITCHES:
        before, workloads = pods(), set(whisk.templates)
        assert states(**dict.fromkeys(switches, "off"))(whisk.edit(components=dict.fromkeys(switches, False)))
        may_restart = (*(workloads - set(whisk.templates)), *related)
        whisk.edit(components=dict.fromkeys(switches, True))
        assert shape(manager, whisk) == fresh, switches
        restarted = {name for name, _ in before.items() - pods().items()}
        assert not [name for name in restarted if not name.startswith(may_restart)], switches
    assert uids(kube.list("PersistentVolumeClaim")) == claims


def test_one_store_replaces_the_other_and_back(whisk, kube, manager, node, namespace):
    whisk.create(only("minio", "static", nuvolaris={"password": "login", "apihost": "example.test"}))
    fresh, claim = whisk.published, kube.get("PersistentVolumeClaim", "minio-pv-claim")["metadata"]["uid"]
    node.hold(namespace, "seaweedfs-0")
    whisk.edit(states(minio="off", seaweedfs="starting"), components={"minio": False, "seaweedfs": True})
    assert "s3_host" not in whisk.published
    assert not kube.find("Ingress", "minio-upload")
    node.release(namespace)
    whisk.wait()
    assert "http://seaweedfs." in kube.get("ConfigMap", "nginx-static-conf-cm")["data"]["default.conf"]
    whisk.edit(components={"minio": True, "seaweedfs": False})
    assert whisk.published == fresh
    assert kube.get("PersistentVolumeClaim", "minio-pv-claim")["metadata"]["uid"] == claim


def test_generated_passwords_outlive_the_whisk(whisk, kube, manager):
    whisk.create(only("redis", "etcd"))
    before = whisk.published, whisk.secret("nuvolaris-etcd-jwt-token")
    kube.delete("Whisk", NAME, wait=True)
    assert whisk.published == {}
    whisk.create(only("redis", "etcd"))
    assert (whisk.published, whisk.secret("nuvolaris-etcd-jwt-token")) == before
