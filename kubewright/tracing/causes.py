"""Works out which passes' writes woke a pass. Nothing is written on an object for that.

A write's reply and a watch event show the same uid and resourceVersion, and either may come first.
Memory is bounded: only the latest writes are remembered, and only the latest causes of each queued key.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

REMEMBERED_WRITES = 4096
MOST_CAUSES = 64
DELETED = "deleted"

Writer = TypeVar("Writer")


class Target(NamedTuple):
    """The object that a write goes to. The name is empty where the server will choose it."""

    plural: str
    namespace: str
    name: str


class Version(NamedTuple):
    """One state of one object."""

    uid: str
    resource_version: str
    """Or `DELETED`, since a deletion's reply has none."""


@dataclass(slots=True, eq=False)
class Write(Generic[Writer]):
    writer: Writer
    target: Target
    made: Collection[Version] | None = None
    """None until the request has ended."""
    waiting: list[Callable[[], None]] = field(default_factory=list)


class Candidate(NamedTuple, Generic[Writer]):
    """A change that woke a key, and a write that may turn out to have made it."""

    seen: Collection[Version]
    write: Write[Writer]


class Causes(Generic[Writer]):
    """Matches the changes that wake keys with the writes of passes. Only the event loop's thread calls it."""

    def __init__(self) -> None:
        self._in_flight: dict[Target, list[Write[Writer]]] = {}
        self._latest: OrderedDict[Version, Write[Writer]] = OrderedDict()
        self._by_key: dict[Hashable, deque[Candidate[Writer]]] = {}

    def begin_write(self, writer: Writer, target: Target) -> Write[Writer]:
        write = Write(writer, target)
        self._in_flight.setdefault(target, []).append(write)
        return write

    def end_write(self, write: Write[Writer], made: Collection[Version]) -> None:
        """`made` is empty if the write failed, or its reply was lost."""
        self._in_flight[write.target].remove(write)
        if not self._in_flight[write.target]:
            del self._in_flight[write.target]
        write.made = made
        for version in made:
            self._latest.setdefault(version, write)  # a later write with the same result changed nothing
        while len(self._latest) > REMEMBERED_WRITES:
            self._latest.popitem(last=False)
        while write.waiting:
            write.waiting.pop()()

    def note_change(self, key: Hashable, target: Target, seen: Collection[Version]) -> None:
        """A change of `target` has queued `key`."""
        writes = [self._latest[version] for version in seen if version in self._latest]
        if not writes:
            writes += self._in_flight.get(target, ())
            writes += self._in_flight.get(target._replace(name=""), ())
        for write in writes:
            self._by_key.setdefault(key, deque(maxlen=MOST_CAUSES)).append(Candidate(seen, write))

    def take(self, key: Hashable) -> Collection[Candidate[Writer]]:
        """What may have caused the pass that now begins."""
        return self._by_key.pop(key, ())


def when_known(candidates: Collection[Candidate[Writer]], then: Callable[[list[Writer]], None]) -> None:
    """Call `then` with the writers that did cause a pass: at once, or when the last of the replies is in."""
    writers: list[Writer] = []
    for seen, write in candidates:
        if write.made is None:
            write.waiting.append(lambda: when_known(candidates, then))
            return
        if write.writer not in writers and any(version in write.made for version in seen):
            writers.append(write.writer)
    then(writers)
