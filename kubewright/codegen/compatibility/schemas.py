"""The changes from one schema to another that break stored objects or clients, at any depth. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubewright.codegen.built_in import PRESERVE
from kubewright.codegen.compatibility.values import narrowings, shown
from kubewright.model.base import Json
from kubewright.model.merge import merge_patch

_EMBEDDED = "x-kubernetes-embedded-resource"
_IN_A_NEW_VERSION = "make the change in a new version, with a conversion"
_ONLY_NEW_VALUES = (
    f"Keep the old limit, and have a webhook refuse only values that are new; or {_IN_A_NEW_VERSION}."
)


@dataclass(frozen=True)
class Change:
    path: str
    """Such as `spec.ports[*].name`, or `spec.limits{*}` for the values of a map. The root's is empty."""
    what: str
    safe_way: str
    loses_values: bool = False
    """Whether a stored value has no place afterwards. Otherwise it stays, though it may be invalid."""


def schema_changes(old: Json, new: Json) -> list[Change]:
    """Both are the `openAPIV3Schema` of a version."""
    return list(_compare(_with_envelope(old), _with_envelope(new), ""))


def _with_envelope(root: Json) -> Json:
    """Every object has these fields, whether or not its schema says so."""
    text, properties = {"type": "string"}, root.get("properties", {})
    metadata = properties.get("metadata", {})
    names = {"name": text, "generateName": text} | metadata.get("properties", {})
    envelope = {"apiVersion": text, "kind": text} | properties
    envelope["metadata"] = metadata | {"type": "object", "properties": names}
    if "status" in envelope:
        envelope["status"] = _without_unobserved_mark(envelope["status"])
    required = [name for name in root.get("required", ()) if name not in ("apiVersion", "kind", "metadata")]
    return root | {"properties": envelope, "required": required}


def _without_unobserved_mark(status: Json) -> Json:
    """The default by which kstatus knows a new object may come and go: it is not part of the API."""
    if status.get("properties", {}).get("observedGeneration", {}).get("default") != -1:
        return status
    unmarked = {
        "default": {"observedGeneration": None},
        "properties": {"observedGeneration": {"default": None}},
    }
    plain: Json = merge_patch(status, unmarked)
    if not plain["default"]:
        del plain["default"]
    return plain


def type_of(schema: Json) -> str:
    if schema.get("x-kubernetes-int-or-string"):
        return "int-or-string"
    return str(schema.get("type") or "any")


def map_values(schema: Json) -> Json | None:
    """The schema of a map's values; None if it is no map."""
    values = schema.get("additionalProperties")
    if values is True:
        return {PRESERVE: True}
    return values if isinstance(values, dict) else None


