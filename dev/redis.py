"""Sentinels for the simulated node's Redis pods: each listens on its pod's loopback address."""

import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

from kubewright import ApiError
from kubewright.testing import Kube, Stage


class Sentinels:
    def __init__(self, kube: Kube) -> None:
        self.votes: dict[str, str | None] = {}
        """By pod: the pod that its Sentinel names, or None for silence. Others name the first of the set."""
        self._kube = kube
        self._servers: dict[str, socketserver.TCPServer] = {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._follow_pods, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        for server in self._servers.values():
            server.shutdown()
            server.server_close()

    def _follow_pods(self) -> None:
        while not self._stopped.wait(0.1):
            with suppress(ApiError, OSError):
                for pod in self._kube.list("Pod", "service=redis"):
                    address = pod["status"].get("podIP", "")
                    if address.startswith("127.") and address not in self._servers:
                        handler = partial(_Session, self, pod["metadata"]["name"])
                        self._servers[address] = server = _Server((address, 26379), handler)
                        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


class _Session(socketserver.StreamRequestHandler):
    def __init__(self, sentinels: Sentinels, pod: str, *arguments: object) -> None:
        self._sentinels, self._pod = sentinels, pod
        super().__init__(*arguments)  # type: ignore[arg-type]

    def handle(self) -> None:
        with suppress(OSError):
            while header := self.rfile.readline():
                words = [self.rfile.readline().strip().lower() for _ in range(2 * int(header[1:]))][1::2]
                if words != [b"sentinel", b"get-master-addr-by-name", b"redis"]:
                    self.wfile.write(b"-ERR unknown command\r\n")
                elif primary := self._sentinels.votes.get(self._pod, f"{self._pod.rpartition('-')[0]}-0"):
                    host = f"{primary}.simulated"
                    self.wfile.write(f"*2\r\n${len(host)}\r\n{host}\r\n$4\r\n6379\r\n".encode())


@contextmanager
def stand_in(stage: Stage) -> Iterator[None]:
    with Sentinels(stage.kube.within("")):
        yield
