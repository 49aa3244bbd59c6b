from apis.network.v1beta1.ipset import IPSet
from apis.network.v1beta1.reservation import Reservation
from controllers.network.holders import duplicates
from kubewright import Context, Controller


class ReservationController(Controller[Reservation]):
    """Only reports. A Reservation without an IPSet may be half of a restore, so none is ever freed."""

    supports_dry_run = True
    reads = (IPSet,)
    sees = "namespace"

    async def reconcile(self, record: Reservation, ctx: Context) -> None:
        record.status.ip_set_exists = await ctx.get(IPSet, record.name) is not None
        record.status.duplicates = await duplicates(record, ctx)
