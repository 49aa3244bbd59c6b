"""One pass against Azure. It makes at most one change, and never waits for it.

Azure's state and `status.phase` are all that a pass needs. `Memory` only saves calls and adds detail.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from apis.aks.settings import AKSSettings
from apis.aks.v1.aksclusterconfig import AKSClusterConfig, entries
from controllers.aks import access, address, bodies, plan
from controllers.aks.arm import Arm, Operation, Refused, describe, is_final
from kubewright import Context, Cooldown, Failure, Json, Waiting

_FAILED = "the last operation failed: "


def _cooldown() -> Cooldown:
    settings = AKSSettings.current()
    return Cooldown(settings.aks_poll_seconds / 3, settings.aks_resync_seconds)


@dataclass
class Memory:
    calls: Cooldown = field(default_factory=_cooldown)
    publishing: Cooldown = field(default_factory=_cooldown)
    operation: Operation | None = None
    published: tuple[address.Address, float] | None = None
    """The cluster's address, and when to read it again."""
    tags_sent: dict[str, str] | None = None
    tags_result: dict[str, str] | None = None
    """What Azure made of `tags_sent`: a policy may add to them."""
    rebuilt_for: int | None = None
    """The generation for which a failed creation was last sent again."""
    warned: set[str] = field(default_factory=set)


@contextmanager
def paced(cooldown: Cooldown, inputs: object) -> Iterator[None]:
    cooldown.check(key := hash(inputs))
    try:
        yield
    except Failure as failure:
        if isinstance(failure, Refused) and failure.collided:
            wait = max(AKSSettings.current().aks_poll_seconds, failure.retry_after or 0)
            raise Waiting(str(failure), retry_after=wait) from None
        raise cooldown.failed(failure, key) from None


