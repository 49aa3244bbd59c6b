"""How a pass, a step or a part ends.

Waiting                  not a fault; runs again when something that was read changes
Failure                  a fault that needs no traceback; retried with backoff
├── Terminal             not retried until something changes
└── OwnershipConflict    a child's name is taken; retried when the other object changes
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from kubewright.cache.access import Undeclared
from kubewright.cache.entry import Unreadable
from kubewright.cache.informer import NotServed
from kubewright.client.errors import ApiError
from kubewright.text.redaction import Redactor


class _Stop(Exception):
    def __init__(self, message: str, *, reason: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after = retry_after


class Waiting(_Stop):
    """The pass cannot go on yet. Give `retry_after` seconds when what it waits for is outside the cluster."""


class Failure(_Stop):
    """The pass failed for a known cause. `retry_after` seconds replace the backoff."""


class Terminal(Failure):
    """Trying again is no use until the object, or something that the pass read, changes."""


class OwnershipConflict(Failure):
    """An object that is not ours has the name of a child."""


class Superseded(Exception):
    """The object in hand has been deleted or replaced, so the pass ends without a trace."""


_EXPLAINED = (_Stop, ApiError, NotServed, Undeclared, Unreadable)
State = Literal["done", "waiting", "failed"]


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State = "done"
    message: str = ""
    """Fit for a condition: Secret values are removed."""
    reason: str | None = None
    error: Exception | None = None

    @classmethod
    def of(cls, error: Exception, redactor: Redactor) -> Self:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        doomed = isinstance(error, ApiError) and error.caused_by("NamespaceTerminating")
        state: State = "waiting" if doomed or isinstance(error, Waiting | NotServed) else "failed"
        text = (
            str(error) if isinstance(error, _EXPLAINED) else f"{type(error).__name__}: {error}".rstrip(": ")
        )
        return cls(state, redactor.scrub(text), error.reason if isinstance(error, _Stop) else None, error)

    @property
    def done(self) -> bool:
        return self.state == "done"

    @property
    def unexpected(self) -> bool:
        """Whether the error looks like a bug, and so earns a traceback."""
        return not (self.error is None or isinstance(self.error, _EXPLAINED))

    @property
    def terminal(self) -> bool:
        return isinstance(self.error, Terminal | Undeclared)

    @property
    def retry_after(self) -> float | None:
        return self.error.retry_after if isinstance(self.error, _Stop) else None


@dataclass(frozen=True, slots=True)
class Report:
    """What a pass came to, for `Controller.report` to put into the status."""

    outcome: Outcome
    """The worst of the pass and its parts."""
    steps: Mapping[str, Outcome]
    parts: Mapping[str, Outcome]
