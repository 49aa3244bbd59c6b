"""What a test, or `dev`, puts in place of the programs in a pod."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from kubewright.client.streams import ExecResult

Answer = ExecResult | str | bytes | None
"""Text or bytes are the output of a command that succeeds."""
_NOT_FOUND = 127


@dataclass(frozen=True)
class Command:
    """One call of `ctx.exec`."""

    namespace: str
    pod: str
    container: str
    args: list[str]
    """The program, and its arguments."""
    stdin: bytes = b""
    uid: str = ""
    """The pod's. Another one means that the pod has been replaced."""


@dataclass(frozen=True)
class PodStandIn:
    """Answers `ctx.exec`, `ctx.logs` and `ctx.port_forward` for pods in which nothing runs."""

    exec: Callable[[Command], Answer | Awaitable[Answer]] | None = None
    logs: str | Mapping[str, str] = ""
    """The log of every container, or of each by name."""
    ports: Mapping[int, int] = field(default_factory=dict)
    """For each of the pod's ports, the port on 127.0.0.1 that it leads to."""


async def answer(stand_in: PodStandIn, command: Command) -> ExecResult:
    if stand_in.exec is None:
        advice = b"nothing runs in a simulated pod: give it a PodStandIn with exec="
        return ExecResult(stderr=advice, exit_code=_NOT_FOUND)
    given = stand_in.exec(command)
    if inspect.isawaitable(given):
        given = await given
    if isinstance(given, ExecResult):
        return given
    if isinstance(given, str):
        return ExecResult(given.encode())
    if not isinstance(given, bytes | None):
        raise TypeError(f"a PodStandIn answers with text, bytes or an ExecResult, not {given!r}")
    return ExecResult(given or b"")


def log_of(stand_in: PodStandIn, container: str, query: Mapping[str, str]) -> bytes:
    """Its lines have no times, so `sinceSeconds` leaves none out."""
    logs = stand_in.logs
    text = logs if isinstance(logs, str) else logs.get(container, "")
    lines = text.encode().splitlines(keepends=True)
    if "tailLines" in query:
        lines = lines[max(len(lines) - int(query["tailLines"]), 0) :]
    whole = b"".join(lines)
    return whole[: int(query.get("limitBytes", len(whole)))]


async def connect(stand_in: PodStandIn, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if port not in stand_in.ports:
        raise ConnectionRefusedError(f"nothing listens on port {port}: give the pod a PodStandIn with ports=")
    return await asyncio.open_connection("127.0.0.1", stand_in.ports[port])


async def copy(reader: asyncio.StreamReader, send: Callable[[bytes], Awaitable[None]]) -> None:
    """Until the reader ends, or either side breaks."""
    with suppress(ConnectionError):
        while data := await reader.read(32 * 1024):
            await send(data)
