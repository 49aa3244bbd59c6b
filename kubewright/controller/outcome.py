"""How a pass, a step or a part ends.

Waiting                  not a fault; runs again when something that was read changes
Failure                  a fault that needs no traceback; retried with backoff
├── Terminal             not retried until something changes
└── OwnershipConflict    a child's name is taken; retried when the other object changes
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from kubewright.cache.access import Undeclared
from kubewright.cache.entry import Unreadable
from kubewright.cache.informer import NotServed
from kubewright.client.errors import ApiError, Conflict
from kubewright.guard import Seconds, describe_error, seconds_of, text_of
from kubewright.model.errors import KubewrightError
from kubewright.text.redaction import Redactor

_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
_LONGEST_REASON = 1024


class _Stop(KubewrightError):
    # For a subclass whose constructor does not call this one.
    reason: str | None = None
    _retry_after: float | None = None

    def __init__(
        self, message: str, *, reason: str | None = None, retry_after: Seconds | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after = retry_after

    @property
    def retry_after(self) -> float | None:
        return self._retry_after

    @retry_after.setter
    def retry_after(self, value: Seconds | None) -> None:
        self._retry_after = None if value is None else seconds_of(value, "retry_after")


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
    def of(cls, error: Exception, redactor: Redactor) -> "Outcome":
        """For an exception group, its worst error decides."""
        return outcomes_of(error, redactor)[0]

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
        if not isinstance(self.error, _Stop | NotServed):
            return None
        try:
            return seconds_of(self.error.retry_after, "retry_after")
        except Exception:  # it is None, or a subclass has put something else there
            return None


def severity(outcome: Outcome) -> int:
    """A write conflict is the mildest failure, since it is usually gone at the next try."""
    if outcome.state == "failed":
        return 2 if isinstance(outcome.error, Conflict) else 3
    return 1 if outcome.state == "waiting" else 0


def outcomes_of(error: Exception, redactor: Redactor) -> list[Outcome]:
    """One for each error in an exception group, the worst first. `Superseded` is raised again."""
    outcomes = []
    for each in _leaves(error):
        if isinstance(each, Superseded):
            raise each
        doomed = isinstance(each, ApiError) and each.caused_by("NamespaceTerminating")
        state: State = "waiting" if doomed or isinstance(each, Waiting | NotServed) else "failed"
        text = text_of(each) if isinstance(each, _EXPLAINED) else describe_error(each)
        reason = _as_reason(each.reason, redactor) if isinstance(each, _Stop) else None
        outcomes.append(Outcome(state, redactor.scrub(text), reason, each))
    return sorted(outcomes, key=severity, reverse=True)


def _leaves(error: Exception) -> Iterator[Exception]:
    if isinstance(error, ExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def _as_reason(given: object, redactor: Redactor) -> str | None:
    """A condition's reason must be one word, so `Out of quota` becomes `OutOfQuota`.

    One word has no room for `[redacted]`, so a reason that holds a secret is dropped.
    """
    if given is None:
        return None
    text = text_of(given)
    if redactor.scrub(text) != text:
        return None
    text = text[:_LONGEST_REASON]
    if _REASON.fullmatch(text):
        return text
    words = re.findall(r"[A-Za-z][A-Za-z0-9]*", text)
    return "".join(word[0].upper() + word[1:] for word in words) or None


@dataclass(frozen=True, slots=True)
class Report:
    """What a pass came to, for `Controller.report` to put into the status."""

    outcome: Outcome
    """The worst of the pass and its parts."""
    steps: Mapping[str, Outcome]
    parts: Mapping[str, Outcome]
    _dropped: Collection[str] = ()
    """Conditions that this controller set for an earlier spec, and did not set again."""
