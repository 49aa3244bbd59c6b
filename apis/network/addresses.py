"""Reads addresses and CIDRs strictly. An IPv4 address mapped into IPv6 is that IPv4 address."""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Cidr = IPv4Network | IPv6Network
_MAPPED_PREFIX = 96


def parse_address(text: str | None) -> Address | None:
    if not text or "%" in text:
        return None
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


def parse_cidr(text: str) -> Cidr | None:
    """Host bits may be set; a netmask in place of the prefix length is refused."""
    if not re.fullmatch(r"[^%/]+/(0|[1-9][0-9]{0,2})", text):
        return None
    try:
        cidr = ip_network(text, strict=False)
    except ValueError:
        return None
    if isinstance(cidr, IPv6Network) and (mapped := cidr.network_address.ipv4_mapped):
        return IPv4Network((mapped, cidr.prefixlen - _MAPPED_PREFIX))
    return cidr


def address_faults(text: str, cidr: Cidr) -> list[str]:
    """Why `text` is no address of the subnet."""
    if (address := parse_address(text)) is None:
        return [f"{text!r} is not an IP address"]
    faults = [] if address.version == cidr.version else [f"{text} is not an IPv{cidr.version} address"]
    return faults if address in cidr else [*faults, f"{text} is outside {cidr}"]


def overlaps(cidrs: list[Cidr]) -> list[tuple[int, int]]:
    """The index of each CIDR that overlaps an earlier one, with the index of the first such one."""
    index_of: dict[Cidr, int] = {}
    for index, cidr in enumerate(cidrs):
        index_of.setdefault(cidr, index)
    first = {index: index for index in index_of.values()}
    # Two CIDRs overlap only if one contains the other. In this order each follows those that contain it,
    # and they are at most one for each prefix length.
    containers: list[int] = []
    for cidr in sorted(index_of, key=lambda each: (each.version, int(each.network_address), each.prefixlen)):
        while containers and cidr.network_address not in cidrs[containers[-1]]:
            containers.pop()
        index = index_of[cidr]
        for container in containers:
            first[index] = min(first[index], container)
            first[container] = min(first[container], index)
        containers.append(index)
    pairs = [(index, first[index_of[cidr]]) for index, cidr in enumerate(cidrs)]
    return [(index, earliest) for index, earliest in pairs if earliest < index]
