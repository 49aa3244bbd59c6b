"""How the manager's event loop makes tasks, among them those that an author's code starts."""

import asyncio
import contextvars
from collections.abc import Coroutine
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from kubewright.guard import guarded
from kubewright.model.base import Json
from kubewright.text.redaction import LOG_SCOPE


class TaskFactory:
    """Makes tasks that cannot end the process, and remembers whom each works for.

    asyncio raises a task's `SystemExit` or `KeyboardInterrupt` out of the event loop, past whoever awaits
    the task. Here they become ordinary exceptions.
    """

    def __init__(self) -> None:
        # `Task.get_context` came with Python 3.12.
        self._contexts: WeakKeyDictionary[asyncio.Task[Any], contextvars.Context] = WeakKeyDictionary()

    def __call__(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any
    ) -> asyncio.Task[Any]:
        if not asyncio.iscoroutine(coroutine):
            raise TypeError(f"a coroutine was expected, got {coroutine!r}")
        if options.get("context") is None:
            options["context"] = contextvars.copy_context()
        task = asyncio.Task(_without_exit(coroutine), loop=loop, **options)
        self._contexts[task] = options["context"]
        task.add_done_callback(partial(self._forget, coroutine))
        return task

    def _forget(self, coroutine: Coroutine[Any, Any, Any], task: asyncio.Task[Any]) -> None:
        del self._contexts[task]
        if task.cancelled():
            coroutine.close()  # if it never started, Python would warn that it was not awaited

    def log_fields(self, task: asyncio.Task[Any] | None) -> Json:
        """The controller or webhook, and the object, that a task works for. Any thread may ask."""
        context = self._contexts.get(task) if task else None
        scope = context.get(LOG_SCOPE) if context else None
        return scope[0] if scope else {}


async def _without_exit(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt):
        # Only these two: libraries rely on a task being cancelled when what it awaits is.
        with guarded():
            raise
