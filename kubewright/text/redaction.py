"""Keeps Secret values out of what people read, and ties log lines to the work in hand."""

import base64
import binascii
from collections.abc import MutableMapping
from contextvars import ContextVar
from typing import Any

from kubewright.model.base import Json

SHORTEST_SECRET = 4
"""Hiding anything shorter would garble messages, and show by the gaps what was hidden."""


class Redactor:
    """Remembers the Secrets that one reconcile or review has touched."""

    def __init__(self, *public: str) -> None:
        self._public = set(public)
        self._encoded: set[str] = set()
        self._hidden: set[str] = set()

    def learn(self, obj: Json) -> None:
        if obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1":
            self._encoded.update((obj.get("data") or {}).values())

    def hide(self, value: str) -> None:
        self._hidden.add(value)
        self._encoded.add(base64.b64encode(value.encode()).decode())

    def reveal(self, value: str) -> None:
        self._public.add(value)

    def scrub(self, text: str) -> str:
        spellings: set[str] = set()
        for encoded in self._encoded:
            try:
                value = base64.b64decode(encoded).strip()
            except binascii.Error:
                value = encoded.encode()
            plain = value.decode(errors="replace")
            if len(value) >= SHORTEST_SECRET and (plain not in self._public or plain in self._hidden):
                spellings |= {encoded, plain, repr(plain)[1:-1], repr(value)[2:-1]}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = text.replace(spelling, "[redacted]")
        return text

    def __bool__(self) -> bool:
        return bool(self._encoded)


LOG_SCOPE: ContextVar[tuple[Json, Redactor] | None] = ContextVar("log_scope", default=None)


def add_log_scope(_: Any, __: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor: scrubs the line, then adds the fields of the present scope."""
    if scope := LOG_SCOPE.get():
        fields, redactor = scope
        for key, value in line.items() if redactor else ():
            if (scrubbed := redactor.scrub(text := str(value))) != text:
                line[key] = scrubbed
        line.update(fields)
    return line
