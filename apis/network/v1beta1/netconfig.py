from typing import Annotated

from pydantic import Field

from apis.common.backup import backup_labels
from apis.network.v1beta1.types import API_VERSION, Name, Route, ServiceNetwork
from kubewright import Int64, Model, Resource, omitempty


class AllocationRange(Model):
    """Addresses to hand out, from the lowest up."""

    start: str
    """The first address."""
    end: str
    """The last address, which is above the first."""


class Subnet(Model):
    """One IP subnet of a network."""

    name: Name
    """Unique within the network."""
    cidr: str
    """Such as 172.17.0.0/24. It is fixed while IPSets exist."""
    allocation_ranges: list[AllocationRange]
    """Used in the order listed. With none, only fixed addresses are granted."""
    exclude_addresses: list[str] = omitempty(list)
    """Addresses that are never granted."""
    gateway: str | None = None
    """The default router."""
    routes: list[Route] = omitempty(list)
    """Passed on to each IPSet on the subnet."""
    vlan: Annotated[int, Field(le=4094)] | None = None
    """The VLAN id. It is fixed while IPSets exist."""
    dns_domain: str | None = None
    """Replaces the network's domain."""


class Network(Model):
    """A network on which each host has one address."""

    name: Name
    """Unique, ignoring case."""
    dns_domain: str
    """The domain of its hosts, unique among the networks."""
    mtu: int = 1500
    """The largest packet, in bytes."""
    service_network: ServiceNetwork | None = None
    """Its role, such as ctlplane. Left out, it becomes the name in lower case."""
    subnets: list[Subnet]
    """Its subnets, of either family."""


class NetConfigSpec(Model):
    """The networks of the namespace."""

    networks: list[Network]
    """None may be removed or renamed while IPSets exist."""


class SubnetUsage(Model):
    """How full a subnet is."""

    network: str
    """The network's name."""
    subnet: str
    """The subnet's name."""
    used: Int64
    """Addresses of the subnet that Reservations hold, inside its ranges or not."""
    free: str
    """Addresses that its ranges can still give, as a decimal number. With IPv6 it can exceed 64 bits."""


class NetConfigStatus(Model):
    """How full the subnets are."""

    subnets: list[SubnetUsage] = omitempty(list)
    """In the order of the spec."""


class NetConfig(
    Resource[NetConfigSpec, NetConfigStatus],
    api_version=API_VERSION,
    short_names=["netcfg", "netscfg"],
    labels=backup_labels(20),
):
    """The one description of a namespace's networks, from which IPSets get their addresses."""
