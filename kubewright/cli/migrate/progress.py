"""Shows on standard error how far a migration has come."""

import sys
import time
from contextlib import suppress
from typing import Self

from rich import progress
from rich.console import Console

_OBJECTS_TO_A_LINE, _SECONDS_TO_A_LINE = 100, 5


class Progress:
    """A terminal gets a bar. A log gets a line now and then, and one at the end."""

    def __init__(self, title: str, unit: str) -> None:
        self._title, self._unit = title, unit
        self._done = self._total = 0
        self._shown, self._shown_at = -1, time.monotonic()
        console = Console(stderr=True)
        self._is_terminal = console.is_terminal
        columns = (title, progress.BarColumn(), progress.MofNCompleteColumn(), unit)
        self._bar = progress.Progress(*columns, console=console, disable=not self._is_terminal)
        self._task = self._bar.add_task("", total=None)

    def __enter__(self) -> Self:
        if self._is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_terminal:
            self._bar.stop()
        elif self._shown != self._done:
            self._show()

    def expect(self, remaining: int) -> None:
        self._total = self._done + remaining
        self._bar.update(self._task, total=self._total)

    def advance(self) -> None:
        self._done += 1
        self._bar.advance(self._task)
        is_due = (
            self._done % _OBJECTS_TO_A_LINE == 0 or time.monotonic() - self._shown_at > _SECONDS_TO_A_LINE
        )
        if is_due and not self._is_terminal:
            self._show()

    def _show(self) -> None:
        self._shown, self._shown_at = self._done, time.monotonic()
        warn(f"{self._title}: {self._done:,} of {self._total:,} {self._unit}")


def warn(line: str) -> None:
    with suppress(BrokenPipeError):
        print(line, file=sys.stderr, flush=True)
