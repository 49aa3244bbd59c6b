"""From an object's two states to what people call the change. No I/O."""

from collections.abc import Callable
from typing import Any

from kubewright.cache.entry import MANAGED_LABEL
from kubewright.controller.diff import FieldChange, field_changes
from kubewright.controller.marks import MARK_ANNOTATIONS, Keep, is_note, lifetime_of, owners_of, references_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import MISSING
from kubewright.plan.ledger import Touched
from kubewright.plan.result import Action, FieldDiff, PlannedChange

Scrub = Callable[[str], str]
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
_KEEPERS_OF_PODS = (*_WORKLOADS, "ReplicaSet", "ReplicationController", "Job", "Service")
_BY_PRODUCTS = ("Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice")
_MARKS = {f"metadata.annotations.{name}" for name in MARK_ANNOTATIONS} | {f"metadata.labels.{MANAGED_LABEL}"}


def change_of(touched: Touched, scrub: Scrub) -> PlannedChange | None:
    """None if nothing that people see would change, as when only a status or a digest would."""
    before, after = touched.stored, touched.planned
    action = _action(touched)
    if action is None or (touched.was_collected and before and is_by_product(before)):
        return None
    fields: list[FieldChange] = []
    if before and after and action != "delete":
        fields = field_changes(before, after)
        if action == "update" and not fields:
            return None
        if action != "update":
            fields = [each for each in fields if each.path not in _MARKS]
    return PlannedChange(
        action,
        touched.ref,
        None if touched.was_asked_for else touched.cause,
        [_shown(touched.kind, each, scrub) for each in fields],
        _restarts_pods(touched, action, fields),
        _as_new(touched.kind, after, scrub) if after and action == "create" else None,
        after["metadata"].get("generateName", "") if after and action == "create" else "",
    )


def _action(touched: Touched) -> Action | None:
    before, after = touched.stored, touched.planned
    if after is None or touched.is_leaving:
        return "delete" if before else None
    if before is None:
        return "create"
    if touched.is_new:
        return "replace"
    new_owners = {owner.uid for owner in owners_of(after)} - {owner.uid for owner in owners_of(before)}
    is_joined = lifetime_of(before) is Keep.SHARED
    return "adopt" if new_owners and not (is_joined or touched.was_asked_for) else "update"


def is_by_product(obj: Json) -> bool:
    """Whether Kubernetes made it for a workload or a Service, so that it says nothing new by going too."""
    return obj["kind"] in _BY_PRODUCTS and any(
        each["kind"] in _KEEPERS_OF_PODS for each in references_of(obj)
    )


def _restarts_pods(touched: Touched, action: Action, fields: list[FieldChange]) -> bool:
    kind, before, after = touched.kind, touched.stored, touched.planned
    if before is None:
        return False
    if (kind.group, kind.name) == ("", "Pod"):
        comes_back = any(each["kind"] in _KEEPERS_OF_PODS for each in references_of(before))
        if action == "delete":
            return comes_back and not touched.was_collected
        return action == "replace" or any(
            each.steps[0] == "spec" and each.steps[-1] == "image" for each in fields
        )
    if kind.group != "apps" or kind.name not in _WORKLOADS or after is None or action == "delete":
        return False
    spec = after["spec"]
    if not (before["spec"].get("replicas", 1) and spec.get("replicas", 1)):
        return False
    if action == "replace" and not touched.has_orphaned:
        return True
    is_held = spec.get("paused") or spec.get("updateStrategy", {}).get("type") == "OnDelete"
    return not is_held and any(each.steps[:2] == ("spec", "template") for each in fields)


def _shown(kind: Kind, change: FieldChange, scrub: Scrub) -> FieldDiff:
    mask = _mask(kind, change.steps[0])
    sides = [
        side if side is MISSING else mask or _scrubbed(side, scrub) for side in (change.before, change.after)
    ]
    return FieldDiff(change.path, *sides)


def _as_new(kind: Kind, obj: Json, scrub: Scrub) -> Json:
    """Without the status, our marks, and the metadata that the server sets."""
    metadata = {"name": obj["metadata"]["name"]}
    for field in ("labels", "annotations"):
        entries = obj["metadata"].get(field, {})
        own = {
            key: text
            for key, text in entries.items()
            if f"metadata.{field}.{key}" not in _MARKS and not is_note(key)
        }
        if own:
            metadata[field] = _scrubbed(own, scrub)
    shown = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    for field, value in obj.items():
        mask = _mask(kind, field)
        if field != "status" and field not in shown:
            shown[field] = dict.fromkeys(value, mask) if mask else _scrubbed(value, scrub)
    return shown


def _mask(kind: Kind, field: object) -> str | None:
    """What stands for each value under a top-level field, if they are not to be shown."""
    if (kind.group, kind.name) == ("", "Secret") and field in ("data", "stringData"):
        return "[redacted]"
    return "[binary]" if field == "binaryData" else None


def _scrubbed(value: Any, scrub: Scrub) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub) for item in value]
    if isinstance(value, str):
        return scrub(value)
    return value if scrub(str(value)) == str(value) else "[redacted]"
