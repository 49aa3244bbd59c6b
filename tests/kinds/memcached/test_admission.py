"""The Memcached webhook's rules, in memory."""

from kubewright.testing import admit
from tests.kinds.memcached.helpers import memcached
from webhooks.memcached.memcached import MemcachedWebhook


async def test_a_bad_name_and_a_topology_elsewhere_are_refused():
    assert (await admit(MemcachedWebhook, memcached("a" * 52))).allowed
    elsewhere = {"name": "t", "namespace": "other"}
    refused = await admit(MemcachedWebhook, memcached("a" * 53, topologyRef=elsewhere))
    assert (refused.code, refused.fields) == (
        422,
        [f"metadata.name[{'a' * 53}]", "spec.topologyRef.namespace"],
    )
    assert "must be no more than 52 characters" in refused.message
    refused = await admit(MemcachedWebhook, memcached("with.dot"))
    assert (refused.code, refused.fields) == (422, ["metadata.name[with.dot]"])


async def test_mutual_tls_without_tls_and_a_cache_above_the_limit_get_warnings():
    obj = memcached(resources={"limits": {"memory": "1Gi"}}, tls={"mtls": {"sslVerifyMode": "Request"}})
    result = await admit(MemcachedWebhook, obj)
    assert result.allowed
    assert [warning.split()[0] for warning in result.warnings] == [
        "spec.tls.mtls.sslVerifyMode",
        "spec.cacheSize",
    ]


async def test_requiring_mutual_tls_warns_of_the_plain_port():
    obj = memcached(tls={"secretName": "cert", "mtls": {"sslVerifyMode": "Require"}})
    result = await admit(MemcachedWebhook, obj)
    assert result.allowed
    assert "plain text" in result.warnings[0]
