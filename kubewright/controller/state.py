"""What a runner remembers of one key from one pass to the next."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from kubewright.cache.reader import Read
from kubewright.cache.store import Change
from kubewright.controller.record import Doubt

NOTHING: frozenset[Any] = frozenset()
"""Shared, since an empty set of its own would cost each key 200 bytes."""


@dataclass(slots=True)
class KeyState:
    """Kept only while it says something, so that a settled object which reads nothing costs no memory."""

    reads: Set[Read] = NOTHING
    """What the last pass read. The key is subscribed to exactly these."""
    doubts: Set[Doubt] = NOTHING
    """What the last pass left for its retry to ask the server about."""
    child_was_deleted: bool = False
    """Stays set until a pass has ended without a failure."""
    error: str | None = None
    """Why the last pass failed, if it did."""
    changes_during_pass: list[Change] | None = None
    """None between passes.

    A watch event can arrive before the reply to the write that caused it, so only at the end of a pass
    can its own changes be told from other people's.
    """

    @property
    def is_blank(self) -> bool:
        return self == _BLANK


_BLANK = KeyState()
