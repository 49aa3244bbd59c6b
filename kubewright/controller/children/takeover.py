"""Taking a child's fields from other field managers, so that the apply which follows has its full effect.

Each function returns the child as it then is. `live` must come from the server, with its `managedFields`.
"""

from dataclasses import replace

import structlog

from kubewright.client.errors import ApiError, Conflict
from kubewright.controller.children import adopt, fields, leftovers
from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import our_mark
from kubewright.controller.damping import Damper
from kubewright.controller.executor import Executor
from kubewright.controller.marks import Owner
from kubewright.controller.writes import Apply, guard_for
from kubewright.model.base import Json
from kubewright.model.objects import describe

log = structlog.get_logger()


async def from_former_operator(executor: Executor, child: Child, live: Json) -> Json:
    """All that it set becomes ours."""
    log.info("adopting", child=str(child))
    return await set_managers(executor, child, live, adopt.migrated_fields(child.kind, live))


async def from_restorer(executor: Executor, child: Child, live: Json) -> Json:
    """Of what was restored or replaced, the fields that we declare become ours alone."""
    return await set_managers(executor, child, live, fields.without_rivals_share(child.body, live))


async def of_substitutes(executor: Executor, child: Child, owner: Owner, refusal: ApiError) -> Json | None:
    """Clear the way for a repair that the server has refused. None if no other writer is in the way."""
    refused = _refused_fields(refusal)
    if not refused:
        return None
    live = await executor.cache.client.get(child.kind, child.key)
    if not (live and our_mark(owner, live)):
        return None
    entries = fields.with_substitutes_as_ours(child.body, live, refused)
    return await set_managers(executor, child, live, entries) if entries else None


async def apply_over_leftovers(executor: Executor, write: Apply, live: Json, damper: Damper | None) -> Json:
    """Send an apply to an existing object. If leftovers are in its way, take them over and send it again.

    `live` may come from the cache.
    """

    async def send(write: Apply, live: Json) -> Json:
        return await (damper.send(executor, write, live) if damper else executor.send(write))

    try:
        return await send(write, live)
    except ApiError as refusal:
        refused = _refused_fields(refusal)
        stored = await executor.cache.client.get(write.kind, write.key) if refused else None
        if stored is None:
            raise
        if any(stored["metadata"][field] != value for field, value in write.guard.items()):
            executor.doubt(write.kind, write.key)
            raise Conflict(409, f"{describe(write.kind, write.key)} has changed since it was read") from None
        entries = leftovers.with_leftovers_as_ours(write.body, stored, refused)
        if entries is None:
            raise
    cleared = await executor.patch(write.kind, stored, {"metadata": {"managedFields": entries}})
    return await send(replace(write, guard=guard_for(cleared, if_unchanged=True)), cleared)


def _refused_fields(refusal: ApiError) -> list[str]:
    causes = (refusal.status.get("details") or {}).get("causes") or ()
    return [cause.get("field", "") for cause in causes] if refusal.code == 422 else []


async def set_managers(executor: Executor, child: Child, live: Json, entries: list[Json] | None) -> Json:
    if not entries:
        return live
    return await executor.patch(child.kind, live, {"metadata": {"managedFields": entries}})
