"""Checks that a plan changes nothing, and that what it says then comes true."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from kubewright.cache.origin import is_our_entry
from kubewright.controller.children.fields import Path, covers
from kubewright.controller.diff import field_changes
from kubewright.controller.marks import references_of
from kubewright.local.audit import AuditLog, planner_token
from kubewright.local.cluster import WEBHOOKS_OFF
from kubewright.local.processes import Background
from kubewright.local.waiting import eventually
from kubewright.model.base import Json
from kubewright.model.merge import merge_patch
from kubewright.model.objects import key_of, uid_of
from kubewright.plan.applying import apply_file
from kubewright.plan.changes import change_of
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import Ref, Touched
from kubewright.plan.planner import make_plan
from kubewright.plan.question import Manifest, Question
from kubewright.plan.restarts import is_by_product
from kubewright.plan.result import Plan, PlannedChange
from kubewright.testing.proxy import Request

if TYPE_CHECKING:
    from kubewright.testing.harness import RunningManager

State = dict[Ref, Json]


class PlanCheck:
    """Plans with one manager's project and flags, in one namespace."""

    def __init__(
        self, manager: "RunningManager", namespace: str, settings: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`settings` puts the manager's settings in force."""
        self._manager = manager
        self._settings = settings
        self._cluster = manager.cluster
        self._kube = manager.cluster.kube.within(namespace)
        self._namespaces = [namespace] if namespace else []

    def plan(self, apply: Iterable[Json] = (), delete: Iterable[Json] = ()) -> Plan:
        """Fails if the API server's audit log shows a write, or a stream, that was not a dry run."""
        __tracebackhide__ = True
        manifests = [Manifest(self._ref(obj).kind, self._placed(obj), "the test") for obj in apply]
        question = Question(self._namespaces, manifests, [self._ref(obj) for obj in delete])
        options = replace(self._manager.options, enable_webhooks=self._has_webhooks())

        async def run() -> Plan:
            async with DryRunClient(self._cluster.config(planner_token(self._cluster.token))) as client:
                return await make_plan(self._manager.project, options, client, question)

        log = AuditLog(self._cluster.folder / "audit.log", from_the_end=True)
        background = Background("plan")
        try:
            with self._settings():
                plan = background.call(run())
        finally:
            background.close()
        requests = log.requests_of_the_planner()
        assert requests, "the audit log does not show the plan"
        real = [request for request in requests if "dryRun=All" not in request]
        assert not real, f"the plan made real requests: {real}"
        return plan

    def assert_comes_true(
        self, obj: Json, edit: Json | None, *, delete: bool, later: Collection[str], timeout: float
    ) -> Plan:
        __tracebackhide__ = True
        manager, ref = self._manager, self._ref(obj)
        self._assert_empty("before the change", timeout, may_fail=True)  # the change may be the cure
        stored = self._kube.find(ref.kind, ref.key[1])
        manifest = self._placed(obj) if edit is None else merge_patch(stored or self._placed(obj), edit)
        if edit is not None:  # as in a file, where a null removes the field whoever has set it
            manifest = _with_nulls_of(edit, manifest)
        before, first_write = self._state([ref]), len(manager.proxy.writes)
        plan = self.plan(delete=[obj]) if delete else self.plan(apply=[manifest])
        assert not plan.errors, f"the plan fails: {[stop.message for stop in plan.errors]}"
        assert not plan.skipped, plan.skipped[0].advice
        assert plan.exit_status == 1, "the plan is empty, so this checks nothing"
        assert plan.waiting or not later, "`later` is for what follows a wait, and the plan has none"
        planned = {change.target: change for change in plan.changes}
        before = self._state(planned) | before
        self._assert_untouched(before, planned)

        if delete:
            self._kube.delete(ref.kind, ref.key[1])
        else:
            eventually(lambda: self._write(ref, manifest), timeout, "the change is made")

        def came_true() -> bool:
            manager.settle(timeout)
            after, writes = self._state(planned), manager.proxy.writes[first_write:]
            real = _real_changes(before, after, ref, writes)
            for bystander in self._bystanders(before, {ref, *planned}, writes):
                real.pop(bystander, None)
            faults = list(_faults(planned, real, later))
            assert not faults, "\n".join(faults)
            return True

        eventually(came_true, timeout, "the real writes are the planned ones")
        self._assert_empty("after the change", timeout, may_fail=bool(plan.failing))
        came_true()
        return plan

    def _bystanders(self, state: State, planned: Collection[Ref], writes: list[Request]) -> list[Ref]:
        """The objects in other namespaces that neither the plan nor the manager's writes lead to.

        They may go at any moment, since what earlier tests left in this cluster is still being collected.
        """
        outside = [ref for ref in state if ref.key[0] not in self._namespaces]
        direct = [ref for ref in state if ref in planned or _writes_to(ref, writes)]
        reached = {uid_of(state[ref]) for ref in direct}
        while True:
            dependents = {
                uid_of(obj)
                for obj in state.values()
                if any(owner["uid"] in reached for owner in references_of(obj))
            }
            if dependents <= reached:
                return [ref for ref in outside if uid_of(state[ref]) not in reached]
            reached |= dependents

    def _assert_empty(self, when: str, timeout: float, *, may_fail: bool) -> None:
        """The cluster's own controllers may still be at work, and so give the manager more to do."""
        __tracebackhide__ = True

        def is_empty() -> bool:
            self._manager.settle(timeout)
            plan = self.plan()
            if may_fail:
                plan.errors.clear()
            assert plan.exit_status == 0, f"it has {plan.to_json()}"
            return True

        eventually(is_empty, timeout, f"the plan for the settled cluster is empty {when}")

    def _assert_untouched(self, before: State, planned: Collection[Ref]) -> None:
        now = self._state(planned)
        for ref in planned:
            old, new = before.get(ref), now.get(ref)
            is_same = field_changes(old, new) == [] if old and new else old is new
            assert is_same, f"{ref} has changed, although it was only planned"

    def _write(self, ref: Ref, manifest: Json) -> Json:
        stored = self._kube.find(ref.kind, ref.key[1])
        wanted = apply_file(manifest, stored)
        return self._kube.replace(wanted) if stored else self._kube.create(wanted)

    def _state(self, more: Iterable[Ref]) -> State:
        """The objects that the manager may write, and those of `more`."""
        objects = self._manager.objects()
        state = {Ref(self._kube.kind(obj), key_of(obj)): obj for obj in objects}
        kinds = self._manager.kinds()
        for kind, (namespace, name) in more:
            found = None if kind in kinds else self._kube.within(namespace).find(kind, name)
            if found:
                state[Ref(kind, (namespace, name))] = found
        return state

    def _has_webhooks(self) -> bool:
        namespace = self._kube.find("Namespace", self._kube.namespace) if self._namespaces else None
        return not (namespace and WEBHOOKS_OFF in namespace["metadata"].get("labels", {}))

    def _ref(self, obj: Json) -> Ref:
        return Ref(self._kube.kind(obj), key_of(self._placed(obj)))

    def _placed(self, obj: Json) -> Json:
        if not self._kube.kind(obj).namespaced:
            return obj
        return obj | {"metadata": {"namespace": self._kube.namespace} | obj["metadata"]}


def _with_nulls_of(edit: Json, manifest: Json) -> Json:
    result = dict(manifest)
    for key, value in edit.items():
        if value is None:
            result[key] = None
        elif isinstance(value, dict):
            result[key] = _with_nulls_of(value, manifest[key])
    return result


def _real_changes(
    before: State, after: State, edited: Ref, writes: list[Request]
) -> dict[Ref, PlannedChange]:
    """What the manager, the test and the garbage collector have changed. Others' fields do not count."""
    changes = {}
    for ref in before | after:
        old, new = before.get(ref), after.get(ref)
        own = _writes_to(ref, writes)
        was_removed = ref == edited or any(
            each.verb == "delete" or each.subresource == "eviction" for each in own
        )
        touched = Touched(*ref, old, new, was_asked_for=ref == edited)
        is_gone = old is not None and (new is None or touched.is_new or touched.is_leaving)
        touched.was_collected = is_gone and not was_removed
        has_lost_an_owner = old and new and len(references_of(new)) < len(references_of(old))
        if not (own or is_gone or has_lost_an_owner or ref == edited):
            continue
        if old and touched.is_new and is_by_product(old):
            new = touched.planned = None  # it is its workload that has made the next one
        change = change_of(touched, scrub=str)
        if change and old and new and ref != edited:
            theirs = {each.path for each in field_changes(old, new) if _is_set_by_others(new, each.steps)}
            change = replace(change, diff=[each for each in change.diff if each.path not in theirs])
        if change and (change.diff or change.action != "update"):
            changes[ref] = change
    return changes


def _writes_to(ref: Ref, writes: list[Request]) -> list[Request]:
    """A creation has no name in its path, so it is taken for a write to each object of its kind there."""
    place = ref.kind.plural, ref.key[0]
    return [
        each for each in writes if (each.resource, each.namespace) == place and each.name in (ref.key[1], "")
    ]


def _is_set_by_others(obj: Json, steps: Path) -> bool:
    entries = [each for each in obj["metadata"].get("managedFields", ()) if covers(each["fieldsV1"], steps)]
    return bool(entries) and not any(
        is_our_entry(each) or each.get("subresource") == "scale" for each in entries
    )


def _faults(
    planned: dict[Ref, PlannedChange], real: dict[Ref, PlannedChange], later: Collection[str]
) -> Iterator[str]:
    unmatched = dict(real)
    for ref, change in planned.items():
        match = ref
        if change.generate_name:
            alike = [each for each in unmatched if real[each].generate_name == change.generate_name]
            match = next((each for each in alike if each.kind == ref.kind), ref)
        found = unmatched.pop(match, None)
        if found is None:
            yield f"planned, and not made: {_summary(change)}"
        elif _summary(found) != _summary(change) and not (_is_named(ref, later) and _includes(found, change)):
            yield f"planned: {_summary(change)}\n   made: {_summary(found)}"
    for ref, change in unmatched.items():
        if not _is_named(ref, later):
            advice = f'if it follows a wait, pass later=["{ref.kind.name}/{ref.key[1]}"]'
            yield f"made, and not planned: {_summary(change)}; {advice}"


def _summary(change: PlannedChange) -> str:
    """Without values, and a successor's fields: passwords, addresses and uids are drawn anew."""
    name = change.generate_name or change.target.key[1]
    paths = sorted(each.path for each in change.diff if change.action != "replace")
    restart = " (restarts pods)" if change.restarts_pods else ""
    return f"{change.action} {change.target.kind.name} {name} {', '.join(paths)}".strip() + restart


def _includes(real: PlannedChange, planned: PlannedChange) -> bool:
    return real.action == planned.action and {each.path for each in planned.diff} <= {
        each.path for each in real.diff
    }


def _is_named(ref: Ref, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(f"{ref.kind.name}/{ref.key[1]}", pattern) for pattern in patterns)
