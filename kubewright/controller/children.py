"""The children of one object during one pass: apply, adopt, prune."""

import base64
import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import orjson
import structlog

from kubewright.cache.entry import MANAGED_LABEL, OWNERS_ANNOTATION, Entry
from kubewright.cache.informer import Informer, NotServed
from kubewright.client.errors import ApiError, Conflict
from kubewright.controller import takeover
from kubewright.controller.drift import drifted
from kubewright.controller.marks import (
    ADOPTED,
    APPLIED,
    KEEP,
    Keep,
    Owner,
    annotations_of,
    controller_of,
    format_owners,
    owners_of,
)
from kubewright.controller.outcome import OwnershipConflict, Waiting
from kubewright.controller.subject import Subject
from kubewright.controller.writer import Writer
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, key_of

log = structlog.get_logger()

_ONLY_IF_ABSENT = {"resourceVersion": "1"}
"""An apply ignores a stale resourceVersion when it creates, and is refused for it when it updates."""
_SERVER_SET = ("uid", "creationTimestamp", "generation", "managedFields", "deletionTimestamp")
_MARKS = (APPLIED, KEEP, OWNERS_ANNOTATION, ADOPTED)
_IMMUTABLE = ("immutable", "cannot change", "updates to")


@dataclass(slots=True)
class Child:
    kind: Kind
    body: Json
    keep: Keep
    part: str
    once: bool = False
    adopt: bool = False
    recreate: bool = False


