"""What we write on a child, so that a restarted manager knows whose it is and how long it lives."""

from enum import StrEnum
from typing import NamedTuple

from kubewright.cache.entry import OWNERS_ANNOTATION
from kubewright.model.base import Json
from kubewright.model.objects import Object, key_of, metadata_of

APPLIED = "kubewright.io/applied"
KEEP = "kubewright.io/keep"
ADOPTED = "kubewright.io/adopted"


class Keep(StrEnum):
    """How long a child lives."""

    WHILE_APPLIED = "while-applied"
    """Until a complete pass no longer applies it. The default."""
    WITH_OWNER = "with-owner"
    """Until its owner is deleted. The default for claims."""
    FOREVER = "forever"
    """It outlives its owner, and a new owner of the same name takes it up again."""
    SHARED = "shared"
    """Several objects apply the same content; it goes when the last of them stops."""


class Owner(NamedTuple):
    controller: str
    namespace: str
    name: str
    uid: str
    part: str = ""

    @property
    def seat(self) -> str:
        """What an owner shares with a successor of the same name."""
        return "/".join(self[:3])

    def __str__(self) -> str:
        return "/".join(self)


def annotations_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def owners_of(obj: Json) -> list[Owner]:
    texts = (text.split("/") for text in annotations_of(obj).get(OWNERS_ANNOTATION, "").split(","))
    return [Owner(*fields) for fields in texts if len(fields) == len(Owner._fields)]


def format_owners(owners: list[Owner]) -> str:
    return ",".join(sorted(map(str, owners)))


def controller_of(obj: Json) -> Json | None:
    return next((ref for ref in obj["metadata"].get("ownerReferences", ()) if ref.get("controller")), None)


def is_unclaimed(obj: Object) -> bool:
    """Whether the object has no controller, and is nobody's child."""
    data = {"metadata": metadata_of(obj)}
    return not controller_of(data) and not owners_of(data)


def is_child_of(obj: Object, owner: Object) -> bool:
    """Whether `owner` controls the object, or it was applied for an owner of that namespace and name."""
    data, parent = {"metadata": metadata_of(obj)}, {"metadata": metadata_of(owner)}
    if reference := controller_of(data):
        return bool(reference["uid"] == parent["metadata"]["uid"])
    return any((each.namespace, each.name) == key_of(parent) for each in owners_of(data))
