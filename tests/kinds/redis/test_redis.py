import pytest

from dev.redis import Sentinels
from kubewright import Kind
from kubewright.testing import condition, eventually
from tests.support import env, fields, owned_by, pod_spec, reference_objects, refusal, secret

pytestmark = pytest.mark.controllers("redis")
CERTIFICATE = {"tls.crt": "certificate", "tls.key": "private key"}


def redis(name="cache", **spec):
    return Kind("redis.openstack.org/v1beta1", "Redis").new(name, spec=spec)


def labelled(kube):
    return [pod["metadata"]["name"] for pod in kube.list("Pod", "redis/master=true")]


def everyone_names(primary):
    return {f"cache-redis-{index}": primary for index in range(3)}


@pytest.fixture
def sentinels(kube):
    with Sentinels(kube) as running:
        yield running


def test_three_pods_have_one_labelled_primary(kube, manager, sentinels, namespace, monkeypatch):
    monkeypatch.setenv("RELATED_IMAGE_INFRA_REDIS_IMAGE_URL_DEFAULT", "example.com/redis:1")
    made = kube.create(redis(replicas=3))
    assert made["spec"]["containerImage"] == "example.com/redis:1"
    status = kube.wait("Redis", "cache")["status"]
    assert status["sentinelHosts"][2] == f"cache-redis-2.cache-redis.{namespace}.svc.cluster.local:26379"
    assert status["tlsSupport"] == "False"
    assert status["hash"].keys() == {"input", "cache-scripts", "cache-config-data"}
    assert labelled(kube) == ["cache-redis-0"]
    servers = kube.get("StatefulSet", "cache-redis")
    assert env(servers, 1)["SENTINEL_QUORUM"] == "2"
    (apart,) = pod_spec(servers)["affinity"]["podAntiAffinity"][
        "preferredDuringSchedulingIgnoredDuringExecution"
    ]
    assert apart["podAffinityTerm"]["labelSelector"]["matchLabels"] == {"service": "redis", "owner": "cache"}
    assert kube.get("Service", "cache")["spec"]["selector"]["redis/master"] == "true"
    assert kube.get("PodDisruptionBudget", "cache-redis")["spec"]["maxUnavailable"] == 1
    assert [rule["verbs"] for rule in kube.get("Role", "redis-cache-role")["rules"]] == [["use"]]
    manager.assert_stable(made)


def test_the_label_follows_a_majority_and_nothing_less(kube, manager, sentinels):
    kube.create(redis(replicas=3))
    kube.wait("Redis", "cache")
    sentinels.votes = {
        "cache-redis-0": None,
        "cache-redis-1": "cache-redis-1",
        "cache-redis-2": "cache-redis-2",
    }
    kube.wait("Redis", "cache", lambda obj: "no majority" in condition(obj)["message"])
    assert labelled(kube) == ["cache-redis-0"]

    sentinels.votes = everyone_names("cache-redis-2") | {"cache-redis-0": "cache-redis-0"}
    kube.wait("Redis", "cache")
    assert labelled(kube) == ["cache-redis-2"]
    kube.patch("Pod", "cache-redis-1", {"metadata": {"labels": {"redis/master": "true"}}})
    eventually(lambda: labelled(kube) == ["cache-redis-2"])

    kube.patch("Redis", "cache", {"spec": {"topologyRef": {"name": "absent"}}})
    kube.wait("Redis", "cache", lambda obj: condition(obj, "TopologyReady").get("status") == "False")
    sentinels.votes = everyone_names("cache-redis-1")
    eventually(lambda: labelled(kube) == ["cache-redis-1"])


def test_a_lone_pod_is_labelled_again_and_a_strangers_never(kube, manager):
    labels = {"service": "redis", "owner": "cache"}
    spec = {"containers": [{"name": "other", "image": "other"}], "automountServiceAccountToken": False}
    kube.wait_exists("ServiceAccount", "default")
    kube.create(Kind("v1", "Pod").new("stranger", labels=labels, spec=spec))
    kube.create(redis())
    kube.wait("Redis", "cache")
    assert not kube.find("PodDisruptionBudget", "cache-redis")
    kube.delete("Pod", "cache-redis-0", wait=True)
    eventually(lambda: labelled(kube) == ["cache-redis-0"])


