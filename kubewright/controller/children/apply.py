"""Making one object's children be as its pass declares them."""

from collections.abc import Collection

import structlog

from kubewright.cache.entry import MANAGED_LABEL, OWNERS_ANNOTATION, Entry
from kubewright.client.errors import ApiError, Conflict
from kubewright.controller.children import adopt
from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import Action, Claim, Way, decide, our_mark
from kubewright.controller.children.drift import drifted
from kubewright.controller.executor import Executor
from kubewright.controller.marks import (
    ADOPTED,
    APPLIED,
    KEEP,
    Keep,
    Owner,
    annotations_of,
    controller_of,
    owners_of,
    references_except,
)
from kubewright.controller.outcome import OwnershipConflict, Waiting
from kubewright.controller.primary import Primary
from kubewright.controller.writes import IF_ABSENT, Apply, Create, guard_for
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key

log = structlog.get_logger()

_IMMUTABLE_PHRASES = ("immutable", "cannot change", "updates to")
"""How the server words its refusal to change a field."""


class Children:
    """The children of one object during one pass.

    Nothing is written for a child that is already as declared, for one that `decide` says is somebody
    else's, or for an owner that is known to be gone.
    """

    def __init__(
        self, executor: Executor, primary: Primary, controller: str, controllers: Collection[str]
    ) -> None:
        """`controllers` are the names of all the project's controllers."""
        self.owner = Owner(controller, *primary.key, primary.uid)
        self.applied: set[tuple[Kind, Key]] = set()
        """What this pass has declared, and so must not prune, even if the write failed."""
        self.need_finalizer = False
        """Whether one of them has no owner reference, so that only the finalizer would remove it."""
        self._executor = executor
        self._cache = executor.cache
        self._primary = primary
        self._controllers = controllers
        self._ask_server_about_owner = executor.record.child_was_deleted

    def claim(self, child: Child) -> Claim:
        way = Way.SHARE if child.keep is Keep.SHARED else Way.APPLY
        return Claim(way, self.owner, self._primary.kind.name, self._controllers, child.adopt, child.once)

    async def apply(self, child: Child) -> Json:
        """Returns the child as the server has it."""
        kind, key = child.kind, child.key
        self.applied.add((kind, key))
        expected_version = child.body["metadata"].pop("resourceVersion", None)
        store = await self._cache.informer(kind, key[0], self._cache.children_view(kind)).ready()
        await self._mark(child)

        entry = store.get(key)
        if entry is None and not expected_version:
            made = await self._create_if_absent(child)
            if made:
                return made

        live = None
        if entry and entry.owners:
            live = entry.load()
            if self._is_up_to_date(child, entry, live):
                return live
        if not (live and our_mark(self.owner, live)):
            # The cache may lack an object that is not ours, and holds nobody else's managedFields.
            live = await self._cache.client.get(kind, key)

        if live is None:
            self._executor.doubt(kind, key)
            raise Conflict(409, f"{child} has just been deleted")
        if expected_version not in (None, live["metadata"]["resourceVersion"]):
            self._executor.doubt(kind, key)
            raise Conflict(409, f"{child} has changed since it was read")
        return await self._apply_to_existing(child, live, if_unchanged=bool(expected_version))

    async def create(self, child: Child) -> Json:
        """Make a child that is not declared."""
        await self._mark(child)
        await self._confirm_owner()
        return await self._executor.send(
            Create(child.kind, child.key, child.body_for([self._mark_of(child)]))
        )

    async def _mark(self, child: Child) -> None:
        """Tie the child to its owner: by an owner reference if it can have one, else by the finalizer."""
        primary, reference = self._primary, None
        if child.keep in (Keep.WHILE_APPLIED, Keep.WITH_OWNER) and primary.can_own_in(child.key[0]):
            reference = self._controller_reference()
        elif child.keep is not Keep.FOREVER:
            self.need_finalizer = True
            await primary.add_finalizer()
        child.mark(self._cache.project, primary.uid, reference)

    def _controller_reference(self) -> Json:
        return self._primary.reference() | {"controller": True, "blockOwnerDeletion": True}

    def _mark_of(self, child: Child) -> Owner:
        return self.owner._replace(part=child.part)

    async def _confirm_owner(self) -> None:
        await self._primary.confirm_exists(live=self._ask_server_about_owner)
        self._ask_server_about_owner = False

    async def _create_if_absent(self, child: Child) -> Json | None:
        await self._confirm_owner()
        body = child.body_for([self._mark_of(child)])
        try:
            return await self._executor.send(Apply(child.kind, child.key, body, IF_ABSENT))
        except Conflict:
            # The name is taken. That casts no doubt on the cache, which holds only our own children.
            self._executor.record.doubts.discard((child.kind, child.key))
            return None

    def _is_up_to_date(self, child: Child, entry: Entry, live: Json) -> bool:
        present, wanted = annotations_of(live), annotations_of(child.body)
        if self._mark_of(child) not in owners_of(live):
            return False
        if present.get(KEEP) != wanted.get(KEEP):
            return False
        if child.once:
            return True
        if present.get(APPLIED) != wanted[APPLIED]:
            return False
        if ADOPTED in present:
            adopt.keep_immutable(child.kind, child.body, live)
        return entry.verified or not drifted(child.body, live, entry.fields)

    async def _apply_to_existing(self, child: Child, live: Json, *, if_unchanged: bool) -> Json:
        action, why = decide(self.claim(child), live)
        if action is Action.USE:
            return live
        if action is Action.WAIT:
            raise Waiting(f"{child} {why}")
        if action is Action.REFUSE:
            raise OwnershipConflict(f"{child} {why}")

        if "ownerReferences" in child.body["metadata"] and not controller_of(live):
            # It may be the orphan of a deleted owner. Giving it the reference back would have it collected.
            self._ask_server_about_owner = True
        await self._confirm_owner()

        owners = [self._mark_of(child)]
        if child.keep is Keep.SHARED:
            owners += [mark for mark in owners_of(live) if mark.qualified_name != self.owner.qualified_name]
        if child.once:
            return await self._update_marks(child, live, owners)

        live = await self._keep_what_adoption_must(child, live)
        # Taking an object, or editing a list of owners, rests on what was read.
        if_unchanged = if_unchanged or action is not Action.UPDATE or child.keep is Keep.SHARED
        guard = guard_for(live, if_unchanged=if_unchanged)
        try:
            return await self._executor.send(Apply(child.kind, child.key, child.body_for(owners), guard))
        except ApiError as error:
            if not (child.recreate and _is_about_an_immutable_field(error)):
                raise
        return await self._recreate(child, live)

    async def _keep_what_adoption_must(self, child: Child, live: Json) -> Json:
        """For a child that somebody else made: take over their fields, and keep what cannot change."""
        adopting = not owners_of(live)
        if adopting:
            log.info("adopting", child=str(child))
            fields = adopt.migrated_fields(child.kind, live)
            if fields:
                live = await self._executor.patch(child.kind, live, {"metadata": {"managedFields": fields}})
        if adopting or ADOPTED in annotations_of(live):
            child.body["metadata"]["annotations"][ADOPTED] = "true"
            adopt.keep_immutable(child.kind, child.body, live)
        return live

    async def _update_marks(self, child: Child, live: Json, owners: list[Owner]) -> Json:
        """Say whose it is and how long it lives, and leave its content alone."""
        wanted = child.body_for(owners)["metadata"]
        references = references_except(live, self.owner.uid)
        if "ownerReferences" in wanted:
            references.append(self._controller_reference())
        metadata = {
            "labels": {MANAGED_LABEL: self._cache.project},
            "annotations": {name: wanted["annotations"].get(name) for name in (KEEP, OWNERS_ANNOTATION)},
            "ownerReferences": references,
        }
        return await self._executor.patch(child.kind, live, {"metadata": metadata})

    async def _recreate(self, child: Child, live: Json) -> Json:
        await self._executor.delete(child.kind, live, if_unchanged=False)
        made = await self._create_if_absent(child)
        if not made:
            raise Waiting(f"{child} is being replaced")
        return made


def _is_about_an_immutable_field(error: ApiError) -> bool:
    return error.code == 422 and any(phrase in str(error) for phrase in _IMMUTABLE_PHRASES)
