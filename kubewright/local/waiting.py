"""Waiting on conditions, with failures that show what was seen."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from kubewright.client.errors import ApiError

T = TypeVar("T")
_NOT_YET = (AssertionError, LookupError, TypeError, ApiError, OSError)

WITNESSES: ContextVar[dict[Any, Callable[[], str]] | None] = ContextVar("witnesses", default=None)
"""Whatever a check looks at leaves here a way to describe itself."""


@contextmanager
def _witnessed() -> Iterator[dict[Any, Callable[[], str]]]:
    witnesses: dict[Any, Callable[[], str]] = {}
    token = WITNESSES.set(witnesses)
    try:
        yield witnesses
    finally:
        WITNESSES.reset(token)


def _failure(
    summary: str, check: Callable[[], Any], result: Any, seen: dict[Any, Callable[[], str]]
) -> AssertionError:
    code = getattr(check, "__code__", None)
    place = f" ({code.co_filename}:{code.co_firstlineno})" if code else ""
    last = (
        f"raised {type(result).__name__}: {result}" if isinstance(result, Exception) else f"gave {result!r}"
    )
    details = [describe() for describe in list(seen.values())[:5]]
    return AssertionError("\n".join([f"{summary}{place}; it last {last}", *details]))


def eventually(check: Callable[[], T | None], timeout: float = 30, what: str = "the check") -> T:
    """Call `check` until it returns something true, and return that.

    A failed assertion, a missing key and an API error count as "not yet".
    """
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        result: Any
        with _witnessed() as seen:
            try:
                if result := check():
                    found: T = result
                    return found
            except _NOT_YET as error:
                result = error
        if time.monotonic() > deadline:
            raise _failure(f"{what} did not hold within {timeout:g} s", check, result, seen)
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def consistently(check: Callable[[], Any], duration: float = 1, what: str = "the check") -> None:
    """Fail unless `check` returns something true throughout `duration` seconds."""
    __tracebackhide__ = True
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < duration:
        with _witnessed() as seen:
            try:
                result = check()
            except _NOT_YET as error:
                result = error
        if not result or isinstance(result, Exception):
            raise _failure(f"{what} stopped holding after {elapsed:.2f} s", check, result, seen)
        time.sleep(0.05)
