"""Keeps the framework's own imports cheap: they are the larger part of a restart."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean_imports() -> Iterator[None]:
    """Imports make no garbage, so the collector rests meanwhile.

    structlog loads rich if it can, for tracebacks that we do not use; that would cost 4 MiB.
    """
    collecting, hiding = gc.isenabled(), "rich" not in sys.modules
    gc.disable()
    if hiding:
        sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if hiding:
            del sys.modules["rich"]
        if collecting:
            gc.enable()
