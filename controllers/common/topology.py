"""Using a Topology, for any kind with `spec.topologyRef` and `status.lastAppliedTopology`.

Its controller is a `TopologyUser`, and calls `use_topology` in each pass. If nothing else needs its
finalizer, `needs_finalizer` is `holds_topology`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from apis.common.placement import LabelSelector
from apis.common.types import TopologyRef
from apis.topology.v1beta1.topology import FINALIZER_PREFIX, Topology
from controllers.common.conditions import OpenStackController, T, step
from kubewright import Context, Json, Kind, Resource, Terminal, check_label_key, kind_of


class TopologyUser(OpenStackController[T]):
    edits: ClassVar[Sequence[Kind | type[Topology]]] = (Topology,)
    optional_conditions: ClassVar[tuple[str, ...]] = ("CreateServiceReady", "TopologyReady")

    async def finalize(self, consumer: T, ctx: Context, /) -> None:
        await _release(consumer, ctx)


def holds_topology(consumer: Resource[Any, Any]) -> bool:
    return consumer.spec.topology_ref is not None or consumer.status.last_applied_topology is not None


async def use_topology(
    consumer: Resource[Any, Any], ctx: Context, spread_labels: Mapping[str, str], default: Json
) -> Json:
    """The fields of the pod's spec that place it: the Topology's if one is named, or else `default`.

    `spread_labels` select the consumer's pods, for constraints that have no selector of their own.
    """
    if (reference := consumer.spec.topology_ref) is None:
        await _release(consumer, ctx)
        return default
    with step(ctx, "TopologyReady"):
        topology = await _acquire(consumer, reference, ctx)
        await _release_others(consumer, ctx, kept=topology.name)
    consumer.status.last_applied_topology = TopologyRef(name=topology.name, namespace=topology.namespace)
    for constraint in topology.spec.topology_spread_constraints:
        if constraint.label_selector is None:
            constraint.label_selector = LabelSelector(match_labels=dict(spread_labels))
    placement = topology.spec.to_json()
    return {field: placement[field] for field in placement.keys() & {"affinity", "topologySpreadConstraints"}}


async def _release(consumer: Resource[Any, Any], ctx: Context) -> None:
    await _release_others(consumer, ctx, kept=None)
    consumer.status.last_applied_topology = None


def _finalizer(consumer: Resource[Any, Any]) -> str:
    return f"{FINALIZER_PREFIX}{kind_of(consumer).name.lower()}-{consumer.name}"


async def _acquire(consumer: Resource[Any, Any], reference: TopologyRef, ctx: Context) -> Topology:
    finalizer = _finalizer(consumer)
    if not reference.name:
        raise Terminal("spec.topologyRef.name is empty")
    if reference.namespace not in ("", consumer.namespace):
        raise Terminal(f"spec.topologyRef.namespace must be empty or {consumer.namespace}")
    if check_label_key(finalizer):
        raise Terminal(f"metadata.name is too long to hold a Topology: {finalizer} is no valid finalizer")
    if (topology := await ctx.get(Topology, reference.name)) is None:
        raise Terminal(f"Topology {reference.name} does not exist")
    if topology.metadata.deletion_timestamp and finalizer not in topology.metadata.finalizers:
        raise Terminal(f"Topology {reference.name} is being deleted")
    return await ctx.add_finalizer(topology, finalizer)


async def _release_others(consumer: Resource[Any, Any], ctx: Context, kept: str | None) -> None:
    """Goes by the finalizers and not by the status, which a crash may have kept from being stored."""
    # A cluster may lack the kind, but not while a hold keeps its CRD from being deleted.
    if not await ctx.serves(Topology) and consumer.status.last_applied_topology is None:
        return
    for topology in await ctx.list(Topology, watch=False):
        if topology.name != kept:
            await ctx.remove_finalizer(topology, _finalizer(consumer))
