"""A child as a pass declares it, and the body that is sent for it."""

import base64
import hashlib
from dataclasses import dataclass

import orjson

from kubewright.cache.entry import MANAGED_LABEL, OWNERS_ANNOTATION
from kubewright.controller.marks import (
    APPLIED,
    KEEP,
    MARK_ANNOTATIONS,
    Keep,
    Owner,
    format_owners,
    references_except,
)
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, key_of

_SET_BY_THE_SERVER = ("uid", "creationTimestamp", "generation", "managedFields", "deletionTimestamp")


@dataclass(slots=True)
class Child:
    """The arguments of `ctx.apply`, with the object in wire form."""

    kind: Kind
    body: Json
    keep: Keep
    part: str
    once: bool = False
    adopt: bool = False
    recreate: bool = False

    @property
    def key(self) -> Key:
        return key_of(self.body)

    def __str__(self) -> str:
        return describe(self.kind, self.key)

    def mark(self, project: str, owner_uid: str, reference: Json | None) -> None:
        """Complete the body with the owner reference, our label, its lifetime, and a digest of it all."""
        body, metadata = self.body, self.body["metadata"]
        body.pop("status", None)
        for field in _SET_BY_THE_SERVER:
            metadata.pop(field, None)
        if self.kind.name == "Secret":
            encode_string_data(body)  # a key dropped from stringData would stay in data
        if reference:
            metadata["ownerReferences"] = [*references_except(body, owner_uid), reference]
        metadata.setdefault("labels", {})[MANAGED_LABEL] = project

        annotations = metadata.setdefault("annotations", {})
        for name in MARK_ANNOTATIONS:
            annotations.pop(name, None)
        if self.keep is not Keep.WHILE_APPLIED:
            annotations[KEEP] = self.keep.value
        if not self.once:
            annotations[APPLIED] = self._digest(owner_uid)

    def _digest(self, owner_uid: str) -> str:
        # The salt keeps a Secret's digest from being looked up in a table. Owners who share must agree.
        salt = b"" if self.keep is Keep.SHARED else owner_uid.encode()
        text = orjson.dumps(self.body, option=orjson.OPT_SORT_KEYS)
        return hashlib.blake2b(text, digest_size=12, key=salt).hexdigest()

    def body_for(self, owners: list[Owner]) -> Json:
        """The marked body with its list of owners, which is left out of the digest since others edit it."""
        metadata = self.body["metadata"]
        annotations = metadata["annotations"] | {OWNERS_ANNOTATION: format_owners(owners)}
        return self.body | {"metadata": metadata | {"annotations": annotations}}


def encode_string_data(secret: Json) -> None:
    """Move a Secret's `stringData` into its `data`, as the server would."""
    for name, text in (secret.pop("stringData", None) or {}).items():
        secret.setdefault("data", {})[name] = base64.b64encode(text.encode()).decode()
