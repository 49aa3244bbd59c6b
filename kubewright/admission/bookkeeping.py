"""The updates that are admitted without a review.

A rule that has tightened must not make an object undeletable, or keep the framework from noting things on it.
"""

from kubewright.model.base import Json

_NOTES = ("kubewright.io/written-on", "kubewright.io/orphan")
# The server raises a Deployment's generation for a new annotation.
_SET_BY_THE_SERVER = ("generation", "managedFields", "resourceVersion")


def is_bookkeeping(new: Json | None, old: Json | None) -> bool:
    """Whether an update removes finalizers or changes the framework's own notes, and does nothing else."""
    if not new or not old:
        return False
    if not _finalizers(new) <= _finalizers(old):
        return False
    if _finalizers(new) == _finalizers(old) and _annotations(new) == _annotations(old):
        return False  # an update that changes nothing is a way to have new defaults applied
    return _without_bookkeeping(new) == _without_bookkeeping(old)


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
