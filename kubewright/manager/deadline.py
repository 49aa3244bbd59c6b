"""Ends a process that should have ended."""

import os
import threading

import structlog

log = structlog.get_logger()
WIND_DOWN_SECONDS = 15
"""Enough for every controller's `close`, and for the servers."""


class ExitDeadline:
    """Code that swallows every cancellation would keep a manager at work beside the next leader."""

    def __init__(self) -> None:
        self._timers: list[threading.Timer] = []

    def start(self, after: float = 0) -> None:
        timer = threading.Timer(after + WIND_DOWN_SECONDS, _exit)
        timer.daemon = True
        timer.start()
        self._timers.append(timer)

    def cancel(self) -> None:
        for timer in self._timers:
            timer.cancel()


def _exit() -> None:
    log.error("exiting by force: some code ignores its cancellation")
    os._exit(1)
