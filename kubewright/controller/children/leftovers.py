"""Fields that suited what we declared before, and that the server refuses beside what we declare now.

A Deployment gets a `rollingUpdate` by default, which may not stay once its strategy is `Recreate`. An
apply removes only what we own, so such a field is made ours first. No I/O.
"""

import copy
import re
from typing import Any

from kubewright.cache.origin import is_our_entry
from kubewright.client.client import FIELD_MANAGER
from kubewright.controller.children.fields import Item, Path, are_named, covers, differences, name_in, show
from kubewright.model.base import Json


def with_leftovers_as_ours(wanted: Json, live: Json, refused: list[str]) -> list[Json] | None:
    """`managedFields` in which we own the leftovers. None unless they explain each of the `refused` fields.

    Otherwise the body is at fault, and they must still be there when it has been corrected.
    """
    entries = copy.deepcopy(live["metadata"].get("managedFields", []))
    changed = {show(each.path): each.path for each in differences(wanted, live)}
    found = [_leftovers(field, changed, wanted, live) for field in refused]
    if not found or not all(found):
        return None
    ours = next((entry for entry in entries if is_our_entry(entry) and entry["operation"] == "Apply"), None)
    if ours is None:  # it is being adopted
        ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"]}
        ours |= {"fieldsType": "FieldsV1", "fieldsV1": {}}
        entries.append(ours)
    for path in (path for paths in found for path in paths):
        for entry in entries:
            if entry is not ours and "subresource" not in entry:
                _holder(entry.get("fieldsV1", {}), path).pop(f"f:{path[-1]}", None)
        if not _add(ours["fieldsV1"], path):
            return None
    return entries if entries != live["metadata"].get("managedFields") else None


def _leftovers(field: str, changed: dict[str, Path], wanted: Json, live: Json) -> list[Path]:
    """What is in the way, if the server refuses this field."""
    place, _, name = field.rpartition(".")
    beside = [path for shown, path in changed.items() if shown.rpartition(".")[0] == place]
    beside = [path for path in beside if isinstance(path[-1], str)]
    if not beside or not re.fullmatch(r"\w+", name):
        return []
    parent = beside[0][:-1]
    undeclared = _at(live, parent).keys() - _at(wanted, parent).keys()
    entries = live["metadata"].get("managedFields", ())

    def is_a_default(name: str) -> bool:
        return not any(covers(entry.get("fieldsV1", {}), (*parent, name)) for entry in entries)

    # Beside a field of `spec` itself lies too much that has nothing to do with it.
    is_nested = len(parent) > 1
    if name in undeclared:
        # Whoever set it, the options of one type of strategy go with that type.
        goes_with_its_type = is_nested and f"{place}.type" in changed
        return [(*parent, name)] if goes_with_its_type or is_a_default(name) else []
    if is_nested and name not in _at(live, parent):
        # The server names the newcomer, as when a volume has become an `emptyDir` by default.
        blocks = [each for each in sorted(undeclared) if isinstance(_at(live, parent)[each], dict)]
        return [(*parent, each) for each in blocks if is_a_default(each)]
    return []


def _at(obj: Any, path: Path) -> Json:
    """What a path of `differences` leads to, on either of its sides."""
    for step in path:
        if isinstance(step, str):
            obj = obj.get(step, {})
        elif are_named(obj) and are_named([step.content]):
            obj = next((item for item in obj if item["name"] == step.content["name"]), {})
        else:
            obj = obj[step.position]
    found: Json = obj
    return found


def _holder(fields: Json, path: Path) -> Json:
    """The level of a manager's `fieldsV1` that would hold the path's last field; empty if it has none."""
    for step in path[:-1]:
        name = name_in(fields, step)
        if name is None:
            return {}
        fields = fields[name]
    return fields


def _add(fields: Json, path: Path) -> bool:
    """False if it lies in a list's item of which we own nothing, so that we do not know its key."""
    for step in path:
        name = name_in(fields, step) if isinstance(step, Item) else f"f:{step}"
        if name is None:
            return False
        fields = fields.setdefault(name, {})
    return True
