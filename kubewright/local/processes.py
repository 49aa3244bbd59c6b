"""Child processes and background loops that cannot outlive us."""

import asyncio
import contextlib
import fcntl
import functools
import itertools
import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# The watcher's pipe closes when this process ends, however it does; it then kills the child's group.
_TETHER = 'exec 3<&0; { read -r _ <&3; kill -9 -$$; } & exec "$@" </dev/null 3<&-'
_PORTS = range(15000, 30000)
_handed_out: set[int] = set()


@functools.cache
def _port_claims() -> int:
    """A file in which each of this user's processes locks one byte for each port, until it ends."""
    path = Path(tempfile.gettempdir(), f"kubewright-ports-{os.getuid()}.lock")
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def free_port() -> int:
    """A free loopback port, which no other running test process is given.

    It is from below the range that outgoing connections draw on.
    """
    claims, start = _port_claims(), random.SystemRandom().randrange(len(_PORTS))
    for port in itertools.chain(_PORTS[start:], _PORTS[:start]):
        if port in _handed_out:
            continue
        with socket.socket() as probe, contextlib.suppress(OSError):
            # The claim comes first: a probe could get in the way of the port's owner.
            fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            _handed_out.add(port)
            return port
    raise OSError(f"no loopback port from {_PORTS[0]} to {_PORTS[-1]} is free")


class Process:
    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._popen = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def exit_code(self) -> int | None:
        return self._popen.poll()

    def tail(self, lines: int = 15) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def stop(self, grace: float = 0) -> int:
        """End it, with SIGTERM first if given a grace time, and return its exit code."""
        if grace:
            self.signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(grace)
        self._popen.kill()
        self._popen.communicate()
        return self._popen.returncode


class Background:
    """An event loop on a thread of its own, for synchronous callers."""

    def __init__(self, name: str) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with self._runner:
            self.loop.run_forever()

    def call(self, work: Coroutine[Any, Any, T], timeout: float = 60) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(timeout)

    def close(self) -> None:
        """Cancel whatever still runs, and end the thread."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join(30)
