"""Runs one controller: turns changes into queued keys, and keys into passes."""

import asyncio
import contextlib
import contextvars
import random
import time
from collections.abc import Callable, Iterable
from functools import partial

import structlog

from kubewright.cache.informer import Informer, View
from kubewright.cache.reader import Subscription
from kubewright.cache.store import Change
from kubewright.client.errors import ApiError
from kubewright.controller.base import Watch
from kubewright.controller.metrics import Metrics
from kubewright.controller.outcome import Outcome
from kubewright.controller.queue import Item, WorkQueue
from kubewright.controller.reconciliation import Reconciliation, Setting
from kubewright.controller.standing import Standing
from kubewright.controller.writer import Doubt
from kubewright.model.lenient import parse_leniently
from kubewright.model.objects import Key, kind_of, parse
from kubewright.model.redaction import LOG_SCOPE
from kubewright.model.selector import Selector

log = structlog.get_logger()
_QUIET_CONFLICTS = 8
_RANDOM = random.Random()  # not the shared one: seeding that would repeat reconcile ids


class Runner:
    def __init__(self, setting: Setting) -> None:
        self.name = setting.name
        self.queue = WorkQueue(time.monotonic)
        self.errors: dict[Key, str] = {}
        """Why the last pass failed, for the objects where it did."""
        self._setting = setting
        self._metrics = Metrics(setting.name, setting.controller.workers, self.queue)
        self._wake = asyncio.Event()
        self.leading = self._stopping = False
        self._subscriptions: dict[Key, set[Subscription]] = {}
        self._doubts: dict[Key, set[Doubt]] = {}
        self._wary: set[Key] = set()
        # An event can arrive before the reply to the write that caused it, so changes seen during a
        # pass are judged at its end.
        self._meanwhile: dict[Key, list[Change]] = {}
        self._deferred = 0
        self._informers = self._listen()

    def _listen(self) -> list[Informer]:
        cache, access = self._setting.cache, self._setting.access
        self._primary = cache.listen(access.primary, cache.general_view(access.primary), self._on_primary)
        informers = list(self._primary)
        for kind in access.owned:
            informers += cache.listen(kind, cache.children_view(kind), self._on_child)
        for kind in (*access.read, *access.edited):
            cache.start(kind, cache.general_view(kind))
        for watch in self._setting.controller.watches:
            listener = partial(self._defer, partial(self._on_watched, watch))
            cache.listen(kind_of(watch.kind), View(Selector.of(watch.labels)), listener)
        return informers

    def _on_primary(self, change: Change) -> None:
        old, new = change.old, change.new
        gone = old and old.body and not (new and new.uid == old.uid)
        if gone and self.leading and self._setting.controller.overrides("on_deleted"):
            self._defer(self._on_deleted, change)
        self.notice(change.key, change)

    def _on_child(self, change: Change) -> None:
        for owner in {name for entry in (change.old, change.new) if entry for name in entry.owner_names()}:
            controller, *key = owner.split("/")
            if controller == self.name and len(key) == 2:
                self.notice((key[0], key[1]), change)

    def _defer(self, handler: Callable[[Change], None], change: Change) -> None:
        """Run a handler that calls the author's code, outside the task that reads the watch."""

        def guarded() -> None:
            try:
                handler(change)
            except Exception:
                log.exception("watch handler failed", controller=self.name, trigger=str(change))
            finally:
                self._deferred -= 1

        self._deferred += 1
        asyncio.get_running_loop().call_soon(guarded, context=contextvars.Context())

    def _on_deleted(self, change: Change) -> None:
        assert change.old
        setting, raw = self._setting, change.old.load()
        if setting.selector.matches(change.old.labels):
            event = partial(setting.recorder.record, self.name, raw, warning=False)
            setting.controller.on_deleted(parse_leniently(setting.controller.kind, raw), event)

    def _on_watched(self, watch: Watch, change: Change) -> None:
        sides = [parse(watch.kind, entry.load()) for entry in (change.old, change.new) if entry]
        updated = (
            change.old and change.new and change.old.uid == change.new.uid and change.old is not change.new
        )
        if not (updated and watch.when) or watch.when(*sides):
            for key in {key for side in sides for key in watch.targets(side)}:
                for each in [key] if key[1] else self._keys_in(key[0]):
                    self.notice(each, change)

    def _keys_in(self, namespace: str) -> list[Key]:
        return [key for informer in self._primary for key, _ in informer.store.items(namespace)]

    def notice(self, key: Key, change: Change) -> None:
        if not self.leading:  # a standby queues every object when its turn comes
            return
        if (meanwhile := self._meanwhile.get(key)) is not None:
            meanwhile.append(change)
            return
        if change.old and change.old.owners and not change.new:
            self._wary.add(key)
        self._add(key, str(change), urgent=not change.initial)

    def _add(self, key: Key, trigger: str, *, urgent: bool, delay: float = 0) -> None:
        if self.queue.add(key, trigger, urgent=urgent, delay=delay):
            self._metrics.adds.inc()
        self._wake.set()

    def _add_all(self, trigger: str) -> None:
        for informer in self._primary:
            for key, entry in informer.store.items():
                self._add(key, trigger, urgent=entry.deleting)

    @property
    def idle(self) -> bool:
        return self.leading and self.queue.idle and not self._deferred

    def stop(self) -> None:
        """Start no further pass. `run` returns when those under way have ended."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        controller = self._setting.controller
        try:
            for informer in self._informers:
                await informer.attempted.wait()
            await self._prefetch()
            standing = Standing(
                self._setting.cache.client, self._setting.access, controller.standing_objects()
            )
            await standing.ensure()
            self.leading = True
            self._add_all("start")
            async with asyncio.TaskGroup() as passes:
                keeper = passes.create_task(standing.keep())
                await self._dispatch(passes)
                keeper.cancel()
        finally:
            await controller.close()

    async def _prefetch(self) -> None:
        """With a label selector the kind is watched as metadata; get our share of it in one list."""
        for informer in self._primary if self._setting.selector else ():
            with contextlib.suppress(Exception):  # each pass then fetches its own object
                await self._setting.cache.select(informer, "", self._setting.selector)

    async def _dispatch(self, passes: asyncio.TaskGroup) -> None:
        controller, queue, loop = self._setting.controller, self.queue, asyncio.get_running_loop()
        resync = time.monotonic() + controller.resync
        while not self._stopping:
            if time.monotonic() >= resync:
                resync = time.monotonic() + controller.resync
                self._add_all("resync")
            self._wake.clear()
            while len(queue.held) < controller.workers and (item := queue.take()):
                self._meanwhile[item.key] = []
                passes.create_task(self._process(item))
            timer = None
            if len(queue.held) < controller.workers:
                delay = min(queue.next_due() or resync, resync) - time.monotonic()
                timer = loop.call_later(max(delay, 0.001), self._wake.set)
            await self._wake.wait()
            if timer:
                timer.cancel()

    async def _process(self, item: Item[Key]) -> None:
        key, started = item.key, time.monotonic()
        self._metrics.wait.observe(started - item.due)
        patient = self.queue.failures(key) < _QUIET_CONFLICTS
        work = Reconciliation(self._setting, (self, key), wary=key in self._wary, patient=patient)
        identity = {"controller": self.name, "namespace": key[0], "name": key[1]}
        scope = identity | {"reconcile_id": f"{_RANDOM.getrandbits(64):016x}", "trigger": item.trigger}
        LOG_SCOPE.set((scope, work.redactor))
        await work.run(self._doubts.pop(key, ()))

        elapsed = time.monotonic() - started
        self._metrics.time.observe(elapsed)
        self._metrics.work.observe(elapsed)
        self._keep_subscriptions(key, work.subscriptions)
        self._log(key, work, elapsed)
        self.queue.done(key)
        self._schedule(item, work)
        for change in self._meanwhile.pop(key):
            if not work.writer.caused(change):
                self.notice(key, change)
        work.discard()
        self._wake.set()

    def _keep_subscriptions(self, key: Key, wanted: set[Subscription]) -> None:
        for store, namespace, query in self._subscriptions.pop(key, wanted) - wanted:
            store.unsubscribe((self, key), namespace, query)
        if wanted:
            self._subscriptions[key] = wanted

    def _log(self, key: Key, work: Reconciliation, elapsed: float) -> None:
        outcome, writes = work.outcome, work.writer.count
        self.errors.pop(key, None)
        if outcome.state != "failed" or work.quiet:
            level = log.info if writes else log.debug
            detail = {"waiting": outcome.message} if outcome.message else {}
            level("reconciled", writes=writes, seconds=round(elapsed, 3), **detail)
            return
        self.errors[key] = outcome.message
        for failed in (each for each in work.outcomes if each.state == "failed"):
            log.error("reconcile failed", error=failed.message, exc_info=failed.unexpected and failed.error)

    def _schedule(self, item: Item[Key], work: Reconciliation) -> None:
        key, metrics = item.key, self._metrics
        failures = [outcome for outcome in work.outcomes if outcome.state == "failed"]
        retries = [(delay, "requeue") for delay in _requested_delays(work)]
        if retried := [failed for failed in failures if not failed.terminal and failed.retry_after is None]:
            asked = max(
                failed.error.retry_after if isinstance(failed.error, ApiError) else 0 for failed in retried
            )
            retries.append((max(self.queue.backoff(key), asked), "retry"))
            metrics.retries.inc()
        else:
            self.queue.forget(key)
        if not failures:
            self._wary.discard(key)
        if work.writer.doubts and retries:
            self._doubts[key] = work.writer.doubts
        if retries:
            delay, trigger = min(retries)
            self._add(key, trigger, urgent=item.urgent, delay=delay)
        if work.quiet or not failures:
            metrics.results["requeue" if work.quiet else "requeue_after" if retries else "success"].inc()
        else:
            self._count_failure(failures)

    def _count_failure(self, failures: list[Outcome]) -> None:
        metrics = self._metrics
        metrics.results["error"].inc()
        metrics.errors.inc()
        metrics.terminal.inc(all(failed.terminal for failed in failures))
        metrics.panics.inc(any(failed.unexpected for failed in failures))
        metrics.timeouts.inc(any(failed.reason == "TimedOut" for failed in failures))


def _requested_delays(work: Reconciliation) -> Iterable[float]:
    delays = [work.requeue_after, *(outcome.retry_after for outcome in work.outcomes)]
    return [delay for delay in delays if delay is not None]
