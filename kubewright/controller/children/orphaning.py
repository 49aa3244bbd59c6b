"""Whether an object is being deleted with `--cascade=orphan`, which asks that its children stay.

The request shows only as the finalizer `orphan`, which the garbage collector removes within milliseconds.
"""

from collections.abc import Callable

from kubewright.client.api import Api
from kubewright.client.errors import ApiError
from kubewright.controller.marks import annotations_of
from kubewright.controller.primary import Primary

ORPHAN_ANNOTATION = "kubewright.io/orphan"
"""Keeps the answer for later passes. A person may also set it beforehand."""
_FINALIZER = "orphan"
_VERSIONS_BACK = 20


async def is_orphaning(api: Api, primary: Primary, has_released_child: Callable[[], bool]) -> bool:
    """`has_released_child` says whether a child has lost its owner reference, which is the last resort."""
    if annotations_of(primary.raw).get(ORPHAN_ANNOTATION) == "true":
        return True
    answer = await _ask_history(api, primary)
    if answer is None:
        answer = has_released_child()
    if answer:
        await primary.edit_metadata(lambda: {"annotations": {ORPHAN_ANNOTATION: "true"}})
    return answer


async def _ask_history(api: Api, primary: Primary) -> bool | None:
    """Go back through the object's versions to the start of its deletion. None if that is too long ago."""
    metadata = primary.raw["metadata"]
    for _ in range(_VERSIONS_BACK):
        if _FINALIZER in metadata.get("finalizers", ()):
            return True
        try:
            earlier = await api.get_as_of(primary.kind, primary.key, int(metadata["resourceVersion"]) - 1)
        except ApiError as error:
            if error.code in (400, 410, 422):  # compacted, or a server that keeps no history
                return None
            raise
        if earlier is None or "deletionTimestamp" not in earlier["metadata"]:
            return False
        metadata = earlier["metadata"]
    return None
