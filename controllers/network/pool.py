"""Which address a subnet gives next. Ranges are never expanded, so a /64 costs as much as a /24."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator

from apis.network.addresses import Address, address_faults, parse_address, parse_cidr
from apis.network.v1beta1.netconfig import Subnet


class Unavailable(Exception):
    """The address that was asked for cannot be granted."""


class Pool:
    """Addresses are integers here. What a webhook would have refused in the subnet yields none."""

    def __init__(self, subnet: Subnet) -> None:
        if (cidr := parse_cidr(subnet.cidr)) is None:
            raise Unavailable(f"subnet {subnet.name} has no valid cidr")
        self.cidr = cidr
        self._name = subnet.name
        self._address = type(cidr.network_address)
        self._stride = 2**8 if cidr.version == 4 else 2**16
        """Multiples of this, which end in .0 or :0, are passed over."""
        ends = (self._numbers([span.start, span.end]) for span in subnet.allocation_ranges)
        self._ranges = [(pair[0], pair[1]) for pair in ends if len(pair) == 2]
        self._excluded = set(self._numbers(subnet.exclude_addresses))
        self._skipped = self._excluded | set(self._numbers([subnet.gateway]))
        if cidr.version == 4 and cidr.prefixlen < 31:  # a point-to-point link has no broadcast address
            self._skipped.add(int(cidr.broadcast_address))

    def _numbers(self, texts: Iterable[str | None]) -> list[int]:
        return [int(each) for each in map(parse_address, texts) if each is not None and each in self.cidr]

    def fixed(self, text: str, taken: Container[Address]) -> Address:
        address = parse_address(text)
        if address is None or address not in self.cidr:
            raise Unavailable(address_faults(text, self.cidr)[0])
        if int(address) in self._excluded:
            raise Unavailable(f"{address} is excluded")
        if address in taken:
            raise Unavailable(f"{address} is taken")
        return address

    def first_free(self, taken: Container[Address]) -> Address:
        """Takes about one step for each address that it passes over, however the ranges overlap."""
        # For an address that an earlier range passed over, the next one that may be free.
        resume: dict[int, int] = {}
        for start, end in self._ranges:
            number, passed = start, []
            while number <= end:
                usable = number % self._stride and number not in self._skipped
                if usable and (address := self._address(number)) not in taken:
                    return address
                passed.append(number)
                number = resume.get(number, number + 1)
            resume.update(dict.fromkeys(passed, number))
        raise Unavailable(f"subnet {self._name} has no free address")

    def count_free(self, taken: Iterable[Address]) -> int:
        numbers = self._skipped | {int(address) for address in taken if address in self.cidr}
        blocked = sorted(number for number in numbers if number % self._stride)
        free = 0
        for start, end in self._disjoint_ranges():
            free += end - start + 1 - (end // self._stride - (start - 1) // self._stride)
            free -= bisect_right(blocked, end) - bisect_left(blocked, start)
        return free

    def _disjoint_ranges(self) -> Iterator[tuple[int, int]]:
        uncounted = 0
        for start, end in sorted(self._ranges):
            if (start := max(start, uncounted)) <= end:
                yield start, end
                uncounted = end + 1
