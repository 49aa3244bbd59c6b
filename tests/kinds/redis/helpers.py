from controllers.redis.redis import RedisController
from kubewright import Kind
from kubewright.testing import is_ready, run_pass
from tests.in_memory import converge
from tests.support import owned_by

CERTIFICATE = {"tls.crt": "certificate", "tls.key": "private key"}


def redis(name="cache", **spec):
    return Kind("redis.openstack.org/v1beta1", "Redis").new(name, spec=spec)


def everyone_names(primary):
    return {f"cache-redis-{index}": primary for index in range(3)}


def pod_of(servers, index):
    """A pod as that StatefulSet would make it."""
    name, namespace = servers["metadata"]["name"], servers["metadata"]["namespace"]
    labels = servers["spec"]["template"]["metadata"]["labels"]
    pod = Kind("v1", "Pod").new(f"{name}-{index}", namespace=namespace, labels=labels, status={})
    return owned_by(pod, servers)


async def ready_alone(obj, *given):
    """Run passes in memory and supply the first pod, after which the Redis must be Ready."""
    result = await converge(RedisController, obj, given=given)
    servers = result.get("StatefulSet", f"{result.obj['metadata']['name']}-redis")
    result = await run_pass(RedisController, result, given=[pod_of(servers, 0)])
    assert is_ready(result.obj), result.outcome
    return result
