"""For a plan: an object as it was before the edit that is being planned."""

from kubewright import Context, Json, Kind, NotFound


async def get_stored(ctx: Context, kind: Kind, namespace: str, name: str) -> Json | None:
    """What the API server has. In a plan, `ctx.get` shows the planned changes too."""
    try:
        found: Json = await ctx.request("GET", f"{kind.root}/namespaces/{namespace}/{kind.plural}/{name}")
    except NotFound:
        return None
    return found
