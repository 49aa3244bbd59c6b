from bisect import bisect_left, bisect_right

from apis.network.addresses import Address
from apis.network.v1beta1.netconfig import NetConfig, Network, Subnet, SubnetUsage
from apis.network.v1beta1.reservation import Reservation
from controllers.network.ledger import Ledger
from controllers.network.pool import Pool, Unavailable
from kubewright import Context, Controller


class NetConfigController(Controller[NetConfig]):
    """Only reports how full each subnet is."""

    supports_dry_run = True
    reads = (Reservation,)
    sees = "namespace"
    debounce = 1  # a count reads every Reservation, and each grant asks for one

    async def reconcile(self, config: NetConfig, ctx: Context) -> None:
        holders = Ledger([config], await ctx.list(Reservation)).holders
        config.status.subnets = []
        for network in config.spec.networks:
            taken = sorted(holders[network.name.lower()], key=_rank)
            config.status.subnets += [_usage(network, subnet, taken) for subnet in network.subnets]


def _rank(address: Address) -> tuple[int, int]:
    return address.version, int(address)


def _usage(network: Network, subnet: Subnet, taken: list[Address]) -> SubnetUsage:
    """`taken` is sorted by `_rank`."""
    try:
        pool = Pool(subnet)
    except Unavailable:
        return SubnetUsage(network=network.name, subnet=subnet.name, used=0, free="0")
    start = bisect_left(taken, _rank(pool.cidr.network_address), key=_rank)
    end = bisect_right(taken, _rank(pool.cidr.broadcast_address), key=_rank)
    free = pool.count_free(taken[start:end])
    return SubnetUsage(network=network.name, subnet=subnet.name, used=end - start, free=str(free))
