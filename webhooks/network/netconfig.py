import re
from collections.abc import Iterator

from apis.network.addresses import Cidr, address_faults, overlaps, parse_address, parse_cidr
from apis.network.v1beta1.ipset import IPSet
from apis.network.v1beta1.netconfig import AllocationRange, NetConfig, Network, Subnet
from kubewright import Denied, FieldErrors, Review, Webhook
from webhooks.network.names import first_by_name, repeats

_DOMAIN = re.compile(r"([a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.)+[a-zA-Z]{2,}")


class NetConfigWebhook(Webhook[NetConfig]):
    reads = (IPSet,)

    async def default(self, config: NetConfig, old: NetConfig | None, review: Review) -> None:
        for network in config.spec.networks:
            network.service_network = network.service_network or network.name.lower()

    async def validate(self, config: NetConfig, old: NetConfig | None, review: Review) -> None:
        if old is None and (others := await review.list(NetConfig, live=True)):
            raise Denied(f"a namespace has one NetConfig, and {others[0].name} already exists")
        networks, stored = config.spec.networks, (old and old.spec.networks) or []
        _check_networks(networks, stored, review)
        _check_cidrs(networks, review)
        if (changes := list(_disruptions(stored, networks))) and await review.list(IPSet, live=True):
            for path, change in changes:
                review.invalid(path, f"{change} while IPSets exist")

    async def validate_delete(self, config: NetConfig, review: Review) -> None:
        if count := len(await review.list(IPSet, live=True)):
            raise Denied(f"NetConfig {config.name} cannot be deleted while {count} IPSet(s) exist", code=400)


def _check_networks(networks: list[Network], stored: list[Network], errors: FieldErrors) -> None:
    known = {network.name: {subnet.name for subnet in network.subnets} for network in stored}
    for i, message in repeats((network.name for network in networks), known.keys()):
        errors.duplicate(f"spec.networks[{i}].name", message)
    domains: set[str] = set()
    for i, network in enumerate(networks):
        path = f"spec.networks[{i}]"
        _check_domain(f"{path}.dnsDomain", network.dns_domain, domains, errors)
        known_subnets = known.get(network.name, set())
        for j, message in repeats((subnet.name for subnet in network.subnets), known_subnets):
            errors.duplicate(f"{path}.subnets[{j}].name", message)
        subnet_domains: set[str] = set()
        for j, subnet in enumerate(network.subnets):
            _check_subnet(f"{path}.subnets[{j}]", subnet, subnet_domains, errors)


def _check_domain(path: str, domain: str, seen: set[str], errors: FieldErrors) -> None:
    if not _DOMAIN.fullmatch(domain):
        # Clients know the fault by this doubled path.
        errors.invalid(f"{path}.dnsDomain", f"{path} must be a domain such as example.com, not {domain!r}")
    if domain in seen:
        errors.duplicate(path, f"{domain} is already in use")
    seen.add(domain)


def _check_subnet(path: str, subnet: Subnet, domains: set[str], errors: FieldErrors) -> None:
    if (cidr := parse_cidr(subnet.cidr)) is None:
        errors.invalid(f"{path}.cidr", f"{subnet.cidr!r} is not a CIDR")
        return

    def check_address(field: str, text: str) -> None:
        for fault in address_faults(text, cidr):
            errors.invalid(f"{path}.{field}", fault)

    if subnet.gateway is not None:
        check_address("gateway", subnet.gateway)
    for k, span in enumerate(subnet.allocation_ranges):
        _check_range(f"{path}.allocationRanges[{k}]", span, cidr, errors)
    for k, text in enumerate(subnet.exclude_addresses):
        check_address(f"excludeAddresses[{k}]", text)
    for k, route in enumerate(subnet.routes):
        if parse_cidr(route.destination) is None:
            errors.invalid(f"{path}.routes[{k}].destination", f"{route.destination!r} is not a CIDR")
            return
        check_address(f"routes[{k}].nexthop", route.nexthop)
    if subnet.dns_domain is not None:
        _check_domain(f"{path}.dnsDomain", subnet.dns_domain, domains, errors)


def _check_range(path: str, span: AllocationRange, cidr: Cidr, errors: FieldErrors) -> None:
    start, end = parse_address(span.start), parse_address(span.end)
    ends = {"start": (span.start, start), "end": (span.end, end)}
    if start is None or end is None:
        for field, (text, address) in ends.items():
            if address is None:
                errors.invalid(f"{path}.{field}", f"{text!r} is not an IP address")
        return
    if not start.version == end.version == cidr.version:
        errors.invalid(path, f"start and end must both be IPv{cidr.version} addresses")
    for field, (text, address) in ends.items():
        if address not in cidr:
            errors.invalid(f"{path}.{field}", f"{text} is outside {cidr}")
        if start.version == end.version and int(start) >= int(end):
            errors.invalid(f"{path}.{field}", f"start {span.start} must be below end {span.end}")


def _check_cidrs(networks: list[Network], review: Review) -> None:
    texts: dict[str, str] = {}
    cidrs: dict[str, Cidr] = {}
    for i, network in enumerate(networks):
        for j, subnet in enumerate(network.subnets):
            path = f"spec.networks[{i}].subnets[{j}]"
            if (first := texts.setdefault(subnet.cidr, path)) != path:
                # Clients know the fault by this path, although the name is not the cause.
                review.duplicate(f"{path}.name", f"{path}.cidr repeats {first}.cidr, {subnet.cidr}")
            elif cidr := parse_cidr(subnet.cidr):
                cidrs[path] = cidr
    paths = list(cidrs)
    for later, earlier in overlaps(list(cidrs.values())):
        review.warn(f"{paths[later]}.cidr overlaps {paths[earlier]}.cidr")


def _disruptions(stored: list[Network], networks: list[Network]) -> Iterator[tuple[str, str]]:
    """The changes that would pull a network from under its addresses, by their path in the stored object."""
    subnets = {name: first_by_name(network.subnets) for name, network in first_by_name(networks).items()}
    for i, was in enumerate(stored):
        if was.name not in subnets:
            yield f"spec.networks[{i}].name", f"network {was.name} cannot be removed or renamed"
            return
        for j, old in enumerate(was.subnets):
            path = f"spec.networks[{i}].subnets[{j}]"
            if (new := subnets[was.name].get(old.name)) is None:
                yield f"{path}.name", f"subnet {old.name} cannot be removed or renamed"
                return
            for field in ("cidr", "vlan"):
                if getattr(new, field) != getattr(old, field):
                    yield f"{path}.{field}", f"the {field} of subnet {old.name} cannot change"
