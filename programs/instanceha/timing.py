"""Time, in one place, so that tests can move it."""

from __future__ import annotations

import time
from collections.abc import Callable


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, check: Callable[[], bool], timeout: float, pause: float = 1) -> bool:
        deadline = self.now() + timeout
        while not check():
            if self.now() >= deadline:
                return False
            self.sleep(pause)
        return True
