import pytest

from tests.kinds.whisk.support import KEYS, NAME, TLS, edited, everything, lean, only, reference
from tests.support import fields, refusal

ADMITTED = [
    *("eks-whisk", "generic-whisk", "k3s-whisk-full", "kind-whisk", "kind-whisk-full", "kind-whisk-minimal"),
    *("kind-whisk-slim", "lks-whisk-full", "microk8s-whisk"),
]


def limits(name, low, usual, high):
    return {"configs": {"limits": {name: {"limit-min": low, "limit-std": usual, "limit-max": high}}}}


def resources(**changed):
    given = {"cpu-req": "500m", "cpu-lim": "1", "mem-req": "1G", "mem-lim": "2G"}
    given |= {key.replace("_", "-"): value for key, value in changed.items()}
    return {"configs": {"couchdb": {"resources": given}}}


def registry(**changed):
    auth = {"username": "user", "password": "password"}
    block = {"mode": "internal", "volume-size": 1, "hostname": "auto", "auth": auth} | changed
    return {"components": {"registry": True}, "registry": block}


def test_upstream_samples_are_admitted_or_refused_for_their_fault(kube):
    for name in ADMITTED:
        assert kube.create(reference(name), dryRun="All")
    for name, field in {
        "invalid-k3s-minimal": "spec.minio.admin",
        "invalid-whisk": "spec.postgres.admin.replica-password",
        "openshift-whisk-full": "spec.nuvolaris.apihost",
    }.items():
        assert field in fields(refusal(kube.create, reference(name)))
    assert kube.create(reference("openshift-whisk-full", nuvolaris={"apihost": "api.example.test"}))


DENIALS = [
    ("components.minio", {"components": {"minio": True}}),
    ("components.seaweedfs", {"components": {"seaweedfs": False}}),
    ("components.invoker", {"components": {"invoker": True}}),
    ("scheduler.schedule", {"components": {"cron": True}, "scheduler": {"schedule": "61 * * * *"}}),
    ("configs.limits.memory", limits("memory", "512m", "256m", "2048m")),
    ("openwhisk.namespaces.nuvolaris", {"openwhisk": {"namespaces": {"nuvolaris": "abc:def"}}}),
    ("couchdb.volume-size", {"couchdb": {"volume-size": 5}}),
    ("components", {"components": None}),
    ("components.monitoring", {"components": {"monitoring": "yes"}}),
    ("components.quota", {"components": {"quota": True}}),
    ("couchdb", {"couchdb": None}),
    ("couchdb.port", {"couchdb": {"port": 65536}}),
    ("couchdb.controller.user", {"couchdb": {"controller": {"user": "whisk_admin"}}}),
    ("openwhisk.namespaces.nuvolaris", {"openwhisk": {"namespaces": {"nuvolaris": KEYS["whisk-system"]}}}),
    ("configs.limits.memory.limit-max", limits("memory", "1m", "1m", "512Mi")),
    ("configs.limits.time", limits("time", "2 minutes", "90s", "1h")),
    ("configs.limits.concurrency.limit-min", limits("concurrency", 0, 1, 1)),
    ("configs.couchdb.resources.cpu-req", resources(cpu_req="1500m")),
    ("configs.couchdb.resources.mem-lim", resources(mem_lim="2 GB")),
    ("nuvolaris.apihost", {"nuvolaris": {"apihost": "https://example.com"}}),
    ("nuvolaris.ingresslb", {"nuvolaris": {"ingresslb": "nginx"}}),
    ("redis.default.password", {"redis": {"default": {"password": ""}}}),
    ("redis.nuvolaris.password", {"redis": {"nuvolaris": {"password": "two\nlines"}}}),
    ("registry.mode", registry(mode="remote")),
    ("registry.hostname", registry(mode="external")),
    ("tls", {"components": {"tls": True}}),
    ("tls.acme-server-url", {"components": {"tls": True}, "tls": TLS | {"acme-server-url": "http://acme"}}),
    ("etcd.replicas", {"components": {"etcd": True}, "etcd": {"replicas": "many"}}),
    ("ectd.replicas", {"components": {"etcd": True}, "etcd": {"replicas": 1}, "ectd": {"replicas": 3}}),
]


@pytest.mark.parametrize("make", [lean, lambda: reference("kind-whisk-minimal")], ids=["ours", "upstream"])
def test_a_bad_edit_is_denied_with_its_path(kube, make):
    kube.create(make())
    for path, change in DENIALS[: None if make is lean else 7]:
        assert f"spec.{path}" in fields(refusal(kube.patch, "Whisk", NAME, {"spec": change})), change


def test_all_faults_are_reported_at_once_and_no_secret_is_echoed(kube):
    keys = {"namespaces": {"nuvolaris": "top-secret:key"}}
    error = refusal(kube.create, lean(openwhisk=keys, redis={"volume-size": 0}, components={"kafka": True}))
    assert set(fields(error)) == {
        *("spec.openwhisk.namespaces.nuvolaris", "spec.redis.volume-size", "spec.components.kafka")
    }
    assert "top-secret" not in str(error.status)


def test_unused_blocks_are_not_checked_and_nothing_is_added_or_lost(kube):
    extra = {"etcd": {"replicas": "many"}, "s3": {"bucket": 1}, "scheduler": {"schedule": "never"}}
    obj = lean(**extra, components={"cosi": True, "tls": True}, nuvolaris={"kube": "kind"})
    assert kube.create(obj)["spec"] == obj["spec"]


def test_mongodb_satisfies_quota_and_a_registry_may_have_a_port(kube):
    obj = only("mongodb", "quota")
    assert kube.create(edited(obj, **registry(mode="external", hostname="registry.example.com:5000")))


def test_a_namespace_holds_one_whisk(kube):
    kube.create(lean())
    assert fields(refusal(kube.create, lean() | {"metadata": {"name": "second"}})) == ["metadata.namespace"]


def test_an_explicit_storage_class_stays(kube):
    kube.create(lean())
    kube.patch("Whisk", NAME, {"spec": {"nuvolaris": {"storageclass": "fast"}}})
    change = {"spec": {"nuvolaris": {"storageclass": "slow"}}}
    assert fields(refusal(kube.patch, "Whisk", NAME, change)) == ["spec.nuvolaris.storageclass"]


def test_pitfalls_are_warned_of(kube):
    kube.create(lean(), dryRun="All")
    assert kube.warnings == []
    postgres = {"admin": {"password": "a", "replica-password": "b"}, "nuvolaris": {"password": "c"}}
    obj = everything(
        components={"cosi": True},
        nuvolaris={"kube": "minikube"},
        ectd={"replicas": 2},
        postgres=postgres | {"volume-size": 1, "replicas": 1, "failover": True},
        milvus={"replicas": 2},
        monitoring={"alert-manager": {"slack": {"slack_api_url": "${SLACK_API_URL}"}}},
        configs=limits("memory", "1m", "1m", "4G")["configs"]
        | {"invoker": {"replicas": 2, "containerPool": {"userMemory": "2048m"}}},
    )
    kube.create(obj)
    for words in (
        *("components.cosi", "nuvolaris.kube", "misspelling", "spec.kafka is absent", "exceeds userMemory"),
        *("several invokers", "even number", "ever promoted", "no replica to promote", "Milvus", "${NAME}"),
    ):
        assert any(words in warning for warning in kube.warnings), words
    assert max(map(len, kube.warnings)) < 120
