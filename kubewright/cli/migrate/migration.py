"""A migration from start to end."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator

from kubewright.cli.kinds import match_kind
from kubewright.cli.migrate.dependents import Repointer
from kubewright.cli.migrate.listing import pages
from kubewright.cli.migrate.objects import Outcome, Rewriter, WouldLose
from kubewright.cli.migrate.progress import Progress, warn
from kubewright.cli.migrate.versions import Versions, version_hash
from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.discovery import discover, preferred
from kubewright.client.errors import ApiError, Conflict, NotFound
from kubewright.manager.names import CRD
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.objects import describe, key_of

SETTLE_SECONDS = 5
"""What Kubernetes itself allows the API servers of a cluster for learning of a CRD."""
PICK_UP_SECONDS = 60
_WORKERS = 4
_CHECKS = 4
_SERVER_ERRORS = 20
_LOSS_ADVICE = """\
Have the conversion carry such values over. To convert an object anew that is stored without them:
  kubectl annotate {plural}.OLD_VERSION.{group} NAME kubewright.io/conversion-
Or take the values out of the objects; or pass --allow-loss to give them up."""


async def run_migration(config: Config, kind: str, *, allow_loss: bool) -> None:
    async with Client(config) as client:
        try:
            versions = Versions(await _find_crd(client, kind))
        except ApiError as error:
            raise InputError(f"cannot migrate {kind}: {error}") from None
        try:
            await Migration(client, versions, allow_loss=allow_loss).run()
        except (ApiError, _Stopped) as error:
            raise InputError(f"{versions.name}: {error}\nstoredVersions was not trimmed.") from None


async def _find_crd(client: Client, text: str) -> Json:
    crd = await client.get(CRD, ("", text)) if "." in text.strip(".") and "/" not in text else None
    if crd is None:
        kind = match_kind(await discover(client), text)
        crd = await client.get(CRD, ("", kind.resource))
        if crd is None:
            raise InputError(f"{kind.resource} has no CRD, and only custom resources can be migrated")
    name = crd["metadata"]["name"]
    if "deletionTimestamp" in crd["metadata"]:
        raise InputError(f"the CRD {name} is being deleted")
    if not any(version["served"] for version in crd["spec"]["versions"]):
        raise InputError(f"{name} serves no version, so its objects cannot be reached; serve one")
    return crd


class _Stopped(Exception):
    """There is no proof that every object is in the storage version."""


class Migration:
    """Trims `storedVersions` only after a whole pass over the objects found none left to rewrite.

    It keeps no state: each write stands alone, so it can be stopped anywhere and run again.
    """

    def __init__(self, client: Client, versions: Versions, *, allow_loss: bool) -> None:
        self._client, self._versions, self._allow_loss = client, versions, allow_loss
        self._rewriter = Rewriter(client, versions, allow_loss=allow_loss)
        self._failures = self._losses = self._server_errors = 0

    async def run(self) -> None:
        versions = self._versions
        print(
            f"{versions.name}: stored in {', '.join(versions.stored)}; migrating to {versions.storage}",
            flush=True,
        )
        self._refuse_unconverted_fields()
        await self._await_pick_up()
        settled_at = time.monotonic() + SETTLE_SECONDS
        _summarise(await self._pass("Rewriting"))
        await self._repoint_dependents()
        if versions.is_trimmed:
            await self._unchanged_crd()
            print(f"storedVersions was already [{versions.storage}].")
            return
        await asyncio.sleep(settled_at - time.monotonic())
        await self._check()
        await self._trim()
        print(f"storedVersions is now [{versions.storage}].")

    def _refuse_unconverted_fields(self) -> None:
        fields = list(dict.fromkeys(self._versions.unconverted_fields()))
        if fields and not self._allow_loss:
            advice = "Add a conversion. To have the server drop those values, pass --allow-loss."
            raise _Stopped("\n  ".join(["it has no conversion webhook, and", *fields]) + f"\n{advice}")

    async def _await_pick_up(self) -> None:
        """Until the server has noticed a new storage version, it stores what we write in the old one."""
        versions, deadline = self._versions, time.monotonic() + PICK_UP_SECONDS
        while await self._advertised_hash(versions.kind) != versions.storage_hash():
            await self._unchanged_crd()
            if time.monotonic() > deadline:
                raise _Stopped(
                    f"after {PICK_UP_SECONDS} s, the API server does not store in {versions.storage}"
                )
            await asyncio.sleep(0.5)

    async def _advertised_hash(self, kind: Kind) -> str | None:
        try:
            resources = (await self._client.request("GET", kind.root))["resources"]
        except NotFound:
            return "not yet served"
        return next(
            (each.get("storageVersionHash") for each in resources if each["name"] == kind.plural), None
        )

    async def _check(self) -> None:
        """Another API server, or a request under way, may have stored in the old version meanwhile."""
        for _ in range(_CHECKS):
            await self._unchanged_crd()
            if not (await self._pass("Checking"))[Outcome.REWRITTEN]:
                return
        raise _Stopped("objects keep needing a rewrite; does an API server still store in another version?")

    async def _pass(self, title: str) -> Counter[Outcome]:
        versions = self._versions
        kinds = list(dict.fromkeys([versions.kind, *map(versions.kind_at, versions.served)]))
        outcomes: Counter[Outcome] = Counter()
        with Progress(title, "objects") as progress:
            async for page in pages(self._client, kinds):
                progress.expect(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))
                waiting = iter(page["items"])
                async with asyncio.TaskGroup() as tasks:
                    for _ in range(_WORKERS):
                        tasks.create_task(self._work(waiting, outcomes, progress))
                if self._server_errors >= _SERVER_ERRORS:
                    raise _Stopped(f"gave up after {self._server_errors} errors of the server")
        self._stop_after_failures()
        return outcomes

    async def _work(self, waiting: Iterator[Json], outcomes: Counter[Outcome], progress: Progress) -> None:
        for obj in waiting:
            if self._server_errors >= _SERVER_ERRORS:
                return
            try:
                outcomes[await self._rewriter.rewrite(obj)] += 1
            except (ApiError, WouldLose) as error:
                self._note_failure(self._versions.kind, obj, error)
            progress.advance()

    def _note_failure(self, kind: Kind, obj: Json, error: Exception) -> None:
        self._failures += 1
        if isinstance(error, WouldLose):
            self._losses += 1
        if isinstance(error, ApiError) and error.inconclusive:
            self._server_errors += 1
        warn(f"failed: {describe(kind, key_of(obj))}: {error}")

    def _stop_after_failures(self) -> None:
        if self._failures:
            kind, advice = self._versions.kind, "Mend the cause, and run it again."
            if self._losses:
                advice = _LOSS_ADVICE.format(plural=kind.plural, group=kind.group)
            raise _Stopped(f"{_count(self._failures, 'object')} failed. {advice}")

    async def _repoint_dependents(self) -> None:
        """Any kind may refer to an owner, so the metadata of all is read, as the garbage collector does."""
        served = await discover(self._client)
        kinds = [
            each.kind
            for each in preferred(served)
            if {"list", "patch"} <= set(each.verbs) and each.kind.name != "Event"
        ]
        moved, unread = 0, []
        with Progress("Looking for owner references", "kinds") as progress:
            progress.expect(len(kinds))
            for kind in kinds:
                choices = [each.kind for each in served if each.kind.resource == kind.resource]
                try:
                    moved += await self._repoint_all(await self._as_stored(choices))
                except ApiError as error:
                    if error.code == 0:
                        raise
                    unread.append(kind.resource)
                progress.advance()
        if moved:
            print(f"Owner references moved to {self._versions.kind.version} in {_count(moved, 'object')}.")
        if unread:
            warn(
                f"warning: could not list these, whose owner references stay as they are: {', '.join(unread)}"
            )
        self._stop_after_failures()

    async def _as_stored(self, choices: list[Kind]) -> Kind:
        """Of a kind's versions the stored one, if it is served. A write in another may prune fields."""
        if len(choices) == 1:
            return choices[0]
        advertised = await self._advertised_hash(choices[0])
        return next((kind for kind in choices if version_hash(kind) == advertised), choices[0])

    async def _repoint_all(self, kind: Kind) -> int:
        repointer, moved = Repointer(self._client, self._versions), 0
        async for page in pages(self._client, [kind], metadata_only=True):
            for obj in filter(repointer.is_needed, page["items"]):
                try:
                    if await repointer.repoint(kind, obj):
                        moved += 1
                except ApiError as error:
                    self._note_failure(kind, obj, error)
        return moved

    async def _unchanged_crd(self) -> Json:
        """The generation also tells of a storage version that was changed, and changed back."""
        before = self._versions.crd["metadata"]
        crd = await self._client.get(CRD, ("", self._versions.name))
        if crd is None or any(crd["metadata"][key] != before[key] for key in ("uid", "generation")):
            raise _Stopped("the CRD has changed meanwhile; run it again")
        return crd

    async def _trim(self) -> None:
        status = {"storedVersions": [self._versions.storage]}
        while True:
            guard = {"resourceVersion": (await self._unchanged_crd())["metadata"]["resourceVersion"]}
            try:
                await self._client.patch(
                    CRD, ("", self._versions.name), {"metadata": guard, "status": status}, "/status"
                )
            except Conflict:
                continue
            except ApiError as error:
                if error.inconclusive:
                    raise InputError(
                        f"cannot tell whether storedVersions was trimmed: {error}; run it again"
                    ) from None
                raise
            return


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _summarise(outcomes: Counter[Outcome]) -> None:
    written = sum(outcomes[each] for each in (Outcome.REWRITTEN, Outcome.UPDATED, Outcome.MUTATED))
    parts = [f"{written:,} rewritten", f"{outcomes[Outcome.CURRENT]:,} already current"]
    if outcomes[Outcome.GONE]:
        parts.append(f"{outcomes[Outcome.GONE]:,} deleted meanwhile")
    print(f"{_count(outcomes.total(), 'object')}: {', '.join(parts)}.", flush=True)
    if outcomes[Outcome.MUTATED]:
        changed = _count(outcomes[Outcome.MUTATED], "object")
        warn(f"warning: admission or a default changed {changed}, as it would on any update")
