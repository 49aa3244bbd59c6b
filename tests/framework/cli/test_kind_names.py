import pytest

from kubewright.cli.kinds import match_kind
from kubewright.client import discovery
from kubewright.client.client import Client
from kubewright.client.discovery import Served, discover, served_kinds
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind


def served(api_version, name, *short_names):
    return Served(Kind(api_version, name), name.lower(), short_names, ("list",))


SERVED = [
    served("v1", "Pod", "po"),
    served("apps/v1", "Deployment", "deploy"),
    served("metrics.k8s.io/v1beta1", "Pod"),
    served("a.example.com/v2", "Cache"),
    served("a.example.com/v1", "Cache"),
    served("a.example.com/v1", "Old", "deployment"),
    served("b.example.com/v1", "Cache"),
]


@pytest.mark.parametrize(
    ("text", "api_version", "name"),
    [
        ("Pod", "v1", "Pod"),
        ("PODS", "v1", "Pod"),
        ("po", "v1", "Pod"),
        ("pods.v1.", "v1", "Pod"),
        ("pods.metrics", "metrics.k8s.io/v1beta1", "Pod"),
        ("deploy.apps", "apps/v1", "Deployment"),
        ("deployment", "apps/v1", "Deployment"),
        ("caches.a.example.com", "a.example.com/v2", "Cache"),
        ("cache.v1.a.example.com", "a.example.com/v1", "Cache"),
        ("old", "a.example.com/v1", "Old"),
    ],
)
def test_a_kind_is_named_as_for_kubectl(text, api_version, name):
    assert match_kind(SERVED, text) == Kind(api_version, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache", "say caches.a.example.com or caches.b.example.com"),
        ("deploymnt", r"no kind 'deploymnt'; did you mean deployments.apps\?"),
        ("deployments.batch", "did you mean deployments.apps"),
        ("", "kubectl api-resources"),
    ],
)
def test_an_unknown_or_ambiguous_kind_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        match_kind(SERVED, text)


async def test_old_and_new_discovery_agree(cluster, monkeypatch):
    async with Client(cluster.config()) as client:
        kinds = {kind.resource: kind for kind in await served_kinds(client)}
        assert match_kind(await discover(client), "sts") == Kind("apps/v1", "StatefulSet")
        monkeypatch.setattr(discovery, "_AGGREGATED", "application/json")
        old = {kind.resource: kind for kind in await served_kinds(client)}
    for found in (kinds, old):
        assert found["horizontalpodautoscalers.autoscaling"].version == "v2"
        assert found["secrets"].namespaced
        assert not found["nodes"].namespaced
        assert "memcacheds.memcached.openstack.org" in found
        assert "tokenreviews.authentication.k8s.io" not in found