def _below(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _compare(old: Json, new: Json, path: str, *, was_always_set: bool = False) -> Iterator[Change]:
    if type_of(old) != type_of(new):
        what = f"type changed from {type_of(old)} to {type_of(new)}"
        way = f"Keep the field, and add one of the new type under another name; or {_IN_A_NEW_VERSION}."
        yield Change(path, what, way, loses_values=not _holds(new, old))
        return
    for what in narrowings(old, new):
        yield Change(path, what, _ONLY_NEW_VALUES)
    yield from _rules(old, new, path)
    yield from _merging(old, new, path)
    yield from _default(old, new, path, was_always_set)
    yield from _required(old, new, path)
    yield from _fields(old, new, path)
    yield from _other_keys(old, new, path)
    if "items" in old and "items" in new:
        yield from _compare(old["items"], new["items"], f"{path}[*]")


def _holds(new: Json, old: Json) -> bool:
    """Whether the new type includes the old. Stored values are then safe, but a typed client is not."""
    wider = {"integer": ("number", "int-or-string"), "string": ("int-or-string",)}
    return type_of(new) in ("any", *wider.get(type_of(old), ()))


def _fields(old: Json, new: Json, path: str) -> Iterator[Change]:
    before, after = old.get("properties", {}), new.get("properties", {})
    for name, field in before.items():
        successor = after.get(name, map_values(new))
        if successor is not None:
            was_always_set = name in old.get("required", ()) and not field.get("nullable")
            yield from _compare(field, successor, _below(path, name), was_always_set=was_always_set)
        elif after or not new.get(PRESERVE):
            yield _removal(path, name, before, after, is_pruned=not new.get(PRESERVE))
        else:  # an object that now takes anything has lost no field, but nothing fills in their defaults
            yield from _default(field, {}, _below(path, name), was_always_set=False)
            yield from _fields(field, new, _below(path, name))


def _removal(path: str, name: str, before: Json, after: Json, *, is_pruned: bool) -> Change:
    way = f"Keep the field, and say in its description that it is deprecated; or {_IN_A_NEW_VERSION}."
    alike = [each for each in after if each not in before and type_of(after[each]) == type_of(before[name])]
    if alike:
        way = (
            f"If it is now {' or '.join(alike)}, its stored value would read as absent. Keep the name on the "
            f'wire with Field(alias="{name}"); or {_IN_A_NEW_VERSION}.'
        )
    return Change(_below(path, name), "removed", way, loses_values=is_pruned)


def _other_keys(old: Json, new: Json, path: str) -> Iterator[Change]:
    """What an object may hold besides its named fields."""
    before, after = map_values(old), map_values(new)
    keep = f"Keep it open, or the server drops what it does not know; or {_IN_A_NEW_VERSION}."
    if before is not None and after is not None:
        yield from _compare(before, after, f"{path}{{*}}")
    elif before is not None and not new.get(PRESERVE):
        yield Change(path, "no longer a map", keep, loses_values=True)
    elif old.get(PRESERVE) and not new.get(PRESERVE) and after != {PRESERVE: True}:
        yield Change(path, "unknown fields are no longer kept", keep, loses_values=True)
    elif before is not None or old.get(PRESERVE):
        yield from _newly_named(old, new, path)
    if bool(old.get(_EMBEDDED)) != bool(new.get(_EMBEDDED)):
        what = f"{_EMBEDDED} {'added' if new.get(_EMBEDDED) else 'removed'}"
        yield Change(path, what, f"Keep it as it was; or {_IN_A_NEW_VERSION}.")


def _newly_named(old: Json, new: Json, path: str) -> Iterator[Change]:
    """Where any key was kept, objects may already hold something else under a new field's name."""
    for name, field in new.get("properties", {}).items():
        is_new = name not in old.get("properties", {})
        if is_new and any(_compare(map_values(old) or {PRESERVE: True}, field, "")):
            way = "Accept this if no object has another sort of value there; or type the field as Any."
            yield Change(_below(path, name), f"now {type_of(field)}, where any value was kept", way)


def _required(old: Json, new: Json, path: str) -> Iterator[Change]:
    """The server fills in a default before it looks for required fields, also in what it has stored."""
    for name in new.get("required", ()):
        if name not in old.get("required", ()) and "default" not in new.get("properties", {}).get(name, {}):
            way = f"Leave it optional, or give a new field a default; or {_IN_A_NEW_VERSION}."
            yield Change(_below(path, name), "newly required", way)


def _default(old: Json, new: Json, path: str, was_always_set: bool) -> Iterator[Change]:
    way = f"Objects and manifests that leave it out would change. Keep it as it was; or {_IN_A_NEW_VERSION}."
    if "default" in old and "default" in new:
        if shown(_essence(old["default"], old, new)) != shown(_essence(new["default"], new, old)):
            yield Change(
                path, f"default changed from {shown(old['default'])} to {shown(new['default'])}", way
            )
    elif "default" in old:
        yield Change(path, f"default {shown(old['default'])} removed", way)
    elif "default" in new and not was_always_set:
        way = f"Stored objects would gain it. Have the controller assume the value; or {_IN_A_NEW_VERSION}."
        yield Change(path, f"default {shown(new['default'])} added", way)


def _essence(value: Any, schema: Json, other: Json) -> Any:
    """A default without what is judged further down: its fields' own defaults, and fields that come or go.

    The default of a nested model spells out all its fields, so it grows with each new one.
    """
    if isinstance(value, list):
        return [_essence(item, schema.get("items", {}), other.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        field = schema.get("properties", {}).get(key)
        counterpart = other.get("properties", {}).get(key)
        if field is None:
            kept[key] = _essence(item, map_values(schema) or {}, map_values(other) or {})
        elif counterpart is not None:
            essence = _essence(item, field, counterpart)
            if "default" not in field or essence != _essence(field["default"], field, counterpart):
                kept[key] = essence
    return kept


def _list_type(schema: Json) -> str:
    keys = ", ".join(sorted(schema.get("x-kubernetes-list-map-keys", ())))
    return f"map by {keys}" if keys else str(schema.get("x-kubernetes-list-type", "atomic"))


def _merging(old: Json, new: Json, path: str) -> Iterator[Change]:
    way = f"An apply would merge it differently, or refuse it. Keep it as it was; or {_IN_A_NEW_VERSION}."
    if _list_type(old) != _list_type(new):
        yield Change(path, f"list type changed from {_list_type(old)} to {_list_type(new)}", way)
    before, after = (schema.get("x-kubernetes-map-type", "granular") for schema in (old, new))
    if before != after:
        yield Change(path, f"map type changed from {before} to {after}", way)


def _rules(old: Json, new: Json, path: str) -> Iterator[Change]:
    known = {_meaning(rule) for rule in old.get("x-kubernetes-validations", ())}
    for rule in new.get("x-kubernetes-validations", ()):
        if _meaning(rule) not in known and not _concerns_only_a_new_field(rule["rule"], old, new):
            way = (
                "Stored objects may not pass it. Start a rule about a new field with `!has(self.NAME) ||`; "
                f"accept one that refuses nothing new; or {_IN_A_NEW_VERSION}."
            )
            yield Change(path, f"rule added or changed: {' '.join(rule['rule'].split())}", way)


def _meaning(rule: Json) -> tuple[tuple[str, ...], bool]:
    """Without its message and layout."""
    tokens = re.findall(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|\S""", rule["rule"])
    return tuple(tokens), bool(rule.get("optionalOldSelf"))


def _concerns_only_a_new_field(rule: str, old: Json, new: Json) -> bool:
    """Whether it holds for every object that lacks a new field. `?:` would bind more loosely than `||`."""
    guard = re.match(r"\s*!\s*has\(self\.(\w+)\)\s*\|\|[^?]*$", rule)
    if not guard or guard[1] in old.get("properties", {}) or old.get(PRESERVE):
        return False
    field = new.get("properties", {}).get(guard[1])
    return field is not None and "default" not in field
