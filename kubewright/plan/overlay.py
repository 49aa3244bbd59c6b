"""An API server for a plan: it takes writes, and keeps them to itself."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import jsonpatch
import orjson

from kubewright.client.api import POD
from kubewright.client.client import FIELD_MANAGER
from kubewright.client.errors import ApiError, Conflict
from kubewright.controller.children.orphaning import ORPHAN_ANNOTATION
from kubewright.controller.diff import content_of, field_changes
from kubewright.controller.marks import references_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch
from kubewright.model.objects import Key, key_of, uid_of
from kubewright.model.scalars import format_time, now
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import Ledger, Touched
from kubewright.plan.merging import apply_as
from kubewright.plan.reads import OverlayReads, absent
from kubewright.plan.rehearsal import Rehearsal
from kubewright.plan.versions import Versions, resource_of
from kubewright.plan.webhooks import OwnWebhooks

Request = Callable[[], Awaitable[Json]]
_SECRET = Kind("v1", "Secret")
_ATTEMPTS = 5


class Overlay(OverlayReads):
    """The `Api` of a plan. Later reads see each write, so a pass goes on as it would for real.

    A write is worked out on what the plan has made of the object, shown to this checkout's webhooks, and
    rehearsed on the server. A status stays here, and is not even rehearsed.
    """

    def __init__(
        self,
        client: DryRunClient,
        versions: Versions,
        namespaces: Sequence[str],
        webhook_names: Collection[str],
    ) -> None:
        super().__init__(client, Ledger(), versions, namespaces)
        self.webhooks: OwnWebhooks | None = None
        self._rehearsal = Rehearsal(client, self.ledger, webhook_names)
        self._locks: defaultdict[tuple[object, Key], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def create(self, kind: Kind, body: Json, dry_run: bool = False) -> Json:
        metadata = body["metadata"]
        name = metadata.get("name") or metadata.get("generateName", "")[:58] + secrets.token_hex(3)[:5]
        body = body | {"metadata": metadata | {"name": name}}
        async with self._holding(kind, key_of(body)) as target:
            if dry_run:
                return await self._client.create(kind, body, dry_run=True)
            if target.planned:
                message = f'{kind.resource} "{name}" already exists'
                raise Conflict(409, message, {"reason": "AlreadyExists"})
            entries = [{"manager": FIELD_MANAGER, "operation": "Update", "fieldsV1": {}}]
            wanted = merge_patch(body, {"metadata": {"managedFields": entries}})
            return await self._write(kind, target, wanted, partial(self._client.create, kind, body))

    async def apply(self, kind: Kind, body: Json) -> Json:
        async with self._holding(kind, key_of(body)) as target:
            old = None
            if target.planned or "uid" in body["metadata"]:
                old = self._guarded(kind, target, body["metadata"])
            wanted = apply_as(FIELD_MANAGER, old, body)
            return await self._write(kind, target, wanted, partial(self._client.apply, kind, body))

    async def patch(self, kind: Kind, key: Key, patch: Json | list[Json], subresource: str = "") -> Json:
        if subresource == "/scale":
            assert isinstance(patch, dict)
            return await self.patch(kind, key, await self._as_patch_of_the_object(kind, patch))
        async with self._holding(kind, key) as target:
            old = self._guarded(kind, target, {})
            wanted = _patched(old, patch)
            self._guarded(kind, target, wanted["metadata"])
            if subresource == "/status":
                return self._store(kind, target, old | {"status": wanted.get("status", {})})
            request = partial(self._client.patch, kind, key, patch, subresource)
            return await self._write(kind, target, wanted, request)

    async def replace(self, kind: Kind, body: Json, subresource: str, manager: str) -> Json:
        async with self._holding(kind, key_of(body)) as target:
            old = self._guarded(kind, target, body["metadata"])
            return self._store(kind, target, old | {"status": body["status"]})

    async def delete(self, kind: Kind, key: Key, preconditions: Json, **options: Any) -> Json:
        async with self._holding(kind, key) as target:
            old = self._guarded(kind, target, preconditions)
            request = partial(self._client.delete, kind, key, {"uid": uid_of(old)}, **options)
            await self._ask_to_remove(kind, target, request)
            target.has_orphaned = options.get("propagationPolicy") == "Orphan"
            if target.has_orphaned:
                old = merge_patch(old, {"metadata": {"annotations": {ORPHAN_ANNOTATION: "true"}}})
            return self._begin_deletion(kind, target, old)

    async def evict(self, pod: Key, options: Json) -> Json:
        async with self._holding(POD, pod) as target:
            old = self._guarded(POD, target, options["preconditions"])
            options = options | {"preconditions": {"uid": uid_of(old)}}
            await self._ask_to_remove(POD, target, partial(self._client.evict, pod, options))
            return self._begin_deletion(POD, target, old)

    async def edit(self, kind: Kind, key: Key, change: Callable[[Json | None], Json]) -> None:
        """A person's own write: `change` takes the object, if there is one, and gives what it is to be."""
        async with self._holding(kind, key) as target:
            target.was_asked_for = True
            old = self._guarded(kind, target, {}) if target.planned else None
            await self._write(kind, target, change(old), None)

    async def remove(self, kind: Kind, key: Key) -> None:
        """A person's own deletion."""
        async with self._holding(kind, key) as target:
            old = self._guarded(kind, target, {})
            target.was_asked_for = True
            await self._ask_to_remove(kind, target, partial(self._client.delete, kind, key, {}))
            self._begin_deletion(kind, target, old)

    async def collect(self, kind: Kind, key: Key, uid: str) -> None:
        """A deletion by the garbage collector, which needs nobody's rights."""
        async with self._holding(kind, key) as target:
            if target.planned and uid_of(target.planned) == uid:
                target.was_collected = "deletionTimestamp" not in target.planned["metadata"]
                self._begin_deletion(kind, target, self._guarded(kind, target, {}))

    async def drop_owners(self, kind: Kind, key: Key, gone: Collection[str]) -> None:
        """What the garbage collector does to an object that has another owner still."""
        async with self._holding(kind, key) as target:
            if target.planned:
                obj = self._guarded(kind, target, {})
                obj["metadata"]["ownerReferences"] = [
                    each for each in references_of(obj) if each["uid"] not in gone
                ]
                self._store(kind, target, obj)

    async def learn_secrets(self, namespace: str) -> None:
        """A value that the plan shows may come from a Secret that no pass has read."""
        if namespace:
            with suppress(ApiError):  # then the reader sees no more here than in the objects themselves
                for secret in await self._client.list_all(_SECRET, namespace):
                    self.ledger.learn(secret)

    @asynccontextmanager
    async def _holding(self, kind: Kind, key: Key) -> AsyncIterator[Touched]:
        """The object, for one write at a time. It enters the ledger only if that changes it."""
        async with self._locks[resource_of(kind), key]:
            target = self.ledger.find(kind, key)
            if target is None:
                stored = await self.get(kind, key)
                target = Touched(kind, key, stored, stored)
            yield target

    def _guarded(self, kind: Kind, target: Touched, guard: Json) -> Json:
        """A copy of the object, if it has the uid and the resourceVersion that a write asks for."""
        if target.planned is None:
            raise absent(kind, target.key)
        for field in ("uid", "resourceVersion"):
            if field in guard and guard[field] != target.planned["metadata"][field]:
                raise Conflict(409, f"{target.ref} has another {field}")
        return self.versions.copy_as(kind, target.planned)

    async def _write(self, kind: Kind, target: Touched, wanted: Json, request: Request | None) -> Json:
        """`request` sends the write as it was made. A person's has none."""
        is_by_hand = request is None
        self.ledger.learn(wanted)
        old = target.planned and self.versions.copy_as(kind, target.planned)
        defaulted = await self.webhooks.default(kind, wanted, old) if self.webhooks else wanted
        if defaulted != wanted or self.ledger.find(kind, target.key):
            request = None
        defaulted = self.versions.copy_as(target.kind, defaulted)
        result = await self._rehearse(target, defaulted, request, is_by_hand)
        result = self.versions.copy_as(kind, result)
        if self.webhooks and not (old and _is_same(old, result)):
            for warning in await self.webhooks.validate(kind, result, old):
                self.ledger.note(f"Warning for {target.ref}: {warning}", target.ref)
        return self._store(kind, target, result)

    async def _rehearse(self, target: Touched, wanted: Json, request: Request | None, strict: bool) -> Json:
        """If somebody has written since the object was read, their change must not pass for the plan's."""
        for _ in range(_ATTEMPTS):
            result = await self._rehearsal.write(target, wanted, request, strict)
            if (
                not target.stored
                or self.ledger.find(*target.ref)
                or _version(result) == _version(target.stored)
            ):
                break
            latest = await self.get(*target.ref)
            if latest and _version(latest) == _version(result):
                target.stored = target.planned = latest
                break
        return result

    async def _ask_to_remove(self, kind: Kind, target: Touched, request: Request) -> None:
        if self.webhooks:
            await self.webhooks.validate(kind, None, self._guarded(kind, target, {}))
        if not target.is_new:
            try:
                await request()
            except ApiError as error:
                self._rehearsal.excuse(target, error)

    def _begin_deletion(self, kind: Kind, target: Touched, old: Json) -> Json:
        metadata = old["metadata"]
        target.was_deleted = True
        if not self.ledger.find(kind, target.key):
            self.ledger.enter(target, target.planned)
        metadata.setdefault("deletionTimestamp", format_time(now()))
        # Kubernetes removes its own finalizers by itself, as soon as nothing uses the object.
        metadata["finalizers"] = [name for name in metadata.get("finalizers", ()) if not _is_built_in(name)]
        return self._store(kind, target, old)

    def _store(self, kind: Kind, target: Touched, result: Json) -> Json:
        """Gives the reply to the write."""
        old, new = target.planned, self.versions.copy_as(target.kind, result)
        metadata = new["metadata"]
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            self.ledger.enter(target, None)
            return result
        if old and "generation" in old["metadata"]:
            step = int(content_of(old) != content_of(new))
            # A Deployment gets one for a new annotation too. Nothing rolls, so a pass must not wait for that.
            given = 0 if kind.group == "apps" else metadata.get("generation", 0)
            metadata["generation"] = max(given, old["metadata"]["generation"] + step)
        if not (old and _is_same(old, new)):
            self.ledger.enter(target, new)
        assert target.planned is not None
        return self.versions.copy_as(kind, target.planned)

    async def _as_patch_of_the_object(self, kind: Kind, scale: Json) -> Json:
        patch = scale["spec"]["replicas"]
        for field in reversed(await self._replicas_path(kind)):
            patch = {field: patch}
        return {"metadata": scale["metadata"], **patch}


def _patched(old: Json, patch: Json | list[Json]) -> Json:
    try:
        result = merge_patch(old, patch) if isinstance(patch, dict) else jsonpatch.apply_patch(old, patch)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        raise ApiError(422, "the JSON Patch cannot be applied") from None
    copy: Json = orjson.loads(orjson.dumps(result))
    for field in ("labels", "annotations", "finalizers", "ownerReferences"):
        if not copy["metadata"].get(field):
            copy["metadata"].pop(field, None)
    return copy


def _version(obj: Json) -> object:
    return obj["metadata"].get("resourceVersion")


def _is_built_in(finalizer: str) -> bool:
    return finalizer in ("orphan", "foregroundDeletion") or finalizer.split("/")[0].endswith("kubernetes.io")


def _is_same(old: Json, new: Json) -> bool:
    """Who owns which field counts, and when they came to does not."""
    owners = [
        [entry | {"time": None} for entry in side["metadata"].get("managedFields", ())] for side in (old, new)
    ]
    return owners[0] == owners[1] and not field_changes(old, new, status=True, bookkeeping=True)
