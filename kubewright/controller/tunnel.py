"""The local end of a port-forward."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubewright.client.api import POD
from kubewright.controller.effects import PortForward
from kubewright.controller.executor import Executor
from kubewright.controller.outcome import Failure, Waiting
from kubewright.guard import text_of
from kubewright.model.objects import describe


@asynccontextmanager
async def open_tunnel(executor: Executor, effect: PortForward) -> AsyncIterator[int]:
    """Listen on loopback, and forward each connection. None outlasts the block.

    A client sees only that its connection was closed. So if the block then fails, the reason is added.
    """
    connections: set[asyncio.Task[None]] = set()
    last_error: Exception | None = None
    connect = executor.port_forward(effect)

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal last_error
        last_error = None
        try:
            await connect(reader, writer)
        except Exception as error:
            last_error = error

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not server.is_serving():  # it came just as the block ended
            writer.close()
            return
        task = tasks.create_task(forward(reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)
        task.add_done_callback(lambda _: writer.close())

    raised: BaseException | None = None
    async with asyncio.TaskGroup() as tasks:
        server = await asyncio.start_server(accept, "127.0.0.1", 0)
        try:
            yield server.sockets[0].getsockname()[1]
        except BaseException as error:
            raised = error  # the group would wrap it, and the author's `except` would miss it
        server.close()
        for task in connections:
            task.cancel()
    if last_error and isinstance(raised, Exception) and not isinstance(raised, Failure | Waiting):
        where = f"port {effect.port} of {describe(POD, effect.pod)}"
        raise Failure(f"cannot reach {where}: {text_of(last_error)}", reason="PortForwardFailed") from raised
    if raised is not None:
        raise raised
