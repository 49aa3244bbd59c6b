import pytest

from kubewright.testing import condition, eventually
from tests.support import env, fields, owned_by, pod_spec, reference_objects, refusal, secret

pytestmark = pytest.mark.controllers("memcached")
CERTIFICATE = {"tls.crt": "certificate", "tls.key": "private key"}


def memcached(name="mc", **spec):
    return {
        "apiVersion": "memcached.openstack.org/v1beta1",
        "kind": "Memcached",
        "metadata": {"name": name},
        "spec": spec,
    }


def state(obj, type):
    found = condition(obj, type)
    return found.get("status"), found.get("reason"), found.get("severity")


def wait_state(kube, type, *wanted):
    return kube.wait("Memcached", "mc", lambda obj: state(obj, type) == wanted)


def config_hash(kube):
    return env(kube.get("StatefulSet", "mc"))["CONFIG_HASH"]


def test_defaults_are_filled_in_and_children_are_owned(kube, manager, monkeypatch):
    monkeypatch.setenv("RELATED_IMAGE_INFRA_MEMCACHED_IMAGE_URL_DEFAULT", "example.com/memcached:1")
    made = kube.create(memcached("memcached", replicas=1))
    assert made["spec"] == {
        "cacheSize": 9932,
        "maxConn": 8192,
        "replicas": 1,
        "containerImage": "example.com/memcached:1",
    }
    kube.wait("Memcached", "memcached")
    children = manager.children(made)
    assert {(child["kind"], child["metadata"]["name"]) for child in children} == {
        ("Service", "memcached"),
        ("StatefulSet", "memcached"),
        ("ConfigMap", "memcached-config-data"),
        ("ServiceAccount", "memcached-memcached"),
        ("Role", "memcached-memcached-role"),
        ("RoleBinding", "memcached-memcached-rolebinding"),
    }
    assert {child["metadata"]["ownerReferences"][0]["uid"] for child in children} == {made["metadata"]["uid"]}
    manager.assert_stable(made)


def test_servers_are_listed_whether_ready_or_not(kube, manager, node, namespace):
    node.hold(namespace, "mc-1")
    kube.create(memcached(replicas=2))
    half = kube.wait("Memcached", "mc", lambda obj: obj["status"]["readyCount"] == 1)
    assert half["status"]["serverList"] == [f"mc-{i}.mc.{namespace}.svc:11211" for i in (0, 1)]
    assert half["status"]["serverListWithInet"][0] == f"inet:mc-0.mc.{namespace}.svc:11211"
    assert state(half, "Ready") == ("False", "Requested", "Info")
    assert condition(half)["message"] == "Deployment in progress"

    node.release(namespace)
    first, *rest = kube.wait("Memcached", "mc")["status"]["conditions"]
    assert (first["type"], first["status"], first["message"]) == ("Ready", "True", "Setup complete")
    assert [each["type"] for each in rest] == sorted(each["type"] for each in rest)
    manager.assert_quiet()


def test_an_ipv6_service_gives_inet6_entries(kube, start_manager, namespace):
    owner = kube.create(memcached())
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "mc"}}
    spec = {"clusterIP": "None", "ipFamilies": ["IPv6"], "selector": {"app": "mc"}}
    kube.create(owned_by(service | {"spec": spec}, owner))
    start_manager()
    assert kube.wait("Memcached", "mc")["status"]["serverListWithInet"] == [
        f"inet6:[mc-0.mc.{namespace}.svc]:11211"
    ]


def test_tls_waits_for_its_secret_and_restarts_only_for_its_keys(kube, manager):
    kube.create(memcached(tls={"secretName": "cert"}))
    waiting = wait_state(kube, "TLSInputReady", "False", "Requested", "Info")
    assert condition(waiting)["message"].startswith("TLSInput is missing: Secret cert")
    assert state(waiting, "DeploymentReady") == ("Unknown", "Init", None)
    assert not kube.find("StatefulSet", "mc")

    kube.create(secret("cert", CERTIFICATE))
    status = kube.wait("Memcached", "mc")["status"]
    assert status["tlsSupport"] is True
    assert status["serverList"][0].endswith(":11212")
    assert status["serverListWithInet"][0].endswith(":11211")
    assert status["hash"].keys() == {"input", "mc-config-data", "Cert"}
    before = config_hash(kube)
    assert before == status["hash"]["input"]

    kube.apply(secret("cert", {"unrelated": "value"}))
    kube.patch("Memcached", "mc", {"spec": {"replicas": 2}})
    kube.wait("Memcached", "mc")
    manager.settle()
    assert config_hash(kube) == before
    kube.apply(secret("cert", {"tls.crt": "renewed"}))
    eventually(lambda: config_hash(kube) != before)

    kube.patch("Memcached", "mc", {"spec": {"tls": None}})
    assert kube.wait("Memcached", "mc")["status"]["hash"].keys() == {"input", "mc-config-data"}


