"""One pass over one object, from reading it to storing its status."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from kubewright.cache.access import Access
from kubewright.cache.cache import Cache
from kubewright.cache.entry import Entry
from kubewright.cache.store import Sink
from kubewright.controller.base import Controller, finalizer_of
from kubewright.controller.children.apply import Children
from kubewright.controller.children.prune import Pruner
from kubewright.controller.context import Context, time_limit
from kubewright.controller.executor import Executor
from kubewright.controller.outcome import Outcome, Report, Superseded, Terminal
from kubewright.controller.primary import Primary
from kubewright.controller.record import PassRecord
from kubewright.controller.reporting import observe_generation
from kubewright.model.base import Json
from kubewright.model.errors import field_errors
from kubewright.model.lenient import parse_leniently
from kubewright.model.objects import Key, parse
from kubewright.model.selector import Selector


@dataclass(frozen=True)
class Wiring:
    """A controller, and the parts of the manager that all its passes use."""

    name: str
    controller: Controller[Any]
    access: Access
    cache: Cache
    send_event: Callable[[Json, str, str, bool], None]
    """Takes the object, the reason, the message, and whether it is a warning."""
    selector: Selector
    """The manager's `--label-selector`."""
    controllers: Collection[str]
    """The names of all the project's controllers."""


async def reconcile(wiring: Wiring, record: PassRecord, sink: Sink) -> None:
    """Run one pass over `record.key`. Its errors are not raised, but end up in the record.

    `sink` is told when something that the pass read changes.
    """
    executor = Executor(wiring.cache, record)
    try:
        await executor.settle_doubts()
        raw = await _load(wiring, record.key)
        if raw:
            await Reconciliation(wiring, executor, raw, sink).run()
    except Superseded:
        record.problems.clear()
    except Exception as error:
        record.problems.append(Outcome.of(error, record.redactor))


async def _load(wiring: Wiring, key: Key) -> Json | None:
    """The object, unless it is gone or outside this manager's scope."""
    cache, kind = wiring.cache, wiring.access.primary

    def may_be_ours(entry: Entry) -> bool:
        # One that has left the selector may still be ours to finalize.
        return entry.deleting or wiring.selector.matches(entry.labels)

    if cache.namespaces and kind.namespaced and key[0] not in cache.namespaces:
        return None
    entry = cache.informer(kind, key[0], cache.general_view(kind)).store.get(key)
    if entry and entry.body is None and may_be_ours(entry):
        entry = await cache.with_body(kind, key, entry)
    if entry and may_be_ours(entry):
        return entry.load()
    return None


class Reconciliation:
    """The order of things in a pass over an object that exists.

    For a live object: finalizer, `reconcile`, pruning, status. For one that is being deleted: `finalize`,
    clean-up, and the finalizer's removal. A pass that waits or fails still stores its status.
    """

    def __init__(self, wiring: Wiring, executor: Executor, raw: Json, sink: Sink) -> None:
        self._controller = wiring.controller
        self._record = executor.record
        access = wiring.access
        finalizer = finalizer_of(wiring.controller, wiring.name)
        self._primary = Primary(executor, access.primary, raw, finalizer, wiring.selector)
        self._children = Children(executor, self._primary, wiring.name, wiring.controllers)
        self._pruner = Pruner(executor, self._children.owner, access.owned)
        send_event = partial(wiring.send_event, raw)
        self._context = Context(executor, access, sink, self._primary, self._children, send_event)

    async def run(self) -> None:
        primary = self._primary
        if primary.deleting and not primary.has_finalizer:
            return
        if not await primary.claim_for_selector():
            return
        obj, misfit = self._parse()
        primary.track_status(obj)
        try:
            if misfit:
                self._refuse_misfit(misfit)
            elif self._controller.is_paused(obj):
                return
            if primary.deleting:
                await self._finalize(obj)
                if not self._record.problems:
                    return  # the finalizer is gone, and the object may be too
            else:
                await self._reconcile(obj)
        except Exception as error:
            self._note(error)
        await self._report(obj)

    def _parse(self) -> tuple[Any, str | None]:
        """The object in the controller's form, and why it does not fit its model, if it does not."""
        form, raw = self._controller.kind, self._primary.raw
        self._record.redactor.learn(raw)
        if not isinstance(form, type):
            # A dict is the author's to change, and `raw` must stay as the server has it.
            return Entry(raw).load(), None
        try:
            return parse(form, raw), None
        except ValidationError as error:
            return parse_leniently(form, raw), str(field_errors(error))

    def _refuse_misfit(self, misfit: str) -> None:
        """The author's code never gets such an object. It can still be deleted, if that takes none."""
        message = f"the object does not fit its model: {misfit}"
        if self._primary.deleting:
            if not self._controller.overrides("finalize"):
                return
            message += "; it cannot be cleaned up, and stays, until it is corrected"
        raise Terminal(message, reason="InvalidObject")

    async def _reconcile(self, obj: Any) -> None:
        controller, primary, parts = self._controller, self._primary, self._record.parts
        if controller.needs_finalizer(obj):
            await primary.add_finalizer()
        await self._call_author("reconcile", obj)
        complete = not self._record.problems

        def finished(part: str) -> bool:
            # A part that was not entered, like a child outside any part, goes by the pass as a whole.
            return parts[part].done if part in parts else complete

        kept_need_finalizer = await self._pruner.prune(self._children.applied, finished)
        children_need_finalizer = self._children.need_finalizer or kept_need_finalizer
        may_be_spare = complete and primary.has_finalizer and not children_need_finalizer
        if may_be_spare and not controller.needs_finalizer(obj):
            await primary.remove_finalizer()

    async def _finalize(self, obj: Any) -> None:
        await self._call_author("finalize", obj)
        if not self._record.problems:
            await self._pruner.clean_up()
            await self._primary.remove_finalizer()

    async def _call_author(self, method: str, obj: Any) -> None:
        """Run the author's code, and record how it and its parts ended."""
        try:
            async with time_limit(self._controller.timeout, method):
                await getattr(self._controller, method)(obj, self._context)
        except Exception as error:
            self._note(error)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():  # the manager is stopping
                raise
            self._note(RuntimeError("something that the pass awaited was cancelled"))
        for name, part in self._record.parts.items():
            if not part.done:
                named = Outcome(part.state, f"{name}: {part.message}", part.reason, part.error)
                self._record.problems.append(named)

    def _note(self, error: Exception) -> None:
        outcome = Outcome.of(error, self._record.redactor)
        if isinstance(outcome.error, Superseded):  # perhaps from within an exception group
            raise outcome.error
        self._record.problems.append(outcome)

    async def _report(self, obj: Any) -> None:
        record, outcome = self._record, self._record.outcome
        if not record.ended_in_hidden_conflict:
            if outcome.state == "failed":
                self._context.event(outcome.reason or "ReconcileError", outcome.message, warning=True)
            try:
                if self._controller.ready_condition:
                    observe_generation(obj)
                self._controller.report(obj, Report(outcome, record.steps, record.parts))
            except Exception as error:
                self._note(error)
        await self._primary.save_status()