def test_tls_waits_for_its_secret_and_a_renewal_restarts(kube, manager, monkeypatch, namespace):
    monkeypatch.setenv("CLUSTER_DOMAIN", "example.org")
    kube.create(redis(tls={"secretName": "cert"}))
    kube.wait("Redis", "cache", lambda obj: condition(obj, "TLSInputReady").get("reason") == "Requested")
    assert not kube.find("StatefulSet", "cache-redis")
    kube.create(secret("cert", CERTIFICATE))
    status = kube.wait("Redis", "cache")["status"]
    assert status["tlsSupport"] == "True"
    assert status["sentinelHosts"] == [f"cache-redis-0.cache-redis.{namespace}.svc.example.org:26379"]
    kube.apply(secret("cert", {"tls.crt": "renewed"}))
    eventually(lambda: env(kube.get("StatefulSet", "cache-redis"))["CONFIG_HASH"] != status["hash"]["input"])


def test_a_topology_is_held_until_deletion(kube, manager, sample):
    topology = kube.create(sample("Topology"))["metadata"]["name"]
    kube.create(redis(topologyRef={"name": topology}))
    assert kube.wait("Redis", "cache")["metadata"]["finalizers"] == ["openstack.org/redis"]
    assert "openstack.org/redis-cache" in kube.get("Topology", topology)["metadata"]["finalizers"]
    kube.delete("Redis", "cache", wait=True)
    assert "openstack.org/redis-cache" not in kube.get("Topology", topology)["metadata"].get("finalizers", ())


def test_admission(kube):
    kube.create(redis("a" * 46))
    assert not kube.warnings
    kube.create(redis("a" * 52))
    assert "revision label" in kube.warnings[0]
    assert fields(refusal(kube.create, redis("a" * 53))) == [f"metadata.name[{'a' * 53}]"]
    assert fields(refusal(kube.create, redis(replicas=-1))) == ["spec.replicas"]
    elsewhere = {"spec": {"topologyRef": {"name": "t", "namespace": "other"}}}
    assert fields(refusal(kube.create, redis() | elsewhere)) == ["spec.topologyRef.namespace"]
    assert fields(refusal(kube.patch, "Redis", "a" * 46, elsewhere)) == ["spec.topologyRef.namespace"]


def test_upstream_children_are_taken_over(kube, start_manager):
    owner = kube.create(redis())
    labels = {"service": "redis", "owner": "cache", "redis/uid": "of-an-earlier-object"}
    containers = [{"name": name, "image": "old", "args": ["dumb-init"]} for name in ("redis", "sentinel")]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"serviceName": "cache-redis", "selector": {"matchLabels": labels}, "template": template}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]}]
    theirs = [
        Kind("apps/v1", "StatefulSet").new("cache-redis", spec=spec),
        Kind("v1", "Service").new("cache", spec={"ports": [{"name": "redis", "port": 6379}]}),
        Kind("rbac.authorization.k8s.io/v1", "Role").new("redis-cache-role", rules=rules),
        Kind("v1", "ConfigMap").new("cache-scripts", data={"their-probe.sh": "true"}),
    ]
    before = [kube.create(owned_by(each, owner), fieldManager="manager") for each in theirs]
    manager = start_manager()
    kube.wait("Redis", "cache")
    servers, service, role, scripts = after = [
        kube.get(each["kind"], each["metadata"]["name"]) for each in before
    ]
    assert [each["metadata"]["uid"] for each in after] == [each["metadata"]["uid"] for each in before]
    assert servers["spec"]["selector"] == {"matchLabels": labels}
    assert "args" not in pod_spec(servers)["containers"][0]
    assert service["spec"]["clusterIP"] == before[1]["spec"]["clusterIP"]
    assert rules[0] not in role["rules"]
    assert {"their-probe.sh", "start-server.sh"} <= scripts["data"].keys()
    manager.assert_quiet()


def test_upstream_samples(kube, manager):
    kube.create(*reference_objects("samples/infra/redis_v1beta1_redis.yaml"), fieldValidation="Strict")
    kube.wait("Redis", "redis")
    kube.create(secret("redis-tls", CERTIFICATE | {"tls-ca-bundle.pem": "authorities"}))
    kube.apply(*reference_objects("samples/infra/redis_v1beta1_redis_tls.yaml"))
    kube.wait("Redis", "redis", lambda obj: obj["status"]["tlsSupport"] == "True")


def test_crash_sweep(sweep):
    sweep(redis(), given=[secret("cert", CERTIFICATE)], edit={"spec": {"tls": {"secretName": "cert"}}})
