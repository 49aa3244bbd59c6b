"""What the cache and the passes need of an API server."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Protocol

from kubewright.client.streams import ExecResult
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key

POD = Kind("v1", "Pod")


class Api(Protocol):
    """`Client` does this over HTTP, and `kubewright.testing` over a dict. A failure is an `ApiError`.

    Every object that comes back is the caller's to change. Only the `Executor` calls the writing methods.
    """

    async def get(self, kind: Kind, key: Key) -> Json | None: ...

    async def get_as_of(self, kind: Kind, key: Key, version: int) -> Json | None: ...

    def pages(
        self,
        kind: Kind,
        namespace: str = ...,
        selector: str = ...,
        *,
        fields: str = ...,
        metadata_only: bool = ...,
        limit: int = ...,
        retries: int = ...,
    ) -> AsyncIterator[Json]: ...

    async def list_all(
        self, kind: Kind, namespace: str = ..., selector: str = ..., fields: str = ...
    ) -> list[Json]: ...

    def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], *, metadata_only: bool, silence: float
    ) -> AsyncGenerator[Iterator[Json]]: ...

    async def discover(self, kind: Kind) -> Kind | None: ...

    async def create(self, kind: Kind, body: Json, dry_run: bool = ...) -> Json: ...

    async def apply(self, kind: Kind, body: Json) -> Json: ...

    async def patch(self, kind: Kind, key: Key, patch: Json | list[Json], subresource: str = ...) -> Json: ...

    async def replace(self, kind: Kind, body: Json, subresource: str, manager: str) -> Json: ...

    async def delete(self, kind: Kind, key: Key, preconditions: Json, **options: Any) -> Json: ...

    async def evict(self, pod: Key, options: Json) -> Json: ...

    async def get_scale(self, kind: Kind, key: Key) -> Json: ...

    async def logs(self, pod: Key, query: Mapping[str, str]) -> str: ...

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], stdin: bytes | None, limit: int
    ) -> ExecResult: ...

    async def forward(
        self, pod: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None: ...

    async def call(
        self, method: str, path: str, body: Any, query: Mapping[str, str], content_type: str
    ) -> Any: ...
