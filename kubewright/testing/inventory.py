"""What a run holds at one moment, and what of it is lost or redrawn at a later one."""

import base64
import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from kubewright.model.base import Json
from kubewright.model.objects import describe, key_of, kind_of, uid_of
from kubewright.testing.backup import owner_uids
from kubewright.testing.snapshot import TIME


@dataclass(frozen=True)
class Inventory:
    namespace: str
    objects: list[Json]
    outside: Any
    """What the author's `outside` function gave."""

    def identifiers(self) -> set[str]:
        """What the cluster hands out anew on a restore: uids and the addresses of Services."""
        found = {self.namespace}
        for obj in self.objects:
            found.add(uid_of(obj))
            if (obj["apiVersion"], obj["kind"]) == ("v1", "Service"):
                found.update(address for address in obj["spec"].get("clusterIPs", ()) if address != "None")
                ingress = obj["status"].get("loadBalancer", {}).get("ingress", ())
                found.update(entry["ip"] for entry in ingress if "ip" in entry)
        return found


def title_of(obj: Json) -> str:
    return describe(kind_of(obj), key_of(obj))


class Comparison:
    """Two inventories, of one namespace or of an original and its copy.

    Each method returns a sentence for each fault. None shows a value, which may be a password.
    """

    def __init__(self, before: Inventory, after: Inventory, derived: Collection[str]) -> None:
        self._before = before
        self._after = after
        self._derived = derived
        longest_first = sorted(before.identifiers() | after.identifiers(), key=len, reverse=True)
        self._identifier = re.compile("|".join(map(re.escape, longest_first)))
        self._after_by_identity: dict[tuple[str, ...], list[Json]] = {}
        for obj in after.objects:
            self._after_by_identity.setdefault(self._identity(obj), []).append(obj)

    def deleted(self, expected: Collection[Json]) -> list[str]:
        """Which of these very objects have gone, or are going."""
        staying = {uid_of(obj) for obj in self._after.objects if "deletionTimestamp" not in obj["metadata"]}
        gone = [obj for obj in expected if uid_of(obj) not in staying and not self._is_derived(obj)]
        return [f"{title_of(obj)} was deleted" for obj in gone]

    def redrawn(self) -> list[str]:
        """The keys of Secrets that have gone, or have another value."""
        faults = []
        for old in self._before.objects:
            if (old["apiVersion"], old["kind"]) != ("v1", "Secret"):
                continue
            for new in self._successors(old):
                for key, value in old.get("data", {}).items():
                    if self._is_derived(old, key):
                        continue
                    if key not in new.get("data", {}):
                        faults.append(f"{title_of(new)} has lost the key `{key}`")
                    elif self._plain(_decoded(value)) != self._plain(_decoded(new["data"][key])):
                        faults.append(f"{title_of(new)} has another value for the key `{key}`")
        return faults

    def empty_claims(self, restored: Collection[Json]) -> list[str]:
        """The claims that stand in for one of the backup's, but did not come from it."""
        uids = {uid_of(obj) for obj in restored}
        faults = []
        for old in self._before.objects:
            if old["kind"] == "PersistentVolumeClaim" and not self._is_derived(old):
                fresh = [new for new in self._successors(old) if uid_of(new) not in uids]
                faults += [f"{title_of(new)} is a new, empty claim, not the restored one" for new in fresh]
        return faults

    def not_taken_up(self, former: Json, owner: Json) -> list[str]:
        """The children of `former` that its successor `owner` has not made its own."""
        faults = []
        for old in self._before.objects:
            if uid_of(former) not in owner_uids(old) or self._is_derived(old):
                continue
            if "generateName" in old["metadata"]:  # no pass can declare it again
                continue
            successors = self._successors(old)
            if not any(uid_of(owner) in owner_uids(new) for new in successors):
                faults.append(
                    f"{title_of([old, *successors][-1])} is not a child of the new {title_of(owner)}"
                )
        return faults

    def changed_outside(self) -> list[str]:
        before = self._flattened("outside", self._before.outside)
        after = self._flattened("outside", self._after.outside)
        faults = []
        for path in sorted(before.keys() | after.keys()):
            if self._matches(path):
                continue
            if path not in after:
                faults.append(f"{path} is missing")
            elif path not in before:
                faults.append(f"{path} is new")
            elif before[path] != after[path]:
                faults.append(f"{path} has another value")
        return faults

    def _successors(self, old: Json) -> list[Json]:
        """What has its name now. A name that holds a uid or the namespace may be there twice: old and new."""
        return self._after_by_identity.get(self._identity(old), [])

    def _identity(self, obj: Json) -> tuple[str, ...]:
        namespace, name = key_of(obj)
        return kind_of(obj).group, obj["kind"], self._plain(namespace), self._plain(name)

    def _plain(self, text: str) -> str:
        return self._identifier.sub("<id>", text)

    def _flattened(self, path: str, value: Any) -> dict[str, Any]:
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if isinstance(value, str):
            return {path: TIME.sub("<time>", self._plain(value))}
        if not isinstance(value, dict):
            return {path: value}
        leaves: dict[str, Any] = {}
        for key, item in value.items():
            leaves |= self._flattened(f"{path}/{self._plain(str(key))}", item)
        return leaves

    def _is_derived(self, obj: Json, key: str = "") -> bool:
        path = f"{obj['kind']}/{obj['metadata']['name']}"
        return self._matches(path) or (key != "" and self._matches(f"{path}/{key}"))

    def _matches(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self._derived)


def _decoded(value: str) -> str:
    return base64.b64decode(value).decode("latin-1")