class Lifecycle:
    def __init__(self, config: AKSClusterConfig, ctx: Context, arm: Arm, memory: Memory) -> None:
        self._config, self._spec, self._status = config, config.spec, config.status
        self._ctx, self._arm, self._memory = ctx, arm, memory
        self._place = access.place_of(config)

    async def advance(self) -> None:
        if not self._status.phase:
            await self._begin()
        if self._status.phase != "importing":
            await self._follow_operation()
        cluster = await self._arm.cluster(self._place)
        if self._status.phase == "creating":
            await self._await_creation(cluster)
        if cluster is None:
            raise Failure(
                f"cluster {self._place.name} is not in group {self._place.group}", reason="NotFound"
            )
        await access.bind(self._config, self._arm.credential, self._ctx)
        await self._publish()
        if self._status.phase in ("importing", "creating"):
            self._ctx.after("secret")
            self._status.phase = "active"
            await self._ctx.checkpoint()
        self._status.rbac_enabled = cluster["properties"].get("enableRBAC")
        await self._converge(cluster)

    async def delete(self) -> None:
        if (cluster := await self._arm.cluster(self._place)) is None:
            return
        await self._follow_operation()
        if cluster["properties"].get("provisioningState", "").lower() == "deleting":
            self._wait("Azure is deleting the cluster")
        self._sent(await self._arm.delete_cluster(self._place))

    def _wait(self, why: str, at_least: float | None = None) -> NoReturn:
        raise Waiting(why, retry_after=max(AKSSettings.current().aks_poll_seconds, at_least or 0))

    def _sent(self, operation: Operation) -> NoReturn:
        self._memory.operation = operation
        self._wait("Azure is at work", operation.retry_after)

    async def _follow_operation(self) -> None:
        memory = self._memory
        if not memory.operation:
            return
        result = await self._arm.poll(memory.operation)
        if isinstance(result, Operation):
            self._sent(result)
        memory.operation = None
        if result is not None:
            memory.tags_sent = None
            raise Failure(_FAILED + describe(result), reason="OperationFailed")

    def _report_failure(self, cluster: Json) -> None:
        if failure := plan.failure_of(cluster):
            (text, has_cause), known = failure, self._status.failure_message or ""
            keep = not has_cause and known.startswith(_FAILED)
            raise Failure(known if keep else _FAILED + text, reason="OperationFailed")

    async def _enter(self, phase: str) -> None:
        """Leave the empty phase, which is what freezes the spec."""
        await access.bind(self._config, self._arm.credential, self._ctx)
        self._status.phase = phase
        await self._ctx.checkpoint()
        stored = await self._ctx.get(AKSClusterConfig, self._config.name, watch=False)
        if not stored or stored.metadata.generation != self._config.metadata.generation:
            self._status.phase = ""
            raise Waiting("the object changed while work was about to begin", retry_after=0)

    async def _begin(self) -> None:
        if self._spec.imported:
            await self._enter("importing")
            return
        exists = f"cluster {self._place.name} already exists in Azure; set spec.imported to attach to it"
        if await self._arm.cluster(self._place):
            raise Failure(exists, reason="AlreadyExists")
        body = await self._prepare()
        await self._enter("creating")
        try:
            await self._create(body)
        except Refused as refusal:
            if refusal.status != 412:
                raise
            self._status.phase = ""
            raise Failure(exists, reason="AlreadyExists") from None

    async def _prepare(self) -> Json:
        await self._arm.ensure_group(self._place.group, self._spec.resource_location or "")
        workspace = await self._workspace() if self._spec.monitoring else ""
        return bodies.cluster(self._spec, self._arm.credential, workspace)

    async def _create(self, body: Json) -> NoReturn:
        try:
            self._sent(await self._arm.create_cluster(self._place, body))
        except Refused as refusal:
            if refusal.for_good:
                self._status.phase = ""
            raise

    async def _workspace(self) -> str:
        place, body = bodies.workspace(self._spec)
        workspace = await self._arm.workspace(place)
        if workspace is None:
            await self._arm.put_workspace(place, body)
            workspace = await self._arm.workspace(place)
        properties = (workspace or {}).get("properties", {})
        if not workspace or not is_final(properties.get("provisioningState")):
            self._wait(f"Azure is creating workspace {place.name}")
        if plan.has_failed(properties):
            raise Failure(f"workspace {place.name} is in state {properties['provisioningState']}")
        return str(workspace["id"])

    async def _await_creation(self, cluster: Json | None) -> None:
        if cluster is None:
            await self._create(await self._prepare())
        if plan.is_busy(cluster):
            self._wait("Azure is creating the cluster")
        if not plan.has_failed(cluster["properties"]):
            return
        differs = any(change.action != "tags" for change in plan.changes(self._spec, cluster))
        if differs and self._memory.rebuilt_for != self._config.metadata.generation:
            await self._rebuild(cluster)
        self._report_failure(cluster)

    async def _rebuild(self, cluster: Json) -> NoReturn:
        operation = await self._arm.update_cluster(self._place, await self._prepare(), cluster.get("eTag"))
        self._memory.rebuilt_for = self._config.metadata.generation
        self._sent(operation)

    async def _publish(self) -> None:
        memory = self._memory
        async with self._ctx.part("secret"):
            if not memory.published or memory.published[1] <= time.monotonic():
                with paced(memory.publishing, self._arm.credential):
                    found = address.from_kubeconfigs(await self._arm.kubeconfigs(self._place))
                memory.publishing.succeeded()
                memory.published = found, time.monotonic() + AKSSettings.current().aks_resync_seconds
            await address.publish(self._config, memory.published[0], self._ctx)

    async def _converge(self, cluster: Json) -> None:
        if plan.is_busy(cluster):
            self._wait("Azure is at work")
        self._warn_once(set(plan.ahead(self._spec, cluster)))
        tags_settled = self._tags_are_settled(cluster)
        for change in plan.changes(self._spec, cluster):
            if not (change.action == "tags" and tags_settled):
                self._status.phase = "updating"
                await self._ctx.checkpoint()
                self._sent(await self._make(change, cluster))
        self._report_failure(cluster)
        self._status.phase = "active"

    def _warn_once(self, warnings: set[str]) -> None:
        for warning in sorted(warnings - self._memory.warned):
            self._ctx.event("NewerInAzure", f"{warning}; it is not downgraded", warning=True)
        self._memory.warned = warnings

    def _tags_are_settled(self, cluster: Json) -> bool:
        memory, present = self._memory, plan.tags_of(cluster.get("tags"))
        if memory.tags_result is None:
            memory.tags_result = present
        return (memory.tags_sent, memory.tags_result) == (plan.tags_of(self._spec.tags), present)

    async def _make(self, change: plan.Change, cluster: Json) -> Operation:
        arm, spec, place = self._arm, self._spec, self._place
        match change.action:
            case "tags":
                operation = await arm.set_tags(place, entries(spec.tags) or {})
                self._memory.tags_sent, self._memory.tags_result = plan.tags_of(spec.tags), None
                return operation
            case "cluster":
                enables_monitoring = plan.addon_changes(spec, cluster).get(bodies.MONITORING)
                body = plan.updated_cluster(
                    spec, cluster, await self._workspace() if enables_monitoring else ""
                )
                return await arm.update_cluster(place, body or cluster, cluster.get("eTag"))
            case "write pool":
                return await self._write_pool(change, cluster)
            case "delete pool":
                message = f"deleting pool {change.name}, which is not in spec.nodePools"
                self._ctx.event("DeletingPool", message, warning=True)
                return await arm.delete_pool(place, change.name)
            case "blocked":
                raise plan.last_system_pool(change.name)

    async def _write_pool(self, change: plan.Change, cluster: Json) -> Operation:
        assert change.pool
        if existing := await self._arm.pool(self._place, change.name):
            properties = plan.updated_pool(change.pool, existing["properties"])
        else:
            version = plan.running_version(cluster["properties"])
            properties = bodies.pool(self._spec, change.pool, self._arm.credential.subscription, version)
        if properties is None:
            self._wait(f"pool {change.name} has just changed")
        return await self._arm.put_pool(self._place, change.name, properties)
