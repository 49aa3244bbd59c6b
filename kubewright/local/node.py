"""A node that runs nothing: it only reports what a kubelet, a provisioner and a load balancer would."""

import asyncio
import itertools
import secrets
from fnmatch import fnmatchcase
from typing import Literal

from kubewright.cache.cache import Cache
from kubewright.cache.informer import View
from kubewright.client.client import Client, path_of
from kubewright.client.config import Config
from kubewright.client.errors import ApiError
from kubewright.local.kubelet import Kubelet
from kubewright.local.pods import PodStandIn
from kubewright.local.processes import Background
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, key_of
from kubewright.model.scalars import format_time, now

_POD, _CLAIM, _SERVICE = Kind("v1", "Pod"), Kind("v1", "PersistentVolumeClaim"), Kind("v1", "Service")
_NODE = Kind("v1", "Node")
Mode = Literal["hold", "fail", "run"]


class SimulatedNode:
    """Marks pods ready (a Job's succeeded), binds claims, and gives load balancers an address.

    Patterns are globs over the names of pods, claims and Services. The latest matching rule wins.
    """

    name = "simulated"

    def __init__(self, config: Config) -> None:
        self._config = config
        self._rules: list[tuple[str, str, Mode]] = []
        self._stand_ins: list[tuple[str, str, PodStandIn]] = []
        self._pending: dict[tuple[Kind, Key], None] = {}
        self._wake = asyncio.Event()
        self._acting = asyncio.Lock()
        # Stand-ins listen on pod addresses, so two clusters on one machine must not draw the same ones.
        self._numbers = itertools.count(secrets.randbelow(2**16))
        self._background = Background("node")
        self._background.call(self._start())

    def hold(self, namespace: str, pattern: str = "*") -> None:
        """Keep pods unready, claims unbound and load balancers without an address."""
        self._rule(namespace, pattern, "hold")

    def fail(self, namespace: str, pattern: str = "*") -> None:
        """Make pods crash-loop, and a Job's pods fail."""
        self._rule(namespace, pattern, "fail")

    def release(self, namespace: str, pattern: str = "*") -> None:
        self._rule(namespace, pattern, "run")

    def stand_in(self, namespace: str, pattern: str, stand_in: PodStandIn) -> None:
        """Have these pods answer exec, logs and port-forward. Here the namespace may be a glob too."""
        self._stand_ins = [(namespace, pattern, stand_in), *self._stand_ins]

    def stop(self) -> None:
        self._background.close()

    def _rule(self, namespace: str, pattern: str, mode: Mode) -> None:
        async def add() -> None:
            async with self._acting:  # so that no write under an earlier rule lands after we return
                self._rules.insert(0, (namespace, pattern, mode))
            for informer in self._cache.running():
                for key, _ in informer.store.items(namespace):
                    self._queue(informer.kind, key)

        self._background.call(add())

    def _mode_of(self, key: Key) -> Mode:
        for namespace, pattern, mode in self._rules:
            if namespace == key[0] and fnmatchcase(key[1], pattern):
                return mode
        return "run"

    def _stand_in_for(self, pod: Key) -> PodStandIn:
        for namespace, pattern, stand_in in self._stand_ins:
            if fnmatchcase(pod[0], namespace) and fnmatchcase(pod[1], pattern):
                return stand_in
        return PodStandIn()

    def _uid_of(self, pod: Key) -> str:
        entry = self._cache.informer(_POD, "", View()).store.get(pod)
        return entry.uid if entry else ""

    def _queue(self, kind: Kind, key: Key) -> None:
        self._pending[kind, key] = None
        self._wake.set()

    async def _start(self) -> None:
        started = asyncio.Event()
        self._task = asyncio.create_task(self._run(started))
        await started.wait()

    async def _run(self, started: asyncio.Event) -> None:
        handlers = {_POD: self._run_pod, _CLAIM: self._bind_claim, _SERVICE: self._balance}
        async with (
            Client(self._config) as self._client,
            Kubelet(self._stand_in_for, self._uid_of).listening() as port,
            asyncio.TaskGroup() as tasks,
        ):
            await self._register(port)
            self._cache = cache = Cache(self._client, tasks, self.name, whole=handlers.keys())
            for each in handlers:
                cache.listen(each, View(), lambda change: self._queue(change.kind, change.key))
            started.set()
            while await self._wake.wait():
                self._wake.clear()
                batch, self._pending = self._pending, {}
                for kind, key in batch:
                    try:
                        async with self._acting:
                            if entry := cache.informer(kind, "", View()).store.get(key):
                                await handlers[kind](entry.load(), self._mode_of(key))
                    except ApiError as error:
                        if error.transient:
                            asyncio.get_running_loop().call_later(0.2, self._queue, kind, key)

    async def _register(self, port: int) -> None:
        labels = {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}
        await self._client.create(_NODE, {"metadata": {"name": self.name, "labels": labels}})
        ready = {
            "type": "Ready",
            "status": "True",
            "reason": "Simulated",
            "message": "this node runs nothing",
        }
        status = {
            "conditions": [ready],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        await self._client.patch(_NODE, ("", self.name), {"status": status}, "/status")
        await self._client.patch(_NODE, ("", self.name), {"spec": {"taints": None}})

    async def _set_status(self, kind: Kind, obj: Json, status: Json) -> None:
        self._cache.saw(kind, await self._client.replace(kind, obj | {"status": status}, "/status"))

    async def _run_pod(self, pod: Json, mode: Mode) -> None:
        key, status = key_of(pod), pod["status"]
        if pod["spec"].get("nodeName", self.name) != self.name:
            return
        if "deletionTimestamp" in pod["metadata"]:
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                await self._client.delete(_POD, key, {"uid": pod["metadata"]["uid"]}, gracePeriodSeconds=0)
        elif "nodeName" not in pod["spec"]:
            binding = {"metadata": {"name": key[1]}, "target": {"kind": "Node", "name": self.name}}
            await self._client.request("POST", path_of(_POD, *key) + "/binding", binding)
        elif (
            status.get("phase") not in ("Succeeded", "Failed")
            and status.get("message") != f"simulated: {mode}"
        ):
            # Pod addresses lie in the loopback range, so that a controller which dials one stays here.
            address = status.get("podIP") or "127.1.{}.{}".format(*divmod(next(self._numbers) % 2**16, 256))
            await self._set_status(_POD, pod, status | _pod_status(pod["spec"], mode, address))

    async def _bind_claim(self, claim: Json, mode: Mode) -> None:
        spec, status = claim["spec"], claim["status"]
        if mode != "run" or status.get("capacity") == spec["resources"]["requests"]:
            return
        if "volumeName" not in spec:
            await self._client.patch(
                _CLAIM, key_of(claim), {"spec": {"volumeName": f"pvc-{claim['metadata']['uid']}"}}
            )
            return
        bound = {
            "phase": "Bound",
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
        }
        await self._set_status(_CLAIM, claim, bound)

    async def _balance(self, service: Json, mode: Mode) -> None:
        if (
            mode == "run"
            and service["spec"]["type"] == "LoadBalancer"
            and not service["status"].get("loadBalancer")
        ):
            address = "127.2.{}.{}".format(*divmod(next(self._numbers) % 2**16, 256))
            await self._set_status(_SERVICE, service, {"loadBalancer": {"ingress": [{"ip": address}]}})


def _pod_status(spec: Json, mode: Mode, address: str) -> Json:
    moment = format_time(now())
    ends = mode != "hold" and spec.get("restartPolicy") != "Always"
    ready = mode == "run" and not ends
    state: Json = (
        {"waiting": {"reason": "CrashLoopBackOff"}} if mode == "fail" else {"running": {"startedAt": moment}}
    )
    if ends:
        state = {"terminated": {"exitCode": int(mode == "fail"), "startedAt": moment, "finishedAt": moment}}
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": "Running" if not ends else "Succeeded" if mode == "run" else "Failed",
        "message": f"simulated: {mode}",
        "startTime": moment,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            {"type": k, "status": str(v), "lastTransitionTime": moment} for k, v in conditions.items()
        ],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "imageID": "", "ready": ready, "state": state}
            | {"restartCount": int(mode == "fail" and not ends), "resources": each.get("resources", {})}
            for each in spec["containers"]
        ],
    }
