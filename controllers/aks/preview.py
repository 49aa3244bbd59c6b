"""A pass of `kubewright plan`. It reads Azure, and describes every change that real passes would make."""

import json
from typing import NoReturn

from controllers.aks import bodies, plan
from controllers.aks.lifecycle import Lifecycle
from controllers.common.stored import get_stored
from kubewright import Json, Waiting, kind_of

_NO_ADDRESS_YET = "the Secret with the cluster's address comes once Azure has created the cluster"


class Preview(Lifecycle):
    """Replaces each step that writes to Azure. Its `Arm` is read-only, in case one is missed."""

    @property
    def _title(self) -> str:
        return f"the AKS cluster {self._place.group}/{self._place.name}"

    async def delete(self) -> None:
        if cluster := await self._arm.cluster(self._place):
            self._ctx.would("delete", self._title)
            for name, pool in plan.pools_of(cluster).items():
                self._ctx.would("delete", self._sized(name, pool))

    async def _prepare(self) -> Json:
        if not await self._arm.has_group(self._place.group):
            self._ctx.would("create", f"the resource group {self._place.group}")
        workspace = await self._workspace() if self._spec.monitoring else ""
        return bodies.cluster(self._spec, self._arm.credential, workspace)

    async def _workspace(self) -> str:
        place, _ = bodies.workspace(self._spec)
        if await self._arm.workspace(place) is None:
            self._ctx.would("create", f"the Log Analytics workspace {place.group}/{place.name}")
        return ""

    async def _create(self, body: Json) -> NoReturn:
        properties = body["properties"]
        version = properties["kubernetesVersion"]
        self._ctx.would("create", f"{self._title}, in {body['location']}, with Kubernetes {version}")
        for pool in properties["agentPoolProfiles"]:
            self._ctx.would("create", self._sized(pool["name"], pool))
        raise Waiting(_NO_ADDRESS_YET)

    async def _rebuild(self, cluster: Json) -> NoReturn:
        self._ctx.would("update", f"{self._title}: its failed creation is sent again")
        await self._describe_changes(cluster)
        raise Waiting(_NO_ADDRESS_YET)

    async def _converge(self, cluster: Json) -> None:
        has_changes = await self._describe_changes(cluster)
        if plan.is_busy(cluster):
            raise Waiting("Azure is at work")
        if not has_changes:
            self._report_failure(cluster)

    async def _describe_changes(self, cluster: Json) -> bool:
        """Whether there are any."""
        changes = list(plan.all_changes(self._spec, cluster))
        if plan.Change("tags") in changes and await self._has_only_policy_tags(cluster):
            changes.remove(plan.Change("tags"))
        for change in changes:
            await self._describe(change, cluster)
        return bool(changes)

    async def _describe(self, change: plan.Change, cluster: Json) -> None:
        present = plan.pools_of(cluster).get(change.name)
        match change.action:
            case "tags":
                tags = _differences(plan.tags_of(cluster.get("tags")), plan.tags_of(self._spec.tags))
                self._ctx.would("update", f"the tags of {self._title}: {tags}")
            case "cluster":
                if plan.addon_changes(self._spec, cluster).get(bodies.MONITORING):
                    await self._workspace()
                updated = plan.updated_cluster(self._spec, cluster) or cluster
                fields = _differences(_managed_fields(cluster), _managed_fields(updated))
                self._ctx.would("update", f"{self._title}: {fields}")
            case "write pool":
                assert change.pool
                if present is None:
                    new = bodies.pool(self._spec, change.pool, self._arm.credential.subscription, None)
                    self._ctx.would("create", self._sized(change.name, new))
                else:
                    fields = _pool_differences(present, plan.updated_pool(change.pool, present) or present)
                    self._ctx.would("update", f"the node pool {change.name} of {self._title}: {fields}")
            case "delete pool":
                assert present
                self._ctx.would("delete", self._sized(change.name, present))
            case "blocked":
                raise plan.last_system_pool(change.name)

    async def _has_only_policy_tags(self, cluster: Json) -> bool:
        """A manager removes other tags. So those that an active cluster has kept are put back by a policy."""
        if not plan.tags_of(self._spec.tags).items() <= plan.tags_of(cluster.get("tags")).items():
            return False
        config = self._config
        stored = await get_stored(self._ctx, kind_of(config), config.namespace, config.name)
        if stored is None or stored["spec"].get("tags") is None:
            return False
        is_active = stored.get("status", {}).get("phase") == "active"
        return is_active and plan.tags_of(stored["spec"].get("tags")) == plan.tags_of(self._spec.tags)

    def _sized(self, name: str, pool: Json) -> str:
        count = pool.get("count", 0)
        if pool.get("enableAutoScaling"):
            count = f"{pool.get('minCount')} to {pool.get('maxCount')}"
        return f"the node pool {name} of {self._title} ({count} x {pool.get('vmSize')})"


def _managed_fields(cluster: Json) -> Json:
    properties = cluster["properties"]
    addons = properties.get("addonProfiles") or {}
    return {
        "kubernetesVersion": properties.get("kubernetesVersion"),
        "authorizedIPRanges": (properties.get("apiServerAccessProfile") or {}).get("authorizedIPRanges"),
        **{f"add-on {name}": bool(addon and addon.get("enabled")) for name, addon in addons.items()},
    }


def _pool_differences(before: Json, after: Json) -> str:
    """A field that the request leaves out, such as the autoscaler's count, stays as it is."""
    return _differences({name: before.get(name) for name in after}, after)


def _differences(before: Json, after: Json) -> str:
    """As in `count 1 -> 3, mode User -> System`."""
    changed = [name for name in sorted(before.keys() | after.keys()) if before.get(name) != after.get(name)]
    return ", ".join(f"{name} {_shown(before.get(name))} -> {_shown(after.get(name))}" for name in changed)


def _shown(value: object) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value)
