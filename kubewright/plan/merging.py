"""Server-side apply, worked out here. No I/O.

A dry run starts from the stored object. So it cannot show an apply to one that the plan has already changed.
What the server knows from its schemas, such as which lists have keys, is read here from `managedFields`.
"""

from typing import Any

import orjson

from kubewright.controller.children.fields import Item, name_in
from kubewright.model.base import Json
from kubewright.model.merge import MISSING

_NOT_OWNED = ("name", "namespace", "uid", "resourceVersion")


def apply_as(manager: str, old: Json | None, body: Json) -> Json:
    """The object after that manager's apply, without the server's defaults."""
    entries = old["metadata"].get("managedFields", []) if old else []
    own = next((each for each in entries if (each["manager"], each["operation"]) == (manager, "Apply")), None)
    result, fields = merge(old, body, own)
    entry = {
        "manager": manager,
        "operation": "Apply",
        "apiVersion": body["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }
    result["metadata"]["managedFields"] = [entry, *(each for each in entries if each is not own)]
    return result


def merge(old: Json | None, body: Json, own: Json | None) -> tuple[Json, Json]:
    """`old` with all of `body`, and without what only the entry `own` held. Also gives the body's fields."""
    entries = old["metadata"].get("managedFields", ()) if old else ()
    theirs = [each.get("fieldsV1", {}) for each in entries if each is not own]
    result, fields = _merge_maps(old or {}, body, own.get("fieldsV1", {}) if own else {}, theirs)
    del fields["f:apiVersion"], fields["f:kind"]
    for name in _NOT_OWNED:
        fields["f:metadata"].pop(f"f:{name}", None)
    return result, fields


def _merge(old: Any, new: Any, ours: Json | None, theirs: list[Json]) -> tuple[Any, Json]:
    """`ours` is None if we held nothing here, and empty if we held it as a whole. So is each of `theirs`."""
    owned = [fields for fields in (ours, *theirs) if fields is not None]
    is_atomic = bool(owned) and not any(owned)
    if isinstance(new, dict):
        kept = old if isinstance(old, dict) and not is_atomic else {}
        result, fields = _merge_maps(kept, new, ours or {}, theirs)
        return result, {} if is_atomic and old else fields
    names = [name for fields in owned for name in fields if name.startswith(("k:", "v:"))]
    if isinstance(new, list) and isinstance(old, list) and names:
        return _merge_lists(old, new, ours or {}, theirs, names[0])
    return new, {}


def _merge_maps(old: Json, new: Json, ours: Json, theirs: list[Json]) -> tuple[Json, Json]:
    result, fields = {}, {}
    for key in old | new:
        if key in new:
            result[key], fields[f"f:{key}"] = _merge(old.get(key), new[key], *_below(key, ours, theirs))
            continue
        rest = _without_ours(old[key], *_below(key, ours, theirs))
        if rest is not MISSING:
            result[key] = rest
    return result, fields


def _merge_lists(
    old: list[Any], new: list[Any], ours: Json, theirs: list[Json], example: str
) -> tuple[list[Any], Json]:
    """`example` is the name of any item in `managedFields`, which shows how items are told apart."""
    result, fields, unmatched = [], {}, list(old)
    for item in new:
        name = _name_like(example, item)
        present = next((each for each in unmatched if name_in({name: {}}, Item(0, each))), None)
        if present is None:
            merged, fields[name] = _merge(None, item, None, [])
        else:
            unmatched.remove(present)
            step = Item(0, present)
            merged, fields[_name_like(example, present)] = _merge(present, item, *_below(step, ours, theirs))
        result.append(merged)
    for item in unmatched:
        held_by_us, held_by_them = _below(Item(0, item), ours, theirs)
        if held_by_us is None or held_by_them:
            result.append(item)
    return result, fields


def _name_like(example: str, item: Any) -> str:
    if example.startswith("v:") or not isinstance(item, dict):
        return "v:" + orjson.dumps(item).decode()
    key = {field: item[field] for field in orjson.loads(example[2:]) if field in item}
    return "k:" + orjson.dumps(key).decode()


def _without_ours(old: Any, ours: Json | None, theirs: list[Json]) -> Any:
    """What stays of a field that the apply leaves out."""
    if ours is None:
        return old
    if not theirs:
        return MISSING
    if ours and isinstance(old, dict | list):
        return _merge(old, type(old)(), ours, theirs)[0]
    return old


def _below(step: str | Item, ours: Json, theirs: list[Json]) -> tuple[Json | None, list[Json]]:
    """What each side holds one step down."""

    def down(fields: Json) -> Json | None:
        name = name_in(fields, step)
        return None if name is None else fields[name]

    return down(ours), [fields for fields in map(down, theirs) if fields is not None]
