"""Whether an object is being deleted with `--cascade=orphan`, which asks that its children stay.

The request shows only as the finalizer `orphan`, which the garbage collector removes within milliseconds.
"""

from collections.abc import Callable

from kubewright.client.api import Api
from kubewright.client.errors import ApiError
from kubewright.controller.marks import annotations_of
from kubewright.controller.primary import Primary

ORPHAN_ANNOTATION = "kubewright.io/orphan"
"""Keeps the answer for later passes. A person may also set it to `true` beforehand."""
_FINALIZER = "orphan"
_WORTH_KEEPING = 5
"""A "no" is written down too, once it takes this many requests to find."""


async def is_orphaning(api: Api, primary: Primary, has_released_child: Callable[[], bool]) -> bool:
    """`has_released_child` says whether a child has lost its owner reference, which is the last resort."""
    kept = annotations_of(primary.raw).get(ORPHAN_ANNOTATION)
    if kept == "true":
        return True
    if kept == "false" and _FINALIZER not in primary.raw["metadata"].get("finalizers", ()):
        return False
    answer, requests = await _ask_history(api, primary)
    if answer is None:
        answer = has_released_child()
    if answer or requests >= _WORTH_KEEPING:
        await primary.edit_metadata(lambda: {"annotations": {ORPHAN_ANNOTATION: str(answer).lower()}})
    return answer


async def _ask_history(api: Api, primary: Primary) -> tuple[bool | None, int]:
    """Go back through the object's versions to the start of its deletion. None if that is too long ago."""
    metadata, requests = primary.raw["metadata"], 0
    while _FINALIZER not in metadata.get("finalizers", ()):
        version = int(metadata["resourceVersion"]) - 1
        requests += 1
        try:
            earlier = await api.get_as_of(primary.kind, primary.key, version)
        except ApiError as error:
            if error.code in (400, 410, 422):  # compacted, or a server that keeps no history
                return None, requests
            raise
        if earlier is None or "deletionTimestamp" not in earlier["metadata"]:
            return False, requests
        metadata = earlier["metadata"]
        if int(metadata["resourceVersion"]) > version:  # the server ignores the version that is asked for
            return None, requests
    return True, requests
