from apis.common.backup import backup_labels
from apis.common.placement import Affinity, SpreadConstraint
from kubewright import Model, Resource, omitempty

FINALIZER_PREFIX = "openstack.org/"
"""Each consumer holds the Topology with this, its kind in lower case, a hyphen and its name."""


class TopologySpec(Model):
    """What replaces the default placement of each consumer's pods."""

    affinity: Affinity | None = None
    topology_spread_constraints: list[SpreadConstraint] = omitempty(list)
    """One without a labelSelector counts the pods of the consumer that it is applied to."""


class Consumer(Model):
    """An object in the same namespace whose pods this Topology places."""

    kind: str = omitempty("")
    """Its kind, in lower case."""
    name: str = omitempty("")
    """Its name."""


class TopologyStatus(Model):
    """Who uses the Topology."""

    consumers: list[Consumer] = omitempty(list)
    """The objects that hold it. It cannot go until they let go."""


class Topology(
    Resource[TopologySpec, TopologyStatus],
    api_version="topology.openstack.org/v1beta1",
    labels=backup_labels(20),
):
    """Rules for placing pods, which other objects take up by naming them in spec.topologyRef."""
