"""Who holds an address, as the cache has it. Good for reporting, and never for granting."""

from collections.abc import Iterator

from apis.network.v1beta1.reservation import Duplicate, Reservation
from kubewright import Context, Index


def _terms(record: Reservation) -> Iterator[str]:
    for network, address in record.spec.addresses():
        yield network
        yield f"{network}/{address}"


_HOLDERS = Index(Reservation, _terms)


async def duplicates(record: Reservation, ctx: Context) -> list[Duplicate]:
    found = []
    for network, address in record.spec.addresses():
        if others := [
            name for name in await ctx.lookup(_HOLDERS, f"{network}/{address}") if name != record.name
        ]:
            found.append(Duplicate(network=network, address=str(address), also_held_by=others))
    return found


async def watch_network(network: str, ctx: Context) -> None:
    """Have the pass run again when a Reservation joins or leaves the network."""
    await ctx.lookup(_HOLDERS, network.lower())
