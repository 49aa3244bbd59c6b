"""Memcached against a real control plane."""

import pytest

from kubewright import Kind
from kubewright.testing import condition, eventually
from tests.in_memory import assert_accepted
from tests.kinds.memcached.helpers import BUNDLE, CERTIFICATE, memcached, ready
from tests.support import (
    assert_successor_keeps_statefulset,
    env,
    fields,
    owned_by,
    reference_objects,
    refusal,
    secret,
)

pytestmark = pytest.mark.controllers("memcached")


def test_a_memcached_gets_defaults_follows_its_secret_and_takes_its_children_along(
    kube, manager, monkeypatch
):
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

    kube.patch("Memcached", "memcached", {"spec": {"tls": {"secretName": "cert"}}})
    kube.wait("Memcached", "memcached", lambda obj: "TLSInput is missing" in condition(obj)["message"])
    kube.create(secret("cert", CERTIFICATE))
    before = kube.wait("Memcached", "memcached")["status"]["hash"]["input"]
    kube.apply(secret("cert", {"tls.crt": "renewed"}))
    eventually(lambda: env(kube.get("StatefulSet", "memcached"))["CONFIG_HASH"] != before)

    kube.delete("Memcached", "memcached", wait=True)
    eventually(lambda: not manager.children(made))


def test_upstream_children_are_taken_over(kube, start_manager, namespace):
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
    ipv6 = {"clusterIP": "None", "ipFamilies": ["IPv6"], "selector": {"app": "mc"}}
    kube.create(owned_by(Kind("v1", "Service").new("mc", spec=ipv6), owner))
    manager = start_manager()
    status = kube.wait("Memcached", "mc")["status"]
    assert status["serverListWithInet"] == [f"inet6:[mc-0.mc.{namespace}.svc]:11211"]
    after = kube.get("StatefulSet", "mc")
    assert (after["metadata"]["uid"], after["spec"]["selector"]) == (
        before["metadata"]["uid"],
        before["spec"]["selector"],
    )
    assert env(after).keys() == {"POD_IPS", "CONFIG_HASH"}
    manager.assert_quiet()


def test_the_schema_and_the_webhook_are_in_force(kube):
    assert fields(refusal(kube.create, memcached(replicas=33))) == ["spec.replicas"]
    assert fields(refusal(kube.create, memcached("with.dot"))) == ["metadata.name[with.dot]"]


async def test_the_server_accepts_the_children_for_mutual_tls_and_a_bundle(kube):
    cert = kube.create(secret("cert", CERTIFICATE | BUNDLE))
    mtls = {"sslVerifyMode": "Require", "authCertSecret": {"secretName": "cert"}}
    made = kube.create(memcached(tls={"secretName": "cert", "caBundleSecretName": "cert", "mtls": mtls}))
    assert_accepted(kube, (await ready(made, cert)).children)


async def test_upstream_samples_are_accepted_and_become_ready(kube):
    (sample,) = reference_objects("samples/infra/memcached_v1beta1_memcached.yaml")
    plain = await ready(kube.create(sample, fieldValidation="Strict"))
    cert = kube.create(secret("memcached-tls", CERTIFICATE | BUNDLE))
    (sample,) = reference_objects("samples/infra/memcached_v1beta1_memcached_tls.yaml")
    secured = await ready(kube.apply(sample), cert, *plain.children)
    assert secured.status["tlsSupport"]
    assert_accepted(kube, plain.children + secured.children)


def test_crash_sweep(sweep):
    sweep(memcached(), given=[secret("cert", CERTIFICATE)], edit={"spec": {"tls": {"secretName": "cert"}}})


def test_life_cycle_sweep(life_cycle):
    obj = memcached(tls={"secretName": "cert"})
    life_cycle(obj, given=[secret("cert", CERTIFICATE)], edit={"spec": {"replicas": 2}})


def test_a_successor_restarts_no_orphaned_pod(kube, manager):
    assert_successor_keeps_statefulset(kube, memcached())
