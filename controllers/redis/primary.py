"""Keeps the label that the Service selects on the pod that the Sentinels name."""

import asyncio
import importlib
import sys
from collections import Counter

from apis.redis.v1beta1.redis import Redis
from controllers.common.kinds import POD, SECRET
from controllers.common.tls import BUNDLE_KEY
from controllers.redis.objects import PORTS, PRIMARY_LABEL, base_labels
from kubewright import Context, Json, is_child_of, secret_data

POLL_SECONDS = 2
_TIME_LIMIT = 2


async def follow_primary(redis: Redis, servers: Json, ctx: Context) -> bool:
    """Whether the primary is known and labelled. While the Sentinels have no majority, no label moves."""
    pods = [pod for pod in await ctx.list(POD, labels=base_labels(redis)) if is_child_of(pod, servers)]
    names = [pod["metadata"]["name"] for pod in pods]
    if redis.spec.replicas == 1 and names == [f"{servers['metadata']['name']}-0"]:
        primary = names[0]
    elif ctx.dry_run:  # the Sentinels are out of reach, so the label stays where it is
        return any(pod["metadata"]["labels"].get(PRIMARY_LABEL) == "true" for pod in pods)
    else:
        if pods:
            ctx.requeue_after(POLL_SECONDS)
        if not (primary := await _elected(redis, pods, ctx)):
            return False
    # The label leaves the others first, so that the Service never has two pods.
    for pod in sorted(pods, key=lambda pod: pod["metadata"]["name"] == primary):
        label = "true" if pod["metadata"]["name"] == primary else None
        if await ctx.patch(pod, {"metadata": {"labels": {PRIMARY_LABEL: label}}}) is not pod and label:
            ctx.event("PrimaryChanged", f"Service {redis.name} leads to pod {primary}")
    return primary in names


async def _elected(redis: Redis, pods: list[Json], ctx: Context) -> str:
    authority = await _authority(redis, ctx)
    addresses = filter(None, (pod["status"].get("podIP") for pod in pods))
    votes = Counter(filter(None, await asyncio.gather(*(_ask(each, authority) for each in addresses))))
    return next((name for name, count in votes.most_common(1) if count >= redis.spec.quorum), "")


async def _authority(redis: Redis, ctx: Context) -> str | None:
    """What the servers themselves trust; None without TLS."""
    tls = redis.spec.tls
    if not tls.secret_name:
        return None
    data = secret_data(await ctx.require(SECRET, tls.ca_bundle_secret_name or tls.secret_name))
    key = BUNDLE_KEY if tls.ca_bundle_secret_name else "ca.crt" if "ca.crt" in data else "tls.crt"
    return data.get(key, b"").decode("ascii", "ignore")  # a bundle's comments need not be ASCII


def load_redis() -> None:
    """redis-py imports OpenTelemetry wherever that is installed, for metrics that we do not use."""
    if "redis" in sys.modules or "opentelemetry" in sys.modules:
        return
    sys.modules["opentelemetry"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("redis.asyncio")
    finally:
        del sys.modules["opentelemetry"]


async def _ask(address: str, authority: str | None) -> str | None:
    """The pod that one Sentinel takes for the primary."""
    load_redis()
    from redis import RedisError
    from redis.asyncio import Connection, SSLConnection

    connection = (
        Connection(host=address, port=PORTS["sentinel"], protocol=2)
        if authority is None
        else SSLConnection(
            host=address, port=PORTS["sentinel"], protocol=2, ssl_ca_data=authority, ssl_check_hostname=False
        )
    )
    try:
        async with asyncio.timeout(_TIME_LIMIT):
            await connection.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "redis")
            match await connection.read_response():
                case [bytes(host), _]:
                    return host.decode(errors="replace").partition(".")[0]
    except (RedisError, OSError) as error:
        Context.log.debug("a Sentinel did not answer", address=address, error=repr(error))
    finally:
        await connection.disconnect(nowait=True)
    return None
