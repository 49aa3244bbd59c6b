"""Finds networks and subnets by name, and the names that repeat."""

from collections.abc import Iterable, Iterator, Set
from typing import TypeVar

from apis.network.v1beta1.ipset import Request
from apis.network.v1beta1.netconfig import Network, Subnet

_Named = TypeVar("_Named", Network, Subnet, Request)


def first_by_name(items: Iterable[_Named]) -> dict[str, _Named]:
    found: dict[str, _Named] = {}
    for item in items:
        found.setdefault(item.name, item)
    return found


def repeats(names: Iterable[str], stored: Set[str]) -> Iterator[tuple[int, str]]:
    """The index of each name that repeats an earlier one, ignoring case, and the message for it.

    Two that differ only by case pass if both are `stored`, since neither could be removed.
    """
    seen: set[str] = set()
    first_spelling: dict[str, str] = {}
    has_new_spelling: set[str] = set()
    for index, name in enumerate(names):
        lower = name.lower()
        first = first_spelling.setdefault(lower, name)
        if name not in stored:
            has_new_spelling.add(lower)
        if name in seen:
            yield index, f"{name} is listed twice"
        elif name != first and lower in has_new_spelling:
            yield index, f"{name} differs from {first} only by case"
        seen.add(name)
