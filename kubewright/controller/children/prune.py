"""Removing the children that an object no longer has a use for."""

from collections.abc import Callable, Collection, Iterator

import structlog

from kubewright.cache.entry import MANAGED_LABEL, OWNERS_ANNOTATION, Entry
from kubewright.cache.informer import Informer, NotServed
from kubewright.client.errors import ApiError
from kubewright.controller.children.decide import Occasion, Removal, decide_removal, our_mark
from kubewright.controller.executor import Executor
from kubewright.controller.marks import (
    MARK_ANNOTATIONS,
    Keep,
    Owner,
    controller_of,
    format_owners,
    lifetime_of,
    owners_of,
    references_except,
)
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, key_of

log = structlog.get_logger()


class Pruner:
    """Finds one owner's children in the cache, and does with each what `decide_removal` says.

    Each write is guarded by the child's resourceVersion, so a child that has changed meanwhile is spared.
    """

    def __init__(self, executor: Executor, owner: Owner, kinds: Collection[Kind]) -> None:
        """`kinds` are those that the controller owns."""
        self._executor = executor
        self._owner = owner
        self._kinds = kinds

    async def prune(self, applied: Collection[tuple[Kind, Key]], finished: Callable[[str], bool]) -> bool:
        """Remove what was not `applied`, in each part that has `finished`.

        Returns whether a child stays that only the finalizer would remove.
        """
        informers = self._informers()
        # What we cannot see may depend on the finalizer.
        need_finalizer = any(isinstance(informer.problem, ApiError) for informer in informers)
        for kind, entry in self._children(informers, skip=applied):
            live = entry.load()
            mark = our_mark(self._owner, live)
            if not (mark and entry.written_by_us):
                continue
            occasion = Occasion.DROPPED if finished(mark.part) else Occasion.NOT_REACHED
            removal = await self._remove(kind, entry, live, occasion)
            if removal is Removal.KEEP and lifetime_of(live) is not Keep.FOREVER and not controller_of(live):
                need_finalizer = True
        return need_finalizer

    async def clean_up(self) -> None:
        """For an owner that is being deleted: remove what the garbage collector will not."""
        informers = self._informers()
        for informer in informers:
            await informer.attempted.wait()
            if not isinstance(informer.problem, NotServed):
                await informer.ready()  # raises if we cannot see the kind, and so keeps the finalizer
        for kind, entry in self._children(informers, skip=()):
            await self._remove(kind, entry, entry.load(), Occasion.OWNER_DELETED)

    def _informers(self) -> list[Informer]:
        cache = self._executor.cache
        return [
            informer
            for kind in self._kinds
            for informer in cache.running(kind)
            if informer.view is cache.children_view(kind)
        ]

    def _children(
        self, informers: list[Informer], skip: Collection[tuple[Kind, Key]]
    ) -> Iterator[tuple[Kind, Entry]]:
        """What is marked with the owner's name, and is not going already."""
        for informer in informers:
            for key in informer.store.children_of(self._owner.qualified_name):
                entry = informer.store.get(key)
                if entry and entry.body and not entry.deleting and (informer.kind, key) not in skip:
                    yield informer.kind, entry

    async def _remove(self, kind: Kind, entry: Entry, live: Json, occasion: Occasion) -> Removal:
        removal = decide_removal(self._owner, live, occasion, written_by_us=entry.written_by_us)
        if removal is Removal.DISOWN:
            await disown(self._executor, self._owner, kind, live)
        elif removal is Removal.DELETE:
            log.info("deleting", child=describe(kind, key_of(live)))
            await self._executor.delete(kind, live)
        return removal


async def disown(executor: Executor, owner: Owner, kind: Kind, live: Json) -> None:
    """Take the owner off a child's list of owners. With the last one, all our marks go."""
    owners = owners_of(live)
    others = [mark for mark in owners if mark.qualified_name != owner.qualified_name]
    if others == owners:
        return
    metadata: Json
    if others:
        metadata = {"annotations": {OWNERS_ANNOTATION: format_owners(others)}}
    else:
        metadata = {
            "annotations": dict.fromkeys(MARK_ANNOTATIONS),
            "labels": {MANAGED_LABEL: None},
            "ownerReferences": references_except(live, owner.uid),
        }
    await executor.patch(kind, live, {"metadata": metadata})
