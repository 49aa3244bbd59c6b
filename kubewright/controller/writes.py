"""The writes that a pass can make, as plain values. Only the `Executor` sends them.

Each carries its guard: the fields that the stored object must still have for the write to happen.
"""

from dataclasses import dataclass, field
from typing import Any

from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, to_json

IF_ABSENT = {"resourceVersion": "1"}
"""The guard of an `Apply` that may only create.

The server ignores a stale resourceVersion when an apply creates, and refuses it when an apply updates.
"""


def guard_for(obj: Json, *, if_unchanged: bool) -> Json:
    """A guard against a successor of the same name, and with `if_unchanged` against any change."""
    metadata = obj["metadata"]
    guard = {"uid": metadata["uid"]}
    if if_unchanged:
        guard["resourceVersion"] = metadata["resourceVersion"]
    return guard


def with_nulls(value: Any) -> Any:
    """Like `to_json`, but None stays: in a patch it removes a field."""
    if isinstance(value, dict):
        return {key: with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_nulls(item) for item in value]
    return to_json(value)


@dataclass(frozen=True, slots=True)
class Create:
    """Make an object. The name in `key` is empty when the server is to choose it."""

    kind: Kind
    key: Key
    body: Json


@dataclass(frozen=True, slots=True)
class Apply:
    """Server-side apply: `body` is all that we want of the object."""

    kind: Kind
    key: Key
    body: Json
    guard: Json


@dataclass(frozen=True, slots=True)
class Patch:
    """A JSON merge patch."""

    kind: Kind
    key: Key
    patch: Json
    guard: Json
    subresource: str = ""
    operations: list[Json] | None = None
    """A JSON Patch to send instead. Then `patch` is what it comes to on the object as it was read."""


@dataclass(frozen=True, slots=True)
class UpdateStatus:
    """Replace the status. The resourceVersion in `body` is the guard: on /status, a uid guards nothing."""

    kind: Kind
    key: Key
    body: Json
    manager: str = ""
    """The field manager, by which the server remembers who set each condition."""


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete an object. Unless `options` say otherwise, the garbage collector takes its dependents."""

    kind: Kind
    key: Key
    guard: Json
    options: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Evict(Delete):
    """Delete a pod, if its disruption budgets allow that."""


Write = Create | Apply | Patch | UpdateStatus | Delete
