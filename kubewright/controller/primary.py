"""The object that a pass is about."""

from typing import Any

from kubewright.client.errors import Conflict, NotFound
from kubewright.controller.executor import Executor
from kubewright.controller.marks import annotations_of
from kubewright.controller.outcome import Superseded
from kubewright.controller.writes import UpdateStatus
from kubewright.model.base import Json, Model
from kubewright.model.kinds import Kind
from kubewright.model.merge import fit
from kubewright.model.objects import key_of, to_json
from kubewright.model.resource import Resource
from kubewright.model.selector import Selector

SELECTOR_ANNOTATION = "kubewright.io/selector"
"""The label selector of the manager that will finalize the object, should it no longer match any."""
_ATTEMPTS = 5


class Primary:
    """The reconciled object during one pass: its finalizer and its status.

    Each write is guarded by the resourceVersion, so none lands on a successor of the same name. Once the
    object is found to be gone, these methods raise `Superseded`, which ends the pass.
    """

    def __init__(self, executor: Executor, kind: Kind, raw: Json, finalizer: str, selector: Selector) -> None:
        """`selector` is the manager's `--label-selector`."""
        self.kind = kind
        self.raw = raw
        """The object as the server last showed it."""
        self.key = key_of(raw)
        self.uid: str = raw["metadata"]["uid"]
        self.deleting = "deletionTimestamp" in raw["metadata"]
        self._executor = executor
        self._finalizer = finalizer
        self._selector = selector
        self._model: Any = None
        self._stored_status: Any = None

    def reference(self) -> Json:
        """A plain owner reference to the object."""
        kind = self.kind
        return {"apiVersion": kind.api_version, "kind": kind.name, "name": self.key[1], "uid": self.uid}

    def can_own_in(self, namespace: str) -> bool:
        """Whether an object there may have an owner reference to this one."""
        return self.key[0] in ("", namespace)

    async def confirm_exists(self, *, live: bool = False) -> None:
        """End the pass if the object has gone, or has begun to. With `live`, the server is asked."""
        cache = self._executor.cache
        if live:
            entry = await cache.fetch(self.kind, self.key)
        else:
            entry = cache.informer(self.kind, self.key[0], cache.general_view(self.kind)).store.get(self.key)
        if not entry or entry.uid != self.uid or (entry.deleting and not self.deleting):
            raise Superseded

    async def claim_for_selector(self) -> bool:
        """Whether the object is this manager's to handle, where several split a kind by label.

        Of those managers, the last one whose selector matched the object finalizes it.
        """
        if not self._selector:
            return True
        labels = self.raw["metadata"].get("labels", {})
        claimed_by = annotations_of(self.raw).get(SELECTOR_ANNOTATION)
        if claimed_by == str(self._selector):
            return True
        if not self._selector.matches(labels):
            return False
        still_theirs = claimed_by and Selector.of(claimed_by).matches(labels)
        if self.has_finalizer and not still_theirs:
            patch = {"metadata": {"annotations": {SELECTOR_ANNOTATION: str(self._selector)}}}
            self.raw = await self._executor.patch(self.kind, self.raw, patch)
        return True

    @property
    def has_finalizer(self) -> bool:
        return self._finalizer in self.raw["metadata"].get("finalizers", ())

    async def add_finalizer(self) -> None:
        """Call this before anything is made that the finalizer guards."""
        if not self.has_finalizer:
            await self.confirm_exists()
            await self._edit_finalizers(add=True)

    async def remove_finalizer(self) -> None:
        if self.has_finalizer:
            await self._edit_finalizers(add=False)

    async def _edit_finalizers(self, *, add: bool) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            finalizers = [
                name for name in self.raw["metadata"].get("finalizers", ()) if name != self._finalizer
            ]
            metadata: Json = {"finalizers": finalizers}
            if add:
                finalizers.append(self._finalizer)
                if self._selector:
                    metadata["annotations"] = {SELECTOR_ANNOTATION: str(self._selector)}
            try:
                self.raw = await self._executor.patch(self.kind, self.raw, {"metadata": metadata})
                return
            except NotFound:
                raise Superseded from None
            except Conflict:
                if not await self._catch_up() or attempt == _ATTEMPTS:
                    raise
                await self.confirm_exists()

    def track_status(self, model: Any) -> None:
        """From now on, changes to this model's status are what `save_status` stores."""
        self._model = model
        self._stored_status = _status_of(model)

    async def save_status(self) -> None:
        """Store what has changed in the status, on top of the fields that the model lacks."""
        status = _status_of(self._model)
        if status == self._stored_status:
            return
        for attempt in range(1, _ATTEMPTS + 1):
            body = self.raw | {"status": fit(self.raw.get("status"), self._stored_status, status)}
            try:
                self.raw = await self._executor.send(UpdateStatus(self.kind, self.key, body))
                self._stored_status = status
                return
            except NotFound:
                await self._catch_up()
                raise
            except Conflict:
                if not await self._catch_up() or attempt == _ATTEMPTS:
                    raise

    async def _catch_up(self) -> bool:
        """After a conflict: move to the present version, unless the pass started from an outdated status."""
        entry = await self._executor.cache.fetch(self.kind, self.key)
        if not entry or entry.uid != self.uid:
            raise Superseded
        fresh = entry.load()
        if fresh.get("status") != self.raw.get("status"):
            return False
        self.raw = fresh
        return True


def _status_of(model: Any) -> Any:
    if isinstance(model, dict):
        return to_json(model.get("status"))
    status = getattr(model, "status", None)
    if isinstance(model, Resource) and isinstance(status, Model):
        return status.to_json()
    return to_json(status)
