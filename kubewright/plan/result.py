"""A finished plan. Nothing in it holds a Secret's value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from kubewright.model.base import Json
from kubewright.model.merge import MISSING
from kubewright.plan.ledger import Ref

Action = Literal["create", "update", "replace", "adopt", "delete"]


@dataclass(frozen=True)
class FieldDiff:
    """`before` or `after` is MISSING for a field that is added or removed."""

    path: str
    before: Any
    after: Any


@dataclass(frozen=True)
class PlannedChange:
    """What would become of one object, however many writes that takes."""

    action: Action
    target: Ref
    owner: Ref | None
    """The object whose pass, or whose deletion, causes it."""
    diff: list[FieldDiff]
    restarts_pods: bool
    new_object: Callable[[], Json] | None = None
    """Gives what would be created. To search all of that for secrets takes time."""
    generate_name: str = ""
    """If the server is to choose the name, how that begins. The name in `target` is then an example."""


@dataclass(frozen=True)
class PlannedEffect:
    """Something other than a write of an object."""

    action: str
    """create, update or delete for a change outside the cluster; else exec, port-forward or request."""
    what: str
    owner: Ref | None

    @property
    def is_change(self) -> bool:
        """What a command or a request would change is not known."""
        return self.action in ("create", "update", "delete")


@dataclass(frozen=True)
class Stop:
    """Why the plan goes no further for an object."""

    target: Ref
    controller: str
    message: str


@dataclass(frozen=True)
class Skipped:
    controller: str
    advice: str


@dataclass
class Plan:
    objects: int = 0
    """How many had a pass."""
    namespaces: list[str] = field(default_factory=list)
    """Where those are."""
    changes: list[PlannedChange] = field(default_factory=list)
    effects: list[PlannedEffect] = field(default_factory=list)
    waiting: list[Stop] = field(default_factory=list)
    failing: list[Stop] = field(default_factory=list)
    """Other objects, which the changes would break."""
    errors: list[Stop] = field(default_factory=list)
    """Passes that failed, so that the plan may lack something."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        """As `kubectl diff` has it."""
        if self.errors:
            return 2
        return int(bool(self.changes) or any(effect.is_change for effect in self.effects))

    def to_json(self, *, with_new_objects: bool = False) -> Json:
        return {
            "changes": [_change(change, with_new_objects) for change in self.changes],
            "effects": [
                {"action": effect.action, "what": effect.what, **_owner(effect.owner)}
                for effect in self.effects
            ],
            "waiting": [_stop(stop) for stop in self.waiting],
            "failing": [_stop(stop) for stop in self.failing],
            "errors": [_stop(stop) for stop in self.errors],
            "skipped": [{"controller": each.controller, "advice": each.advice} for each in self.skipped],
            "notes": self.notes,
            "objects": self.objects,
        }


def _names(ref: Ref) -> Json:
    return {
        "apiVersion": ref.kind.api_version,
        "kind": ref.kind.name,
        "namespace": ref.key[0],
        "name": ref.key[1],
    }


def _owner(owner: Ref | None) -> Json:
    if owner is None:
        return {"owner": None, "ownerNamespace": None}
    return {"owner": f"{owner.kind.name}/{owner.key[1]}", "ownerNamespace": owner.key[0]}


def _stop(stop: Stop) -> Json:
    return {**_names(stop.target), "controller": stop.controller, "message": stop.message}


def _change(change: PlannedChange, with_new_object: bool) -> Json:
    result = {
        "action": change.action,
        **_names(change.target),
        **_owner(change.owner),
        "paths": list(dict.fromkeys(each.path for each in change.diff)),
        "restartsPods": change.restarts_pods,
        "diff": [
            {key: value for key, value in vars(each).items() if value is not MISSING} for each in change.diff
        ],
    }
    if with_new_object and change.new_object:
        result["object"] = change.new_object()
    if change.generate_name:
        result["generateName"] = change.generate_name
    return result
