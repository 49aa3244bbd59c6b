from pydantic import Field

from apis.common.backup import backup_labels
from apis.common.conditions import READY_COLUMNS, Condition
from apis.network.v1beta1.types import API_VERSION, Name, Route, ServiceNetwork
from kubewright import Column, Int64, Model, Resource, omitempty

FINALIZER = "openstack.org/ipset"
"""On an IPSet and on its Reservation."""


class Request(Model):
    """Asks for one address. Once made, it can be neither changed nor removed."""

    name: Name
    """A network of the NetConfig, in any case."""
    subnet_name: Name
    """A subnet of that network, in any case."""
    fixed_ip: str | None = Field(None, alias="fixedIP")
    """The address that is wanted. It may lie outside the allocation ranges."""
    default_route: bool | None = None
    """Whether the subnet's gateway is the host's default router. At most one for each IP family."""


class IPSetSpec(Model):
    """The addresses that are wanted."""

    networks: list[Request]
    """Served in this order."""
    immutable: bool = False
    """Refuses any change of networks, until an update of its own clears it."""


class Assignment(Model):
    """A granted address, with what a host needs to configure it."""

    network: Name
    """The network, as the NetConfig spells it."""
    subnet: Name
    """The subnet, as the NetConfig spells it."""
    address: str
    """The address, without a prefix length."""
    cidr: str = omitempty("")
    """The subnet's CIDR."""
    vlan: int | None = None
    """The subnet's VLAN id."""
    gateway: str | None = None
    """The subnet's gateway."""
    mtu: int = omitempty(0)
    """The network's MTU."""
    service_network: ServiceNetwork | None = None
    """The network's role."""
    dns_domain: str
    """The subnet's domain, or else the network's."""
    routes: list[Route] = omitempty(list)
    """The subnet's routes, then the default route if it was asked for."""


class IPSetStatus(Model):
    """The addresses that are held."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    reservations: list[Assignment] = omitempty(list)
    """Those on a ctlplane network first, then in the order of the spec."""


class IPSet(
    Resource[IPSetSpec, IPSetStatus],
    api_version=API_VERSION,
    columns=[*READY_COLUMNS, Column("Reservation", ".status.reservation", description="Always empty")],
    labels=backup_labels(40),
):
    """One address on each of several networks, typically for one host."""
