"""End states in a form that can be compared between runs."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from kubewright.controller.marks import APPLIED
from kubewright.model.base import Json
from kubewright.model.objects import key_of

Snapshot = dict[str, Any]
"""Each value by its path."""

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_HASH = re.compile(r"\b[0-9a-f]{8,}\b")
_SET_ASIDE = {
    "resourceVersion",
    "generation",
    "managedFields",
    "nodePort",
    APPLIED,
    "kubewright.io/written-on",
    "deployment.kubernetes.io/revision",
}
_SHORTEST_GENERATED = 6


def take_snapshot(objects: list[Json], namespace: str, reconciled: set[str], outside: Any) -> Snapshot:
    """Uids become the name of what they refer to. Status counts only for the `reconciled` kinds."""
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for obj in sorted(objects, key=lambda obj: (obj["metadata"]["creationTimestamp"], key_of(obj))):
        name = f"{obj['kind']} {obj['metadata'].get('generateName') or obj['metadata']['name']}"
        if template := obj["metadata"].get("labels", {}).get("pod-template-hash"):
            name = name.replace(template, "<hash>")  # now and then it is too short to pass for one
        counts[name := _HASH.sub("<hash>", name.replace(namespace, "<namespace>"))] += 1
        names[obj["metadata"]["uid"]] = name + (f"#{counts[name]}" if counts[name] > 1 else "")

    def plain(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        text = _UID.sub(lambda uid: f"<uid of {names[uid[0]]}>" if uid[0] in names else uid[0], text)
        return TIME.sub("<time>", text).replace(namespace, "<namespace>")

    parts: Json = {"outside": outside}
    for obj in objects:
        content = {key: value for key, value in obj.items() if key != "status" or obj["kind"] in reconciled}
        if obj["kind"] == "Secret":
            content["data"] = {
                k: base64.b64decode(v).decode("latin-1") for k, v in obj.get("data", {}).items()
            }
        parts[names[obj["metadata"]["uid"]]] = content
    return {plain(path): plain(value) for name, part in parts.items() for path, value in _leaves(name, part)}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            if key not in _SET_ASIDE:
                yield from _leaves(f"{path}.{key}", item)
    elif isinstance(value, list | tuple) and value:
        if path.endswith(".conditions"):
            yield from _leaves(path, {item["type"]: item for item in value})
            return
        for index, item in enumerate(sorted(value) if path.endswith(".finalizers") else value):
            yield from _leaves(f"{path}[{index}]", item)
    else:
        yield path, value


class Expectation:
    """What two undisturbed runs agree on.

    A value in which they differ is generated. It may be anything, but where one generated value held
    another in both runs (a URL and its password; a password before and after an edit), it must again.
    """

    def __init__(self, first: Snapshot, second: Snapshot) -> None:
        self._fixed = {path: value for path, value in first.items() if second.get(path, ...) == value}
        self._optional = first.keys() ^ second.keys()
        self._generated = (first.keys() & second.keys()) - self._fixed.keys()
        pairs = [(inner, outer) for inner in self._generated for outer in self._generated if inner != outer]
        self._related = [pair for pair in pairs if _holds(first, *pair) and _holds(second, *pair)]

    def differences(self, seen: Snapshot, phase: str) -> list[str]:
        """What is wrong with the paths of one phase."""
        found = []
        for path in sorted(self._fixed.keys() | self._generated | seen.keys()):
            if not path.startswith(phase) or path in self._optional:
                continue
            if path not in seen:
                found.append(f"{path} is missing")
            elif path in self._fixed and seen[path] != self._fixed[path]:
                found.append(f"{path} is {seen[path]!r}, not {self._fixed[path]!r}")
            elif path not in self._fixed and path not in self._generated:
                found.append(f"{path} is left over, with {seen[path]!r}")
        for inner, outer in self._related:
            if inner in seen and outer in seen and not _holds(seen, inner, outer):
                found.append(f"{outer} no longer agrees with {inner}")
        return found


def _holds(snapshot: Snapshot, inner: str, outer: str) -> bool:
    part, whole = snapshot[inner], snapshot[outer]
    return (
        isinstance(part, str)
        and isinstance(whole, str)
        and len(part) >= _SHORTEST_GENERATED
        and part in whole
    )
