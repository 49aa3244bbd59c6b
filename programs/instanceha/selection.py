"""Which VMs may be evacuated, in what order, and where to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .fleet import Aggregate, Host, Image, Server
from .settings import Settings


def is_tagged(metadata: Mapping[str, object], tag: str) -> bool:
    return any(tag in key and str(value).lower() == "true" for key, value in metadata.items())


@dataclass(frozen=True)
class Selection:
    settings: Settings
    images: frozenset[str]
    """The tagged ones."""
    any_flavor_tagged: bool

    @classmethod
    def of(
        cls, settings: Settings, flavors: Iterable[Mapping[str, str]], images: Iterable[Image]
    ) -> Selection:
        tag = settings.evacuable_tag
        tagged = (
            each.id for each in images if is_tagged(each.properties, tag) or any(tag in t for t in each.tags)
        )
        return cls(settings, frozenset(tagged), any(is_tagged(specs, tag) for specs in flavors))

    def admits(self, server: Server, *, resuming: bool = False) -> bool:
        settings = self.settings
        if server.status not in ("ACTIVE", "ERROR", "SHUTOFF", *["REBUILD"] * resuming):
            return False
        if any(
            glob.strip() and fnmatchcase(server.name, glob.strip())
            for glob in settings.skip_servers_with_name.split(",")
        ):
            return False
        by_flavor = settings.tagged_flavors and is_tagged(server.flavor_specs, settings.evacuable_tag)
        return by_flavor or server.image in self.images or not (self.images or self.any_flavor_tagged)


def _priority(server: Server) -> int:
    try:
        return min(max(int(server.metadata.get("instanceha:restart_priority", 500)), 1), 1000)
    except ValueError:
        return 500


def restart_order(servers: Sequence[Server]) -> list[list[Server]]:
    """Batches, highest priority first. A group goes together, at the highest priority of its members."""
    groups: dict[str, list[Server]] = defaultdict(list)
    for server in servers:
        groups[server.metadata.get("instanceha:restart_group") or server.id].append(server)
    batches: dict[int, list[Server]] = defaultdict(list)
    for group in groups.values():
        batches[max(map(_priority, group))] += group
    return [batches[priority] for priority in sorted(batches, reverse=True)]


def reserve_for(failed: Host, hosts: Iterable[Host], aggregates: Sequence[Aggregate] | None) -> Host | None:
    """A reserved host that shares an aggregate with the failed one, or without aggregates its zone."""

    def is_near(host: Host) -> bool:
        if aggregates is None:
            return host.zone == failed.zone
        return any(each.holds(failed) and each.holds(host) for each in aggregates)

    reserved = (host for host in hosts if host.disabled and host.up and "reserved" in host.reason)
    return next(filter(is_near, reserved), None)
