"""What the cache and the passes need of an API server."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from typing import Protocol

from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key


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
        metadata_only: bool = ...,
        limit: int = ...,
        retries: int = ...,
    ) -> AsyncIterator[Json]: ...

    async def list_all(self, kind: Kind, namespace: str = ..., selector: str = ...) -> list[Json]: ...

    def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], *, metadata_only: bool, silence: float
    ) -> AsyncGenerator[Iterator[Json]]: ...

    async def discover(self, kind: Kind) -> Kind | None: ...

    async def create(self, kind: Kind, body: Json) -> Json: ...

    async def apply(self, kind: Kind, body: Json) -> Json: ...

    async def patch(self, kind: Kind, key: Key, patch: Json) -> Json: ...

    async def replace(self, kind: Kind, body: Json, subresource: str, manager: str) -> Json: ...

    async def delete(self, kind: Kind, key: Key, preconditions: Json) -> Json: ...
