"""Grants addresses and records them. A Reservation is only ever created or added to, so none can move."""

from contextlib import suppress

from apis.network.v1beta1.ipset import FINALIZER, IPSet
from apis.network.v1beta1.netconfig import NetConfig
from apis.network.v1beta1.reservation import Grant, ObjectReference, Reservation, ReservationSpec
from apis.network.v1beta1.types import API_VERSION
from controllers.common.conditions import OpenStackController, Severe, step
from controllers.network.grants import assignments, mismatches, new_grants, unserved
from controllers.network.holders import duplicates, watch_network
from controllers.network.ledger import Registry
from kubewright import (
    ApiError,
    Conflict,
    Context,
    Json,
    Keep,
    OwnershipConflict,
    Watch,
    check_label_key,
    check_label_value,
    kind_of,
    to_json,
)


class IPSetController(OpenStackController[IPSet]):
    supports_dry_run = True
    owns = (Reservation,)
    reads = (NetConfig,)
    # A NetConfig's status changes with each grant, which must not wake every IPSet.
    watches = (
        Watch(
            NetConfig,
            targets=lambda config: [(config.namespace, "")],
            when=lambda old, new: old.metadata.generation != new.metadata.generation,
        ),
    )
    finalizer = FINALIZER
    conditions = ("InputReady", "ReservationReady")
    sees = "namespace"
    workers = 64
    """Also the most passes that can share one list of the Reservations."""
    restore_wait = 3600
    """A host keeps using its address, so a long wait for the Reservation costs less than another address."""

    def __init__(self) -> None:
        self._registry = Registry()

    async def reconcile(self, ipset: IPSet, ctx: Context) -> None:
        with step(ctx, "InputReady"):
            config = _only(await ctx.list(NetConfig, watch=False))

        with step(ctx, "ReservationReady", "Reservation successful"):
            record, refusal = await ctx.get(Reservation, ipset.name), None
            if record and _is_own(ipset, record):  # a predecessor's may be gone, and its addresses reused
                ipset.status.reservations = assignments(ipset, config, record.spec)
            try:
                if record is None or unserved(ipset, record.spec):
                    record, config, refusal = await self._grant(ipset, ctx)
                else:
                    record = await _store(ipset, record, {}, ctx)
            except Conflict:
                raise
            except ApiError as error:
                raise Severe(f"the Reservation cannot be stored: {error}") from None
            self._registry.settle(ipset)
            ipset.status.reservations = assignments(ipset, config, record.spec)
            await _declare(record, ctx)
            await _check(ipset, config, record, refusal, ctx)

    async def finalize(self, ipset: IPSet, ctx: Context) -> None:
        if record := await ctx.get(Reservation, ipset.name, live=True):
            await ctx.remove_finalizer(record, FINALIZER)
        self._registry.settle(ipset)

    async def _grant(self, ipset: IPSet, ctx: Context) -> tuple[Reservation, NetConfig, str | None]:
        """Goes by the API server alone, since the cache may lag."""
        async with self._registry.turn(ipset, ctx) as ledger:
            config, record = _only(ledger.configs), ledger.reservations.get(ipset.name)
            grants, refusal = new_grants(ipset, config, record.spec if record else None, ledger.holders)
            _check_owner(ipset, record)  # first, so that this refusal leaves no address in doubt
            with self._registry.granting(ipset, ledger, set(_spec(ipset, grants).addresses())):
                return await _store(ipset, record, grants, ctx), config, refusal


def _only(configs: list[NetConfig]) -> NetConfig:
    if not configs:
        raise Severe("the namespace has no NetConfig")
    if len(configs) > 1:
        raise Severe(f"the namespace has several NetConfigs: {', '.join(each.name for each in configs)}")
    return configs[0]


async def _declare(record: Reservation, ctx: Context) -> None:
    """Whoever made the Reservation, it is a child that holds data: a restored IPSet must wait for it."""
    child = kind_of(Reservation).new(record.name)
    child["metadata"]["resourceVersion"] = record.metadata.resource_version  # so that it is never made here
    with suppress(OwnershipConflict):  # it was written from another's manifest, marks and all
        await ctx.apply(child, once=True, keep=Keep.WITH_OWNER)


async def _check(
    ipset: IPSet, config: NetConfig, record: Reservation, refusal: str | None, ctx: Context
) -> None:
    faults = mismatches(ipset, config, record.spec)
    for each in await duplicates(record, ctx):
        faults.append(
            f"network {each.network}: {each.address} is also held by {', '.join(each.also_held_by)}"
        )
    if refusal:
        await watch_network(unserved(ipset, record.spec)[0].name, ctx)
        faults.insert(0, refusal)
    if faults:
        raise Severe("; ".join(faults))


def _spec(ipset: IPSet, grants: dict[str, Grant]) -> ReservationSpec:
    reference = ObjectReference(name=ipset.name, namespace=ipset.namespace, uid=ipset.metadata.uid)
    return ReservationSpec(ip_set_ref=reference, reservation=grants)


def _labels(grants: dict[str, Grant]) -> dict[str, str]:
    """A name that is too long for a label goes without."""
    labels = {f"ipam.network.openstack.org/{network}": grant.subnet for network, grant in grants.items()}
    return {
        key: value for key, value in labels.items() if not (check_label_key(key) or check_label_value(value))
    }


def _is_own(ipset: IPSet, record: Reservation) -> bool:
    return any(owner.uid == ipset.metadata.uid for owner in record.metadata.owner_references)


def _check_owner(ipset: IPSet, record: Reservation | None) -> None:
    """An earlier IPSet of the same name, as a backup has it, is no obstacle."""
    for owner in record.metadata.owner_references if record else ():
        if owner.controller and (owner.kind, owner.name) != ("IPSet", ipset.name):
            raise Severe(f"Reservation {ipset.name} is controlled by {owner.kind} {owner.name}")


async def _store(
    ipset: IPSet, record: Reservation | None, grants: dict[str, Grant], ctx: Context
) -> Reservation:
    """Fails with a Conflict unless the server still has `record`, or none if that is None."""
    spec = _spec(ipset, grants).to_json()
    if record is None:
        new = {"name": ipset.name, "labels": _labels(grants), "finalizers": [FINALIZER]}
        return await ctx.create(Reservation.from_json({"metadata": new, "spec": spec}))
    _check_owner(ipset, record)
    stored, owners = record.metadata, record.metadata.owner_references
    metadata: Json = {}
    if labels := _labels(record.spec.reservation | grants):
        metadata["labels"] = labels
    if FINALIZER not in stored.finalizers and not stored.deletion_timestamp:
        metadata["finalizers"] = [*stored.finalizers, FINALIZER]
    if not _is_own(ipset, record):
        # An orphan deletion may have just released it. With the reference back, it would be collected.
        present = await ctx.get(IPSet, ipset.name, live=True, watch=False)
        if not present or present.metadata.uid != ipset.metadata.uid or present.metadata.deletion_timestamp:
            raise Conflict(409, f"IPSet {ipset.name} has just been deleted")
        ours = {"apiVersion": API_VERSION, "kind": "IPSet", "name": ipset.name, "uid": ipset.metadata.uid}
        others = [to_json(owner) for owner in owners if not owner.controller]
        metadata["ownerReferences"] = [*others, ours | {"controller": True, "blockOwnerDeletion": True}]
    return await ctx.patch(record, {"metadata": metadata, "spec": spec}, if_unchanged=True)
