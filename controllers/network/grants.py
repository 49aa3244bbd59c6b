"""What an IPSet is granted and told, as pure functions."""

from collections.abc import Mapping
from contextlib import suppress

from apis.network.addresses import Address, parse_address, parse_cidr
from apis.network.places import Places
from apis.network.v1beta1.ipset import Assignment, IPSet, Request
from apis.network.v1beta1.netconfig import NetConfig, Network, Subnet
from apis.network.v1beta1.reservation import Grant, ReservationSpec
from apis.network.v1beta1.types import Route
from controllers.network.pool import Pool, Unavailable


def place_of(request: Request, places: Places) -> tuple[Network, Subnet]:
    if (network := places.network(request.name)) is None:
        raise Unavailable(f"NetConfig {places.config_name} has no such network")
    if (subnet := places.subnet(request.name, request.subnet_name)) is None:
        raise Unavailable(f"it has no subnet {request.subnet_name}")
    return network, subnet


def _granted(ipset: IPSet, held: ReservationSpec) -> dict[str, Grant]:
    return held.grants(request.name for request in ipset.spec.networks)


def unserved(ipset: IPSet, held: ReservationSpec | None) -> list[Request]:
    granted = _granted(ipset, held) if held else {}
    return [request for request in ipset.spec.networks if request.name not in granted]


def new_grants(
    ipset: IPSet,
    config: NetConfig,
    held: ReservationSpec | None,
    holders: Mapping[str, Mapping[Address, str]],
) -> tuple[dict[str, Grant], str | None]:
    """Addresses for the entries that have none, up to the first that cannot be served, and why it cannot."""
    grants: dict[str, Grant] = {}
    places, reported = Places(config), _reported(ipset)
    for request in unserved(ipset, held):
        taken = holders.get(request.name.lower(), {})
        try:
            network, subnet = place_of(request, places)
            address = str(_choose(ipset, request, Pool(subnet), taken, reported.get(request.name.lower())))
        except Unavailable as error:
            return grants, f"network {request.name}: {error}"
        grants.setdefault(network.name, Grant(network=network.name, subnet=subnet.name, address=address))
    return grants, None


def _choose(
    ipset: IPSet, request: Request, pool: Pool, taken: Mapping[Address, str], reported: Assignment | None
) -> Address:
    # A write whose result is unknown is repeated with the same address, so either may land.
    for address, holder in taken.items():
        if holder == ipset.name and address in pool.cidr:
            return address
    if request.fixed_ip:
        return pool.fixed(request.fixed_ip, taken)
    # The Reservation was removed by force, and the host still has the address.
    if reported:
        with suppress(Unavailable):
            return pool.fixed(reported.address, taken)
    return pool.first_free(taken)


def _reported(ipset: IPSet) -> dict[str, Assignment]:
    """What the status shows, by network in lower case."""
    found: dict[str, Assignment] = {}
    for each in ipset.status.reservations:
        found.setdefault(each.network.lower(), each)
    return found


def mismatches(ipset: IPSet, config: NetConfig, held: ReservationSpec) -> list[str]:
    """Where an address that is held is not what its entry asks for."""
    faults = []
    places, granted = Places(config), _granted(ipset, held)
    for request in ipset.spec.networks:
        if not (grant := granted.get(request.name)):
            continue
        try:
            place_of(request, places)
        except Unavailable as error:
            faults.append(f"network {request.name}: {error}")
        if (address := parse_address(grant.address)) is None:
            faults.append(f"network {request.name}: the reserved {grant.address!r} is not an IP address")
        elif request.fixed_ip and parse_address(request.fixed_ip) != address:
            faults.append(f"network {request.name}: holds {address}, and not its fixedIP {request.fixed_ip}")
    return faults


def assignments(ipset: IPSet, config: NetConfig, held: ReservationSpec) -> list[Assignment]:
    found = []
    places, granted, reported = Places(config), _granted(ipset, held), _reported(ipset)
    for request in ipset.spec.networks:
        if grant := granted.get(request.name):
            try:
                found.append(_assignment(request, *place_of(request, places), grant))
            except Unavailable:
                bare = Assignment(
                    network=grant.network, subnet=grant.subnet, address=grant.address, dns_domain=""
                )
                found.append(reported.get(request.name.lower(), bare))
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
