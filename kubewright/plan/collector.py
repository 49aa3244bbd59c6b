"""What Kubernetes itself would delete after the plan's writes."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from kubewright.client.discovery import served_kinds
from kubewright.client.errors import ApiError
from kubewright.controller.marks import references_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import key_of, uid_of
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import CAUSE, Ref, Touched
from kubewright.plan.overlay import Overlay

_CLAIM = Kind("v1", "PersistentVolumeClaim")
_LISTS_AT_ONCE = 8


class _Listed(NamedTuple):
    ref: Ref
    uid: str
    owners: frozenset[str]

    @classmethod
    def of(cls, kind: Kind, obj: Json) -> "_Listed":
        owners = frozenset(reference["uid"] for reference in references_of(obj))
        return cls(Ref(kind, key_of(obj)), uid_of(obj), owners)


class _Listing:
    """The stored objects of every kind, in one namespace or in the whole cluster."""

    def __init__(self, objects: list[_Listed]) -> None:
        self.objects = objects
        self.by_owner: defaultdict[str, list[_Listed]] = defaultdict(list)
        for each in objects:
            for owner in each.owners:
                self.by_owner[owner].append(each)


class Collector:
    """Deletes, in the overlay, an object's dependents, and all that a Namespace or a CRD holds.

    Dependents may be of any kind, so the first deletion in a namespace lists the metadata of all kinds.
    """

    def __init__(self, client: DryRunClient, overlay: Overlay, *, is_cluster_wide: bool) -> None:
        self._client = client
        self._overlay = overlay
        self._is_cluster_wide = is_cluster_wide
        self._kinds: list[Kind] | None = None
        self._listings: dict[str, _Listing] = {}
        self._gone: set[str] = set()
        self._due: list[tuple[Ref, Json]] = []
        self._shrunk: dict[Ref, Touched] = {}
        self._planned_dependents: defaultdict[str, set[_Listed]] = defaultdict(set)
        overlay.ledger.on_change.append(self._notice)

    @property
    def has_work(self) -> bool:
        return bool(self._due or self._shrunk)

    def _notice(self, touched: Touched, previous: Json | None) -> None:
        if touched.planned is None:
            if previous:
                self._count_as_gone(touched, previous)
            return
        listed = _Listed.of(touched.kind, touched.planned)
        for owner in listed.owners:
            self._planned_dependents[owner].add(listed)
        if previous and _claims_left_by_scaling(previous, touched.planned):
            self._shrunk[touched.ref] = touched

    def give_up_waiting(self) -> None:
        """Take each object that a finalizer still holds for gone, to show what goes when it does."""
        for touched in self._overlay.ledger:
            if touched.is_leaving:
                assert touched.planned is not None
                self._count_as_gone(touched, touched.planned)

    def _count_as_gone(self, touched: Touched, obj: Json) -> None:
        if uid_of(obj) not in self._gone and not touched.has_orphaned:
            self._gone.add(uid_of(obj))
            self._due.append((touched.ref, obj))

    async def run(self) -> None:
        while self.has_work:
            if self._due:
                owner, obj = self._due.pop(0)
                token = CAUSE.set(owner)
                victims = await self._what_goes_with(owner, obj)
            else:
                owner, touched = self._shrunk.popitem()
                token = CAUSE.set(owner)
                victims = await self._claims_of_removed_pods(touched)
            for victim in victims:
                await self._overlay.collect(*victim.ref, victim.uid)
            CAUSE.reset(token)

    async def _what_goes_with(self, owner: Ref, obj: Json) -> list[_Listed]:
        namespace, name = owner.key
        if (owner.kind.group, owner.kind.name) == ("", "Namespace"):
            return [each for each in (await self._listing(name)).objects if each.ref.key[0] == name]
        listing = await self._listing(namespace)
        if owner.kind.resource == "customresourcedefinitions.apiextensions.k8s.io":
            return [each for each in listing.objects if each.ref.kind.resource == name]
        candidates = {*listing.by_owner[uid_of(obj)], *self._planned_dependents[uid_of(obj)]}
        present = [each for each in map(self._as_planned, candidates) if each]
        doomed = {each for each in present if each.owners and each.owners <= self._gone}
        for each in present:
            if each not in doomed and uid_of(obj) in each.owners:
                await self._overlay.drop_owners(*each.ref, self._gone)
        return sorted(doomed, key=lambda each: str(each.ref))

    def _as_planned(self, listed: _Listed) -> _Listed | None:
        touched = self._overlay.ledger.find(*listed.ref)
        if touched is None:
            return listed
        return _Listed.of(touched.kind, touched.planned) if touched.planned else None

    async def _claims_of_removed_pods(self, stateful_set: Touched) -> list[_Listed]:
        if not (stateful_set.stored and stateful_set.planned):
            return []
        names = _claims_left_by_scaling(stateful_set.stored, stateful_set.planned)
        claims = [await self._overlay.get(_CLAIM, (stateful_set.key[0], name)) for name in names]
        return [_Listed.of(_CLAIM, claim) for claim in claims if claim]

    async def _listing(self, namespace: str) -> _Listing:
        if self._is_cluster_wide or "" in self._listings:
            namespace = ""
        if self._kinds is None:
            self._kinds = [kind for kind in await served_kinds(self._client) if kind.name != "Event"]
        if namespace not in self._listings:
            kinds = [kind for kind in self._kinds if kind.namespaced or not namespace]
            slots = asyncio.Semaphore(_LISTS_AT_ONCE)
            lists = await asyncio.gather(*(self._list(kind, namespace, slots) for kind in kinds))
            self._listings[namespace] = _Listing([each for found in lists for each in found or ()])
            unseen = [kind.resource for kind, found in zip(kinds, lists, strict=True) if found is None]
            if unseen:
                names = ", ".join(unseen[:5]) + (f" and {len(unseen) - 5} more" if unseen[5:] else "")
                self._overlay.ledger.note(f"More may be deleted, since these could not be listed: {names}.")
        return self._listings[namespace]

    async def _list(self, kind: Kind, namespace: str, slots: asyncio.Semaphore) -> list[_Listed] | None:
        try:
            async with slots:
                pages = [page async for page in self._client.pages(kind, namespace, metadata_only=True)]
        except ApiError:
            return None
        return [
            _Listed.of(kind, item) for page in pages for item in page["items"] if "uid" in item["metadata"]
        ]


def _claims_left_by_scaling(before: Json, after: Json) -> list[str]:
    """The names of those that a StatefulSet's retention policy deletes when it shrinks."""
    if (after["apiVersion"], after["kind"]) != ("apps/v1", "StatefulSet"):
        return []
    if after["spec"].get("persistentVolumeClaimRetentionPolicy", {}).get("whenScaled") != "Delete":
        return []
    removed = sorted(set(_ordinals(before)) - set(_ordinals(after)))
    templates = [each["metadata"]["name"] for each in after["spec"].get("volumeClaimTemplates", ())]
    return [f"{template}-{key_of(after)[1]}-{number}" for number in removed for template in templates]


def _ordinals(stateful_set: Json) -> range:
    spec = stateful_set["spec"]
    first = spec.get("ordinals", {}).get("start", 0)
    return range(first, first + spec.get("replicas", 1))
