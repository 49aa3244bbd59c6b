"""The workqueue, as plain state over a given clock.

- A key is queued once and held by one worker at a time. Added while held, it runs once more afterwards.
- Of two adds, the higher priority and the earlier time win.
- Urgent keys (fresh changes) go before the others (the first list, resyncs); otherwise first in, first out.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from typing_extensions import TypeVar

from kubewright.model.objects import Key

K = TypeVar("K", default=Key, bound=tuple[str, ...] | str)
FIRST_BACKOFF, LONGEST_BACKOFF = 0.005, 1000.0


@dataclass(slots=True)
class Item(Generic[K]):
    key: K
    trigger: str
    urgent: bool
    due: float


class WorkQueue(Generic[K]):
    """Keys that wait for a worker: `add`, then `take`, then `done`."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        # By whether they are urgent.
        self._ready: dict[bool, OrderedDict[K, Item[K]]] = {True: OrderedDict(), False: OrderedDict()}
        self._dirty: dict[K, Item[K]] = {}  # added while held
        self._delayed: dict[K, Item[K]] = {}
        self._timers: list[tuple[float, K]] = []  # may hold times that no longer apply
        self._failures: dict[K, int] = {}
        self.held: dict[K, float] = {}
        """When each key that a worker holds was handed out."""

    def add(self, key: K, trigger: str, *, urgent: bool = True, delay: float = 0) -> bool:
        """Returns whether the key was not yet waiting."""
        item = Item(key, trigger, urgent, self._clock() + delay)
        waiting = self._ready[True].get(key) or self._ready[False].get(key) or self._dirty.get(key)
        if waiting:
            if urgent and not waiting.urgent:
                waiting.urgent, waiting.trigger = True, trigger
                if self._ready[False].pop(key, None):
                    self._ready[True][key] = waiting
            return False
        earlier = self._delayed.pop(key, None)
        if earlier:
            item = min(item, earlier, key=lambda candidate: candidate.due)
            item.urgent = urgent or earlier.urgent
        if delay > 0:
            self._delayed[key] = item
            self._set_timer(item)
        else:
            self._enqueue(item)
        return earlier is None

    def _set_timer(self, item: Item[K]) -> None:
        heapq.heappush(self._timers, (item.due, item.key))
        if len(self._timers) > 2 * len(self._delayed) + 64:
            self._timers = sorted((item.due, key) for key, item in self._delayed.items())

    def _enqueue(self, item: Item[K]) -> None:
        if item.key in self.held:
            self._dirty[item.key] = item
        else:
            self._ready[item.urgent][item.key] = item

    def next_due(self) -> float | None:
        """When the earliest delayed key comes due."""
        while self._timers:
            due, key = self._timers[0]
            if key in self._delayed and self._delayed[key].due == due:
                return due
            heapq.heappop(self._timers)
        return None

    def take(self) -> Item[K] | None:
        now = self._clock()
        while (due := self.next_due()) is not None and due <= now:
            self._enqueue(self._delayed.pop(heapq.heappop(self._timers)[1]))
        ready = self._ready[True] or self._ready[False]
        if not ready:
            return None
        key, item = ready.popitem(last=False)
        self.held[key] = now
        return item

    def done(self, key: K) -> None:
        del self.held[key]
        item = self._dirty.pop(key, None)
        if item:
            self._enqueue(item)

    def backoff(self, key: K) -> float:
        """Count a failure, and return how long to wait after it."""
        failures = self.failures(key)
        self._failures[key] = failures + 1
        return min(FIRST_BACKOFF * 2.0 ** min(failures, 30), LONGEST_BACKOFF)

    def failures(self, key: K) -> int:
        return self._failures.get(key, 0)

    def forget(self, key: K) -> None:
        self._failures.pop(key, None)

    def depth(self, *, urgent: bool) -> int:
        return len(self._ready[urgent])

    @property
    def idle(self) -> bool:
        return not (self.held or self._ready[True] or self._ready[False])
