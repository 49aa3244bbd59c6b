"""What an IPSet is granted and told, as pure functions."""

from collections.abc import Mapping
from contextlib import suppress

from apis.network.addresses import Address, parse_address, parse_cidr
from apis.network.v1beta1.ipset import Assignment, IPSet, Request
from apis.network.v1beta1.netconfig import NetConfig, Network, Subnet
from apis.network.v1beta1.reservation import Grant, ReservationSpec
from apis.network.v1beta1.types import Route
from controllers.network.pool import Pool, Unavailable


def place_of(request: Request, config: NetConfig) -> tuple[Network, Subnet]:
    if (network := config.spec.network(request.name)) is None:
        raise Unavailable(f"NetConfig {config.name} has no such network")
    if (subnet := network.subnet(request.subnet_name)) is None:
        raise Unavailable(f"it has no subnet {request.subnet_name}")
    return network, subnet


def unserved(ipset: IPSet, held: ReservationSpec | None) -> list[Request]:
    return [request for request in ipset.spec.networks if not (held and held.grant(request.name))]


def new_grants(
    ipset: IPSet,
    config: NetConfig,
    held: ReservationSpec | None,
    holders: Mapping[str, Mapping[Address, str]],
) -> tuple[dict[str, Grant], str | None]:
    """Addresses for the entries that have none, up to the first that cannot be served, and why it cannot."""
    grants: dict[str, Grant] = {}
    for request in unserved(ipset, held):
        taken = holders.get(request.name.lower(), {})
        try:
            network, subnet = place_of(request, config)
            address = str(_choose(ipset, request, Pool(subnet), taken))
        except Unavailable as error:
            return grants, f"network {request.name}: {error}"
        grants.setdefault(network.name, Grant(network=network.name, subnet=subnet.name, address=address))
    return grants, None


def _choose(ipset: IPSet, request: Request, pool: Pool, taken: Mapping[Address, str]) -> Address:
    # A write whose result is unknown is repeated with the same address, so either may land.
    for address, holder in taken.items():
        if holder == ipset.name and address in pool.cidr:
            return address
    if request.fixed_ip:
        return pool.fixed(request.fixed_ip, taken)
    # The Reservation was removed by force, and the host still has the address.
    if reported := _reported(ipset, request):
        with suppress(Unavailable):
            return pool.fixed(reported.address, taken)
    return pool.first_free(taken)


def _reported(ipset: IPSet, request: Request) -> Assignment | None:
    return next(
        (each for each in ipset.status.reservations if each.network.lower() == request.name.lower()), None
    )


def mismatches(ipset: IPSet, config: NetConfig, held: ReservationSpec) -> list[str]:
    """Where an address that is held is not what its entry asks for."""
    faults = []
    for request in ipset.spec.networks:
        if not (grant := held.grant(request.name)):
            continue
        try:
            place_of(request, config)
        except Unavailable as error:
            faults.append(f"network {request.name}: {error}")
        if (address := parse_address(grant.address)) is None:
            faults.append(f"network {request.name}: the reserved {grant.address!r} is not an IP address")
        elif request.fixed_ip and parse_address(request.fixed_ip) != address:
            faults.append(f"network {request.name}: holds {address}, and not its fixedIP {request.fixed_ip}")
    return faults


def assignments(ipset: IPSet, config: NetConfig, held: ReservationSpec) -> list[Assignment]:
    found = []
    for request in ipset.spec.networks:
        if grant := held.grant(request.name):
            try:
                found.append(_assignment(request, *place_of(request, config), grant))
            except Unavailable:
                bare = Assignment(
                    network=grant.network, subnet=grant.subnet, address=grant.address, dns_domain=""
                )
                found.append(_reported(ipset, request) or bare)
    # Consumers take their DNS search order from this.
    return sorted(found, key=lambda each: each.service_network != "ctlplane")


def _assignment(request: Request, network: Network, subnet: Subnet, grant: Grant) -> Assignment:
    routes, cidr = list(subnet.routes), parse_cidr(subnet.cidr)
    if request.default_route and subnet.gateway and cidr:
        routes.append(Route(destination="0.0.0.0/0" if cidr.version == 4 else "::/0", nexthop=subnet.gateway))
    return Assignment(
        network=network.name,
        subnet=subnet.name,
        address=str(parse_address(grant.address) or grant.address),
        cidr=subnet.cidr,
        vlan=subnet.vlan,
        gateway=subnet.gateway,
        mtu=network.mtu,
        service_network=network.service_network or network.name.lower(),
        dns_domain=subnet.dns_domain or network.dns_domain,
        routes=routes,
    )
