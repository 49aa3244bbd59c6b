"""What a plan has done so far: each object that it has touched, as stored and as planned."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from kubewright.controller.record import PassRecord
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, uid_of
from kubewright.plan.redaction import LineRedactor
from kubewright.plan.restarts import stops_pods
from kubewright.plan.versions import resource_of
from kubewright.text.redaction import Redactor

_FIRST_VERSION = 10**17
"""Above any resourceVersion of the server's, so that a cache takes what is planned for the later state."""


class Ref(NamedTuple):
    """Names an object. It is the same one in each version of its kind."""

    kind: Kind
    key: Key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ref) and (resource_of(self.kind), self.key) == (
            resource_of(other.kind),
            other.key,
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((resource_of(self.kind), self.key))

    def __str__(self) -> str:
        return describe(self.kind, self.key)


CAUSE: ContextVar[Ref | None] = ContextVar("cause", default=None)
"""The object whose pass, or whose deletion, is making the present write."""


@dataclass(eq=False)
class Touched:
    """One object. Both states are in the version of `kind`, and None stands for no object."""

    kind: Kind
    key: Key
    stored: Json | None
    planned: Json | None
    cause: Ref | None = None
    was_asked_for: bool = False
    """It is what the plan was asked about: in the file, or to be deleted."""
    was_deleted: bool = False
    """The plan has deleted it, even if its deletion had begun already."""
    was_collected: bool = False
    """It went with its owner."""
    has_orphaned: bool = False
    """It was deleted with `--cascade=orphan`, so that its dependents stay."""
    has_stopped_pods: bool = False
    """One of the writes to it has, even if a later one has undone that write."""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.key)

    @property
    def is_leaving(self) -> bool:
        """Whether the plan has deleted it, and a finalizer still holds it."""
        if self.planned is None or "deletionTimestamp" not in self.planned["metadata"]:
            return False
        was_leaving = self.stored is not None and "deletionTimestamp" in self.stored["metadata"]
        return self.was_deleted or not was_leaving

    @property
    def is_new(self) -> bool:
        """Whether the planned object is one that the server does not have."""
        if self.stored is None or self.planned is None:
            return self.planned is not None
        return uid_of(self.stored) != uid_of(self.planned)


def _is_secret(obj: Json) -> bool:
    return obj.get("kind") == "Secret" and isinstance(obj.get("data"), dict)


class Ledger:
    """Holds the touched objects, and the Secret values that must not be shown."""

    def __init__(self) -> None:
        self.notes: dict[str, Ref | None] = {}
        """What a reader of the plan should know, and the object that an author's words in it are about."""
        self.redactors: defaultdict[str, Redactor] = defaultdict(LineRedactor)
        """By namespace. With one for the cluster, a tenant's user name would garble everybody's diffs."""
        self.on_change: list[Callable[[Touched, Json | None], None]] = []
        """Told of each change, with the state before it."""
        self._touched: defaultdict[tuple[str, str], dict[Key, Touched]] = defaultdict(dict)
        self._versions = itertools.count(_FIRST_VERSION)

    def __iter__(self) -> Iterator[Touched]:
        return iter([touched for objects in self._touched.values() for touched in objects.values()])

    def find(self, kind: Kind, key: Key) -> Touched | None:
        return self.of_kind(kind).get(key)

    def of_kind(self, kind: Kind) -> dict[Key, Touched]:
        return self._touched[resource_of(kind)]

    def note(self, text: str, about: Ref | None = None) -> None:
        self.notes[text] = about

    def learn(self, obj: Json) -> None:
        if _is_secret(obj):
            self.redactors[obj["metadata"].get("namespace", "")].learn(obj)

    def learn_from(self, record: PassRecord) -> None:
        """What a pass has hidden, and what the Secrets that it read held before the plan changed them."""
        redactor = self.redactors[record.key[0]]
        redactor.take_over(record.redactor)
        for store, namespace, query in record.reads:
            touched = self.find(store.kind, (namespace, query)) if isinstance(query, str) else None
            if touched and touched.stored and _is_secret(touched.stored):
                redactor.learn(touched.stored)

    def enter(self, touched: Touched, planned: Json | None) -> None:
        """Give the object a new state, with a new resourceVersion. Nobody may change `planned` afterwards."""
        if planned is not None:
            version = str(next(self._versions))
            planned = planned | {"metadata": planned["metadata"] | {"resourceVersion": version}}
            self.learn(planned)
        previous, touched.planned = touched.planned, planned
        if previous and planned and stops_pods(previous, planned):
            touched.has_stopped_pods = True
        if touched.cause is None and CAUSE.get() != touched.ref:
            touched.cause = CAUSE.get()
        self.of_kind(touched.kind)[touched.key] = touched
        for listener in self.on_change:
            listener(touched, previous)
