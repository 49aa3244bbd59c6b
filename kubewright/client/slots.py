"""Bounds the writes that controllers have in flight.

Each write may cost the API server a call of our own webhooks. Hundreds at once make those calls time out,
and crowd out the Lease. Reads never wait here, nor do the manager's own writes, so a review that a write
causes can always finish.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import NamedTuple

WRITER: ContextVar[str | None] = ContextVar("writer", default=None)
"""The controller for which the present task works."""
SHARED_SLOTS, ALL_SLOTS = 16, 32


class _Lane(NamedTuple):
    controller: str
    collection: str
    """A kind in a namespace. If one write to it is slow, the next is likely to be."""


class WriteSlots:
    """Slow writes hold up only their like. A write starts:

    - whenever its controller has none in flight;
    - while fewer than `ALL_SLOTS` are taken, if its controller has none in flight to that collection;
    - otherwise, while fewer than `SHARED_SLOTS` are taken.

    A slot that comes free goes to the controller that has fewest. Its collections take turns.
    """

    def __init__(self) -> None:
        self._taken = 0
        self._by_controller: Counter[str] = Counter()
        self._by_lane: Counter[_Lane] = Counter()
        self._waiting: dict[_Lane, deque[asyncio.Future[None]]] = {}  # in the order of their turns

    @asynccontextmanager
    async def slot(self, controller: str, collection: str) -> AsyncIterator[None]:
        lane = _Lane(controller, collection)
        if self._may_start(lane):  # then nobody in this lane is waiting
            self._take(lane)
        else:
            await self._wait(lane)
        try:
            yield
        finally:
            self._give_back(lane)

    def _may_start(self, lane: _Lane) -> bool:
        if not self._by_controller[lane.controller]:
            return True
        if lane not in self._by_lane:
            return self._taken < ALL_SLOTS
        return self._taken < SHARED_SLOTS

    async def _wait(self, lane: _Lane) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(lane, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the slot came just before the cancellation
                self._give_back(lane)
            raise

    def _take(self, lane: _Lane) -> None:
        self._taken += 1
        self._by_controller[lane.controller] += 1
        self._by_lane[lane] += 1

    def _give_back(self, lane: _Lane) -> None:
        self._taken -= 1
        self._by_controller[lane.controller] -= 1
        self._by_lane[lane] -= 1
        if not self._by_lane[lane]:
            del self._by_lane[lane]
        self._hand_out()

    def _hand_out(self) -> None:
        while True:
            candidates = filter(self._may_start, self._waiting)
            lane = min(candidates, key=lambda each: self._by_controller[each.controller], default=None)
            if lane is None:
                return
            turns = self._waiting.pop(lane)
            turn = turns.popleft()
            if turns:
                self._waiting[lane] = turns
            if not turn.cancelled():
                self._take(lane)
                turn.set_result(None)
