"""What a Memcached's passes make and report, in memory."""

from controllers.memcached.memcached import MemcachedController
from kubewright.testing import condition, run_pass
from tests.kinds.memcached.helpers import BUNDLE, CERTIFICATE, memcached, ready
from tests.support import env, pod_spec, secret


def state(obj, type):
    found = condition(obj, type)
    return found.get("status"), found.get("reason"), found.get("severity")


def config_hash(result):
    return env(result.get("StatefulSet", "mc"))["CONFIG_HASH"]


async def test_servers_are_listed_whether_ready_or_not():
    first = await run_pass(MemcachedController, memcached(replicas=2))
    counts = {"replicas": 2, "updatedReplicas": 2, "readyReplicas": 1}
    first.get("StatefulSet", "mc")["status"] = counts | {"observedGeneration": 1}
    half = await run_pass(MemcachedController, first)
    assert half.status["readyCount"] == 1
    assert half.status["serverList"] == [f"mc-{i}.mc.default.svc:11211" for i in (0, 1)]
    assert half.status["serverListWithInet"][0] == "inet:mc-0.mc.default.svc:11211"
    assert state(half.obj, "Ready") == ("False", "Requested", "Info")
    assert condition(half.obj)["message"] == "Deployment in progress"

    first, *rest = (await ready(half)).status["conditions"]
    assert (first["type"], first["status"], first["message"]) == ("Ready", "True", "Setup complete")
    assert [each["type"] for each in rest] == sorted(each["type"] for each in rest)


async def test_tls_waits_for_its_secret_and_restarts_only_for_its_keys():
    waiting = await run_pass(MemcachedController, memcached(tls={"secretName": "cert"}))
    assert state(waiting.obj, "TLSInputReady") == ("False", "Requested", "Info")
    assert condition(waiting.obj)["message"].startswith("TLSInput is missing: Secret cert")
    assert state(waiting.obj, "DeploymentReady") == ("Unknown", "Init", None)
    assert not waiting.find("StatefulSet", "mc")

    result = await ready(waiting, secret("cert", CERTIFICATE))
    assert result.status["tlsSupport"] is True
    assert result.status["serverList"][0].endswith(":11212")
    assert result.status["serverListWithInet"][0].endswith(":11211")
    assert result.status["hash"].keys() == {"input", "mc-config-data", "Cert"}
    before = config_hash(result)
    assert before == result.status["hash"]["input"]

    result.obj["spec"]["replicas"] = 2
    result = await ready(result, secret("cert", CERTIFICATE | {"unrelated": "value"}))
    assert config_hash(result) == before
    result = await ready(result, secret("cert", CERTIFICATE | {"tls.crt": "renewed"}))
    assert config_hash(result) != before

    del result.obj["spec"]["tls"]
    assert (await ready(result)).status["hash"].keys() == {"input", "mc-config-data"}


async def test_a_missing_bundle_or_key_is_an_error():
    obj = memcached(tls={"secretName": "cert", "caBundleSecretName": "bundle"})
    result = await run_pass(MemcachedController, obj, given=[secret("cert", {"tls.crt": "certificate"})])
    assert state(result.obj, "TLSInputReady") == ("False", "Error", "Warning")
    assert "bundle" in condition(result.obj)["message"]
    result = await run_pass(MemcachedController, result, given=[secret("bundle", BUNDLE)])
    assert "lacks tls.key" in condition(result.obj)["message"]
    result = await ready(result, secret("cert", CERTIFICATE))
    volumes = [volume["name"] for volume in pod_spec(result.get("StatefulSet", "mc"))["volumes"]]
    assert {"combined-ca-bundle", "memcached-tls-certs"} <= set(volumes)


async def test_mutual_tls_needs_a_client_certificate():
    obj = memcached(tls={"secretName": "cert", "mtls": {"sslVerifyMode": "Require"}})
    waiting = await run_pass(MemcachedController, obj, given=[secret("cert", CERTIFICATE)])
    assert state(waiting.obj, "MTLS Certificate Ready") == ("False", "Requested", "Info")
    assert condition(waiting.obj)["message"] == "Waiting for MTLS Certificate"

    waiting.obj["spec"]["tls"]["mtls"]["authCertSecret"] = {"secretName": "client"}
    mutual = await ready(waiting, secret("client", CERTIFICATE))
    assert mutual.status["mtlsCert"] == "client"
    assert [port["port"] for port in mutual.get("Service", "mc")["spec"]["ports"]] == [11212]

    del mutual.obj["spec"]["tls"]["mtls"]
    plain = (await ready(mutual)).obj
    assert "mtlsCert" not in plain["status"]
    assert not condition(plain, "MTLS Certificate Ready")


async def test_only_its_own_conditions_are_removed_or_count_for_ready():
    result = await ready(memcached())
    unwell = {"status": "False", "reason": "Late", "lastTransitionTime": "2024-01-01T00:00:00Z"}
    for type in ("BackedUp", "InputReady", "TopologyReady", "MTLS Certificate Ready"):
        result.obj["status"]["conditions"].append(unwell | {"type": type})
    result = await run_pass(MemcachedController, result)
    first, *rest = result.status["conditions"]
    assert (first["type"], first["status"]) == ("Ready", "True")
    assert [each for each in rest if each["status"] != "True"] == [
        unwell | {"type": "BackedUp"},
        unwell | {"type": "InputReady"},
    ]
