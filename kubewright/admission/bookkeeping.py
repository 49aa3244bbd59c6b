"""The updates that are admitted without a review.

A rule that has tightened must not make an object undeletable, keep it in an old storage version,
or keep the framework from noting things on it.
"""

import json

from kubewright.model.base import Json

MIGRATOR = "kubewright-migrate"
"""The field manager of `kubewright migrate`."""
_NOTES = ("kubewright.io/written-on", "kubewright.io/orphan")
# The server raises a Deployment's generation for a new annotation.
_SET_BY_THE_SERVER = ("generation", "managedFields", "resourceVersion")


def is_bookkeeping(request: Json) -> bool:
    """Whether an update only removes finalizers, changes the framework's own notes, or migrates."""
    new, old = request.get("object"), request.get("oldObject")
    if not new or not old:
        return False
    if not _finalizers(new) <= _finalizers(old):
        return False
    is_migration = (request.get("options") or {}).get("fieldManager") == MIGRATOR
    if not is_migration and _finalizers(new) == _finalizers(old) and _annotations(new) == _annotations(old):
        return False  # an update that changes nothing is a way to have new defaults applied
    if is_migration:
        new, old = _without_owner_versions(new), _without_owner_versions(old)
    return _text(_without_bookkeeping(new)) == _text(_without_bookkeeping(old))


def _text(obj: Json) -> str:
    """For comparing, since to Python 1 equals True."""
    return json.dumps(obj, sort_keys=True)


def _without_owner_versions(obj: Json) -> Json:
    references = [
        each | {"apiVersion": each.get("apiVersion", "").rpartition("/")[0]}
        for each in obj["metadata"].get("ownerReferences") or ()
    ]
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": references}}


def _finalizers(obj: Json) -> set[str]:
    return set(obj["metadata"].get("finalizers") or ())


def _annotations(obj: Json) -> Json:
    return obj["metadata"].get("annotations") or {}


def _is_note(key: str) -> bool:
    prefix = key.rpartition("/")[0]
    return key in _NOTES or prefix.endswith(".kubewright.io")


def _without_bookkeeping(obj: Json) -> Json:
    metadata = obj["metadata"] | dict.fromkeys(("finalizers", *_SET_BY_THE_SERVER))
    metadata["annotations"] = {key: value for key, value in _annotations(obj).items() if not _is_note(key)}
    return obj | {"metadata": metadata}
