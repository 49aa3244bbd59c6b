"""Changes to objects that a pass has read: patches, scaling, deletion and eviction."""

import math
from typing import Literal

import jsonpatch

from kubewright.client.api import POD
from kubewright.client.errors import ApiError, Conflict
from kubewright.controller.damping import Damper
from kubewright.controller.executor import Executor
from kubewright.controller.outcome import Terminal, Waiting
from kubewright.controller.primary import Primary
from kubewright.controller.writes import Delete, Evict, Patch, guard_for, with_nulls
from kubewright.guard import Seconds, seconds_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch, merge_patch_between
from kubewright.model.objects import describe, key_of, to_json

Cascade = Literal["background", "foreground", "orphan"]
_BUDGET_RETRY_SECONDS = 5


class Edits:
    """Each write is guarded against a successor of the same name, and is left out if it changes nothing."""

    def __init__(self, executor: Executor, primary: Primary, damper: Damper) -> None:
        self._executor = executor
        self._primary = primary
        self._damper = damper
        # By uid. The author may pass a copy from before the pass's own change, to undo that change.
        self._patched: dict[str, Json] = {}
        self._scaled: set[str] = set()

    async def patch(
        self, kind: Kind, obj: Json, patch: Json | list[Json], subresource: str, *, if_unchanged: bool
    ) -> Json | None:
        """The object afterwards, or None if nothing was sent."""
        primary, uid = self._primary, obj["metadata"]["uid"]
        is_primary = uid == primary.uid
        if is_primary and subresource == "status":
            raise TypeError("the pass stores its own object's status: assign to obj.status instead")
        current = primary.raw if is_primary else obj
        patch = with_nulls(patch)
        operations, misfit = None, ""
        if isinstance(patch, list):
            operations = patch
            patch, misfit = _as_merge_patch(current, operations)
            # A position in a list means something only in the version that was read, unless it is tested.
            if_unchanged = if_unchanged or not any(each["op"] == "test" for each in operations)
        is_already_so = not misfit and merge_patch(current, patch) == current
        if is_already_so and uid in self._patched and not is_primary:
            latest = self._patched[uid]
            if operations is not None:
                patch, misfit = _as_merge_patch(latest, operations)
            is_already_so = not misfit and merge_patch(latest, patch) == latest
        if is_already_so:
            return None
        self._executor.record.redactor.learn(current | patch)
        # On a subresource, a uid guards nothing.
        guard = guard_for(current, if_unchanged=if_unchanged or is_primary or bool(subresource))
        write = Patch(kind, key_of(current), patch, guard, subresource, operations)
        try:
            live = await self._damper.send(self._executor, write, current, is_primary=is_primary)
        except ApiError as error:
            if operations is not None and error.code == 422:
                await self._explain_refusal(write, current, misfit, error)
            raise
        if live is current:  # held back
            return None
        self._patched[uid] = to_json(live)
        if is_primary:
            primary.raw = self._patched[uid]
        if not subresource:
            _check_status_was_taken(write, current, live, is_primary=is_primary)
        return live

    async def _explain_refusal(self, write: Patch, current: Json, misfit: str, error: ApiError) -> None:
        """The server does not say which operation of a JSON Patch failed, nor whether the object changed."""
        name = describe(write.kind, write.key)
        present = await self._executor.cache.client.get(write.kind, write.key)
        if not present or present["metadata"]["resourceVersion"] != current["metadata"]["resourceVersion"]:
            self._executor.doubt(write.kind, write.key)
            raise Conflict(409, f"{name} has changed since it was read", error.status) from None
        if misfit:
            raise ApiError(422, f"the JSON Patch does not fit {name}: {misfit}", error.status) from None

    async def scale(self, kind: Kind, obj: Json, replicas: int) -> None:
        if isinstance(replicas, bool) or not isinstance(replicas, int) or replicas < 0:
            raise TypeError(f"scale takes a number of replicas, not {replicas!r}")
        uid = obj["metadata"]["uid"]
        is_current = uid not in self._scaled and uid not in self._patched
        # Only a CRD knows in which field its objects keep the number.
        if is_current and kind.group in ("", "apps") and obj.get("spec", {}).get("replicas") == replicas:
            return
        key = key_of(obj)
        scale = await self._executor.cache.client.get_scale(kind, key)
        if scale["metadata"]["uid"] != uid:
            self._executor.doubt(kind, key)
            raise Conflict(409, f"{describe(kind, key)} has been replaced since it was read")
        if scale.get("spec", {}).get("replicas", 0) == replicas:
            return
        patch = {"spec": {"replicas": replicas}}
        write = Patch(kind, key, patch, guard_for(scale, if_unchanged=True), "scale")
        self._scaled.add(uid)
        await self._damper.send(self._executor, write, scale)

    async def delete(
        self, kind: Kind, obj: Json, *, if_unchanged: bool, grace_period: Seconds | None, cascade: Cascade
    ) -> None:
        if cascade not in ("background", "foreground", "orphan"):
            raise ValueError(f'cascade is "background", "foreground" or "orphan", not {cascade!r}')
        metadata, options = obj["metadata"], _grace(grace_period)
        remaining = metadata.get("deletionGracePeriodSeconds", 0)
        is_hurried = options.get("gracePeriodSeconds", remaining) < remaining
        if "deletionTimestamp" in metadata and not is_hurried:
            return
        if cascade != "background":
            options["propagationPolicy"] = cascade.title()
        self._damper.forget(self._executor, kind, key_of(obj))
        await self._executor.send(
            Delete(kind, key_of(obj), guard_for(obj, if_unchanged=if_unchanged), options)
        )

    async def evict(self, pod: Json, *, if_unchanged: bool, grace_period: Seconds | None) -> None:
        if "deletionTimestamp" in pod["metadata"]:
            return
        key = key_of(pod)
        self._damper.forget(self._executor, POD, key)
        try:
            await self._executor.send(
                Evict(POD, key, guard_for(pod, if_unchanged=if_unchanged), _grace(grace_period))
            )
        except ApiError as error:
            budget = error.cause("DisruptionBudget")
            if error.code != 429 or budget is None:
                raise
            message = f"{describe(POD, key)} cannot be evicted yet: {budget}"
            raise Waiting(message, reason="DisruptionBudget", retry_after=_BUDGET_RETRY_SECONDS) from None


def _grace(period: Seconds | None) -> Json:
    if period is None:
        return {}
    return {"gracePeriodSeconds": math.ceil(seconds_of(period, "grace_period"))}


def _as_merge_patch(current: Json, operations: list[Json]) -> tuple[Json, str]:
    """What a JSON Patch would change, or else why it does not apply to the object as it was read.

    The server has the last word on that: a model leaves out empty fields which the stored object has.
    """
    result = current
    for number, operation in enumerate(operations):
        try:
            result = jsonpatch.apply_patch(result, [operation])
        except jsonpatch.InvalidJsonPatch as error:
            raise TypeError(f"operation {number} of the JSON Patch is malformed: {error}") from None
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            # The library's own message may quote the whole object.
            return {}, f"{operation['op']} fails at {operation['path']}"
    return merge_patch_between(current, result), ""


def _check_status_was_taken(write: Patch, before: Json, after: Json, *, is_primary: bool) -> None:
    status = to_json(after.get("status"))
    if "status" not in write.patch or status != before.get("status"):
        return
    if status != merge_patch(status, write.patch["status"]):
        way = "assign to obj.status instead" if is_primary else 'pass subresource="status"'
        raise Terminal(
            f"the server ignored the status in a patch of {describe(write.kind, write.key)}: {way}"
        )
