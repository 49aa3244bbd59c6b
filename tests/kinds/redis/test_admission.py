"""The Redis webhook's rules, in memory."""

from kubewright.testing import admit
from tests.kinds.redis.helpers import redis
from webhooks.redis.redis import RedisWebhook


async def faults(obj, old=None):
    result = await admit(RedisWebhook, obj, old=old)
    assert result.code == 422
    return result.fields


async def test_a_long_name_gets_a_warning_and_a_longer_one_is_refused():
    short = await admit(RedisWebhook, redis("a" * 46))
    assert short.allowed and not short.warnings
    long = await admit(RedisWebhook, redis("a" * 52))
    assert long.allowed and "revision label" in long.warnings[0]
    assert await faults(redis("a" * 53)) == [f"metadata.name[{'a' * 53}]"]


async def test_negative_replicas_are_refused():
    assert await faults(redis(replicas=-1)) == ["spec.replicas"]


async def test_a_topology_elsewhere_is_refused_on_creation_and_on_update():
    elsewhere = redis(topologyRef={"name": "t", "namespace": "other"})
    assert await faults(elsewhere) == ["spec.topologyRef.namespace"]
    assert await faults(elsewhere, old=redis()) == ["spec.topologyRef.namespace"]
