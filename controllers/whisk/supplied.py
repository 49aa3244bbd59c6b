"""Objects that an installer may supply, and that are made only where it has not."""

from apis.whisk.v1.whisk import Whisk
from kubewright import Context, Json, Keep, OwnershipConflict, is_child_of, is_unclaimed, kind_of


async def provide(whisk: Whisk, ctx: Context, obj: Json, *, as_a_start: bool = False) -> tuple[Json, bool]:
    """Apply the object, unless somebody else's has its name. Returns what is there, and whether it is ours.

    With `as_a_start`, its content is written only once, and it outlives the Whisk.
    """
    existing = await ctx.get(kind_of(obj), obj["metadata"]["name"])
    if existing and _is_plainly_foreign(existing, whisk):
        return existing, False
    try:
        # Whether another owner's marks are those of this Whisk's original, only `apply` can tell.
        return await ctx.apply(obj, once=as_a_start, keep=Keep.FOREVER if as_a_start else None), True
    except OwnershipConflict:
        if not existing:
            raise
        return existing, False


def _is_plainly_foreign(obj: Json, whisk: Whisk) -> bool:
    has_controller = any(owner.get("controller") for owner in obj["metadata"].get("ownerReferences", ()))
    return is_unclaimed(obj) or (has_controller and not is_child_of(obj, whisk))
