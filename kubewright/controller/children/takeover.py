"""Taking a child's fields from other field managers, so that the apply which follows has its full effect.

Each function returns the child as it then is. `live` must come from the server, with its `managedFields`.
"""

import structlog

from kubewright.client.errors import ApiError
from kubewright.controller.children import adopt, fields
from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import our_mark
from kubewright.controller.executor import Executor
from kubewright.controller.marks import Owner
from kubewright.model.base import Json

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
    causes = (refusal.status.get("details") or {}).get("causes") or ()
    if refusal.code != 422 or not causes:
        return None
    live = await executor.cache.client.get(child.kind, child.key)
    if not (live and our_mark(owner, live)):
        return None
    refused = [cause.get("field", "") for cause in causes]
    entries = fields.with_substitutes_as_ours(child.body, live, refused)
    return await set_managers(executor, child, live, entries) if entries else None


async def set_managers(executor: Executor, child: Child, live: Json, entries: list[Json] | None) -> Json:
    if not entries:
        return live
    return await executor.patch(child.kind, live, {"metadata": {"managedFields": entries}})
