"""Children that a former operator may have made. They bear none of our marks, so they are never pruned."""

from typing import Any

from kubewright import Context, Json, Kind, Resource, is_child_of


async def own_child(owner: Resource[Any, Any], ctx: Context, kind: Kind, name: str) -> Json | None:
    """The object of that name, unless it is somebody else's."""
    found = await ctx.get(kind, name)
    return found if found and is_child_of(found, owner) else None


async def retire(owner: Resource[Any, Any], ctx: Context, kind: Kind, name: str) -> None:
    if child := await own_child(owner, ctx, kind, name):
        await ctx.delete(child)
