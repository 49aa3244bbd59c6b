"""Moves owner references to the version that stays.

The garbage collector looks an owner up in the version that the reference names. Once that is not served,
it never removes the dependent.
"""

import copy
import json
from functools import partial

from kubewright.admission.bookkeeping import MIGRATOR
from kubewright.cli.migrate.ownership import identity, union
from kubewright.cli.migrate.progress import warn
from kubewright.cli.migrate.versions import Versions
from kubewright.cli.migrate.writing import on_the_latest, patch, replacing
from kubewright.client.client import Client
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import describe, key_of

_REFERENCES = "f:ownerReferences"


class Repointer:
    """Changes the `apiVersion` of references, and leaves each with the field manager that had it."""

    def __init__(self, client: Client, versions: Versions) -> None:
        self._client, self._versions = client, versions

    def is_needed(self, obj: Json) -> bool:
        return bool(self._stale_references(obj)) or self._is_half_done(obj)

    def _references(self, obj: Json) -> list[Json]:
        """Those that name the kind, in any version."""
        kind = self._versions.kind
        return [
            each
            for each in obj["metadata"].get("ownerReferences") or ()
            if each["kind"] == kind.name and each["apiVersion"].startswith(f"{kind.group}/")
        ]

    def _stale_references(self, obj: Json) -> list[Json]:
        return [each for each in self._references(obj) if self._versions.is_retiring(each["apiVersion"])]

    def _is_half_done(self, obj: Json) -> bool:
        """Whether a run that was stopped still manages a reference, which no apply could then remove."""
        uids = [each["uid"] for each in self._references(obj)]
        entries = obj["metadata"].get("managedFields") or ()
        return any(each.get("manager") == MIGRATOR and _share_of(each, uids) for each in entries)

    async def repoint(self, kind: Kind, obj: Json) -> bool:
        """Whether a reference was moved."""
        return bool(await on_the_latest(self._client, kind, obj, partial(self._write, kind)))

    async def _write(self, kind: Kind, obj: Json) -> bool:
        uids = []
        for reference in self._stale_references(obj):
            if await self._would_be_collected(obj, reference):
                warn(
                    f"warning: {describe(kind, key_of(obj))}: its owner {reference['name']} has gone, so the "
                    "reference stays as it is; delete the object, or remove the reference"
                )
            else:
                uids.append(reference["uid"])
        if not uids:
            if self._is_half_done(obj):
                await self._hand_back(kind, obj, [], obj)
            return False
        new_version = {"apiVersion": self._versions.kind.api_version}
        moved = [
            each | new_version if each["uid"] in uids else each for each in obj["metadata"]["ownerReferences"]
        ]
        reply = await patch(self._client, kind, obj, replacing(obj, "ownerReferences", moved))
        # The server gives a changed field to its writer, whatever `managedFields` the same request holds.
        await on_the_latest(self._client, kind, reply, partial(self._hand_back, kind, obj, uids))
        return True

    async def _would_be_collected(self, obj: Json, reference: Json) -> bool:
        """Whether only the version that is not served keeps the garbage collector from deleting it."""
        kind, namespace = self._versions.kind, key_of(obj)[0]
        if reference["apiVersion"].rpartition("/")[2] in self._versions.served:
            return False
        if kind.namespaced and not namespace:
            return False  # the garbage collector follows no such reference
        owner = await self._client.get(kind, (namespace if kind.namespaced else "", reference["name"]))
        return owner is None or owner["metadata"]["uid"] != reference["uid"]

    async def _hand_back(self, kind: Kind, before: Json, uids: list[str], latest: Json) -> None:
        entries = latest["metadata"].get("managedFields") or []
        others = {identity(each): copy.deepcopy(each) for each in entries if each.get("manager") != MIGRATOR}
        if len(others) == len(entries):
            return
        for entry in before["metadata"].get("managedFields") or ():
            share = _share_of(entry, uids)
            if share and entry.get("manager") != MIGRATOR:
                present = others.setdefault(identity(entry), entry | {"fieldsV1": {}})
                present["fieldsV1"] = union(present["fieldsV1"], {"f:metadata": {_REFERENCES: share}})
        # An empty list would mean "as they are".
        await patch(
            self._client, kind, latest, replacing(latest, "managedFields", list(others.values()) or [{}])
        )


def _share_of(entry: Json, uids: list[str]) -> Json:
    """What the entry owns of the references with these uids."""
    owned = entry.get("fieldsV1", {}).get("f:metadata", {}).get(_REFERENCES, {})
    return {
        step: below for step, below in owned.items() if step != "." and json.loads(step[2:])["uid"] in uids
    }
