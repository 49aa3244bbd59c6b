"""The writes of one pass. Each reply goes into the cache, which is how a reconcile reads its own writes."""

from collections.abc import Awaitable, Iterable

from kubewright.cache.cache import Cache
from kubewright.cache.entry import MANAGED_LABEL
from kubewright.cache.store import Change
from kubewright.client.errors import ApiError, Conflict, NotFound
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, key_of

Doubt = tuple[Kind, Key]
"""An object of which the cache may be wrong. An empty name stands for one that the server chose."""


class Writer:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.client = cache.client
        self.count = 0
        self.doubts: set[Doubt] = set()
        self._versions: set[tuple[Kind, int]] = set()
        self._deleted: set[str] = set()

    def caused(self, change: Change) -> bool:
        """Whether a change is just the result of one of these writes."""
        if change.new:
            return change.new is not change.old and (change.kind, change.new.version) in self._versions
        return change.old is not None and change.old.uid in self._deleted

    async def settle(self, doubts: Iterable[Doubt]) -> None:
        """Ask the server about what an earlier pass left in doubt."""
        self.doubts.update(doubts)
        for kind, key in list(self.doubts):
            if key[1]:
                await self.cache.fetch(kind, key)
            else:
                for obj in await self.client.list_all(kind, key[0], f"{MANAGED_LABEL}={self.cache.project}"):
                    self.cache.saw(kind, obj)
            self.doubts.remove((kind, key))

    async def _send(self, kind: Kind, key: Key, request: Awaitable[Json]) -> Json:
        try:
            reply = await request
        except ApiError as error:
            replaced = error.code == 422 and "metadata.uid" in str(error)
            if error.inconclusive or replaced or error.code in (404, 409):
                self.doubts.add((kind, key))
            if replaced:
                raise Conflict(409, str(error), error.status) from None
            raise
        except BaseException:
            self.doubts.add((kind, key))
            raise
        self.count += 1
        return reply

    async def write(self, kind: Kind, key: Key, request: Awaitable[Json], *, applied: bool = False) -> Json:
        obj = await self._send(kind, key, request)
        self._take(kind, obj, applied)
        return obj

    def _take(self, kind: Kind, obj: Json, applied: bool = False) -> None:
        metadata = obj["metadata"]
        lingers = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        if "deletionTimestamp" in metadata and not lingers and kind.name != "Namespace":
            # Its last finalizer has gone, and the reply carries the old resourceVersion.
            self._bury(kind, key_of(obj), metadata["uid"])
        else:
            self._versions.add((kind, self.cache.saw(kind, obj, applied=applied).version))

    def _bury(self, kind: Kind, key: Key, uid: str) -> None:
        self._deleted.add(uid)
        self.cache.saw_deleted(kind, key, uid)

    async def patch(self, kind: Kind, metadata: Json, patch: Json, *, if_unchanged: bool = True) -> Json:
        """Merge-patch the object with this metadata, and never a successor of the same name."""
        key = key_of({"metadata": metadata})
        guard = {field: metadata[field] for field in ("uid", "resourceVersion")[: 1 + if_unchanged]}
        patch = patch | {"metadata": patch.get("metadata", {}) | guard}
        return await self.write(kind, key, self.client.patch(kind, key, patch))

    async def delete(self, kind: Kind, key: Key, preconditions: Json) -> None:
        try:
            reply = await self._send(kind, key, self.client.delete(kind, key, preconditions))
        except NotFound:
            reply = {}
        if "deletionTimestamp" in reply.get("metadata", ()):
            self._take(kind, reply)
        else:
            self._bury(kind, key, preconditions["uid"])
