"""How long a test's pass takes in memory."""

import statistics
import time

from controllers.memcached.memcached import MemcachedController
from kubewright import Kind
from kubewright.testing import run_pass

_PASSES = 200


async def measure() -> dict[str, float]:
    """The first pass over a new Memcached, with its defaulting webhook and six children."""
    memcached = Kind("memcached.openstack.org/v1beta1", "Memcached").new("cache", spec={})
    seconds = []
    for _ in range(_PASSES):
        started = time.perf_counter()
        result = await run_pass(MemcachedController, memcached)
        seconds.append(time.perf_counter() - started)
        assert len(result.children) == 6, result.outcome
    return {"pass_in_memory_ms": statistics.median(seconds) * 1000}
