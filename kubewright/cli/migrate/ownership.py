"""Moves `managedFields` to the version that stays, so that each writer owns what it owned.

An entry that names a removed version makes every server-side apply of its object fail. Fields that the
two versions spell alike carry over. For any other, the server is asked whose it is: a dry run that
changes it conflicts with the owner of the field that it converts to, and one that removes it takes that
field out of its owner's entry.
"""

import copy
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubewright.admission.bookkeeping import MIGRATOR
from kubewright.cli.migrate.versions import Versions
from kubewright.client.client import Client, path_of
from kubewright.client.errors import ApiError, Conflict
from kubewright.codegen.compatibility.crds import converts
from kubewright.codegen.compatibility.schemas import map_values, type_of
from kubewright.controller.children.fields import has_key
from kubewright.model.base import Json
from kubewright.model.objects import key_of

Path = tuple[str, ...]
"""Steps as `fieldsV1` spells them: `f:NAME` for a field, `k:KEY` or `v:VALUE` for an item of a list."""


@dataclass(frozen=True)
class _Leaf:
    """What is owned as a whole."""

    path: Path
    value: Any
    schema: Json


def has_stale_entries(versions: Versions, obj: Json) -> bool:
    """An entry of the migration's own, for a default that it filled in, would conflict with applies."""
    return any(
        versions.is_retiring(entry.get("apiVersion", "")) or entry.get("manager") == MIGRATOR
        for entry in obj["metadata"].get("managedFields") or ()
    )


async def moved_entries(client: Client, versions: Versions, obj: Json) -> list[Json] | None:
    """The object's `managedFields` with no stale entry in them; None if there was none."""
    if not has_stale_entries(versions, obj):
        return None
    entries = [each for each in obj["metadata"]["managedFields"] if each.get("manager") != MIGRATOR]
    owners = _Owners(client, versions, obj)
    moved: dict[tuple[str, ...], Json] = {}
    for entry in entries:
        if versions.is_retiring(entry.get("apiVersion", "")):
            fields = union(_present(entry.get("fieldsV1", {}), obj), await owners.new_fields_of(entry))
            entry = entry | {"apiVersion": obj["apiVersion"], "fieldsV1": fields}
        # A writer that has updated in both versions has two entries, and the server would keep only one.
        twin = moved.get(identity(entry), {})
        moved[identity(entry)] = entry | {
            "fieldsV1": union(twin.get("fieldsV1", {}), entry.get("fieldsV1", {}))
        }
    return list(moved.values()) or [{}]  # an empty list would mean "as they are"


def identity(entry: Json) -> tuple[str, ...]:
    return tuple(entry.get(key, "") for key in ("manager", "operation", "subresource", "apiVersion"))


def union(one: Json, other: Json) -> Json:
    """Of two `fieldsV1`. An empty level stands for the field itself, as does "." beside what is in it."""
    joined = one | other
    for step in one.keys() & other.keys():
        joined[step] = union(one[step], other[step])
        if bool(one[step]) != bool(other[step]):
            joined[step]["."] = {}
    return joined


def _present(fields: Json, value: Any) -> Json:
    """Those of the fields that `value` has."""
    kept: Json = {}
    for step, below in fields.items():
        if step == ".":
            kept[step] = {}
        for item in _at(value, step):
            inner = _present(below, item)
            if inner or not below:
                kept[step] = inner
    return kept


def _at(value: Any, step: str) -> list[Any]:
    """What a step leads to, if anything."""
    sort, _, text = step.partition(":")
    if sort == "f" and isinstance(value, dict) and text in value:
        return [value[text]]
    if sort == "k" and isinstance(value, list):
        key = json.loads(text)
        return [
            item
            for item in value
            if isinstance(item, dict) and key.keys() <= item.keys() and has_key(item, key)
        ]
    if sort == "v" and isinstance(value, list):
        return [item for item in value if item == json.loads(text)]
    return []


