"""Exec and port-forward: numbered channels on a WebSocket. Each message starts with its channel's number."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import orjson

from kubewright.client.errors import ApiError, from_status

EXEC_PROTOCOL = "v5.channel.k8s.io"
"""The first that can close stdin. API servers speak it since Kubernetes 1.30."""
PORT_PROTOCOL = "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = b"\x00", b"\x01", b"\x02", b"\x03", b"\xff"
_DATA, _ERROR = b"\x00", b"\x01"
_CHUNK = 32 * 1024
_LINGER_SECONDS = 5

Socket = aiohttp.ClientWebSocketResponse


@dataclass(frozen=True)
class ExecResult:
    """How a command in a container ended."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit_code: int = 0
    truncated: bool = False
    """Whether `stdout` lacks its end, since it was over the limit. `stderr` loses its start instead."""

    @property
    def text(self) -> str:
        """`stdout` as UTF-8. It refuses to pass off a part of the output as the whole."""
        if self.truncated:
            raise ValueError(f"the command wrote more than {len(self.stdout)} bytes: pass a higher limit=")
        return self.stdout.decode(errors="replace")


async def run_command(socket: Socket, stdin: bytes | None, limit: int) -> ExecResult:
    """Feed the command and read its output at the same time, since it may block on either."""
    stdout, stderr, status, truncated = bytearray(), bytearray(), b"", False
    async with asyncio.TaskGroup() as tasks:
        feeding = tasks.create_task(_feed(socket, stdin))
        async for message in socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                break
            channel, data = message.data[:1], message.data[1:]
            if channel == _STDOUT:
                stdout += data
                truncated = truncated or len(stdout) > limit
                del stdout[limit:]
            elif channel == _STDERR:
                stderr += data
                del stderr[:-limit]
            elif channel == _STATUS:
                status += data
        feeding.cancel()
    return ExecResult(bytes(stdout), bytes(stderr), _exit_code(status), truncated)


async def _feed(socket: Socket, stdin: bytes | None) -> None:
    if stdin is None:
        return
    with suppress(ConnectionError, aiohttp.ClientError):  # a command may end without reading it all
        for start in range(0, len(stdin), _CHUNK):
            await socket.send_bytes(_STDIN + stdin[start : start + _CHUNK])
        await socket.send_bytes(_CLOSE + _STDIN)


def _exit_code(text: bytes) -> int:
    try:
        status = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise ApiError(0, "the connection broke before the command ended; it may still be running") from None
    if status.get("status") == "Success":
        return 0
    error = from_status(status)
    exit_code = error.cause("ExitCode")
    if exit_code is None:
        raise error
    return int(exit_code)


async def relay(socket: Socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Join a local connection to a pod's port, until either side has finished."""
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send_all(reader, socket))
        receiving = tasks.create_task(_receive_all(socket, writer))
        await asyncio.wait([sending, receiving], return_when=asyncio.FIRST_COMPLETED)
        # The protocol cannot close one direction, and a client that has said all may await an answer.
        await asyncio.wait([receiving], timeout=_LINGER_SECONDS)
        sending.cancel()
        receiving.cancel()
    if not receiving.cancelled() and receiving.result():
        raise ApiError(502, receiving.result())


async def _send_all(reader: asyncio.StreamReader, socket: Socket) -> None:
    with suppress(ConnectionError, aiohttp.ClientError):
        while data := await reader.read(_CHUNK):
            await socket.send_bytes(_DATA + data)


async def _receive_all(socket: Socket, writer: asyncio.StreamWriter) -> str:
    """Gives the node's complaint, if it has one."""
    opened = set()
    with suppress(ConnectionError):
        async for message in socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                break
            channel, data = message.data[:1], message.data[1:]
            if channel not in opened:  # each opens with the port's number
                opened.add(channel)
                data = data[2:]
            if channel == _ERROR and data:
                return str(data.decode(errors="replace"))
            if channel == _DATA:
                writer.write(data)
                await writer.drain()
    return ""
