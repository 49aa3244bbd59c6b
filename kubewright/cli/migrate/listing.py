"""Lists that take as long as the work on their items does, one page in memory at a time."""

from collections.abc import AsyncIterator, Sequence

from kubewright.client.client import METADATA_LIST, Client, path_of
from kubewright.client.errors import ApiError, Expired
from kubewright.model.base import Json
from kubewright.model.kinds import Kind

_OBJECTS_TO_A_PAGE, _METADATA_TO_A_PAGE = 100, 500


async def pages(client: Client, kinds: Sequence[Kind], *, metadata_only: bool = False) -> AsyncIterator[Json]:
    """Every object that exists throughout comes at least once, though maybe not from one snapshot.

    `kinds` are versions of one kind. A page comes in the first of them that the server can give it in.
    """
    token = ""
    while True:
        try:
            page = await _page(client, kinds, token, metadata_only)
        except Expired as error:
            if not token:
                raise
            # The server offers to go on from the same name in the present. Failing that, start again.
            offered = (error.status.get("metadata") or {}).get("continue", "")
            token = offered if offered != token else ""
            continue
        yield page
        token = page["metadata"].get("continue")
        if not token:
            return


async def _page(client: Client, kinds: Sequence[Kind], token: str, metadata_only: bool) -> Json:
    """One object that cannot be converted fails its whole page, and another version may still show it."""
    query = {"limit": str(_METADATA_TO_A_PAGE if metadata_only else _OBJECTS_TO_A_PAGE), "continue": token}
    accept = METADATA_LIST if metadata_only else "application/json"
    errors = []
    for kind in kinds:
        try:
            page = await client.request("GET", path_of(kind), query=query, accept=accept, retries=3)
        except ApiError as error:
            if error.code < 429:
                raise
            errors.append(error)
        else:
            return page | {"items": page.get("items") or []}
    raise errors[0]