class _Owners:
    """Finds who owns the fields of one object that an earlier version spells differently."""

    def __init__(self, client: Client, versions: Versions, obj: Json) -> None:
        self._client, self._versions, self._obj = client, versions, obj
        self._found: dict[Path, list[Json]] = {}
        self._entries: list[Json] = obj["metadata"]["managedFields"]

    async def new_fields_of(self, entry: Json) -> Json:
        versions = self._versions
        earlier = versions.schema(entry["apiVersion"].rpartition("/")[2])
        fields: Json = {}
        if earlier is None or not converts(versions.crd):
            return fields
        content = {
            key: value for key, value in self._obj.items() if key not in ("apiVersion", "kind", "metadata")
        }
        for leaf in _new_leaves(content, versions.schema(versions.kind.version) or {}, earlier, ()):
            if leaf.path not in self._found:
                self._found[leaf.path] = await self._ask(leaf)
            if entry in self._found[leaf.path]:
                fields = union(fields, _as_fields(leaf.path))
        return fields

    async def _ask(self, leaf: _Leaf) -> list[Json]:
        """The entries that own it. Empty too if the conversion refuses each value tried."""
        kind, (namespace, name) = self._versions.kind, key_of(self._obj)
        path = path_of(kind, namespace, name)
        if leaf.path[0] == "f:status" and self._versions.has_status_subresource:
            path += "/status"
        query = {"dryRun": "All", "fieldManager": MIGRATOR}
        for content_type, body in self._trials(leaf):
            try:
                reply = await self._client.request(
                    "PATCH", path, body, query=query, content_type=content_type
                )
            except Conflict as error:
                causes = (error.status.get("details") or {}).get("causes") or ()
                messages = [cause.get("message", "") for cause in causes]
                return [each for each in self._entries if any(_names(text, each) for text in messages)]
            except ApiError as error:
                is_unreachable = "failed: Post " in str(error)  # how the server says that of a webhook
                if is_unreachable or error.code not in (400, 403, 422, 500):
                    raise
            else:
                if losers := self._losers(reply):
                    return losers
        return []

    def _trials(self, leaf: _Leaf) -> Iterator[tuple[str, Any]]:
        """Patches that change or remove it, with their content types."""
        if leaf.path[-1].startswith("f:"):
            namespace, name = key_of(self._obj)
            for value in (_another(leaf), None):
                body = self._versions.kind.new(name, namespace=namespace) | _holding(leaf.path, value)
                yield "application/apply-patch+yaml", body
        else:  # an apply cannot take away another's item
            section = leaf.path[0].removeprefix("f:")
            value = _without_item(self._obj, leaf)[section]
            yield "application/json-patch+json", [{"op": "replace", "path": f"/{section}", "value": value}]

    def _losers(self, reply: Json) -> list[Json]:
        """The entries from which a trial has taken something."""
        after = {
            identity(each): each.get("fieldsV1") for each in reply["metadata"].get("managedFields") or ()
        }
        if not after and len(self._entries) > 1:
            return []  # the conversion has failed, upon which the server drops them all
        return [each for each in self._entries if after.get(identity(each)) != each.get("fieldsV1")]


def _without_item(obj: Json, leaf: _Leaf) -> Json:
    edited = copy.deepcopy(obj)
    items: Any = edited
    for step in leaf.path[:-1]:
        items = _at(items, step)[0]
    items.remove(leaf.value)
    return edited


def _names(conflict: str, entry: Json) -> bool:
    """Whether a conflict's message is about this entry."""
    wanted = f"conflict with {json.dumps(entry.get('manager', ''), ensure_ascii=False)}"
    if entry.get("subresource"):
        wanted += f' with subresource "{entry["subresource"]}"'
    if entry["operation"] == "Update":
        wanted += f" using {entry['apiVersion']}"
    return conflict == wanted or conflict.startswith(f"{wanted} at ")


def _new_leaves(value: Any, schema: Json, earlier: Json | None, path: Path) -> Iterator[_Leaf]:
    """The values for which the earlier schema has no such place."""
    if earlier is not None and path and _shape(earlier) != _shape(schema):
        earlier = None
    keys = schema.get("x-kubernetes-list-map-keys")
    if isinstance(value, dict) and value and schema.get("x-kubernetes-map-type") != "atomic":
        for name, item in value.items():
            before = None if earlier is None else _field(earlier, name)
            yield from _new_leaves(item, _field(schema, name) or {}, before, (*path, f"f:{name}"))
    elif isinstance(value, list) and keys:
        before = earlier["items"] if earlier else None
        for item in value:
            step = "k:" + _compact({key: item.get(key) for key in keys})
            if before is None and item.keys() <= set(keys):
                yield _Leaf((*path, step), item, schema["items"])
            else:
                yield from _new_leaves(item, schema["items"], before, (*path, step))
    elif earlier is None and isinstance(value, list) and schema.get("x-kubernetes-list-type") == "set":
        for item in value:
            yield _Leaf((*path, f"v:{_compact(item)}"), item, schema["items"])
    elif earlier is None:
        yield _Leaf(path, value, schema)


def _shape(schema: Json) -> tuple[Any, ...]:
    """Its type, and the parts into which it falls for its owners."""
    return (
        type_of(schema),
        schema.get("x-kubernetes-map-type", "granular"),
        schema.get("x-kubernetes-list-type", "atomic"),
        schema.get("x-kubernetes-list-map-keys"),
    )


def _field(schema: Json, name: str) -> Json | None:
    unknown = schema if schema.get("x-kubernetes-preserve-unknown-fields") else None
    field: Json | None = schema.get("properties", {}).get(name) or map_values(schema) or unknown
    return field


def _compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _another(leaf: _Leaf) -> Any:
    """A value of the same type, far enough away to survive a change of units."""
    value = leaf.value
    for member in leaf.schema.get("enum", ()):
        if member != value:
            return member
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value // 2 if value > 1_000_000 else value + 1_000_000
    if isinstance(value, str):
        return f"1{value}"
    return type(value)()


def _holding(path: Path, value: Any) -> Any:
    """The least content that has `value` at the path."""
    if not path:
        return value
    sort, _, text = path[0].partition(":")
    below = _holding(path[1:], value)
    return {text: below} if sort == "f" else [json.loads(text) | below]


def _as_fields(path: Path) -> Json:
    """Whoever owns a field of a list's item has applied that item, and its key."""
    if not path:
        return {}
    step, below = path[0], _as_fields(path[1:])
    if step.startswith("k:"):
        below = {".": {}} | {f"f:{key}": {} for key in json.loads(step[2:])} | below
    return {step: below}
