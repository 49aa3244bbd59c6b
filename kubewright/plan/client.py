"""The only connection that a plan has to the cluster."""

from collections.abc import Mapping
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.objects import Key
from kubewright.plan.redaction import without_echo


class DryRunClient(Client):
    """Every request other than a GET is a server-side dry run, whoever makes it. No stream is opened."""

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Json:
        if method != "GET":
            path, _, in_path = path.partition("?")
            query = {**dict(parse_qsl(in_path)), **(query or {}), "dryRun": "All"}
        if method == "DELETE":  # once a deletion has a body, the server ignores its query
            body = {**(body or {}), "dryRun": ["All"]}
        try:
            return await super().request(method, path, body, query=query, **options)
        except ApiError as error:
            error.args = (without_echo(str(error)),)
            raise

    async def evict(self, pod: Key, options: Json) -> Json:
        return await super().evict(pod, options | {"dryRun": ["All"]})

    async def exec(self, *_: Any) -> NoReturn:
        raise RuntimeError("a plan runs no command")

    async def forward(self, *_: Any) -> NoReturn:
        raise RuntimeError("a plan forwards no port")
