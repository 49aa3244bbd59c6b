from apis.topology.v1beta1.topology import FINALIZER_PREFIX, Consumer, Topology
from kubewright import Context, Controller


class TopologyController(Controller[Topology]):
    """Reads the consumers off the finalizers, and so also knows those of other operators."""

    supports_dry_run = True

    async def reconcile(self, topology: Topology, ctx: Context) -> None:
        holders = [
            finalizer.removeprefix(FINALIZER_PREFIX).partition("-")
            for finalizer in sorted(topology.metadata.finalizers)
            if finalizer.startswith(FINALIZER_PREFIX)
        ]
        topology.status.consumers = [Consumer(kind=kind, name=name) for kind, _, name in holders if name]
