"""Where `kubewright why` finds a manager."""

import os
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

import structlog
from aiohttp import web

log = structlog.get_logger()
WHY_PATH = "/why"
FORMAT = 1
"""Of the questions and answers. Fields may be added to it; any other change needs a new number."""
_LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1")


def socket_folder() -> Path:
    """Where the managers that this user runs on this machine listen. It is made if need be.

    It does not follow TMPDIR, which two terminals need not agree on. Whoever listens in it is given
    credentials, so it is an OSError if anybody else could.
    """
    folder = Path(f"/tmp/kubewright-{os.getuid()}.sockets")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder that only you can use")
    return folder


class Desk(Protocol):
    async def greet(self, request: web.BaseRequest) -> web.StreamResponse: ...

    async def close(self) -> None: ...


class Reception:
    """Takes the first question, and passes it to a desk that is opened for it."""

    def __init__(self, open_desk: Callable[[], Desk]) -> None:
        self._open_desk = open_desk
        self._desk: Desk | None = None

    async def handle_from_network(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.remote not in _LOOPBACK:
            return web.Response(status=403, text="use `kubewright why`\n")
        return await self._handle(request)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._desk = self._desk or self._open_desk()
        return await self._desk.greet(request)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """On a socket of its own. A manager that cannot have one, as with a read-only /tmp, does without."""
        runner, path = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=1), None
        await runner.setup()
        try:
            try:
                path = socket_folder() / f"{os.getpid()}-{os.urandom(4).hex()}.sock"
                await web.UnixSite(runner, path).start()
            except OSError as error:
                log.info("`kubewright why` can reach this manager only in a pod", error=str(error))
            yield
        finally:
            if path:
                with suppress(OSError):
                    path.unlink()
            await runner.cleanup()
            if self._desk:
                await self._desk.close()
