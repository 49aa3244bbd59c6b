"""`make soak`: churn under random faults, then check that all has converged and nothing has leaked.

Kills come in the first third only, so that one process lives long enough to show a leak.
"""

import argparse
import asyncio
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress

import uvloop

from benchmarks.rig import ITEM, NAMESPACE, Operator, Rig, fresh_rig, item, until
from kubewright import ApiError, Kind
from kubewright.manager.logs import configure_logging
from kubewright.manager.options import Options
from kubewright.testing import FaultProxy

OBJECTS, SECRETS, CHANGES_A_SECOND = 1_000, 50, 40
_CONFIG_MAP, _SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
_HELD = {
    "memory, bytes": "process_resident_memory_bytes",
    "tasks": "kubewright_tasks",
    "open files and sockets": "process_open_fds",
    "subscriptions": "kubewright_cache_subscriptions",
}


class Soak:
    def __init__(self, rig: Rig, proxy: FaultProxy, seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self._rig, self._proxy, self._random = rig, proxy, random.Random(seed)
        self.operator = self._start()

    def _start(self) -> Operator:
        cluster = self._rig.cluster
        return Operator(
            "kubewright", cluster, "--watch-silence=10s", config=cluster.config(server=self._proxy.url)
        )

    async def held(self) -> dict[str, float]:
        await self.operator.quiet(OBJECTS)
        return {what: await self.operator.metric(series) for what, series in _HELD.items()}

    async def churn(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            await asyncio.gather(self._change(), asyncio.sleep(1 / CHANGES_A_SECOND))
            self.counts["changes"] += 1

    async def _change(self) -> None:
        client, number, dice = self._rig.client, self._random.randrange(OBJECTS), self._random.random()
        key, secret = (
            (NAMESPACE, item(number)["metadata"]["name"]),
            f"secret-{self._random.randrange(SECRETS)}",
        )
        if dice < 0.6:
            await client.patch(ITEM, key, {"spec": {"revision": time.time_ns(), "secretName": secret}})
        elif dice < 0.75:
            await client.delete(ITEM, key, {})
            await client.create(ITEM, item(number, secretName=secret))
        elif dice < 0.76:
            await client.patch(_SECRET, (NAMESPACE, secret), {"stringData": {"key": str(dice)}})
        else:
            with suppress(ApiError):  # the child may be absent just now
                await (
                    client.delete(_CONFIG_MAP, key, {})
                    if dice < 0.88
                    else client.patch(_CONFIG_MAP, key, {"data": {"revision": "tampered"}})
                )

    async def disturb(self, seconds: float) -> None:
        proxy, started = self._proxy, time.monotonic()
        faults: dict[str, Callable[[], object]] = {
            "429": lambda: proxy.fail(429, retry_after=1),
            "403": lambda: proxy.fail(403),
            "503": lambda: proxy.fail(503),
            "lost replies": lambda: proxy.lose_reply(times=20),
            "delayed watches": lambda: proxy.delay_watches(1),
            "frozen watches": proxy.freeze_watches,
            "dropped watches": proxy.drop_watches,
            "expired watches": proxy.expire_watches,
        }
        while (elapsed := time.monotonic() - started) < seconds:
            name = self._random.choice([*faults, *["kills"] * (2 if elapsed < seconds / 3 else 0)])
            self.counts[name] += 1
            fault = faults.get(name, self._kill)()
            await asyncio.sleep(self._random.uniform(0.5, 3))
            getattr(fault, "clear", lambda: None)()
            await asyncio.sleep(self._random.uniform(0.5, 3))
            proxy.requests.clear()

    def _kill(self) -> None:
        self.operator.process.stop()
        self.operator = self._start()

    async def is_converged(self) -> bool:
        """Whether each Item has its status and its child, and there is no other child."""
        items, children = [await self._rig.client.list_all(kind, NAMESPACE) for kind in (ITEM, _CONFIG_MAP)]
        wanted = {(obj["metadata"]["uid"], str(obj["spec"]["revision"])) for obj in items}
        found = {(obj["metadata"]["ownerReferences"][0]["uid"], obj["data"]["revision"]) for obj in children}
        ready = all(obj.get("status", {}).get("conditions", [{}])[0].get("status") == "True" for obj in items)
        return ready and wanted == found and len(children) == len(self._rig.converged) == OBJECTS


async def soak(seconds: float, seed: int) -> bool:
    async with fresh_rig(collect_garbage=True) as rig:
        secrets = (
            _SECRET.new(f"secret-{n}", namespace=NAMESPACE, stringData={"key": ""}) for n in range(SECRETS)
        )
        await rig.create(_SECRET, secrets)
        await rig.create(ITEM, (item(n, secretName=f"secret-{n % SECRETS}") for n in range(OBJECTS)))
        with ExitStack() as stack:
            stack.callback((proxy := FaultProxy(rig.cluster.server, rig.cluster.tls)).stop)
            run = Soak(rig, proxy, seed)
            await until(run.is_converged, 1)
            await run.held()
            proxy.expire_watches()  # a full list raises the high-water mark, once
            before = await run.held()
            await asyncio.gather(run.churn(seconds), run.disturb(seconds))
            ended = time.monotonic()
            await until(run.is_converged, 1, 120)
            print(f"converged, with no orphan, {time.monotonic() - ended:.0f} s after {dict(run.counts)}")
            after = await run.held()
            run.operator.process.stop()
    leaks = [what for what in _HELD if after[what] > 1.15 * before[what] + 8]
    for what in _HELD:
        print(f"{what}: {before[what]:,.0f} before, {after[what]:,.0f} after{' LEAK' * (what in leaks)}")
    return not leaks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    configure_logging(Options(zap_log_level="error"))
    sys.exit(not uvloop.run(soak(arguments.seconds, arguments.seed)))
