"""The object that a pass is about: its finalizer and its status, both written under guard."""

from typing import Any

from kubewright.client.errors import Conflict, NotFound
from kubewright.controller.outcome import Superseded
from kubewright.controller.writer import Writer
from kubewright.model.base import Json, Model
from kubewright.model.kinds import Kind
from kubewright.model.merge import fit
from kubewright.model.objects import key_of, to_json
from kubewright.model.resource import Resource

SHARD_ANNOTATION = "kubewright.io/selector"
"""The label selector of the manager that will finalize the object, should it no longer match any."""
_ATTEMPTS = 5


class Subject:
    def __init__(self, writer: Writer, kind: Kind, raw: Json, finalizer: str, shard: str) -> None:
        self.kind = kind
        self.raw = raw
        """The object as the server last showed it."""
        self.key = key_of(raw)
        self.uid: str = raw["metadata"]["uid"]
        self.deleting = "deletionTimestamp" in raw["metadata"]
        self._writer = writer
        self._finalizer = finalizer
        self._shard = shard
        self._model: Any = None
        self._stored: Any = None

    def track(self, model: Any) -> None:
        """From now on, changes to this model's status are what `save_status` stores."""
        self._model, self._stored = model, _status_of(model)

    @property
    def held(self) -> bool:
        return self._finalizer in self.raw["metadata"].get("finalizers", ())

    async def hold(self) -> None:
        """Store the finalizer, before anything is made that it guards."""
        if not self.held:
            await self.confirm()
            await self._edit_finalizers(add=True)

    async def release(self) -> None:
        if self.held:
            await self._edit_finalizers(add=False)

    async def _edit_finalizers(self, *, add: bool) -> None:
        for attempt in range(_ATTEMPTS, 0, -1):
            metadata = self.raw["metadata"]
            others = [name for name in metadata.get("finalizers", ()) if name != self._finalizer]
            patch: Json = {"finalizers": [*others, self._finalizer] if add else others}
            if add and self._shard:
                patch["annotations"] = {SHARD_ANNOTATION: self._shard}
            try:
                self.raw = await self._writer.patch(self.kind, metadata, {"metadata": patch})
                return
            except NotFound:
                raise Superseded from None
            except Conflict:
                if not await self._catch_up() or attempt == 1:
                    raise
                await self.confirm()

    async def confirm(self, *, live: bool = False) -> None:
        """End the pass if the object has gone, or has begun to."""
        cache = self._writer.cache
        if live:
            entry = await cache.fetch(self.kind, self.key)
        else:
            entry = cache.informer(self.kind, self.key[0], cache.general_view(self.kind)).store.get(self.key)
        if not entry or entry.uid != self.uid or (entry.deleting and not self.deleting):
            raise Superseded

    async def _catch_up(self) -> bool:
        """After a conflict: move to the present version, unless the pass started from an outdated status."""
        entry = await self._writer.cache.fetch(self.kind, self.key)
        if not entry or entry.uid != self.uid:
            raise Superseded
        if (fresh := entry.load()).get("status") != self.raw.get("status"):
            return False
        self.raw = fresh
        return True

    async def save_status(self) -> None:
        """Store what has changed in the status, on top of the fields that the model lacks."""
        status = _status_of(self._model)
        if status == self._stored:
            return
        for attempt in range(_ATTEMPTS, 0, -1):
            # On /status the uid guards nothing; the resourceVersion in the body does.
            body = self.raw | {"status": fit(self.raw.get("status"), self._stored, status)}
            request = self._writer.client.replace(self.kind, body, "/status")
            try:
                self.raw, self._stored = await self._writer.write(self.kind, self.key, request), status
                return
            except NotFound:
                await self._catch_up()
                raise
            except Conflict:
                if not await self._catch_up() or attempt == 1:
                    raise


def _status_of(model: Any) -> Any:
    status = model.get("status") if isinstance(model, dict) else getattr(model, "status", None)
    if isinstance(model, Resource) and isinstance(status, Model):
        return status.to_json()
    return to_json(status)
