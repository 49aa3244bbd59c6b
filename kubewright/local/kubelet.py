"""The simulated node's server, to which the API server passes exec, logs and port-forward."""

import asyncio
import ssl
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import orjson
from aiohttp import web

from kubewright.client.streams import PORT_PROTOCOL, ExecResult
from kubewright.client.tls import load_key_pair
from kubewright.local import pods, spdy
from kubewright.manager import pki
from kubewright.model.objects import Key

_UPGRADED = (
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    b"X-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n"
)


class _Incoming(asyncio.Protocol):
    """Takes a connection over from the HTTP server."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def data_received(self, data: bytes) -> None:
        self._reader.feed_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._reader.feed_eof()


class Kubelet:
    """Answers from each pod's `PodStandIn`. It starts no program, and reaches only the ports named there."""

    def __init__(self, stand_in_for: Callable[[Key], pods.PodStandIn], uid_of: Callable[[Key], str]) -> None:
        self._uid_of = uid_of
        self._stand_in_for = stand_in_for

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[int]:
        """Gives the port."""
        tls, issued = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pki.issue(["127.0.0.1"])
        load_key_pair(tls, issued.certificate, issued.key)
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.05)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        match request.path.split("/")[1:]:
            case ["containerLogs", namespace, pod, container]:
                log = pods.log_of(self._stand_in_for((namespace, pod)), container, request.query)
                return web.Response(body=log, content_type="text/plain")
            case ["exec", namespace, pod, container] if "SPDY" in request.headers.get("Upgrade", ""):
                return await self._exec(request, (namespace, pod), container)
            case ["portForward", namespace, pod] if "port" in request.query:
                return await self._forward(request, (namespace, pod))
        return web.Response(status=501, text="the simulated node cannot do this")

    async def _exec(self, request: web.BaseRequest, pod: Key, container: str) -> web.StreamResponse:
        transport, reader = request.transport, asyncio.StreamReader()
        assert transport
        http = transport.get_protocol()
        transport.set_protocol(_Incoming(reader))
        transport.write(_UPGRADED)
        session, query = spdy.Session(reader, transport), request.query
        uid = self._uid_of(pod)
        # The client opens the streams that it has asked for in this order, after the one for the status.
        names = ["status", *(name for name in ("input", "output", "error") if query.get(name) == "1")]
        with suppress(asyncio.IncompleteReadError, OSError):
            streams = dict(zip(names, await session.accept(len(names)), strict=True))
            stdin = await session.read_all(streams["input"]) if "input" in streams else b""
            result = await self._run(pods.Command(*pod, container, query.getall("command"), stdin, uid))
            outputs = {"output": result.stdout, "error": result.stderr, "status": _status(result.exit_code)}
            for name, content in outputs.items():
                if name in streams:
                    session.send_all(streams[name], content)
            await session.wait_closed()
        transport.abort()
        http.connection_lost(None)
        return web.Response()

    async def _run(self, command: pods.Command) -> ExecResult:
        try:
            return await pods.answer(self._stand_in_for((command.namespace, command.pod)), command)
        except Exception:
            return ExecResult(stderr=traceback.format_exc().encode(), exit_code=1)

    async def _forward(self, request: web.BaseRequest, pod: Key) -> web.StreamResponse:
        port = int(request.query["port"])
        socket = web.WebSocketResponse(protocols=[PORT_PROTOCOL])
        await socket.prepare(request)
        data, error = b"\x00", b"\x01"
        for channel in (data, error):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await pods.connect(self._stand_in_for(pod), port)
        except OSError as refusal:
            await socket.send_bytes(error + str(refusal).encode())
            return socket

        async def answer() -> None:
            await pods.copy(reader, lambda chunk: socket.send_bytes(data + chunk))
            await socket.close()

        answering = asyncio.create_task(answer())
        try:
            async for message in socket:
                writer.write(message.data[1:])
        finally:
            answering.cancel()
            writer.close()
        return socket


def _status(exit_code: int) -> bytes:
    if not exit_code:
        return orjson.dumps({"status": "Success"})
    causes = [{"reason": "ExitCode", "message": str(exit_code)}]
    return orjson.dumps({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}})