class Children:
    def __init__(
        self, writer: Writer, subject: Subject, controller: str, siblings: Collection[str], *, wary: bool
    ) -> None:
        """`wary` says that a child has just been deleted, perhaps along with an owner that we still see."""
        self._writer, self._cache = writer, writer.cache
        self._subject = subject
        self._owner = Owner(controller, *subject.key, subject.uid)
        self._siblings = siblings
        self._wary = wary
        self._applied: set[tuple[Kind, Key]] = set()
        self.untethered = False
        """Whether some child depends on the finalizer, having no owner reference."""

    async def apply(self, child: Child) -> Json:
        kind, key = child.kind, key_of(child.body)
        self._applied.add((kind, key))
        expected = child.body["metadata"].pop("resourceVersion", None)
        store = await self._cache.informer(kind, key[0], self._cache.children_view(kind)).ready()
        await self._mark(child)
        entry, live = store.get(key), None
        if entry is None and not expected and (made := await self._create(child)):
            return made
        if entry and entry.owners:
            live = entry.load()
            if self._is_current(child, entry, live):
                return live
        if not (live and self._is_ours(live)):
            live = await self._cache.client.get(kind, key)
        if live is None:
            self._writer.doubts.add((kind, key))
            raise Conflict(409, f"{describe(kind, key)} has just been deleted")
        if expected not in (None, live["metadata"]["resourceVersion"]):
            self._writer.doubts.add((kind, key))
            raise Conflict(409, f"{describe(kind, key)} has changed since it was read")
        return await self._update(child, live, guarded=bool(expected))

    async def create(self, child: Child) -> Json:
        await self._mark(child)
        await self._confirm_owner()
        request = self._cache.client.create(child.kind, self._request(child, [], {}))
        return await self._writer.write(child.kind, key_of(child.body), request)

    async def _mark(self, child: Child) -> None:
        """Complete the body with the owner reference, our label, and a digest of it all."""
        body, subject = child.body, self._subject
        metadata = body["metadata"]
        body.pop("status", None)
        for field in _SERVER_SET:
            metadata.pop(field, None)
        # A key dropped from stringData would stay in data.
        for name, text in (body.pop("stringData", None) or {}).items() if child.kind.name == "Secret" else ():
            body.setdefault("data", {})[name] = base64.b64encode(text.encode()).decode()
        if child.keep in (Keep.WHILE_APPLIED, Keep.WITH_OWNER) and subject.key[0] in ("", key_of(body)[0]):
            others = [ref for ref in metadata.get("ownerReferences", ()) if ref["uid"] != subject.uid]
            metadata["ownerReferences"] = [*others, self._reference()]
        elif child.keep is not Keep.FOREVER:
            self.untethered = True
            await subject.hold()
        metadata.setdefault("labels", {})[MANAGED_LABEL] = self._cache.project
        annotations = metadata.setdefault("annotations", {})
        for mark in _MARKS:
            annotations.pop(mark, None)
        if child.keep is not Keep.WHILE_APPLIED:
            annotations[KEEP] = child.keep.value
        if not child.once:
            # The salt keeps a Secret's digest from being looked up in a table.
            salt = b"" if child.keep is Keep.SHARED else subject.uid.encode()
            text = orjson.dumps(body, option=orjson.OPT_SORT_KEYS)
            annotations[APPLIED] = hashlib.blake2b(text, digest_size=12, key=salt).hexdigest()

    def _reference(self) -> Json:
        kind = self._subject.kind
        identity = {"apiVersion": kind.api_version, "kind": kind.name, "name": self._owner.name}
        return identity | {"uid": self._owner.uid, "controller": True, "blockOwnerDeletion": True}

    def _request(self, child: Child, others: list[Owner], guard: Json) -> Json:
        metadata = child.body["metadata"]
        owners = {OWNERS_ANNOTATION: format_owners([*others, self._owner._replace(part=child.part)])}
        return child.body | {"metadata": metadata | guard | {"annotations": metadata["annotations"] | owners}}

    async def _send(self, child: Child, others: list[Owner], guard: Json) -> Json:
        request = self._cache.client.apply(child.kind, self._request(child, others, guard))
        return await self._writer.write(child.kind, key_of(child.body), request, applied=True)

    async def _confirm_owner(self) -> None:
        await self._subject.confirm(live=self._wary)
        self._wary = False

    async def _create(self, child: Child) -> Json | None:
        await self._confirm_owner()
        try:
            return await self._send(child, [], _ONLY_IF_ABSENT)
        except Conflict:
            self._writer.doubts.discard((child.kind, key_of(child.body)))
            return None

    def _is_ours(self, live: Json) -> bool:
        reference = controller_of(live)
        taken = reference is not None and reference["uid"] != self._owner.uid
        return not taken and any(owner[:4] == self._owner[:4] for owner in owners_of(live))

    def _is_current(self, child: Child, entry: Entry, live: Json) -> bool:
        marks, wanted = annotations_of(live), annotations_of(child.body)
        if self._owner._replace(part=child.part) not in owners_of(live) or marks.get(KEEP) != wanted.get(
            KEEP
        ):
            return False
        if child.once:
            return True
        if marks.get(APPLIED) != wanted[APPLIED]:
            return False
        if ADOPTED in marks:
            takeover.keep_immutable(child.kind, child.body, live)
        return entry.verified or not drifted(child.body, live, entry.fields)

    def _may_adopt(self, child: Child, live: Json) -> bool:
        """Whether an object that is not marked as ours may become so. If not, says why or returns False."""
        name, me = describe(child.kind, key_of(live)), self._owner
        reference, owners = controller_of(live), owners_of(live)
        if reference and reference["uid"] != me.uid:
            if (reference["kind"], reference["name"]) == (self._subject.kind.name, me.name):
                raise Waiting(f"{name} of an earlier {reference['kind']} {me.name} has yet to be deleted")
            raise OwnershipConflict(f"{name} is controlled by {reference['kind']} {reference['name']}")
        if child.keep is Keep.SHARED and annotations_of(live).get(KEEP) == Keep.SHARED:
            return True
        for other in owners:
            renamed = other.uid == me.uid and other.controller not in self._siblings
            if other.seat != me.seat and not renamed:
                raise OwnershipConflict(f"{name} belongs to {other.seat.replace('//', '/')}")
        if reference or owners or child.adopt:
            return True
        if child.once:
            return False
        raise OwnershipConflict(f"{name} already exists, and was not made for this {self._subject.kind.name}")

    async def _update(self, child: Child, live: Json, *, guarded: bool) -> Json:
        kind, owners = child.kind, owners_of(live)
        ours = self._is_ours(live)
        if not ours and not self._may_adopt(child, live):
            return live
        # Giving the reference back to an orphan of a deleted owner would have it collected.
        self._wary |= "ownerReferences" in child.body["metadata"] and not controller_of(live)
        await self._confirm_owner()
        others = [o for o in owners if o.seat != self._owner.seat] if child.keep is Keep.SHARED else []
        if child.once:
            return await self._mark_only(child, live, others)
        if not owners:
            log.info("adopting", child=describe(kind, key_of(live)))
            if fields := takeover.migrated_fields(kind, live):
                live = await self._writer.patch(
                    kind, live["metadata"], {"metadata": {"managedFields": fields}}
                )
        if not owners or ADOPTED in annotations_of(live):
            child.body["metadata"]["annotations"][ADOPTED] = "true"
            takeover.keep_immutable(kind, child.body, live)
        strict = guarded or not ours or child.keep is Keep.SHARED
        guard = {field: live["metadata"][field] for field in ("uid", "resourceVersion")[: 1 + strict]}
        try:
            return await self._send(child, others, guard)
        except ApiError as error:
            if not (child.recreate and error.code == 422 and any(text in str(error) for text in _IMMUTABLE)):
                raise
        await self._writer.delete(kind, key_of(live), {"uid": guard["uid"]})
        if made := await self._create(child):
            return made
        raise Waiting(f"{describe(kind, key_of(live))} is being replaced")

    async def _mark_only(self, child: Child, live: Json, others: list[Owner]) -> Json:
        wanted, metadata = self._request(child, others, {})["metadata"], live["metadata"]
        references = [ref for ref in metadata.get("ownerReferences", ()) if ref["uid"] != self._owner.uid]
        patch = {
            "labels": {MANAGED_LABEL: self._cache.project},
            "annotations": {mark: wanted["annotations"].get(mark) for mark in (KEEP, OWNERS_ANNOTATION)},
            "ownerReferences": references + ([self._reference()] if "ownerReferences" in wanted else []),
        }
        return await self._writer.patch(child.kind, metadata, {"metadata": patch})

    def _left_over(self, informers: list[Informer]) -> Iterator[tuple[Kind, Json, Owner]]:
        """Our children that this pass has not applied."""
        for informer in informers:
            for key in informer.store.children_of(self._owner.seat):
                entry = informer.store.get(key)
                # A copy that somebody made of a child has our marks, but none of our fields.
                if (
                    (informer.kind, key) in self._applied
                    or not entry
                    or entry.fields is None
                    or entry.deleting
                ):
                    continue
                if self._is_ours(live := entry.load()):
                    yield informer.kind, live, next(o for o in owners_of(live) if o[:4] == self._owner[:4])

    def _informers(self, kinds: Collection[Kind]) -> list[Informer]:
        cache = self._cache
        return [
            each for kind in kinds for each in cache.running(kind) if each.view is cache.children_view(kind)
        ]

    async def prune(self, kinds: Collection[Kind], is_complete: Callable[[str], bool]) -> None:
        """Remove what was not applied, in the parts that ran to their end."""
        informers = self._informers(kinds)
        # What we cannot see may depend on the finalizer.
        self.untethered |= any(isinstance(informer.problem, ApiError) for informer in informers)
        for kind, live, owner in self._left_over(informers):
            keep = annotations_of(live).get(KEEP)
            if keep in (None, Keep.SHARED) and is_complete(owner.part):
                await self._let_go(kind, live, owner)
            elif keep != Keep.FOREVER and not controller_of(live):
                self.untethered = True

    async def clean_up(self, kinds: Collection[Kind]) -> None:
        """Remove what the garbage collector will not."""
        informers = self._informers(kinds)
        for informer in informers:
            await informer.attempted.wait()
            if not isinstance(informer.problem, NotServed):
                await informer.ready()
        self._applied.clear()
        for kind, live, owner in self._left_over(informers):
            keep = annotations_of(live).get(KEEP)
            reachable = self._owner.namespace in ("", key_of(live)[0])
            if keep == Keep.SHARED or not (reachable or keep == Keep.FOREVER):
                await self._let_go(kind, live, owner)

    async def disown(self, kind: Kind, live: Json) -> None:
        metadata, owners = live["metadata"], owners_of(live)
        others = [owner for owner in owners if owner.seat != self._owner.seat]
        if others == owners:
            return
        patch: Json = {"annotations": {OWNERS_ANNOTATION: format_owners(others)}}
        if not others:
            references = [ref for ref in metadata.get("ownerReferences", ()) if ref["uid"] != self._owner.uid]
            patch = {"annotations": dict.fromkeys(_MARKS), "labels": {MANAGED_LABEL: None}}
            patch["ownerReferences"] = references
        await self._writer.patch(kind, metadata, {"metadata": patch})

    async def _let_go(self, kind: Kind, live: Json, owner: Owner) -> None:
        metadata = live["metadata"]
        if owners_of(live) != [owner]:
            await self.disown(kind, live)
            return
        log.info("deleting", child=describe(kind, key_of(live)))
        await self._writer.delete(
            kind, key_of(live), {key: metadata[key] for key in ("uid", "resourceVersion")}
        )
