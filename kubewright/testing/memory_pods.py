"""The part of `MemoryApi` that is no store: what pods, and plain requests, answer."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from kubewright.client.api import POD
from kubewright.client.errors import ApiError
from kubewright.client.streams import ExecResult
from kubewright.local import pods
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key

OnRequest = Callable[[str, str, Any], Any]
"""Takes the method, the path and the body of a `ctx.request`, and gives the reply."""


class MemoryPods:
    """Answers from the test's stand-ins."""

    def __init__(self) -> None:
        self.objects: dict[tuple[Kind, Key], Json] = {}
        self.stand_ins: Mapping[str, pods.PodStandIn] = {}
        """By a glob over the names of pods. The first that matches counts."""
        self.on_request: OnRequest | None = None

    def _stand_in_for(self, pod: Key) -> pods.PodStandIn:
        matching = (each for pattern, each in self.stand_ins.items() if fnmatchcase(pod[1], pattern))
        return next(matching, pods.PodStandIn())

    async def logs(self, pod: Key, query: Mapping[str, str]) -> str:
        return pods.log_of(self._stand_in_for(pod), query["container"], query).decode(errors="replace")

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], stdin: bytes | None, limit: int
    ) -> ExecResult:
        asked = pods.Command(
            *pod, container, list(command), stdin or b"", self.objects[POD, pod]["metadata"]["uid"]
        )
        result = await pods.answer(self._stand_in_for(pod), asked)
        truncated = result.truncated or len(result.stdout) > limit
        return replace(
            result, stdout=result.stdout[:limit], stderr=result.stderr[-limit:], truncated=truncated
        )

    async def forward(
        self, pod: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        from_pod, to_pod = await pods.connect(self._stand_in_for(pod), port)

        async def pipe(source: asyncio.StreamReader, destination: asyncio.StreamWriter) -> None:
            async def send(chunk: bytes) -> None:
                destination.write(chunk)
                await destination.drain()

            await pods.copy(source, send)

        sending = asyncio.create_task(pipe(reader, to_pod))
        try:
            await pipe(from_pod, writer)
        finally:
            sending.cancel()
            to_pod.close()

    async def call(
        self, method: str, path: str, body: Any, query: Mapping[str, str], content_type: str
    ) -> Any:
        if self.on_request is None:
            raise ApiError(501, f"nothing answers {method} {path} in memory: pass on_request= to run_pass")
        return self.on_request(method, path, body)
