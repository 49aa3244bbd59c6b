"""How a cluster in Azure differs from a spec. A field that is unset is never a difference."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from apis.aks.v1.aksclusterconfig import AKSClusterConfigSpec, NodePool, entries, items
from apis.aks.v1.rules import is_newer, version
from controllers.aks import bodies
from controllers.aks.arm import describe, is_final
from kubewright import Failure, Json

_CLUSTER_VERSION = "kubernetesVersion", "currentKubernetesVersion"
_POOL_VERSION = "orchestratorVersion", "currentOrchestratorVersion"


@dataclass(frozen=True)
class Change:
    action: Literal["tags", "cluster", "write pool", "delete pool", "blocked"]
    pool: NodePool | None = None
    name: str = ""


def pools_of(cluster: Json) -> dict[str, Json]:
    return {pool["name"].lower(): pool for pool in cluster["properties"].get("agentPoolProfiles") or ()}


def _parts(cluster: Json) -> dict[str, Json]:
    return {"the cluster": cluster["properties"]} | {f"pool {n}": p for n, p in pools_of(cluster).items()}


def is_busy(cluster: Json) -> bool:
    return not all(is_final(part.get("provisioningState")) for part in _parts(cluster).values())


def has_failed(part: Json) -> bool:
    return part.get("provisioningState", "").lower() in ("failed", "canceled")


def failure_of(cluster: Json) -> tuple[str, bool] | None:
    """What Azure says of a failed operation, and whether that includes its cause."""
    for part in filter(has_failed, _parts(cluster).values()):
        error = (part.get("status") or {}).get("provisioningError")
        return describe(error or {"code": part["provisioningState"]}), bool(error)
    return None


def running_version(part: Json, fields: tuple[str, str] = _CLUSTER_VERSION) -> str | None:
    found: str | None = part.get(fields[1]) or part.get(fields[0])
    return found


def _version_differs(wanted: str | None, part: Json, fields: tuple[str, str]) -> bool:
    goal, running = part.get(fields[0]), running_version(part, fields)
    if has_failed(part) and len(version(goal)) >= len(version(wanted)):
        # After a failed upgrade, the goal that Azure remembers is not resent, but can be taken back.
        return is_newer(wanted, goal) or (is_newer(goal, wanted) and not is_newer(running, wanted))
    return is_newer(wanted, running)


def ahead(spec: AKSClusterConfigSpec, cluster: Json) -> Iterator[str]:
    """Where Azure runs a newer version than the spec names."""
    if is_newer(running := running_version(cluster["properties"]), spec.kubernetes_version):
        yield f"the cluster runs {running}, which is newer than kubernetesVersion"
    present = pools_of(cluster)
    for pool in spec.pools:
        running = running_version(present.get(pool.name or "", {}), _POOL_VERSION)
        if is_newer(running, pool.orchestrator_version):
            yield f"pool {pool.name} runs {running}, which is newer than its orchestratorVersion"


def tags_of(tags: dict[str, str | None] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (entries(tags) or {}).items()}


def _ranges(texts: list[str] | None) -> set[str]:
    return {text.removesuffix("/32") for text in texts or ()}


def addon_changes(spec: AKSClusterConfigSpec, cluster: Json) -> dict[str, bool]:
    addons = cluster["properties"].get("addonProfiles") or {}
    enabled = {name.lower() for name, addon in addons.items() if addon and addon.get("enabled")}
    return {name: on for name, on in bodies.addon_switches(spec).items() if on != (name.lower() in enabled)}


def updated_cluster(spec: AKSClusterConfigSpec, cluster: Json, workspace_id: str = "") -> Json | None:
    """The cluster as read, with the managed fields changed; None if none has to."""
    properties = copy.deepcopy(cluster["properties"])
    if _version_differs(spec.kubernetes_version, properties, _CLUSTER_VERSION):
        properties["kubernetesVersion"] = spec.kubernetes_version
    ranges, access = items(spec.authorized_ip_ranges), properties.get("apiServerAccessProfile") or {}
    if ranges is not None and _ranges(ranges) != _ranges(access.get("authorizedIPRanges")):
        properties["apiServerAccessProfile"] = access | {"authorizedIPRanges": ranges}
    for name, enabled in addon_changes(spec, cluster).items():
        addons = properties["addonProfiles"] = properties.get("addonProfiles") or {}
        key = next((key for key in addons if key.lower() == name.lower()), name)
        addons[key] = bodies.addon(name, enabled, workspace_id)
    if properties == cluster["properties"]:
        return None
    properties.pop("servicePrincipalProfile", None)
    return cluster | {"properties": properties}


def updated_pool(wanted: NodePool, pool: Json) -> Json | None:
    """The pool as read, with the managed fields changed; None if none has to."""
    scales = (
        pool.get("enableAutoScaling") if wanted.enable_auto_scaling is None else wanted.enable_auto_scaling
    )
    fields: Json = {"mode": wanted.mode}
    if bool(scales) != bool(pool.get("enableAutoScaling")):
        fields["enableAutoScaling"] = scales
    if wanted.enable_auto_scaling:
        fields |= {"minCount": wanted.min_count, "maxCount": wanted.max_count}
    elif not scales:
        fields["count"] = wanted.count
    if _version_differs(wanted.orchestrator_version, pool, _POOL_VERSION):
        fields["orchestratorVersion"] = wanted.orchestrator_version
    labels, taints = entries(wanted.node_labels), items(wanted.node_taints)
    if labels is not None and labels != (pool.get("nodeLabels") or {}):
        fields["nodeLabels"] = labels
    if taints is not None and set(taints) != set(pool.get("nodeTaints") or ()):
        fields["nodeTaints"] = taints
    if wanted.max_surge:
        fields["upgradeSettings"] = (pool.get("upgradeSettings") or {}) | {"maxSurge": wanted.max_surge}
    if pool | fields == pool:
        return None
    unsent = ("count",) if scales else ("minCount", "maxCount")
    return {name: value for name, value in (pool | fields).items() if name not in unsent}


def changes(spec: AKSClusterConfigSpec, cluster: Json) -> Iterator[Change]:
    """In the order in which to make them. Only the first holds once it has been made."""
    if spec.tags is not None and tags_of(spec.tags) != tags_of(cluster.get("tags")):
        yield Change("tags")
    if updated_cluster(spec, cluster):
        yield Change("cluster")
    present = pools_of(cluster)
    system = [name for name, pool in present.items() if pool.get("mode") == "System"]
    blocked = False
    for pool in spec.pools:
        name = pool.name or ""
        if system == [name] and pool.mode != "System":
            blocked = True
        elif name not in present or updated_pool(pool, present[name]):
            yield Change("write pool", pool, name)
    for name in sorted(present.keys() - {pool.name for pool in spec.pools}) if spec.pools else ():
        if system == [name]:
            blocked = True
        else:
            yield Change("delete pool", name=name)
    if blocked:
        yield Change("blocked", name=system[0])


def all_changes(spec: AKSClusterConfigSpec, cluster: Json) -> Iterator[Change]:
    """Those of pass after pass. A new System pool frees the last one to be demoted or deleted."""
    pools, made = copy.deepcopy(pools_of(cluster)), []
    while True:
        properties = cluster["properties"] | {"agentPoolProfiles": list(pools.values())}
        left = [each for each in changes(spec, cluster | {"properties": properties}) if each not in made]
        if not left:
            return
        change = left[0]
        made.append(change)
        yield change
        if change.pool:
            pools.setdefault(change.name, {"name": change.name})["mode"] = change.pool.mode
        elif change.action == "delete pool":
            del pools[change.name]


def last_system_pool(name: str) -> Failure:
    return Failure(f"pool {name} is the last System pool, so it stays one")
