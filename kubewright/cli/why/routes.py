"""The two ways to a manager: its socket on this machine, or a port-forward to its pod."""

import asyncio
import errno
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Protocol

import aiohttp

from kubewright.cli.why.pods import missing_right
from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.manager.why.reception import WHY_PATH
from kubewright.model.objects import Key

_STALE_SECONDS = 60


class Route(Protocol):
    """As a string, it says where the manager is."""

    session: aiohttp.ClientSession
    """For the first question, which goes to `url()`."""

    async def url(self) -> str: ...

    async def port_to(self, port: int) -> int:
        """The port on this machine's loopback that leads to one on the manager's."""

    def failure(self, error: Exception) -> str:
        """What to tell the user of a request that got no answer. Empty if there is no manager there."""

    async def close(self) -> None: ...


class SocketRoute:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.session = aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(path)))

    async def url(self) -> str:
        return f"http://localhost{WHY_PATH}"

    async def port_to(self, port: int) -> int:
        return port

    def __str__(self) -> str:
        return f"process {self._path.name.partition('-')[0]} on this machine"

    def failure(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientConnectorError) and error.errno in (
            errno.ECONNREFUSED,
            errno.ENOENT,
        ):
            with suppress(OSError):  # its manager has gone, perhaps without tidying up
                if error.host == "localhost" and self._path.stat().st_mtime < time.time() - _STALE_SECONDS:
                    self._path.unlink()
            return ""
        return f"The manager in {self} did not answer: {str(error) or 'timed out'}."

    async def close(self) -> None:
        await self.session.close()


class PodRoute:
    """The API server and the kubelet carry each connection, so the pod's network is not involved."""

    def __init__(self, client: Client, pod: Key, health_port: int, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._client, self._pod, self._health_port = client, pod, health_port
        self._local_ports: dict[int, int] = {}
        self._refusal: ApiError | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()
        self._servers = AsyncExitStack()
        self.session = aiohttp.ClientSession()

    async def url(self) -> str:
        return f"http://127.0.0.1:{await self.port_to(self._health_port)}{WHY_PATH}"

    async def port_to(self, port: int) -> int:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = self._tasks.create_task(self._forward(port, reader, writer))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        async with self._opening:
            if port not in self._local_ports:
                server = await asyncio.start_server(accept, "127.0.0.1", 0)
                self._servers.callback(server.close)
                self._local_ports[port] = server.sockets[0].getsockname()[1]
        return self._local_ports[port]

    async def _forward(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._refusal = None
        try:
            await self._client.forward(self._pod, port, reader, writer)
        except ApiError as error:
            self._refusal = error
        finally:
            writer.close()

    def __str__(self) -> str:
        return f"pod {'/'.join(self._pod)}"

    def failure(self, error: Exception) -> str:
        if self._refusal and self._refusal.code == 403:
            return missing_right(self._pod[0])
        return f"The manager in {self} did not answer: {str(self._refusal or error) or 'timed out'}."

    async def close(self) -> None:
        await self.session.close()
        await self._servers.aclose()
        for task in self._connections:
            task.cancel()
