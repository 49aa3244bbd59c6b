"""Runs one controller: turns changes into queued keys, and keys into passes."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict

import structlog

from kubewright.cache.store import Change
from kubewright.client.errors import ApiError
from kubewright.controller.children.standing import StandingObjects
from kubewright.controller.metrics import Metrics
from kubewright.controller.queue import Item, WorkQueue
from kubewright.controller.reconciliation import Wiring, reconcile
from kubewright.controller.record import PassRecord
from kubewright.controller.sources import Sources
from kubewright.controller.state import KeyState
from kubewright.model.objects import Key
from kubewright.text.redaction import LOG_SCOPE

log = structlog.get_logger()
_HIDDEN_CONFLICTS = 8
"""After this many failed passes in a row, a write conflict is reported like any other failure."""
_RANDOM = random.Random()  # not the shared one: seeding that would repeat reconcile ids


class Runner:
    """One controller's workqueue and workers.

    - One key never has two passes at once.
    - A change that comes during a pass causes another, unless that pass itself made it.
    - What happens after a pass follows from its `PassRecord`, and is remembered in the key's `KeyState`.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.name = wiring.name
        self.queue = WorkQueue(time.monotonic)
        self.leading = False
        self._stopping = False
        self._wiring = wiring
        self._metrics = Metrics(wiring.name, wiring.controller.workers, self.queue)
        self._wake = asyncio.Event()
        self._states: defaultdict[Key, KeyState] = defaultdict(KeyState)
        self._sources = Sources(wiring, self, lambda: self.leading)

    @property
    def idle(self) -> bool:
        return self.leading and self.queue.idle and not self._sources.handlers_due

    def last_error(self, key: Key) -> str | None:
        """Why the object's last pass failed, if it did."""
        state = self._states.get(key)
        return state.error if state else None

    def notice(self, key: Key, change: Change) -> None:
        """Something that concerns `key` has changed."""
        if not self.leading:  # a standby queues every object when its turn comes
            return
        state = self._states.get(key)
        if state and state.changes_during_pass is not None:
            state.changes_during_pass.append(change)
            return
        if not change.initial:
            self._states[key].note(change, f"{self.name}/{key[0]}/{key[1]}")
        self._add(key, str(change), urgent=not change.initial)

    def stop(self) -> None:
        """Start no further pass. `run` returns when those under way have ended."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        wiring, controller = self._wiring, self._wiring.controller
        try:
            await self._sources.wait_for_first_lists()
            await self._prefetch()
            standing = StandingObjects(wiring.cache, self.name, wiring.access, controller.standing_objects)
            await standing.check()
            self.leading = True
            self._add_all("start")
            async with asyncio.TaskGroup() as tasks:
                checking = tasks.create_task(standing.keep_checking())
                await self._dispatch(tasks)
                checking.cancel()
        finally:
            await controller.close()

    async def _prefetch(self) -> None:
        """With a label selector the kind is watched as metadata; get our share of it in one list."""
        if not self._wiring.selector:
            return
        for informer in self._sources.primary:
            with contextlib.suppress(Exception):  # each pass then fetches its own object
                await self._wiring.cache.select(informer, "", self._wiring.selector)

    def _add(self, key: Key, trigger: str, *, urgent: bool, delay: float = 0) -> None:
        if self.queue.add(key, trigger, urgent=urgent, delay=delay):
            self._metrics.adds.inc()
        self._wake.set()

    def _add_all(self, trigger: str) -> None:
        """Queue every object behind the fresh changes. Somebody is waiting for a deletion, though."""
        for key, entry in self._sources.objects():
            self._add(key, trigger, urgent=entry.deleting)

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        """Start a pass whenever a key is due and a worker free, until `stop`."""
        controller, queue = self._wiring.controller, self.queue
        next_resync = time.monotonic() + controller.resync
        while not self._stopping:
            if time.monotonic() >= next_resync:
                next_resync = time.monotonic() + controller.resync
                self._add_all("resync")
            self._wake.clear()
            while len(queue.held) < controller.workers:
                item = queue.take()
                if item is None:
                    break
                self._states[item.key].changes_during_pass = []
                tasks.create_task(self._process(item))
            if len(queue.held) < controller.workers:
                await self._sleep_until(min(queue.next_due() or next_resync, next_resync))
            else:
                await self._wake.wait()  # a pass that ends sets it

    async def _sleep_until(self, moment: float) -> None:
        """Or until woken."""
        delay = max(moment - time.monotonic(), 0.001)
        timer = asyncio.get_running_loop().call_later(delay, self._wake.set)
        await self._wake.wait()
        timer.cancel()

    async def _process(self, item: Item[Key]) -> None:
        key, state = item.key, self._states[item.key]
        started = time.monotonic()
        self._metrics.wait.observe(started - item.due)
        record = self._new_record(item, state)
        await reconcile(self._wiring, record, self)

        # There is no await from here on, so no change can come between these steps.
        seconds = time.monotonic() - started
        _log_pass(record, seconds)
        self.queue.done(key)
        runs_again = self._schedule(item, record)
        self._metrics.count_pass(record, seconds, runs_again=runs_again)
        self._remember(record, state, runs_again=runs_again)
        changes, state.changes_during_pass = state.changes_during_pass or [], None
        for change in changes:
            if not record.caused(change):
                self.notice(key, change)
        if state.is_blank:
            del self._states[key]
        record.drop_errors()
        self._wake.set()

    def _new_record(self, item: Item[Key], state: KeyState) -> PassRecord:
        """Start the record, and tie this task's log lines to it."""
        namespace, name = item.key
        record = state.start_record(item.key, item.trigger)
        record.hide_conflicts = self.queue.failures(item.key) < _HIDDEN_CONFLICTS
        fields = {
            "controller": self.name,
            "namespace": namespace,
            "name": name,
            "reconcile_id": f"{_RANDOM.getrandbits(64):016x}",
            "trigger": item.trigger,
        }
        LOG_SCOPE.set((fields, record.redactor))
        return record

    def _schedule(self, item: Item[Key], record: PassRecord) -> bool:
        """Queue the key again if the pass asked for that or failed. Returns whether it did so."""
        candidates = []
        requested = record.requested_delay
        if requested is not None:
            candidates.append((requested, "requeue"))

        to_back_off = [each for each in record.failures if not each.terminal and each.retry_after is None]
        if to_back_off:
            asked_by_server = [
                each.error.retry_after for each in to_back_off if isinstance(each.error, ApiError)
            ]
            candidates.append((max([self.queue.backoff(item.key), *asked_by_server]), "retry"))
            self._metrics.retries.inc()
        else:
            self.queue.forget(item.key)

        if not candidates:
            return False
        delay, trigger = min(candidates)
        self._add(item.key, trigger, urgent=item.urgent, delay=delay)
        return True

    def _remember(self, record: PassRecord, state: KeyState, *, runs_again: bool) -> None:
        for read in state.reads - record.reads:
            read.store.unsubscribe((self, record.key), read.namespace, read.query)
        state.remember(record, runs_again=runs_again)


def _log_pass(record: PassRecord, seconds: float) -> None:
    if record.has_failure_to_report:
        for failure in record.failures:
            log.error(
                "reconcile failed", error=failure.message, exc_info=failure.unexpected and failure.error
            )
        return
    fields: dict[str, object] = {"writes": len(record.writes), "seconds": round(seconds, 3)}
    if record.outcome.message:
        fields["waiting"] = record.outcome.message
    if record.writes:
        log.info("reconciled", **fields)
    else:
        log.debug("reconciled", **fields)
