"""`make soak`: churn under random faults, then check that all has converged and nothing has leaked.

Kills come in the first third only, so that one process lives long enough to show a leak. The churn deletes
children, so it spares the last hundred objects: a child of theirs that goes was pruned or lost by a fault.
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
from kubewright.model.objects import Key, key_of, uid_of
from kubewright.testing import FaultProxy, is_ready
from kubewright.testing.backup import owner_uids, restore
from kubewright.testing.proxy import Fault

OBJECTS, SECRETS, CHANGES_A_SECOND = 1_000, 50, 40
SPARED, RESTORED_AT_ONCE = 100, 10
COPIES = "copies"
"""The namespace that objects are restored into while their originals live."""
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
        self.lost: list[Key] = []
        self._kept: dict[Key, str] = {}
        """The uid of each child that nothing may delete."""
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
        client, dice = self._rig.client, self._random.random()
        number = self._random.randrange(OBJECTS - SPARED)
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
            "unserved read kind": lambda: self._stop_serving(_SECRET),
            "unserved owned kind": lambda: self._stop_serving(_CONFIG_MAP),
        }
        restores = {"restores in place": NAMESPACE, "restores elsewhere": COPIES}
        while (elapsed := time.monotonic() - started) < seconds:
            may_kill = elapsed < seconds / 3
            kills = ["kills", "kills"] if may_kill else []
            name = self._random.choice([*faults, *restores, *restores, *kills])
            self.counts[name] += 1
            fault = None
            if name in restores:
                await asyncio.to_thread(
                    self._restore, restores[name], random.Random(self._random.random()), may_kill
                )
            else:
                fault = faults.get(name, self._kill)()
            await asyncio.sleep(self._random.uniform(0.5, 3))
            getattr(fault, "clear", lambda: None)()
            await asyncio.sleep(self._random.uniform(0.5, 3))
            proxy.requests.clear()

    def _kill(self) -> None:
        self.operator.process.stop()
        self.operator = self._start()

    def _stop_serving(self, kind: Kind) -> Fault:
        fault = self._proxy.fail(404, resource=kind.plural)
        self._proxy.drop_watches(resource=kind.plural)
        return fault

    def _restore(self, namespace: str, dice: random.Random, may_kill: bool) -> None:
        """Back up some spared objects, remove them from `namespace`, and restore them there in some way."""
        cluster, target = self._rig.cluster, self._rig.cluster.kube.within(namespace)
        source = target.within(NAMESPACE)
        names = dice.sample(_spared_names(), RESTORED_AT_ONCE)
        owners = [source.get(ITEM, name) for name in names]
        children = [child for child in (source.find(_CONFIG_MAP, name) for name in names) if child]
        managed_fields, owners_first = dice.random() < 0.5, dice.random() < 0.5
        manager_down = may_kill and dice.random() < 0.5

        self.look_for_losses()
        if manager_down:
            self.operator.process.stop()
        present = [target.find(kind, name) for kind in (ITEM, _CONFIG_MAP) for name in names]
        cluster.purge(obj for obj in present if obj)
        for name in names:
            self._kept.pop((namespace, name), None)
        for stage in [owners, children] if owners_first else [children, owners]:
            for obj in restore(
                target, stage, namespaces={NAMESPACE: namespace}, managed_fields=managed_fields
            ):
                if obj["kind"] == _CONFIG_MAP.name:
                    self._kept[key_of(obj)] = uid_of(obj)
            time.sleep(dice.uniform(0, 1))
        for name in names:  # a restored child must follow its owner like any other
            target.patch(ITEM, name, {"spec": {"revision": time.time_ns()}})
        if manager_down:
            self.operator = self._start()

    def look_for_losses(self) -> None:
        """Add to `lost` each child that should have stayed, and note those that must from now on."""
        for namespace in (NAMESPACE, COPIES):
            kube = self._rig.cluster.kube.within(namespace)
            for name in _spared_names():
                key, child = (namespace, name), kube.find(_CONFIG_MAP, name)
                if key in self._kept:
                    if not child or uid_of(child) != self._kept[key]:
                        self.lost.append(key)
                        del self._kept[key]
                elif child:
                    owner = kube.find(ITEM, name)
                    if owner and uid_of(owner) in owner_uids(child):
                        self._kept[key] = uid_of(child)

    async def is_converged(self) -> bool:
        """Whether each Item, copies too, has its status and its child, and there is no other child."""
        client = self._rig.client
        items = await client.list_all(ITEM, "")
        children = [obj for name in (NAMESPACE, COPIES) for obj in await client.list_all(_CONFIG_MAP, name)]
        wanted = [(key_of(obj), [uid_of(obj)], str(obj["spec"]["revision"])) for obj in items]
        found = [(key_of(obj), sorted(owner_uids(obj)), obj["data"]["revision"]) for obj in children]
        referenced = all("ownerReferences" in obj["metadata"] for obj in children)
        originals = sum(key_of(obj)[0] == NAMESPACE for obj in items)
        return (
            all(map(is_ready, items))
            and referenced
            and sorted(wanted) == sorted(found)
            and originals == OBJECTS
        )


def _spared_names() -> list[str]:
    return [item(number)["metadata"]["name"] for number in range(OBJECTS - SPARED, OBJECTS)]


async def soak(seconds: float, seed: int) -> bool:
    async with fresh_rig(collect_garbage=True) as rig:
        rig.cluster.new_namespace(COPIES)
        secrets = (
            _SECRET.new(f"secret-{n}", namespace=namespace, stringData={"key": ""})
            for namespace in (NAMESPACE, COPIES)
            for n in range(SECRETS)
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
            await asyncio.to_thread(run.look_for_losses)
            await asyncio.gather(run.churn(seconds), run.disturb(seconds))
            ended = time.monotonic()
            await until(run.is_converged, 1, 120)
            print(f"converged, with no orphan, {time.monotonic() - ended:.0f} s after {dict(run.counts)}")
            after = await run.held()
            await asyncio.to_thread(run.look_for_losses)
            print(f"children pruned or lost: {run.lost or 'none'}")
            run.operator.process.stop()
    leaks = [what for what in _HELD if after[what] > 1.15 * before[what] + 8]
    for what in _HELD:
        print(f"{what}: {before[what]:,.0f} before, {after[what]:,.0f} after{' LEAK' * (what in leaks)}")
    return not leaks and not run.lost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    configure_logging(Options(zap_log_level="error"))
    sys.exit(not uvloop.run(soak(arguments.seconds, arguments.seed)))
