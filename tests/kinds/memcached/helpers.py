from controllers.memcached.memcached import MemcachedController
from kubewright import Kind
from kubewright.testing import is_ready
from tests.in_memory import converge

CERTIFICATE = {"tls.crt": "certificate", "tls.key": "private key"}
BUNDLE = {"tls-ca-bundle.pem": "authorities"}


def memcached(name="mc", **spec):
    return Kind("memcached.openstack.org/v1beta1", "Memcached").new(name, spec=spec)


async def ready(obj, *given):
    """Run passes in memory, after which the Memcached must be Ready."""
    result = await converge(MemcachedController, obj, given=given)
    assert is_ready(result.obj), result.outcome
    return result
