"""Rewriting one object in the storage version."""

from enum import Enum, auto

from kubewright.admission.conversion import fields_without_a_place
from kubewright.cli.migrate.ownership import has_stale_entries, moved_entries
from kubewright.cli.migrate.versions import Versions
from kubewright.cli.migrate.writing import on_the_latest, patch, replacing, unchanged
from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.objects import key_of


class Outcome(Enum):
    REWRITTEN = auto()
    """Nothing visible has changed and yet the server wrote it: it was stored in another form."""
    UPDATED = auto()
    """It was in the storage version, but its `managedFields` named another."""
    MUTATED = auto()
    """An admission webhook or a default changed it on the way."""
    CURRENT = auto()
    """It was in the storage version, or somebody else has just written it."""
    GONE = auto()


class WouldLose(Exception):
    """An object has values for which the storage version has no place."""


class Rewriter:
    """Sends patches that change no content. The server stores the object if it now encodes differently."""

    def __init__(self, client: Client, versions: Versions, *, allow_loss: bool) -> None:
        self._client, self._versions, self._allow_loss = client, versions, allow_loss
        self._kind = versions.kind

    async def rewrite(self, listed: Json) -> Outcome:
        obj: Json | None = listed
        # A list may come from the server's cache, which holds what an earlier conversion webhook gave.
        if listed["apiVersion"] != self._kind.api_version or self._losses(listed):
            obj = await self._client.get(self._kind, key_of(listed))
        if obj is None:
            return Outcome.GONE
        if any(self._versions.has_removed(api_version) for api_version in _managed_in(obj)):
            # A version has been removed already, and any other write would drop the object's managedFields.
            obj = await on_the_latest(self._client, self._kind, obj, self._move_ownership)
            return Outcome.GONE if obj is None else await self._rewrite(obj, has_moved=True)
        return await self._rewrite(obj, has_moved=False)

    async def _rewrite(self, obj: Json, *, has_moved: bool) -> Outcome:
        stored = await on_the_latest(
            self._client, self._kind, obj, lambda latest: self._store(latest, is_contended=latest is not obj)
        )
        if stored is None:
            return Outcome.GONE
        outcome, reply = stored
        if has_stale_entries(self._versions, reply):
            has_moved = bool(await on_the_latest(self._client, self._kind, reply, self._move_ownership))
        return Outcome.UPDATED if has_moved and outcome is Outcome.CURRENT else outcome

    async def _store(self, obj: Json, *, is_contended: bool) -> tuple[Outcome, Json]:
        """A write of its own, since only for a patch that changes nothing does the server bypass its cache.

        The resourceVersion serves just to tell what the write did, so a busy object goes without.
        """
        self._refuse_a_loss(obj)
        await self._guard_ownership(obj)
        guard = [] if is_contended else [unchanged(obj, "resourceVersion")]
        reply = await patch(self._client, self._kind, obj, guard)
        self._refuse_a_loss(reply)
        if is_contended or reply["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
            return Outcome.CURRENT, reply
        return (Outcome.REWRITTEN if _content(reply) == _content(obj) else Outcome.MUTATED), reply

    async def _guard_ownership(self, obj: Json) -> None:
        """A server that cannot convert to each version in `managedFields` silently drops them all."""
        if _managed_in(obj) - {self._kind.api_version}:
            rehearsed = await patch(self._client, self._kind, obj, [], dry_run=True)
            if not _managed_in(rehearsed):
                causes = "the conversion webhook is down, or a value has the wrong type"
                raise ApiError(500, f"a write would drop its managedFields: {causes}")

    async def _move_ownership(self, obj: Json) -> Json:
        entries = await moved_entries(self._client, self._versions, obj)
        if entries is None:
            return obj
        return await patch(self._client, self._kind, obj, replacing(obj, "managedFields", entries))

    def _losses(self, obj: Json) -> list[str]:
        retiring = self._versions.retiring()
        return [
            f"{path} of {version}" for version in retiring for path in fields_without_a_place(obj, version)
        ]

    def _refuse_a_loss(self, obj: Json) -> None:
        if self._losses(obj) and not self._allow_loss:
            raise WouldLose(f"{self._kind.version} has no place for {', '.join(self._losses(obj))}")


def _managed_in(obj: Json) -> set[str]:
    """The API versions in which its writers have written."""
    return {entry.get("apiVersion", "") for entry in obj["metadata"].get("managedFields") or ()}


def _content(obj: Json) -> Json:
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": None, "managedFields": None}}
