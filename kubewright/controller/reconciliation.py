"""One pass over one object, from reading it to storing its status."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from kubewright.cache.access import Access
from kubewright.cache.cache import Cache
from kubewright.cache.entry import Entry
from kubewright.cache.reader import Subscription
from kubewright.cache.store import Subscriber
from kubewright.client.errors import Conflict
from kubewright.controller.base import Controller
from kubewright.controller.children import Children
from kubewright.controller.context import Context, time_limit
from kubewright.controller.events import Recorder
from kubewright.controller.marks import annotations_of
from kubewright.controller.outcome import Outcome, Report, Superseded, Terminal
from kubewright.controller.reporting import observe_generation
from kubewright.controller.subject import SHARD_ANNOTATION, Subject
from kubewright.controller.writer import Doubt, Writer
from kubewright.model.base import Json
from kubewright.model.errors import field_errors
from kubewright.model.lenient import parse_leniently
from kubewright.model.objects import parse
from kubewright.model.redaction import Redactor
from kubewright.model.selector import Selector

_SEVERITY = {"done": 0, "waiting": 1, "failed": 2}
_DONE = Outcome()


@dataclass(frozen=True)
class Setting:
    """What all passes of one controller share."""

    name: str
    controller: Controller[Any]
    access: Access
    cache: Cache
    recorder: Recorder
    selector: Selector
    siblings: Collection[str]


class Reconciliation:
    def __init__(self, setting: Setting, subscriber: Subscriber, *, wary: bool, patient: bool) -> None:
        """While `patient`, a write conflict is retried without being reported."""
        self.writer = Writer(setting.cache)
        self.redactor = Redactor(*subscriber[1])
        self.outcomes: list[Outcome] = []
        """Of the pass and of each part that did not finish."""
        self._setting = setting
        self._subscriber = subscriber
        self._wary, self._patient = wary, patient
        self._context: Context | None = None

    @property
    def outcome(self) -> Outcome:
        return max(self.outcomes, key=lambda outcome: _SEVERITY[outcome.state]) if self.outcomes else _DONE

    @property
    def subscriptions(self) -> set[Subscription]:
        return self._context._subscriptions if self._context else set()

    @property
    def requeue_after(self) -> float | None:
        return self._context._requeue_after if self._context else None

    @property
    def quiet(self) -> bool:
        return self._patient and isinstance(self.outcome.error, Conflict)

    async def run(self, doubts: Iterable[Doubt]) -> None:
        try:
            await self.writer.settle(doubts)
            if raw := await self._load():
                await self._handle(raw)
        except Superseded:
            self.outcomes.clear()
        except Exception as error:
            self._record(error)

    def discard(self) -> None:
        """An error's traceback leads back to the pass, so both would otherwise wait for the collector."""
        self.outcomes.clear()
        if self._context:
            self._context._steps.clear()
            self._context._parts.clear()

    def _record(self, error: Exception) -> None:
        outcome = Outcome.of(error, self.redactor)
        if isinstance(outcome.error, Superseded):
            raise outcome.error
        self.outcomes.append(outcome)

    async def _load(self) -> Json | None:
        cache, kind, key = self._setting.cache, self._setting.access.primary, self._subscriber[1]
        if cache.namespaces and kind.namespaced and key[0] not in cache.namespaces:
            return None
        entry = cache.informer(kind, key[0], cache.general_view(kind)).store.get(key)
        if entry and entry.body is None and self._may_be_ours(entry):
            entry = await cache.with_body(kind, key, entry)
        return entry.load() if entry and self._may_be_ours(entry) else None

    def _may_be_ours(self, entry: Entry) -> bool:
        return entry.deleting or self._setting.selector.matches(entry.labels)

    async def _handle(self, raw: Json) -> None:
        setting, controller = self._setting, self._setting.controller
        finalizer = controller.finalizer or f"kubewright.io/{setting.name}"
        subject = Subject(self.writer, setting.access.primary, raw, finalizer, str(setting.selector))
        if (subject.deleting and not subject.held) or not await self._in_our_shard(subject):
            return
        children = Children(self.writer, subject, setting.name, setting.siblings, wary=self._wary)
        emit = partial(setting.recorder.record, setting.name, raw)
        self._context = ctx = Context(
            self.writer, setting.access, self.redactor, self._subscriber, subject, children, emit
        )
        obj, misfit = self._parse(raw)
        subject.track(obj)
        try:
            if not misfit and controller.is_paused(obj):
                return
            if misfit and (not subject.deleting or controller.overrides("finalize")):
                stays = "; it cannot be cleaned up, and stays, until it is corrected" * subject.deleting
                raise Terminal(f"the object does not fit its model: {misfit}{stays}", reason="InvalidObject")
            if subject.deleting:
                if await self._finalize(obj, ctx, subject, children):
                    return
            else:
                await self._reconcile(obj, ctx, subject, children)
        except Exception as error:
            self._record(error)
        await self._report(obj, ctx, subject)

    def _parse(self, raw: Json) -> tuple[Any, str | None]:
        form = self._setting.controller.kind
        self.redactor.learn(raw)
        try:
            # A dict is the author's to change; `raw` must stay as the server has it.
            return parse(form, raw if isinstance(form, type) else Entry(raw).load()), None
        except ValidationError as error:
            return parse_leniently(form, raw), str(field_errors(error))

    async def _in_our_shard(self, subject: Subject) -> bool:
        """Of managers that split a kind by label, the last one to hold an object finalizes it."""
        selector = self._setting.selector
        if not selector:
            return True
        labels, holder = (
            subject.raw["metadata"].get("labels", {}),
            annotations_of(subject.raw).get(SHARD_ANNOTATION),
        )
        if holder == str(selector):
            return True
        if not selector.matches(labels):
            return False
        if subject.held and not (holder and Selector.of(holder).matches(labels)):
            patch = {"metadata": {"annotations": {SHARD_ANNOTATION: str(selector)}}}
            subject.raw = await self.writer.patch(subject.kind, subject.raw["metadata"], patch)
        return True

    async def _call(self, method: str, obj: Any, ctx: Context) -> None:
        """Run the author's code, and record how it and its parts ended."""
        controller = self._setting.controller
        try:
            async with time_limit(controller.timeout, method):
                await getattr(controller, method)(obj, ctx)
        except Exception as error:
            self._record(error)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._record(RuntimeError("something that the pass awaited was cancelled"))
        for name, part in ctx._parts.items():
            if not part.done:
                self.outcomes.append(Outcome(part.state, f"{name}: {part.message}", part.reason, part.error))

    async def _reconcile(self, obj: Any, ctx: Context, subject: Subject, children: Children) -> None:
        controller = self._setting.controller
        if controller.needs_finalizer(obj):
            await subject.hold()
        await self._call("reconcile", obj, ctx)
        complete, parts = not self.outcomes, ctx._parts
        await children.prune(
            self._setting.access.owned, lambda part: parts[part].done if part in parts else complete
        )
        if complete and subject.held and not children.untethered and not controller.needs_finalizer(obj):
            await subject.release()

    async def _finalize(self, obj: Any, ctx: Context, subject: Subject, children: Children) -> bool:
        await self._call("finalize", obj, ctx)
        if self.outcomes:
            return False
        await children.clean_up(self._setting.access.owned)
        await subject.release()
        return True

    async def _report(self, obj: Any, ctx: Context, subject: Subject) -> None:
        outcome, controller = self.outcome, self._setting.controller
        if not self.quiet:
            if outcome.state == "failed":
                ctx.event(outcome.reason or "ReconcileError", outcome.message, warning=True)
            try:
                if controller.ready_condition:
                    observe_generation(obj)
                controller.report(obj, Report(outcome, ctx._steps, ctx._parts))
            except Exception as error:
                self._record(error)
        await subject.save_status()
