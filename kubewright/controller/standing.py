"""Objects that belong to a controller, and to none of the objects that it reconciles."""

import asyncio
from collections.abc import Sequence

import structlog

from kubewright.cache.access import Access
from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch
from kubewright.model.objects import Object, describe, key_of, kind_of, to_json

log = structlog.get_logger()
_NAMESPACE = Kind("v1", "Namespace")
_INTERVAL = 300


class Standing:
    def __init__(self, client: Client, access: Access, objects: Sequence[Object]) -> None:
        self._client = client
        self._objects = [(access.for_owning(kind_of(obj)), to_json(obj)) for obj in objects]
        self._failures = 0

    async def ensure(self) -> None:
        failed = False
        for kind, body in self._objects:
            body |= {"apiVersion": kind.api_version, "kind": kind.name}
            key = key_of(body)
            try:
                live = await self._client.get(kind, key)
                if not live and key[0] and not await self._client.get(_NAMESPACE, ("", key[0])):
                    log.info("waiting for its namespace", object=describe(kind, key))
                    failed = True
                elif not live or merge_patch(live, body) != live:
                    await self._client.apply(kind, body)
            except ApiError as error:
                log.warning("standing object not written", object=describe(kind, key), error=str(error))
                failed = True
        self._failures = self._failures + 1 if failed else 0

    async def keep(self) -> None:
        while self._objects:
            await asyncio.sleep(min(2**self._failures, _INTERVAL) if self._failures else _INTERVAL)
            await self.ensure()
