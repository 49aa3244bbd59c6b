import asyncio
from collections.abc import Collection

from apis.network.addresses import Address
from apis.network.v1beta1.netconfig import NetConfig, Network, Subnet, SubnetUsage
from apis.network.v1beta1.reservation import Reservation
from controllers.network.ledger import Ledger
from controllers.network.pool import Pool, Unavailable
from kubewright import Context, Controller

_PAUSE_PER_ADDRESS, _LONGEST_PAUSE = 0.002, 5


class NetConfigController(Controller[NetConfig]):
    """Only reports how full each subnet is."""

    reads = (Reservation,)
    sees = "namespace"

    async def reconcile(self, config: NetConfig, ctx: Context) -> None:
        # A count reads every Reservation, and each grant asks for one. The pause lets a burst share a count.
        used = sum(usage.used for usage in config.status.subnets)
        await asyncio.sleep(min(used * _PAUSE_PER_ADDRESS, _LONGEST_PAUSE))
        holders = Ledger([config], await ctx.list(Reservation)).holders
        config.status.subnets = [
            _usage(network, subnet, holders[network.name.lower()])
            for network in config.spec.networks
            for subnet in network.subnets
        ]


def _usage(network: Network, subnet: Subnet, taken: Collection[Address]) -> SubnetUsage:
    try:
        pool = Pool(subnet)
    except Unavailable:
        return SubnetUsage(network=network.name, subnet=subnet.name, used=0, free="0")
    used = sum(address in pool.cidr for address in taken)
    return SubnetUsage(network=network.name, subnet=subnet.name, used=used, free=str(pool.count_free(taken)))
