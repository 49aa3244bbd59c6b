"""Finding objects by their content, at a cost that does not grow with how many there are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import structlog

from kubewright.cache.entry import Entry
from kubewright.guard import guarded
from kubewright.model.objects import Key, KindLike, describe, kind_of, parse

log = structlog.get_logger()


@dataclass(frozen=True, eq=False)
class Index:
    """Files each object of a kind under some terms, for `lookup`. Define it once, at module level."""

    kind: KindLike
    terms: Callable[[Any], Iterable[str]]
    """Runs on every change of every object, so it must be pure and quick."""


class Table:
    """One index over one store."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._terms: dict[Key, tuple[str, ...]] = {}
        self._names: dict[tuple[str, str], set[str]] = {}
        self.left_out: set[Key] = set()
        """The objects for which the author's function failed."""

    def names(self, namespace: str, term: str) -> list[str]:
        return sorted(self._names.get((namespace, term), ()))

    def update(self, key: Key, entry: Entry | None) -> set[str]:
        """File the object anew, and return the terms that it has gained or lost."""
        namespace, name = key
        self.left_out.discard(key)
        old, new = set(self._terms.pop(key, ())), self._terms_of(key, entry) if entry else set()
        if new:
            self._terms[key] = tuple(new)
        for term in new - old:
            self._names.setdefault((namespace, term), set()).add(name)
        for term in old - new:
            self._names[namespace, term].remove(name)
            if not self._names[namespace, term]:
                del self._names[namespace, term]
        return old ^ new

    def _terms_of(self, key: Key, entry: Entry) -> set[str]:
        try:
            with guarded():
                terms = self._index.terms(parse(self._index.kind, entry.load()))
                if isinstance(terms, str):
                    raise TypeError("an index's function returns a list of terms, not one string")
                return set(terms)
        except Exception:
            self.left_out.add(key)
            log.exception("object left out of an index", object=describe(kind_of(self._index.kind), key))
            return set()
