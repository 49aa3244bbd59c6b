"""From an object's two states to what people call the change. No I/O."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kubewright.cache.entry import MANAGED_LABEL
from kubewright.cache.origin import is_our_entry
from kubewright.controller.children.fields import covers
from kubewright.controller.diff import FieldChange, field_changes
from kubewright.controller.marks import MARK_ANNOTATIONS, Keep, is_note, lifetime_of, owners_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import MISSING
from kubewright.plan.ledger import Touched
from kubewright.plan.restarts import has_pods, is_by_product, is_pod, stops_pods
from kubewright.plan.result import Action, FieldDiff, PlannedChange

Scrub = Callable[[str], str]
_MARKS = {f"metadata.annotations.{name}" for name in MARK_ANNOTATIONS} | {f"metadata.labels.{MANAGED_LABEL}"}


def change_of(touched: Touched, scrub: Scrub) -> PlannedChange | None:
    """None if nothing that people see would change, as when only a status or a digest would."""
    before, after = touched.stored, touched.planned
    action = _action(touched)
    if action is None or (touched.was_collected and before and is_by_product(before)):
        return None
    fields: list[FieldChange] = []
    restarts_pods = _restarts_pods(touched, action)
    if before and after and action != "delete":
        fields = field_changes(before, after)
        if action == "update" and not (fields or restarts_pods):
            return None
        if action != "update":
            fields = [each for each in fields if each.path not in _MARKS]
        if action == "replace":
            fields = [each for each in fields if _is_ours(each, before, after)]
    return PlannedChange(
        action,
        touched.ref,
        None if touched.was_asked_for else touched.cause,
        [_shown(touched.kind, each, scrub) for each in fields],
        restarts_pods,
        partial(_as_new, touched.kind, after, scrub) if after and action == "create" else None,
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


def _restarts_pods(touched: Touched, action: Action) -> bool:
    before, after = touched.stored, touched.planned
    if before is None or not has_pods(before):
        return False
    if after is None or action == "delete":
        return is_pod(before) and is_by_product(before) and not touched.was_collected
    if action == "replace" and not touched.has_orphaned:
        return has_pods(after)
    return has_pods(after) and (touched.has_stopped_pods or stops_pods(before, after))


def _is_ours(change: FieldChange, *sides: Json) -> bool:
    """Whether we have applied the field. The rest of a successor differs as the server chooses."""
    entries = [each for side in sides for each in side["metadata"].get("managedFields", ())]
    return any(is_our_entry(each) and covers(each.get("fieldsV1", {}), change.steps) for each in entries)


def _shown(kind: Kind, change: FieldChange, scrub: Scrub) -> FieldDiff:
    is_annotation = change.steps[:2] == ("metadata", "annotations") and change.path not in _MARKS
    mask = _mask(kind, "annotations" if is_annotation else change.steps[0])
    sides = [
        side if side is MISSING else mask or _scrubbed(side, scrub) for side in (change.before, change.after)
    ]
    before, after = sides
    if after != change.after and isinstance(before, str) and before == change.before and "\n" not in before:
        before = "[redacted]"  # the field holds a secret, and nobody may know the earlier one any longer
    return FieldDiff(change.path, before, after)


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
            mask = _mask(kind, field)
            metadata[field] = dict.fromkeys(own, mask) if mask else _scrubbed(own, scrub)
    shown = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    for field, value in obj.items():
        mask = _mask(kind, field)
        if field != "status" and field not in shown:
            shown[field] = dict.fromkeys(value, mask) if mask else _scrubbed(value, scrub)
    return shown


def _mask(kind: Kind, field: object) -> str | None:
    """What stands for each value under a field, if they are not to be shown.

    Some tools keep a copy of the whole Secret in one of its annotations.
    """
    if (kind.group, kind.name) == ("", "Secret") and field in ("data", "stringData", "annotations"):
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
