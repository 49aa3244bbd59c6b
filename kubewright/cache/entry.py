"""One object as the cache holds it: compact bytes, plus the few fields that indexes need."""

import sys
from collections.abc import Mapping
from functools import lru_cache

import orjson

from kubewright.client.client import FIELD_MANAGER
from kubewright.client.wire import MAX_DEPTH
from kubewright.model.base import Json

MANAGED_LABEL = "kubewright.io/managed-by"
OWNERS_ANNOTATION = "kubewright.io/owners"


class Unreadable(Exception):
    """A stored object does not fit its model, or is too deep to hold."""


def compact(value: Json) -> bytes:
    # orjson over-allocates its output; the copy is exact.
    return bytes(memoryview(orjson.dumps(value)))


@lru_cache(maxsize=256)
def _shared(labels: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return {sys.intern(key): value for key, value in labels}


@lru_cache(maxsize=256)
def _shared_fields(text: bytes) -> bytes:
    return text


class Entry:
    __slots__ = ("body", "deleting", "fields", "labels", "owners", "uid", "verified", "version")

    def __init__(self, obj: Json, *, with_body: bool = True) -> None:
        """Takes `managedFields` out of `obj`."""
        metadata = obj["metadata"]
        managers = metadata.pop("managedFields", None) or ()
        self.version = int(metadata["resourceVersion"])
        self.uid: str = metadata["uid"]
        self.labels = _shared(tuple((metadata.get("labels") or {}).items()))
        self.deleting = "deletionTimestamp" in metadata
        # Other controllers copy labels or annotations to objects of their own, but not both.
        marked = MANAGED_LABEL in self.labels
        self.owners: str = (metadata.get("annotations") or {}).get(OWNERS_ANNOTATION, "") if marked else ""
        self.body: bytes | None = None
        self.fields: bytes | None = None
        """The fields that our last apply still owns, bar owner references; None if we never wrote it."""
        self.verified = False
        """Whether this very version is the reply to our apply."""
        if with_body:
            try:
                self.body, self.fields = compact(obj), _our_fields(managers)
            except orjson.JSONEncodeError:
                self.body = b""

    @property
    def written_by_us(self) -> bool:
        return self.fields is not None

    def load(self) -> Json:
        """A copy of the object, for the caller alone."""
        if not self.body:
            raise Unreadable(f"the object is nested more than {MAX_DEPTH} levels deep")
        obj: Json = orjson.loads(self.body)
        return obj

    def owner_names(self) -> list[str]:
        """`controller/namespace/name` of each owner."""
        return [owner.rsplit("/", 2)[0] for owner in self.owners.split(",")] if self.owners else []


def _our_fields(managers: list[Json] | tuple[()]) -> bytes | None:
    fields = None
    for manager in managers:
        if manager.get("manager") == FIELD_MANAGER and "subresource" not in manager:
            if manager["operation"] == "Apply":
                # Without the owner's uid, children of one shape own the same fields, and share one copy.
                owned = manager.get("fieldsV1", {})
                owned.get("f:metadata", {}).pop("f:ownerReferences", None)
                return _shared_fields(compact(owned))
            fields = b"{}"
    return fields
