"""Sits between a manager and the API server, records each request, and injects faults."""

import asyncio
import contextlib
import re
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from kubewright.local.processes import Background, free_port

_PATH = re.compile(
    r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/(?P<namespace>[^/]+)(?=/))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>.+))?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_Socket = aiohttp.ClientWebSocketResponse | web.WebSocketResponse
_BOOKKEEPING = ("events", "leases", "tokenreviews", "subjectaccessreviews")


@dataclass(eq=False)
class Request:
    verb: str
    """get, list, watch, create, update, patch or delete. An exec or a port-forward is a get."""
    resource: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    status: int = 0
    query: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    token: str = field(default="", repr=False)
    at: float = field(default_factory=time.monotonic, repr=False)

    @property
    def is_write(self) -> bool:
        """Events, Leases and reviews do not count."""
        return self.verb in _VERBS.values() and self.resource not in _BOOKKEEPING

    def __str__(self) -> str:
        return f"{self.verb} {'/'.join(filter(None, (self.resource, self.name, self.subresource)))}"


Forward = Callable[[], Awaitable[web.StreamResponse]]
Interceptor = Callable[[Request, Forward], Awaitable[web.StreamResponse]]


@dataclass(eq=False)
class Fault:
    """Lasts until `clear`, the end of its `with` block, or its `times` are used up."""

    where: dict[str, Any]
    intercept: Interceptor | None = None
    lag: float = 0
    times: float = float("inf")
    hits: int = 0

    def matches(self, request: Request) -> bool:
        return self.hits < self.times and all(
            wanted(request) if key == "when" else getattr(request, key) == wanted
            for key, wanted in self.where.items()
        )

    def clear(self) -> None:
        self.times = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


def _status(code: int, message: str, reason: str = "") -> dict[str, Any]:
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "message": message,
        "reason": reason,
    }


