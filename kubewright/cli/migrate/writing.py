"""A write to an object that others write to as well."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from kubewright.admission.bookkeeping import MIGRATOR
from kubewright.client.client import Client, path_of
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import key_of

T = TypeVar("T")
_ATTEMPTS = 30
_TRANSIENT_ATTEMPTS = 3
_PAUSE_SECONDS = 0.2


async def patch(
    client: Client, kind: Kind, obj: Json, operations: list[Json], *, dry_run: bool = False
) -> Json:
    """A JSON Patch, which the server applies to the latest content. So it can undo nobody's edit."""
    query = {"fieldManager": MIGRATOR}
    if dry_run:
        query["dryRun"] = "All"
    return await client.request(
        "PATCH",
        path_of(kind, *key_of(obj)),
        operations,
        query=query,
        content_type="application/json-patch+json",
    )


def unchanged(obj: Json, field: str) -> Json:
    """The operation that fails a patch unless this field of the metadata is as it was read."""
    return {"op": "test", "path": f"/metadata/{field}", "value": obj["metadata"][field]}


def replacing(obj: Json, field: str, value: object) -> list[Json]:
    return [unchanged(obj, field), {"op": "replace", "path": f"/metadata/{field}", "value": value}]


async def on_the_latest(
    client: Client, kind: Kind, obj: Json, write: Callable[[Json], Awaitable[T]]
) -> T | None:
    """Call `write`, and again with a fresh copy while the object changes under it. None if that has gone."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return await write(obj)
        except ApiError as error:
            # Only a read proves that it has gone: a write also gets 404 if its namespace has.
            fresh = await client.get(kind, key_of(obj))
            if fresh is None:
                return None
            has_changed = fresh["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"]
            if has_changed and error.code in (404, 409, 422) and attempt < _ATTEMPTS:
                obj = fresh  # a failed `test` is a 422 like any other
            elif error.transient and attempt < _TRANSIENT_ATTEMPTS:
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                raise
