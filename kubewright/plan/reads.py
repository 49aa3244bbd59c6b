"""The cluster as a plan sees it: what the server has, under what the plan has changed."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from kubewright.cache.fields import FieldSelector
from kubewright.client.errors import ApiError, NotFound
from kubewright.client.streams import ExecResult
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, key_of
from kubewright.model.selector import Selector
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import Ledger
from kubewright.plan.versions import Versions

_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


class OverlayReads:
    """The reading half of the `Api` that a plan's cache and passes use."""

    def __init__(
        self, client: DryRunClient, ledger: Ledger, versions: Versions, namespaces: Sequence[str]
    ) -> None:
        """`namespaces` are those of the plan, or none for all."""
        self.ledger = ledger
        self.versions = versions
        self._client = client
        self._namespaces = namespaces

    async def get(self, kind: Kind, key: Key) -> Json | None:
        stored = None
        if not self.ledger.find(kind, key):
            stored = await self._client.get(kind, key)
            if stored:
                self.ledger.learn(stored)
        touched = self.ledger.find(kind, key)  # also one that was touched meanwhile
        if touched:
            return touched.planned and self.versions.copy_as(kind, touched.planned)
        return stored

    async def get_as_of(self, kind: Kind, key: Key, version: int) -> Json | None:
        touched = self.ledger.find(kind, key)
        if touched and not (touched.stored and "deletionTimestamp" in touched.stored["metadata"]):
            return None  # this asks how a deletion began, and one that is planned has no history
        if touched and touched.stored:
            version = min(version, int(touched.stored["metadata"]["resourceVersion"]))
        return await self._client.get_as_of(kind, key, version)

    async def pages(
        self, kind: Kind, namespace: str = "", selector: str = "", *, fields: str = "", **options: Any
    ) -> AsyncIterator[Json]:
        """One page, so that nothing can be planned between the list and its use."""
        options["limit"] = max(options.get("limit", 500), 500)
        try:
            pages = await self._stored_pages(kind, [namespace], selector, fields, options)
        except ApiError as error:
            if error.code != 403 or namespace or not (kind.namespaced and self._namespaces):
                raise
            pages = await self._stored_pages(kind, self._namespaces, selector, fields, options)
            self.ledger.note("You may not list all namespaces, so children in others are not planned.")
        touched, wanted = self.ledger.of_kind(kind), FieldSelector.parse(kind, fields, Selector.of(selector))
        items = [item for page in pages for item in page["items"] if key_of(item) not in touched]
        for item in items:
            self.ledger.learn(item)
        for key, each in touched.items():
            if each.planned and namespace in ("", key[0]):
                planned = self.versions.copy_as(kind, each.planned)
                if wanted.matches(planned):
                    items.append(planned)
        yield {"metadata": pages[0]["metadata"], "items": items}

    async def _stored_pages(
        self, kind: Kind, namespaces: Sequence[str], selector: str, fields: str, options: Json
    ) -> list[Json]:
        return [
            page
            for namespace in namespaces
            async for page in self._client.pages(kind, namespace, selector, fields=fields, **options)
        ]

    async def list_all(
        self, kind: Kind, namespace: str = "", selector: str = "", fields: str = ""
    ) -> list[Json]:
        pages = self.pages(kind, namespace, selector, fields=fields)
        return [item async for page in pages for item in page["items"]]

    async def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], **_: Any
    ) -> AsyncGenerator[Iterator[Json]]:
        """Time stands still in a plan. Its own changes reach the cache through the ledger."""
        yield iter(())
        await asyncio.Event().wait()

    async def discover(self, kind: Kind) -> Kind | None:
        return await self._client.discover(kind)

    async def get_scale(self, kind: Kind, key: Key) -> Json:
        if not self.ledger.find(kind, key):
            return await self._client.get_scale(kind, key)
        obj = await self.get(kind, key)
        if obj is None:
            raise absent(kind, key)
        replicas: Any = obj
        for field in await self._replicas_path(kind):
            replicas = (replicas or {}).get(field)
        return {"metadata": obj["metadata"], "spec": {"replicas": replicas or 0}}

    async def _replicas_path(self, kind: Kind) -> list[str]:
        crd = await self._client.get(_CRD, ("", kind.resource)) if "." in kind.group else None
        for version in crd["spec"]["versions"] if crd else ():
            if version["name"] == kind.version and "scale" in version.get("subresources", {}):
                return str(version["subresources"]["scale"]["specReplicasPath"]).strip(".").split(".")
        return ["spec", "replicas"]

    async def logs(self, pod: Key, query: Mapping[str, str]) -> str:
        return await self._client.logs(pod, query)

    async def call(
        self, method: str, path: str, body: Any, query: Mapping[str, str], content_type: str
    ) -> Any:
        """A GET, which shows what the server has. The executor stops any other request of a dry run."""
        if method != "GET":
            raise RuntimeError(f"a plan makes no {method} request")
        return await self._client.call(method, path, body, query, content_type)

    async def exec(self, *arguments: Any) -> ExecResult:
        return await self._client.exec(*arguments)

    async def forward(self, *arguments: Any) -> None:
        await self._client.forward(*arguments)


def absent(kind: Kind, key: Key) -> NotFound:
    return NotFound(404, f"{describe(kind, key)} not found", {"details": {"name": key[1]}})
