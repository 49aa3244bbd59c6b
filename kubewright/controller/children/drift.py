"""Whether anyone has changed a field that we applied.

Comparing values cannot tell: the server adds defaults and rewrites quantities, and other writers may
add items to some lists but not to others. Ownership can. Whoever changes or removes a field takes it
out of our `managedFields` entry, so there is no drift exactly when we still own all that we send.
Owner references alone are compared by value, since the server stores them as they are.
"""

from functools import lru_cache
from typing import Any

import orjson

from kubewright.controller.children.fields import has_key
from kubewright.model.base import Json

_UNTRACKED = {"name", "namespace", "ownerReferences"}
_parsed = lru_cache(maxsize=64)(orjson.loads)


def drifted(desired: Json, live: Json, fields: bytes | None) -> bool:
    references = live["metadata"].get("ownerReferences", ())
    if any(reference not in references for reference in desired["metadata"].get("ownerReferences", ())):
        return True
    metadata = {key: value for key, value in desired["metadata"].items() if key not in _UNTRACKED}
    content = {key: value for key, value in desired.items() if key not in ("apiVersion", "kind")}
    return not _owns_fields(content | {"metadata": metadata}, live, _parsed(fields or b"{}"))


def _owns_fields(desired: Json, live: Any, owned: Json) -> bool:
    for key, value in desired.items():
        present = live.get(key) if isinstance(live, dict) else None
        below = owned.get("f:" + key)
        if below is None:
            if not _is_void(value, present):
                return False
        elif isinstance(value, (dict, list)) and not _owns(value, present, below):
            return False
    return True


def _is_void(value: Any, present: Any) -> bool:
    """An empty list may leave no record of ownership. An empty map, such as `emptyDir: {}`, leaves one."""
    if isinstance(value, dict):
        return bool(value) and _owns_fields(value, present, {})
    return value == [] and not present


def _owns(value: Json | list[Any], present: Any, owned: Json) -> bool:
    if not owned:  # owned as a whole
        return True
    if isinstance(value, dict):
        return _owns_fields(value, present, owned)
    members = [(orjson.loads(key[2:]), below) for key, below in owned.items() if key != "."]
    if len(members) < len(value):
        return False
    return all(
        not isinstance(item, dict)
        or any(_owns_item(item, key, present or (), below) for key, below in members if has_key(item, key))
        for item in value
    )


def _owns_item(item: Json, key: Json, present: Any, owned: Json) -> bool:
    return not owned or _owns_fields(
        item, next((other for other in present if has_key(other, key)), None), owned
    )
