"""Shows on standard error how far a large plan has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress

_PASSES_TO_A_LINE, _SECONDS_TO_A_LINE = 250, 5


@contextmanager
def showing_progress() -> Iterator[Callable[[int], None]]:
    """Gives a function to call after each pass, with the number that are still due.

    A terminal gets a bar, which goes when the plan is ready. A log gets a line now and then.
    """
    console = Console(stderr=True)
    columns = ("Planning", BarColumn(), MofNCompleteColumn(), "passes")
    done, last_line = 0, time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def on_pass(remaining: int) -> None:
            nonlocal done, last_line
            done += 1
            bar.update(task, completed=done, total=done + remaining)
            is_due = done % _PASSES_TO_A_LINE == 0 or time.monotonic() - last_line > _SECONDS_TO_A_LINE
            if is_due and not console.is_terminal:
                last_line = time.monotonic()
                with suppress(BrokenPipeError):
                    print(f"Planning: {done:,} of {done + remaining:,} passes", file=sys.stderr, flush=True)

        yield on_pass
