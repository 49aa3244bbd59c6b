"""Ends a process that should have ended."""

import math
import os
import threading
import time

import structlog

log = structlog.get_logger()
WIND_DOWN_SECONDS = 15
"""Enough for every controller's `close`, and for the servers."""


class ExitDeadline:
    """Code that swallows every cancellation would keep a manager at work beside the next leader."""

    def __init__(self) -> None:
        self._timers: list[threading.Timer] = []
        self._soonest = math.inf

    def start(self, after: float = 0) -> None:
        timer = threading.Timer(after + WIND_DOWN_SECONDS, _exit)
        timer.daemon = True
        timer.start()
        self._timers.append(timer)
        self._soonest = min(self._soonest, time.monotonic() + after + WIND_DOWN_SECONDS)

    def seconds_left(self) -> float:
        """For work that can be left undone. A second is kept for the exit itself."""
        return max(self._soonest - time.monotonic() - 1, 0)

    def cancel(self) -> None:
        for timer in self._timers:
            timer.cancel()


def _exit() -> None:
    log.error("exiting by force: some code ignores its cancellation")
    os._exit(1)
