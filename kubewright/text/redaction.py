"""Keeps Secret values out of what people read, and ties log lines to the work in hand."""

import base64
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from kubewright.model.base import Json
from kubewright.text.escapes import join_surrogates, readings

SHORTEST_SECRET = 4
"""Hiding anything shorter would garble messages, and show by the gaps what was hidden."""
_everywhere: dict[str, Sequence[str]] = {}
"""The secrets among the project's settings, by model. It is replaced, never changed: threads read it."""


def hide_everywhere(source: str, values: Sequence[str]) -> None:
    """Have every redactor hide these values, in place of those that `source` gave before."""
    global _everywhere
    _everywhere = {name: each for name, each in (_everywhere | {source: values}).items() if each}


class Redactor:
    """Remembers the Secrets that one reconcile or review has touched, and takes them out of text.

    Encoders differ in what they escape and how. So it undoes the text's escapes and searches the result,
    rather than guess how a value may have been written.
    """

    def __init__(self, *public: str) -> None:
        self._public = set(public)
        self._hidden: set[str] = set()
        self._unread: set[str] = set()
        """In base64. Most passes scrub nothing, so these are decoded only when one does."""
        self._spellings: dict[str, set[str]] = {}
        """By value."""
        self.inherited: Redactor | None = None
        """What that one hides is hidden here too."""

    def learn(self, obj: Json) -> None:
        if obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1":
            self._unread.update(value for value in (obj.get("data") or {}).values() if isinstance(value, str))

    def hide(self, value: str) -> None:
        self._hidden.add(value)
        self._unread.add(base64.b64encode(value.encode(errors="surrogatepass")).decode())

    def reveal(self, value: str) -> None:
        self._public.add(value)

    def scrub(self, text: str) -> str:
        if not self:
            return text
        self._catch_up()
        pieces, shown_from = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= shown_from:
                pieces += [text[shown_from:start], "[redacted]"]
            shown_from = max(shown_from, end)
        return "".join(pieces) + text[shown_from:]

    def _catch_up(self) -> None:
        """Work out the spellings of all that has been learnt, hidden or inherited so far."""
        for values in _everywhere.values():
            for value in set(values) - self._hidden:
                self.hide(value)
        if self.inherited:
            self.take_over(self.inherited)
        while self._unread:
            self._read(self._unread.pop())

    def take_over(self, other: "Redactor") -> None:
        """Hide from now on what the other has come to hide."""
        other._catch_up()
        self._public |= other._public
        self._hidden |= other._hidden
        for value, spellings in other._spellings.copy().items():
            self._spellings.setdefault(value, set()).update(spellings)

    def _read(self, encoded: str) -> None:
        try:
            value = base64.b64decode(encoded).strip()
        except ValueError:
            value = encoded.encode(errors="surrogatepass")
        if len(value) >= SHORTEST_SECRET:
            spellings = self._spellings.setdefault(value.decode(errors="replace"), set())
            spellings.update(_spellings_of(value), [encoded])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for reading in readings(text):
            for value, spellings in self._spellings.items():
                if value in self._public and value not in self._hidden:
                    continue
                for spelling in spellings:
                    if spelling in reading.text:
                        yield from reading.spans_of(spelling)

    def __bool__(self) -> bool:
        return bool(self._unread or self.inherited or self._spellings or _everywhere)


def _spellings_of(value: bytes) -> set[str]:
    """What a value can look like in a text whose escapes are undone."""
    # Escapes of bytes, such as %C3%A9, are undone into one character for each byte, as in Latin-1.
    found = {value.decode(errors="replace"), value.decode("latin-1")}
    with suppress(UnicodeDecodeError):
        text = value.decode(errors="surrogatepass")
        found |= {text, join_surrogates(text)}
    # A URL library takes the value's own %41 for an escape, and may write it in another way.
    requoted = unquote(value.decode("latin-1"), "latin-1")
    if len(requoted) >= SHORTEST_SECRET:
        found.add(requoted)
    # In a query, a space is written as +.
    return found | {spelling.replace(" ", "+") for spelling in found}


LOG_SCOPE: ContextVar[tuple[Json, Redactor] | None] = ContextVar("log_scope", default=None)


def add_log_scope(_: Any, __: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor: scrubs the line, then adds the fields of the present scope."""
    fields, redactor = LOG_SCOPE.get() or ({}, Redactor())
    for key, value in line.items() if redactor else ():
        if (scrubbed := redactor.scrub(text := str(value))) != text:
            line[key] = scrubbed
    line.update(fields)
    if redactor and fields.get("trigger", "").startswith("woken"):  # the reason is the author's
        line["trigger"] = redactor.scrub(fields["trigger"])
    return line
