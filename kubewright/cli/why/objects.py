"""Reading the cluster with the caller's rights, which may not reach far."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from kubewright.cache.entry import MANAGED_LABEL
from kubewright.cache.origin import origin_of
from kubewright.client.client import FIELD_MANAGER, Client
from kubewright.client.discovery import Served, preferred
from kubewright.client.errors import ApiError
from kubewright.controller.marks import Owner, owners_of
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, key_of, kind_of

_EVENT = Kind("v1", "Event")
_AT_ONCE, _LIST_SECONDS = 16, 20


class Objects:
    """A list that the caller may not read is empty."""

    def __init__(self, client: Client, served: list[Served]) -> None:
        self.client = client
        self.kinds = [each.kind for each in preferred(served) if "list" in each.verbs]
        self.refused: set[str] = set()
        """The resources of which a list has failed."""
        self.requests = 0
        """The gets and lists so far."""
        self._by_name = {(kind.group, kind.name): kind for kind in self.kinds}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def kind(self, obj: Json) -> Kind:
        """Of an object, or of a reference to one."""
        named = kind_of(obj)
        return self._by_name.get((named.group, named.name), named)

    async def get(self, kind: Kind, key: Key) -> Json | None:
        self.requests += 1
        async with self._turns:
            return await self.client.get(kind, (key[0] if kind.namespaced else "", key[1]))

    async def list(
        self, kind: Kind, namespace: str, labels: str = "", *, fields: str = "", metadata_only: bool = False
    ) -> list[Json]:
        self.requests += 1
        pages = self.client.pages(
            kind, namespace, labels, fields=fields, metadata_only=metadata_only, retries=1
        )
        with suppress(ApiError, TimeoutError):
            async with self._turns, asyncio.timeout(_LIST_SECONDS):
                return [item async for page in pages for item in page["items"]]
        self.refused.add(kind.resource)
        return []


async def warnings_about(objects: Objects, obj: Json) -> list[Json]:
    """Its Warning Events, the newest first."""
    fields = f"involvedObject.uid={uid_of(obj)},type=Warning"
    events = await objects.list(_EVENT, key_of(obj)[0] or "default", fields=fields) if uid_of(obj) else []
    told = [
        {
            "at": each.get("lastTimestamp") or each.get("eventTime") or each["metadata"]["creationTimestamp"],
            "reason": each.get("reason", ""),
            "message": each.get("message", ""),
            "count": each.get("count") or 1,
        }
        for each in reversed(events)
    ]
    return sorted(told, key=lambda event: event["at"], reverse=True)


def uid_of(obj: Json) -> str:
    return str(obj["metadata"].get("uid", ""))


def reference_to(obj: Json) -> Json:
    namespace, name = key_of(obj)
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "namespace": namespace, "name": name}


def marks_on(obj: Json) -> list[Owner]:
    """Those that were written on it. A ReplicaSet, for one, has a copy of its Deployment's."""
    marks = owners_of(obj)
    return [] if not marks or origin_of(obj).is_copy else marks


def projects_of(objects: Iterable[Json]) -> set[str]:
    """The projects that have left their name on these objects: as their owner, or in writing their status."""
    names = set()
    for obj in objects:
        metadata = obj["metadata"]
        names.add((metadata.get("labels") or {}).get(MANAGED_LABEL, ""))
        for entry in metadata.get("managedFields") or ():
            if entry.get("manager", "").startswith(f"{FIELD_MANAGER}/"):
                names.add(entry["manager"].split("/")[1])
    return names - {""}
