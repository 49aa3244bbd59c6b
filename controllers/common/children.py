"""What several kinds ask of their children."""

from typing import Any

from kubewright import Context, Json, Kind, Quantity, Resource, Waiting, is_child_of, rolled_out


def await_rollout(workload: Json) -> None:
    if not rolled_out(workload):
        raise Waiting("Deployment in progress")


async def own_child(owner: Resource[Any, Any], ctx: Context, kind: Kind, name: str) -> Json | None:
    """The object of that name, unless it is somebody else's."""
    found = await ctx.get(kind, name)
    return found if found and is_child_of(found, owner) else None


async def retire(owner: Resource[Any, Any], ctx: Context, kind: Kind, name: str) -> None:
    """Delete a child that a former operator may have made: one without our marks is never pruned."""
    if child := await own_child(owner, ctx, kind, name):
        await ctx.delete(child)


async def grow_claim(ctx: Context, claim: Json, size: Quantity) -> None:
    """A claim cannot shrink, so a smaller size changes nothing."""
    if size > Quantity(claim["spec"]["resources"]["requests"]["storage"]):
        await ctx.patch(claim, {"spec": {"resources": {"requests": {"storage": str(size)}}}})
