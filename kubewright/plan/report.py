"""Reads a world that has come to rest, and gives the plan."""

import inspect
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from kubewright.cache.informer import NotServed
from kubewright.client.errors import ApiError, NotFound
from kubewright.controller.base import access_of
from kubewright.controller.effects import Effect, Exec, OutsideChange, PortForward
from kubewright.controller.outcome import Outcome
from kubewright.model.objects import key_of, kind_of
from kubewright.plan.changes import change_of
from kubewright.plan.ledger import Ledger, Ref
from kubewright.plan.passes import Ending, Passes
from kubewright.plan.result import Plan, PlannedEffect, Skipped, Stop
from kubewright.plan.versions import resource_of
from kubewright.plan.world import Setting, World


async def plan_of(world: World, setting: Setting, *, is_about_everything: bool, only: Sequence[Ref]) -> Plan:
    ledger, plan = world.ledger, Plan()
    plan.objects = len({(each.kind, key) for each in world.controllers for key in each.counts})
    for touched in ledger:
        change = change_of(touched, partial(_scrub, ledger, touched.ref, touched.cause))
        if change:
            plan.changes.append(change)
    plan.changes.sort(
        key=lambda change: (change.target.key[0], change.target.kind.name, change.target.key[1])
    )

    busy = {change.owner or change.target for change in plan.changes}
    for controller in world.controllers:
        plan.effects += [_effect(ledger, each, None) for each in controller.start_record.effects]
        for key, ending in sorted(controller.endings.items()):
            ref = Ref(controller.kind, key)
            plan.effects += [_effect(ledger, each, ref) for each in ending.effects]
            _add_stops(plan, ledger, controller, ref, ending, has_changes=ref in busy)
    plan.effects = list(dict.fromkeys(plan.effects))
    plan.waiting += _held_by_others(ledger, {stop.target for stop in plan.waiting + plan.errors})

    changed = {resource_of(each.kind) for each in (*(change.target for change in plan.changes), *only)}
    for name in world.skipped:
        if is_about_everything or await _is_concerned(world, setting, name, changed):
            plan.skipped.append(Skipped(name, _advice(setting, name)))
    notes = [
        *ledger.notes,
        *_undone_edits(ledger),
        *(_what_was_left_out(world, setting) if is_about_everything else ()),
    ]
    for note in notes:
        for redactor in list(ledger.redactors.values()):
            note = redactor.scrub(note) if note.startswith("Warning") else note
        plan.notes.append(note)
    return plan


def _scrub(ledger: Ledger, ref: Ref | None, cause: Ref | None, text: str) -> str:
    for namespace in {"", *(each.key[0] for each in (ref, cause) if each)}:
        text = ledger.redactors[namespace].scrub(text)
    return text


def _effect(ledger: Ledger, effect: Effect, owner: Ref | None) -> PlannedEffect:
    scrub = partial(_scrub, ledger, owner, None)
    if isinstance(effect, OutsideChange):
        return PlannedEffect(effect.action, scrub(effect.what), owner)
    if isinstance(effect, Exec):
        command = shlex.join(map(scrub, effect.command))
        return PlannedEffect("exec", f"in Pod {effect.pod[1]}: {command}", owner)
    if isinstance(effect, PortForward):
        return PlannedEffect("port-forward", f"to port {effect.port} of Pod {effect.pod[1]}", owner)
    return PlannedEffect("request", scrub(f"{effect.method} {effect.path}"), owner)


def _add_stops(
    plan: Plan, ledger: Ledger, controller: Passes, ref: Ref, ending: Ending, *, has_changes: bool
) -> None:
    problems = ending.problems
    if not problems and has_changes and ending.later is not None:
        problems = [Outcome("waiting", f"its next pass comes after {ending.later:.0f} s")]
    for state, message in dict.fromkeys((problem.state, problem.message) for problem in problems):
        stops = plan.errors if state == "failed" else plan.waiting
        stops.append(Stop(ref, controller.name, _scrub(ledger, ref, None, message)))


def _held_by_others(ledger: Ledger, explained: set[Ref]) -> Iterator[Stop]:
    for touched in ledger:
        if touched.planned and touched.is_leaving and touched.ref not in explained:
            finalizers = ", ".join(touched.planned["metadata"]["finalizers"])
            yield Stop(touched.ref, "", f"its deletion waits for the finalizer {finalizers}")


def _undone_edits(ledger: Ledger) -> Iterator[str]:
    for touched in ledger:
        if touched.was_asked_for and touched.cause:
            what = "make it again" if touched.is_new and touched.stored else "change it in turn"
            yield f"After your change of {touched.ref}, the controller of {touched.cause} would {what}."


async def _is_concerned(world: World, setting: Setting, name: str, changed: set[tuple[str, str]]) -> bool:
    """Whether a controller that is skipped may have something to do about the changes."""
    cls = setting.project.controllers[name]
    access = access_of(cls)
    if resource_of(access.primary) in changed:
        return True
    forms = (*access.forms, *(watch.kind for watch in cls.watches))
    if not changed & {resource_of(kind_of(form)) for form in forms}:
        return False
    try:
        page = await anext(world.overlay.pages(access.primary, metadata_only=True))
    except ApiError as error:
        return not isinstance(error, NotFound)
    return any(setting.covers(key_of(item)[0]) for item in page["items"])


def _advice(setting: Setting, name: str) -> str:
    cls = setting.project.controllers[name]
    file = Path(inspect.getfile(cls))
    if file.is_relative_to(setting.project.root):
        file = file.relative_to(setting.project.root)
    return (
        f"Add `supports_dry_run = True` to {cls.__name__} in {file}, once it changes nothing except "
        "through ctx while ctx.dry_run is true."
    )


def _what_was_left_out(world: World, setting: Setting) -> Iterator[str]:
    outside = {
        (each.kind, key) for each in world.controllers for key in each.objects() if not setting.covers(key[0])
    }
    if outside:
        yield f"Objects in other namespaces ({len(outside):,}) are left out; -A plans them too."
    kinds = {controller.kind for controller in world.controllers}
    absent = {
        each.kind.name
        for each in world.cache.running()
        if each.kind in kinds and isinstance(each.problem, NotServed)
    }
    if absent:
        yield f"The cluster does not serve these kinds: {', '.join(sorted(absent))}."
