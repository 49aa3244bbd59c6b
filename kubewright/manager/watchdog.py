"""Reports code that blocks the event loop, while it does so."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Self

import structlog

from kubewright.manager.tasks import TaskFactory
from kubewright.metrics import Counter

log = structlog.get_logger()
_BLOCKS = Counter(
    "kubewright_event_loop_blocks", "Times that one piece of code held the event loop for long."
)
LOOK_SECONDS = 0.5
BLOCKED_SECONDS = 1.0
_SHOWN_FRAMES = 30


class Watchdog:
    """A thread that pings the event loop, and looks at what the loop is running.

    The loop is blocked if look after look finds it in the same callback, with the ping unanswered. A busy
    loop goes from one callback to the next. Looks are counted instead of the time between them, so a
    process that was frozen is not blamed.
    """

    def __init__(self, tasks: TaskFactory) -> None:
        """Call this on the loop."""
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._loop_cpu_seconds = _cpu_clock_of_this_thread()
        self._answered = False
        self._callback_depth = 0  # how many frames of the loop's own lie under a callback's
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)

    async def __aenter__(self) -> Self:
        self._loop.call_soon(self._answer)
        await asyncio.sleep(0)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(LOOK_SECONDS)

    def _answer(self) -> None:
        self._callback_depth = len(_stack_of(sys._getframe(1)))
        self._answered = True

    def _frames_of_the_callback(self) -> list[FrameType]:
        """What the loop is running now. Empty between callbacks."""
        return _stack_of(sys._current_frames()[self._loop_thread])[self._callback_depth :]

    def _watch(self) -> None:
        suspect: FrameType | None = None
        held, reported = 0.0, False
        while True:
            cpu_before = self._loop_cpu_seconds()
            if self._stop.wait(LOOK_SECONDS):
                return
            frames = self._frames_of_the_callback()
            task = asyncio.current_task(self._loop)
            if frames and frames[0] is suspect and not self._answered:
                held += LOOK_SECONDS
            else:
                suspect = frames[0] if frames else None
                held, reported = 0.0, False
            # One long call into C, such as a regular expression, keeps this thread out too until it returns.
            held = max(held, self._loop_cpu_seconds() - cpu_before - LOOK_SECONDS)
            if frames and held >= BLOCKED_SECONDS and not reported:
                self._report(frames, task)
                reported = True
            if self._answered:
                self._answered = False
                self._loop.call_soon_threadsafe(self._answer)

    def _report(self, frames: list[FrameType], task: asyncio.Task[object] | None) -> None:
        lines = [(frame, frame.f_lineno) for frame in frames[-_SHOWN_FRAMES:]]
        log.warning(
            "the event loop is blocked; put slow calls in asyncio.to_thread",
            **self._tasks.log_fields(task),
            stack="".join(traceback.StackSummary.extract(iter(lines)).format()),
        )
        _BLOCKS.inc()


def _stack_of(frame: FrameType | None) -> list[FrameType]:
    """The frame and its callers, the outermost first."""
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _cpu_clock_of_this_thread() -> Callable[[], float]:
    """One that other threads can read. Where the system has none, it stands still."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return lambda: 0.0
    return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
