"""Slows down a write that has to be made again and again, and says why it has to."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

import orjson
from prometheus_client import Counter

from kubewright.cache.entry import OWNERS_ANNOTATION
from kubewright.cache.origin import is_our_entry
from kubewright.controller.children.fields import Difference, covers, differences, rival_entries, show
from kubewright.controller.executor import Executor
from kubewright.controller.marks import APPLIED, MARK_ANNOTATIONS, annotations_of
from kubewright.controller.outcome import Failure
from kubewright.controller.writes import Apply, Create, Patch
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe

_DAMPED = Counter("kubewright_damped_writes", "Writes held back, since they never last.", ["controller"])

FREE_REPEATS = 4
FIRST_HOLD, LONGEST_HOLD = 1.0, 300.0
# A write continues a streak if it comes within this many seconds of the end of the last hold.
_FIGHT_WINDOW, _CHURN_WINDOW = 60.0, 5.0
_REMEMBERED = 2048


@dataclass(slots=True)
class _Streak:
    """Writes to one object, each of which followed from the one before."""

    content: int = 0
    """A hash of the last one."""
    version: str = ""
    """The resourceVersion that it made."""
    repeats: int = 0
    repaired: tuple[int, ...] = ()
    """A hash of each set of fields that has been put right."""
    held_until: float = 0
    complaint: str = ""


class Damper:
    """Sends one controller's writes, and holds back those of two kinds of loop.

    - A fight: the same write repairs the same fields again, since another writer keeps undoing it.
    - Churn: a write differs from the last one, although all that has happened is the echo of that one.

    The first repeats go out at once. Then each must wait twice as long as the last, and a pass that wants
    it sooner fails with the reason `Contested`. A write that follows from new input is never held.
    """

    def __init__(self, controller: str) -> None:
        self._controller = controller
        self._damped = _DAMPED.labels(controller)
        self._streaks: OrderedDict[Hashable, _Streak] = OrderedDict()

    async def send(self, executor: Executor, write: Apply | Create | Patch, live: Json | None) -> Json:
        """`live` is the object that the write is to change, or None if it is to make one."""
        wanted = write.patch if isinstance(write, Patch) else write.body
        target = _target(executor, write.kind, write.key, _shape(wanted) if isinstance(write, Patch) else ())
        content = _content_hash(write, wanted)
        streak = self._continued(target, content, executor, live) or _Streak(content=content)
        is_fight = bool(streak.version) and content == streak.content
        repaired = hash(tuple(show(each.path) for each in _changes(wanted, live))) if is_fight else 0
        # Drift in other fields than before is not yet a fight.
        is_repeat = bool(streak.version) and (not is_fight or repaired in streak.repaired)

        left = streak.held_until - time.monotonic()
        if is_repeat and left > 0:
            self._damped.inc()
            raise Failure(streak.complaint, reason="Contested", retry_after=left)
        starts_hold = is_repeat and streak.repeats + 1 >= FREE_REPEATS
        if starts_hold:  # before the write, which takes the field from its rival
            streak.complaint = await _explain(executor, write, wanted, is_fight=is_fight)

        reply = await executor.send(write)
        if streak.version and live and _without_bookkeeping(reply) == _without_bookkeeping(live):
            return reply  # it changed nothing, so it undid nobody's work
        streak.content, streak.version = content, reply["metadata"]["resourceVersion"]
        streak.held_until = max(streak.held_until, time.monotonic())
        if is_repeat:
            streak.repeats += 1
        elif is_fight:
            streak.repaired = (*streak.repaired[-15:], repaired)
        if starts_hold:
            doublings = min(streak.repeats - FREE_REPEATS, 16)
            streak.held_until += min(FIRST_HOLD * 2**doublings, LONGEST_HOLD)
        self._keep(target, streak)
        return reply

    def forget(self, executor: Executor, kind: Kind, key: Key) -> None:
        """The controller itself is deleting the object, so to make it again is no repeat."""
        self._streaks.pop(_target(executor, kind, key, ()), None)

    def _continued(
        self, target: Hashable, content: int, executor: Executor, live: Json | None
    ) -> _Streak | None:
        streak = self._streaks.get(target)
        if streak is None:
            return None
        quiet_for = time.monotonic() - streak.held_until
        if content == streak.content:
            return streak if quiet_for < _FIGHT_WINDOW else None
        has_echoed = live is None or live["metadata"]["resourceVersion"] != streak.version
        if quiet_for >= _CHURN_WINDOW or executor.record.has_new_input(self._controller):
            return None
        return streak if has_echoed or streak.repeats else None

    def _keep(self, target: Hashable, streak: _Streak) -> None:
        self._streaks[target] = streak
        self._streaks.move_to_end(target)
        if len(self._streaks) > _REMEMBERED:
            oldest, its_streak = self._streaks.popitem(last=False)
            is_held = its_streak.held_until > time.monotonic()
            if (
                is_held and len(self._streaks) < 4 * _REMEMBERED
            ):  # a burst of other writes must not end a hold
                self._streaks[oldest] = its_streak


def _target(executor: Executor, kind: Kind, key: Key, shape: Hashable) -> Hashable:
    return hash((executor.record.key, kind, key, shape))


def _shape(patch: object) -> Hashable:
    """The fields of a patch. A pass may send several patches to one object."""
    if not isinstance(patch, dict):
        return ()
    return tuple((key, _shape(value)) for key, value in patch.items())


def _content_hash(write: Apply | Create | Patch, wanted: Json) -> int:
    if isinstance(write, Apply):
        annotations = annotations_of(wanted)
        return hash((annotations.get(APPLIED), annotations.get(OWNERS_ANNOTATION)))
    return hash(orjson.dumps(wanted))


def _without_bookkeeping(obj: Json) -> Json:
    return obj | {"metadata": obj["metadata"] | {"managedFields": None, "resourceVersion": None}}


def _changes(wanted: Json, live: Json | None) -> list[Difference]:
    """What a write would change, our own marks last."""
    found = differences(wanted, live) if live else ()
    return sorted(found, key=lambda each: show(each.path).endswith(MARK_ANNOTATIONS))


async def _explain(executor: Executor, write: Apply | Create | Patch, wanted: Json, *, is_fight: bool) -> str:
    """Name the object, the field and the rival, but no value: it may be a secret."""
    name = describe(write.kind, write.key)
    live = await executor.cache.client.get(write.kind, write.key)  # the cache has no managedFields
    if live is None and is_fight:
        return f"{name} is deleted as often as it is made, so it is made less and less often"
    changes = _changes(wanted, live)
    if not is_fight or live is None:
        fields = [show(each.path) for each in changes if each.wanted] or ["its content"]
        return (
            f"{name}: {fields[0]} differs in each pass, with no new input, so it is written less and less "
            "often; a builder must not use the clock or a random value"
        )

    ours = [
        entry.get("fieldsV1", {})
        for entry in live["metadata"].get("managedFields", ())
        if is_our_entry(entry)
    ]
    taken = [each.path for each in changes if not any(covers(fields, each.path) for fields in ours)]
    paths, rivals = taken or [each.path for each in changes], rival_entries(live)
    for path in paths:
        for entry in rivals:
            if covers(entry.get("fieldsV1", {}), path):
                return _fight(name, show(path), f'the field manager "{entry["manager"]}"')
    # Nobody owns a field that was removed.
    rival = f'another writer (the last was "{rivals[0]["manager"]}")' if rivals else "another writer"
    return _fight(name, show(paths[0]) if paths else "a field", rival)


def _fight(name: str, field: str, rival: str) -> str:
    return f"{name}: {rival} keeps changing {field}, so it is repaired less and less often"
