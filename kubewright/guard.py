"""The one guard around an author's code. What that raises or hands back must not end the manager."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from numbers import Real

Seconds = float | timedelta
"""A length of time, as an author may give it."""

_LONGEST_TIME = 10 * 365 * 86400.0


class Escaped(Exception):
    """Stands for something that is no `Exception`, such as `SystemExit`. That is its `__cause__`."""


@contextmanager
def guarded() -> Iterator[None]:
    """Put this around each call of an author's code. Then `except Exception` catches all that it raises.

    Only the cancellation of the present task passes, since that is how the manager stops its work.
    """
    task = _current_task()
    try:
        yield
    except Exception:
        raise
    except asyncio.CancelledError as error:
        if task and task.cancelling():
            raise
        raise Escaped("something that the code awaited was cancelled") from error
    except BaseException as error:
        if _current_task() is not task:  # the garbage collector is closing an abandoned coroutine
            raise
        raise Escaped(describe_error(error)) from error


def _current_task() -> asyncio.Task[object] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # not on an event loop
        return None


def text_of(value: object) -> str:
    """`str(value)`, which cannot fail here, and can be encoded as UTF-8."""
    try:
        with guarded():
            text = str(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"
    return text.encode(errors="backslashreplace").decode()


def describe_error(error: BaseException) -> str:
    """Such as `KeyError: 'size'`."""
    if isinstance(error, Escaped):
        return text_of(error)
    return f"{type(error).__name__}: {text_of(error)}".rstrip(": ")


def seconds_of(value: object, name: str) -> float:
    """A time that an author gave as the argument `name`, in seconds that a timer can take."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    seconds = math.nan
    if isinstance(value, int):
        seconds = min(max(value, 0), _LONGEST_TIME)  # it may be too large for a float
    elif isinstance(value, Real | Decimal):
        seconds = float(value)
    if math.isnan(seconds):
        raise TypeError(f"{name} takes a number of seconds or a timedelta, not {value!r}")
    return min(max(seconds, 0), _LONGEST_TIME)
