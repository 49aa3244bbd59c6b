"""A stand-in for the pods' programs, for the simulated node. `kubewright dev` and the tests both run it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kubewright import ExecResult
from kubewright.testing import Command, PodStandIn, Stage

from controllers.db import scripts


@dataclass
class Server:
    """One pod and its volume."""

    volume: str = "empty"
    """What is on it: nothing, the data of a "primary", or that of a "standby"."""
    databases: set[str] = field(default_factory=set)
    running_in: str = ""
    """The uid of the pod in which PostgreSQL runs."""


class Postgres:
    def __init__(self) -> None:
        self.servers: dict[tuple[str, str], Server] = {}
        self.history: list[str] = []
        self.is_cut = False
        """Whether the replica cannot reach the primary."""
        self.pods = PodStandIn(exec=self._exec)

    def server(self, namespace: str, pod: str) -> Server:
        return self.servers.setdefault((namespace, pod), Server())

    def _exec(self, command: Command) -> str | ExecResult:
        server = self.server(command.namespace, command.pod)
        peer = self.server(command.namespace, command.pod[:-1] + ("1" if command.pod.endswith("0") else "0"))
        if server.running_in != command.uid:
            server.running_in = ""
        if command.args == scripts.ASK:
            return self._state(server, peer)
        text = command.stdin.decode()
        if command.args == scripts.ORDER:
            action = text.split()[0]
            server.volume = {"initialise": "primary", "copy": "standby"}.get(action, server.volume)
            if action == "copy":
                server.databases = set(peer.databases)
            server.running_in = command.uid
            self.history.append(f"{action} {command.pod}")
        elif not server.running_in:
            return ExecResult(stderr=b"psql: error: connection to server failed", exit_code=2)
        elif text == scripts.PROMOTE:
            server.volume = "primary"
            self.history.append(f"promote {command.pod}")
        else:
            names = command.args[-1].removeprefix("names=").split(",")
            server.databases.update(names)
            peer.databases.update(names)
        return ""

    def _state(self, server: Server, peer: Server) -> str:
        if not server.running_in:
            return "empty" if server.volume == "empty" else f"stopped-{server.volume}"
        if server.volume == "standby" and peer.volume == "primary" and peer.running_in and not self.is_cut:
            return "streaming"
        return server.volume


@contextmanager
def stand_in(stage: Stage) -> Iterator[None]:
    if stage.node:
        stage.node.stand_in("*", "*", Postgres().pods)
        stage.env["CHECK_SECONDS"] = "0.5"
    yield
