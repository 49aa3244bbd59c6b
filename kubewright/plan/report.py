"""Reads a world that has come to rest, and gives the plan."""

import inspect
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from kubewright.cache.informer import NotServed
from kubewright.client.errors import ApiError, NotFound
from kubewright.controller.base import access_of
from kubewright.controller.diff import field_changes
from kubewright.controller.effects import Effect, Exec, OutsideChange, PortForward
from kubewright.controller.outcome import Failure, Outcome
from kubewright.model.objects import key_of, kind_of
from kubewright.plan.changes import change_of
from kubewright.plan.ledger import Ref
from kubewright.plan.passes import Ending, Passes
from kubewright.plan.restarts import restarts_on_delete
from kubewright.plan.result import Plan, PlannedEffect, Skipped, Stop
from kubewright.plan.versions import resource_of
from kubewright.plan.world import Setup, World


class PlanWriter:
    """Every text and value passes the redactors on its way into the plan."""

    def __init__(self, world: World, setup: Setup) -> None:
        self._world = world
        self._setup = setup
        self._ledger = world.ledger
        self._plan = Plan()

    async def write(self, asked_about: Sequence[Ref] | None) -> Plan:
        """`asked_about` is None for a plan about everything."""
        world, plan = self._world, self._plan
        for namespace in {each.key[0] for each in self._ledger if each.planned}:
            await world.overlay.learn_secrets(namespace)
        objects = {(each.kind, key) for each in world.controllers for key in each.counts}
        plan.objects, plan.namespaces = len(objects), sorted({key[0] for _, key in objects} - {""})
        self._add_changes()
        for controller in world.controllers:
            self._add_passes(controller)
        plan.effects = list(dict.fromkeys(plan.effects))
        self._add_held_deletions()
        concerned = [*(change.target for change in plan.changes), *(asked_about or ())]
        for name in world.skipped:
            if asked_about is None or await self._may_react(name, concerned):
                plan.skipped.append(Skipped(name, self._advice(name)))
        plan.notes += [self._scrub(about, None, text) for text, about in self._ledger.notes.items()]
        plan.notes += [*self._undone_edits(), *self._blind_spots()]
        if asked_about is None:
            plan.notes += self._left_out()
        return plan

    def _scrub(self, ref: Ref | None, cause: Ref | None, text: str) -> str:
        for namespace in sorted({"", *(each.key[0] for each in (ref, cause) if each)}):
            text = self._ledger.redactors[namespace].scrub(text)
        return text

    def _add_changes(self) -> None:
        for touched in sorted(self._ledger, key=lambda each: (each.key[0], each.kind.name, each.key[1])):
            change = change_of(touched, partial(self._scrub, touched.ref, touched.cause))
            if change:
                self._plan.changes.append(change)
            if touched.stored and touched.planned and restarts_on_delete(touched.stored, touched.planned):
                self._ledger.note(
                    f"The pods of {touched.ref} get its new template when they are deleted (OnDelete), "
                    "which its controller may go on to do."
                )

    def _add_passes(self, controller: Passes) -> None:
        plan = self._plan
        plan.effects += [self._effect(each, None) for each in controller.start_record.effects]
        for message in controller.standing_errors:
            plan.errors.append(Stop(Ref(controller.kind, ("", "")), controller.name, message))
        with_changes = {change.owner or change.target for change in plan.changes}
        for key, ending in sorted(controller.endings.items()):
            ref = Ref(controller.kind, key)
            plan.effects += [self._effect(each, ref) for each in ending.effects]
            self._add_stops(controller.name, ref, ending, has_changes=ref in with_changes)

    def _effect(self, effect: Effect, owner: Ref | None) -> PlannedEffect:
        scrub = partial(self._scrub, owner, None)
        if isinstance(effect, OutsideChange):
            return PlannedEffect(effect.action, scrub(effect.what), owner)
        if isinstance(effect, Exec):
            command = shlex.join(map(scrub, effect.command))
            return PlannedEffect("exec", f"in Pod {effect.pod[1]}: {command}", owner)
        if isinstance(effect, PortForward):
            return PlannedEffect("port-forward", f"to port {effect.port} of Pod {effect.pod[1]}", owner)
        return PlannedEffect("request", scrub(f"{effect.method} {effect.path}"), owner)

    def _add_stops(self, controller: str, ref: Ref, ending: Ending, *, has_changes: bool) -> None:
        plan, problems = self._plan, ending.problems
        if not problems and has_changes and ending.later is not None:
            problems = [Outcome("waiting", f"its next pass comes after {ending.later:.0f} s")]
        for problem in {problem.message: problem for problem in problems}.values():
            if problem.state != "failed":
                stops = plan.waiting
            elif isinstance(problem.error, Failure) and not self._world.is_included(ref):
                stops = plan.failing
            else:
                stops = plan.errors
            stops.append(Stop(ref, controller, self._scrub(ref, None, problem.message)))

    def _add_held_deletions(self) -> None:
        plan = self._plan
        explained = {stop.target for stop in (*plan.waiting, *plan.failing, *plan.errors)}
        for touched in self._ledger:
            if touched.planned and touched.is_leaving and touched.ref not in explained:
                finalizers = ", ".join(touched.planned["metadata"]["finalizers"])
                plan.waiting.append(
                    Stop(touched.ref, "", f"its deletion waits for the finalizer {finalizers}")
                )

    async def _may_react(self, controller: str, concerned: list[Ref]) -> bool:
        """Whether a controller that is skipped may have something to do about these objects."""
        cls = self._setup.project.controllers[controller]
        access, resources = access_of(cls), {resource_of(ref.kind) for ref in concerned}
        if resource_of(access.primary) in resources:
            return True
        forms = (*access.forms, *(watch.kind for watch in cls.watches))
        if resources.isdisjoint(resource_of(kind_of(form)) for form in forms):
            return False
        try:
            page = await anext(self._world.overlay.pages(access.primary, metadata_only=True))
        except ApiError as error:
            return not isinstance(error, NotFound)
        return any(self._setup.covers(key_of(item)[0]) for item in page["items"])

    def _advice(self, controller: str) -> str:
        cls, root = self._setup.project.controllers[controller], self._setup.project.root
        file = Path(inspect.getfile(cls))
        if file.is_relative_to(root):
            file = file.relative_to(root)
        return (
            f"Add `supports_dry_run = True` to {cls.__name__} in {file}, once it changes nothing except "
            "through ctx while ctx.dry_run is true."
        )

    def _undone_edits(self) -> Iterator[str]:
        for touched in self._ledger:
            if touched.was_asked_for and touched.cause and touched.planned:
                what = "change it in turn"
                if touched.stored and touched.is_new:
                    what = "make it again"
                elif touched.stored and not field_changes(touched.stored, touched.planned):
                    what = "undo it"
                yield f"After your change of {touched.ref}, the controller of {touched.cause} would {what}."

    def _blind_spots(self) -> Iterator[str]:
        active = [
            access_of(self._setup.project.controllers[each.name])
            for each in self._world.controllers
            if each.counts
        ]
        owned = {kind for access in active for kind in access.owned}
        informers = [each for each in self._world.cache.running() if each.kind in owned]
        unseen = {each.kind.resource for each in informers if isinstance(each.problem, ApiError)}
        if unseen:
            yield f"More may be pruned, since these could not be listed: {', '.join(sorted(unseen))}."

    def _left_out(self) -> Iterator[str]:
        world = self._world
        objects = {(each.kind, key) for each in world.controllers for key in each.objects()}
        outside = sum(not self._setup.covers(key[0]) for _, key in objects)
        scope = self._setup.options.namespaces
        if scope and not set(self._setup.namespaces) <= set(scope):
            yield f"The manager works only in these namespaces: {', '.join(scope)}."
        if outside:
            yield f"Objects in other namespaces ({outside:,}) are left out; -A plans them too."
        kinds = {controller.kind for controller in world.controllers}
        informers = [each for each in world.cache.running() if each.kind in kinds]
        absent = {each.kind.name for each in informers if isinstance(each.problem, NotServed)}
        if absent:
            yield f"The cluster does not serve these kinds: {', '.join(sorted(absent))}."
