"""What applying a file does to an object. No I/O."""

import orjson

from kubewright.cache.origin import is_our_entry
from kubewright.controller.children.child import encode_string_data
from kubewright.controller.children.fields import covers
from kubewright.controller.diff import LAST_APPLIED, SET_BY_THE_SERVER, field_changes
from kubewright.controller.marks import annotations_of
from kubewright.model.base import Json
from kubewright.model.merge import MISSING, merge_patch, merge_patch_between
from kubewright.model.objects import to_json
from kubewright.plan.merging import merge

_NOT_APPLIED = (*SET_BY_THE_SERVER, "deletionGracePeriodSeconds", "deletionTimestamp", "selfLink")


def apply_file(manifest: Json, old: Json | None) -> Json:
    """The object with all that the manifest has, and without what its last version had and it has not.

    `kubectl apply` keeps that last version in an annotation. Without one, it is taken to be whatever the
    writer that owns most of the manifest's fields has set. What others have set stays.
    """
    wanted = _as_applied(manifest)
    if old is None:
        return dict(to_json(wanted))
    last = _last_applied(old)
    if last is not None:
        result = merge_patch(old, merge_patch_between(last, wanted))
    else:
        result, _ = merge(old, to_json(wanted), _author(old, wanted))
        wanted = _nulls_in(wanted)
    applied: Json = merge_patch(result, wanted)
    return applied


def is_guessed(manifest: Json, old: Json, new: Json) -> bool:
    """Whether `new` has lost a field that `kubectl apply`, for lack of a record, would have left alone."""
    wanted = _as_applied(manifest)
    author = _author(old, wanted)
    if _last_applied(old) is not None or author is None or author["operation"] == "Apply":
        return False
    left_alone = {change.path for change in field_changes(merge_patch(old, wanted), new)}
    changed = [change for change in field_changes(old, new) if change.before is not MISSING]
    return any(change.path in left_alone for change in changed)


def _as_applied(manifest: Json) -> Json:
    """A file may be the output of `kubectl get`."""
    obj: Json = orjson.loads(orjson.dumps(manifest))
    obj.pop("status", None)
    metadata = obj["metadata"]
    for field in _NOT_APPLIED:
        metadata.pop(field, None)
    # kubectl always sends an annotation of its own, so others' stay even if the file has none left.
    metadata["annotations"] = {key: text for key, text in annotations_of(obj).items() if key != LAST_APPLIED}
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
        encode_string_data(obj)
    return obj


def _last_applied(old: Json) -> Json | None:
    try:
        last = _as_applied(orjson.loads(annotations_of(old)[LAST_APPLIED]))
    except (KeyError, ValueError, TypeError, AttributeError):  # there is none, or somebody has edited it
        return None
    return last


def _author(old: Json, wanted: Json) -> Json | None:
    paths = [change.steps for change in field_changes({"metadata": {}}, to_json(wanted))]

    def share(entry: Json) -> tuple[int, bool]:
        owned = sum(covers(entry.get("fieldsV1", {}), path) for path in paths)
        return owned, entry["operation"] == "Apply"

    entries = old["metadata"].get("managedFields", ())
    others = [entry for entry in entries if not is_our_entry(entry) and "subresource" not in entry]
    best: Json | None = max(others, key=share, default=None)
    return best if best and share(best)[0] else None


def _nulls_in(patch: Json) -> Json:
    """Just the fields that the manifest sets to null, which removes them."""
    nulls: Json = {}
    for key, value in patch.items():
        if value is None:
            nulls[key] = None
        elif isinstance(value, dict) and _nulls_in(value):
            nulls[key] = _nulls_in(value)
    return nulls
