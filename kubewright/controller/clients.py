"""Clients of systems outside the cluster, kept from one pass to the next."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

C = TypeVar("C")


@dataclass(eq=False)
class _Slot(Generic[C]):
    version: Hashable
    client: C | None = None
    users: int = 0
    used: float = 0
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    closer: AsyncExitStack = field(default_factory=AsyncExitStack)


class Clients(Generic[C]):
    """One client for each credential. None is closed while a pass uses it.

    Call `close` from `Controller.close`. One that has been idle for `idle` seconds is closed when
    another is next used.
    """

    def __init__(self, idle: float = 3600) -> None:
        self._idle = idle
        self._current: dict[Hashable, _Slot[C]] = {}
        self._replaced: list[_Slot[C]] = []

    @asynccontextmanager
    async def use(
        self, key: Hashable, version: Hashable, connect: Callable[[], AbstractAsyncContextManager[C]]
    ) -> AsyncIterator[C]:
        """The client for `key`, such as a Secret's name. A new `version` of its content gets a new one."""
        slot = self._current.get(key)
        if slot is None or slot.version != version:
            self._replaced += [slot] if slot else []
            slot = self._current[key] = _Slot(version)
        slot.users += 1
        try:
            async with slot.opening:
                if slot.client is None:
                    slot.client = await slot.closer.enter_async_context(connect())
            yield slot.client
        finally:
            slot.users, slot.used = slot.users - 1, time.monotonic()
            await self._tidy(slot.used - self._idle)

    async def close(self) -> None:
        await self._tidy(float("inf"))

    async def _tidy(self, unused_since: float) -> None:
        for key, slot in list(self._current.items()):
            if not slot.users and slot.used < unused_since:
                self._replaced.append(self._current.pop(key))
        while free := next((slot for slot in self._replaced if not slot.users), None):
            self._replaced.remove(free)
            await free.closer.aclose()
