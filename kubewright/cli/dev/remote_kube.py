"""The blocking client, for a cluster that a kubeconfig names."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import aiohttp

from kubewright.client.config import Config
from kubewright.client.connection import Connection
from kubewright.client.errors import ApiError
from kubewright.local.kube import Kube, Named
from kubewright.local.processes import Background
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Object

UNTIL_DONE = threading.TIMEOUT_MAX
"""A login at the terminal takes as long as it takes."""
_LIMITS = aiohttp.ClientTimeout(total=65, connect=15)


class RemoteKube(Kube):
    """Sends its requests as the manager does: through the kubeconfig's proxy, with its credentials.

    It writes under a field manager of its own, by which a later run knows what `dev` made.
    """

    def __init__(self, config: Config, field_manager: str) -> None:
        super().__init__(config.server, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "", config.namespace)
        self.field_manager = field_manager
        self._connection = Connection(config)

    @contextmanager
    def connected(self) -> Iterator[None]:
        self.background = Background("cluster")
        try:
            self.background.call(self._connection.__aenter__(), UNTIL_DONE)
            try:
                yield
            finally:
                self.background.call(self._connection.__aexit__())
        finally:
            self.background.close()

    def acting_as(self, token: str) -> Self:
        raise TypeError("on a named cluster, the client acts only as the kubeconfig's user")

    def _send(
        self, method: str, path: str, query: dict[str, str], headers: dict[str, str], data: bytes | None
    ) -> bytes:
        async def send() -> bytes:
            fields = [(name, value) for name, value in headers.items() if name != "User-Agent"]
            try:
                response = await self._connection.open(method, path, query, fields, data, _LIMITS)
                return await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise self._connection.broken(method, path, error) from None

        return self.background.call(send(), UNTIL_DONE)

    def kind(self, named: Named | Json) -> Kind:
        try:
            return super().kind(named)
        except AssertionError as error:  # it suits a test, but here the network may just be down
            raise ApiError(0, str(error)) from None

    def apply(self, obj: Object, **query: str) -> Json:
        return super().apply(obj, **{"fieldManager": self.field_manager} | query)

    def writers(self, obj: Json) -> set[str]:
        """The field managers of all but its status."""
        entries = obj["metadata"].get("managedFields", ())
        return {entry["manager"] for entry in entries if entry.get("subresource") != "status"}

    def other_writers(self, obj: Json) -> set[str]:
        return self.writers(obj) - {self.field_manager}

    def made(self, obj: Json, also: str = "") -> bool:
        """Whether `dev` wrote it, and nobody else has since. A label would outlast a `make deploy`."""
        return self.writers(obj) - {also} == {self.field_manager}

    def forget_kinds(self) -> None:
        self._kinds.clear()