def test_a_missing_bundle_or_key_is_an_error(kube, manager):
    kube.create(secret("cert", {"tls.crt": "certificate"}))
    kube.create(memcached(tls={"secretName": "cert", "caBundleSecretName": "bundle"}))
    assert "bundle" in condition(wait_state(kube, "TLSInputReady", "False", "Error", "Warning"))["message"]
    kube.create(secret("bundle", {"tls-ca-bundle.pem": "authorities"}))
    kube.wait("Memcached", "mc", lambda obj: "lacks tls.key" in condition(obj)["message"])
    kube.apply(secret("cert", CERTIFICATE))
    kube.wait("Memcached", "mc")
    volumes = [volume["name"] for volume in pod_spec(kube.get("StatefulSet", "mc"))["volumes"]]
    assert {"combined-ca-bundle", "memcached-tls-certs"} <= set(volumes)


def test_mutual_tls_needs_a_client_certificate(kube, manager):
    kube.create(secret("cert", CERTIFICATE))
    kube.create(memcached(tls={"secretName": "cert", "mtls": {"sslVerifyMode": "Require"}}))
    assert "plain text" in kube.warnings[0]
    waiting = wait_state(kube, "MTLS Certificate Ready", "False", "Requested", "Info")
    assert condition(waiting)["message"] == "Waiting for MTLS Certificate"

    kube.create(secret("client", CERTIFICATE))
    kube.patch("Memcached", "mc", {"spec": {"tls": {"mtls": {"authCertSecret": {"secretName": "client"}}}}})
    assert kube.wait("Memcached", "mc")["status"]["mtlsCert"] == "client"
    assert [port["port"] for port in kube.get("Service", "mc")["spec"]["ports"]] == [11212]

    kube.patch("Memcached", "mc", {"spec": {"tls": {"mtls": None}}})
    plain = kube.wait("Memcached", "mc")
    assert "mtlsCert" not in plain["status"]
    assert not condition(plain, "MTLS Certificate Ready")


def test_admission(kube):
    kube.create(memcached("a" * 52))
    error = refusal(kube.create, memcached("a" * 53, topologyRef={"name": "t", "namespace": "other"}))
    assert fields(error) == [f"metadata.name[{'a' * 53}]", "spec.topologyRef.namespace"]
    assert "must be no more than 52 characters" in str(error)
    assert fields(refusal(kube.create, memcached("with.dot"))) == ["metadata.name[with.dot]"]
    assert fields(refusal(kube.create, memcached(replicas=33))) == ["spec.replicas"]
    kube.create(
        memcached(resources={"limits": {"memory": "1Gi"}}, tls={"mtls": {"sslVerifyMode": "Request"}})
    )
    assert [warning.split()[0] for warning in kube.warnings] == [
        "spec.tls.mtls.sslVerifyMode",
        "spec.cacheSize",
    ]


def test_upstream_children_are_taken_over(kube, start_manager):
    owner = kube.create(memcached())
    labels = {"app": "mc", "service": "mc", "cr": "mc", "owner": "infra-operator", "earlier": "label"}
    container = {
        "name": "memcached",
        "image": "old",
        "env": [{"name": "KOLLA_CONFIG_STRATEGY", "value": "COPY"}],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    servers = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "mc"}}
    servers["spec"] = {"serviceName": "mc", "selector": {"matchLabels": labels}, "template": template}
    before = kube.create(owned_by(servers, owner), fieldManager="manager")
    manager = start_manager()
    kube.wait("Memcached", "mc")
    after = kube.get("StatefulSet", "mc")
    assert (after["metadata"]["uid"], after["spec"]["selector"]) == (
        before["metadata"]["uid"],
        before["spec"]["selector"],
    )
    assert env(after).keys() == {"POD_IPS", "CONFIG_HASH"}
    manager.assert_quiet()


def test_upstream_samples(kube, manager):
    kube.create(
        *reference_objects("samples/infra/memcached_v1beta1_memcached.yaml"), fieldValidation="Strict"
    )
    kube.wait("Memcached", "memcached")
    kube.create(secret("memcached-tls", CERTIFICATE | {"tls-ca-bundle.pem": "authorities"}))
    kube.apply(*reference_objects("samples/infra/memcached_v1beta1_memcached_tls.yaml"))
    assert kube.wait("Memcached", "memcached")["status"]["tlsSupport"]


def test_crash_sweep(sweep):
    sweep(memcached(), given=[secret("cert", CERTIFICATE)], edit={"spec": {"tls": {"secretName": "cert"}}})