class FaultProxy:
    """Keyword arguments narrow a fault to requests with those attributes, or that `when=` accepts."""

    def __init__(self, server: str, tls: ssl.SSLContext) -> None:
        self.requests: list[Request] = []
        self._server, self._tls = server, tls
        self._faults: list[Fault] = []
        self._watches: dict[Request, asyncio.Future[bytes]] = {}
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._background = Background("proxy")
        self._background.call(self._start())

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.is_write]

    def intercept(self, handler: Interceptor, *, times: float = float("inf"), **where: Any) -> Fault:
        """Have `await handler(request, forward)` give the response. It runs on the proxy's loop."""
        return self._add(Fault(where, handler, times=times))

    def fail(self, code: int, *, retry_after: int = 0, times: float = float("inf"), **where: Any) -> Fault:
        """Answer with this status, without asking the server. Watches that are open stay so."""

        async def refuse(request: Request, _: Forward) -> web.StreamResponse:
            headers = {"Retry-After": str(retry_after)} if retry_after else {}
            return web.json_response(
                _status(code, f"injected {code} for {request}"), status=code, headers=headers
            )

        return self.intercept(refuse, times=times, **where)

    def lose_reply(self, *, times: float = 1, **where: Any) -> Fault:
        """Let a write happen, then break the connection."""

        async def lose(_: Request, forward: Forward) -> web.StreamResponse:
            await forward()
            raise ConnectionResetError

        return self.intercept(lose, times=times, **{"is_write": True} | where)

    def delay_watches(self, seconds: float, **where: Any) -> Fault:
        return self._add(Fault(where, lag=seconds))

    def freeze_watches(self, *, open_now: bool = False, **where: Any) -> Fault:
        """Send nothing, with the socket open, until cleared. With `open_now`, later watches are spared."""
        frozen = set(self._watches)
        return self._add(Fault(where | ({"when": frozen.__contains__} if open_now else {}), lag=float("inf")))

    def drop_watches(self, **where: Any) -> None:
        """Break the open watches, losing what they had yet to deliver."""
        self._background.call(self._end_watches(Fault(where), b""))

    def expire_watches(self, **where: Any) -> None:
        """End the open watches with 410, losing what they had yet to deliver."""
        event = {"type": "ERROR", "object": _status(410, "too old resource version", "Expired")}
        self._background.call(self._end_watches(Fault(where), orjson.dumps(event) + b"\n"))

    def stop(self) -> None:
        self._background.call(self._stop())
        self._background.close()

    def _add(self, fault: Fault) -> Fault:
        self._faults = [fault, *(other for other in self._faults if other.hits < other.times)]
        return fault

    async def _start(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, ssl=self._tls)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._session.close()

    async def _end_watches(self, which: Fault, last: bytes) -> None:
        for request, ending in self._watches.items():
            if which.matches(request) and not ending.done():
                ending.set_result(last)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        match = _PATH.fullmatch(incoming.path)
        parts = match.groupdict("") if match else {}
        reading = "watch" if "watch" in incoming.query else "list" if match and not parts["name"] else "get"
        request = Request(
            _VERBS.get(incoming.method, reading),
            query=dict(incoming.query),
            body=await incoming.content.read(),
            token=incoming.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        vars(request).update(parts)
        self.requests.append(request)
        if request.verb == "watch":  # already now, so that one which is still opening can be ended too
            self._watches[request] = asyncio.get_running_loop().create_future()
        fault = next((each for each in self._faults if each.intercept and each.matches(request)), None)
        try:
            if fault and fault.intercept:
                fault.hits += 1
                response = await fault.intercept(request, lambda: self._forward(incoming, request))
            else:
                response = await self._forward(incoming, request)
        except (ConnectionError, aiohttp.ClientError):
            if incoming.transport:
                incoming.transport.abort()
            return web.Response(status=502)
        finally:
            self._watches.pop(request, None)
        request.status = response.status
        return response

    async def _forward(self, incoming: web.BaseRequest, request: Request) -> web.StreamResponse:
        headers = {
            key: value for key, value in incoming.headers.items() if key not in ("Host", "Content-Length")
        }
        url = URL(self._server + incoming.raw_path, encoded=True)
        if headers.get("Upgrade", "").lower() == "websocket":
            return await self._forward_stream(incoming, request, url)
        async with self._session.request(
            incoming.method, url, data=request.body or None, headers=headers
        ) as reply:
            request.status = reply.status
            kept = [
                (key, value)
                for key in ("Content-Type", "Retry-After", "Warning")
                for value in reply.headers.getall(key, ())
            ]
            if request.verb != "watch" or reply.status != 200:
                return web.Response(status=reply.status, body=await reply.read(), headers=kept)
            response = web.StreamResponse(headers=kept)
            await response.prepare(incoming)
            ending: asyncio.Future[Any] = self._watches[request]
            lines: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
            tasks = [
                asyncio.create_task(_read(reply, lines)),
                asyncio.create_task(self._deliver(request, lines, response)),
            ]
            try:
                await asyncio.wait([tasks[1], ending], return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
            if ending.done():
                if not ending.result():
                    raise ConnectionResetError
                await response.write(ending.result())
            return response

    async def _forward_stream(
        self, incoming: web.BaseRequest, request: Request, url: URL
    ) -> web.StreamResponse:
        """An exec or a port-forward."""
        protocols = incoming.headers.getall("Sec-WebSocket-Protocol")
        identity = {"Authorization": f"Bearer {request.token}"}
        try:
            server = await self._session.ws_connect(url, protocols=protocols, headers=identity)
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        client = web.WebSocketResponse(protocols=protocols)
        async with server:
            await client.prepare(incoming)
            request.status = client.status
            upwards = asyncio.create_task(_pass_on(client, server))
            try:
                await _pass_on(server, client)
            finally:
                upwards.cancel()
        return client

    async def _deliver(
        self, request: Request, lines: asyncio.Queue[tuple[float, bytes]], response: web.StreamResponse
    ) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                arrived, chunk = await lines.get()
                while any(
                    f.lag and f.matches(request) and time.monotonic() < arrived + f.lag for f in self._faults
                ):
                    await asyncio.sleep(0.01)
                if not chunk:
                    return
                await response.write(chunk)


async def _pass_on(source: _Socket, destination: _Socket) -> None:
    with contextlib.suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.BINARY:
                await destination.send_bytes(message.data)
    await destination.close()


async def _read(reply: aiohttp.ClientResponse, lines: asyncio.Queue[tuple[float, bytes]]) -> None:
    """Queue whole lines with their time of arrival, and then an empty one."""
    rest = b""
    with contextlib.suppress(aiohttp.ClientError):
        async for chunk in reply.content.iter_any():
            whole, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                lines.put_nowait((time.monotonic(), whole + newline))
    lines.put_nowait((time.monotonic(), b""))
