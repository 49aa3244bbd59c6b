"""Requests to the API server. Each has a time limit, and fails only with an ApiError."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, Self
from urllib.parse import quote

import aiohttp
import orjson

from kubewright.client import streams
from kubewright.client.api import POD
from kubewright.client.config import Config
from kubewright.client.connection import Connection, Headers
from kubewright.client.errors import ApiError, NotFound, from_status, is_absent
from kubewright.client.slots import WRITER, WriteSlots
from kubewright.client.spans import request_span
from kubewright.client.warnings import ServerWarnings
from kubewright.client.wire import loads
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, key_of

FIELD_MANAGER = "kubewright"
REQUEST_SECONDS = 65  # the server gives up after 60, with a better message
MAX_RETRIES = 10
_CLOSE_SECONDS = 1

_JSON = "application/json"
_ANYTHING = "application/json, */*"
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = _METADATA.format("List")
_BROKEN = (aiohttp.ClientError, orjson.JSONDecodeError)


def path_of(kind: Kind, namespace: str = "", name: str | None = None) -> str:
    """The URL path of a collection or an object. No name can reach another path."""
    if name in ("", ".", "..") or namespace in (".", ".."):
        raise ApiError(400, f"{name!r} in {namespace!r} cannot name a {kind.name}")
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{kind.root}{scope}/{kind.plural}" + (f"/{quote(name, safe='')}" if name else "")


def _json(body: bytes, content_type: str) -> Any:
    return loads(body)


def _text(body: bytes, content_type: str) -> str:
    return body.decode(errors="replace")


def _json_or_text(body: bytes, content_type: str) -> Any:
    return loads(body) if body and content_type == _JSON else _text(body, content_type)


def _event(line: bytes) -> Json:
    try:
        event: Json = loads(line)
    except orjson.JSONDecodeError as error:
        raise ApiError(0, f"a watch event is not JSON: {error}") from error
    if event["type"] == "ERROR":
        raise from_status(event["object"])
    return event


class Client:
    """One connection pool.

    A controller's write first waits for a slot. Then `before_write` may raise to stop it at the last moment.
    """

    def __init__(
        self,
        config: Config,
        before_write: Callable[[], None] = lambda: None,
        warnings: ServerWarnings | None = None,
    ) -> None:
        self.config = config
        self.before_write = before_write
        self._slots = WriteSlots()
        self._connection = Connection(config, warnings)

    async def __aenter__(self) -> Self:
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.__aexit__()

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        timeout: float = REQUEST_SECONDS,
        retries: int = MAX_RETRIES,
        collection: str = "",
        parse: Callable[[bytes, str], Any] = _json,
    ) -> Json:
        """Send a request, and send it again while the server says when to (`Retry-After`).

        `collection` is the path of the kind and namespace that a write goes to. `parse` takes the reply
        and its content type.
        """
        data = body if isinstance(body, bytes | None) else orjson.dumps(body)
        headers = [("Accept", accept), ("Content-Type", content_type)]
        resends = 0
        while True:
            try:
                async with self._slot(method, collection):
                    with request_span(self._connection.server, method, path, query, body, resends) as span:
                        all_headers = [*headers, *span.headers()]
                        async with asyncio.timeout(timeout):
                            response = await self._open(method, path, query, all_headers, data)
                            reply: Json = parse(await response.read(), response.content_type)
                        span.answered(response.status, reply)
                        return reply
            except _BROKEN as error:
                raise self._connection.broken(method, path, error) from error
            except TimeoutError:
                raise ApiError(0, f"{method} {path}: no answer in {timeout:g} s") from None
            except ApiError as error:
                is_repeatable = method == "GET" or not error.inconclusive
                if not (error.retry_after and resends < retries and is_repeatable):
                    raise
                resends += 1
                await asyncio.sleep(error.retry_after)

    def _slot(self, method: str, collection: str) -> AbstractAsyncContextManager[None]:
        controller = WRITER.get()
        if method == "GET" or controller is None:
            return nullcontext()
        return self._slots.slot(controller, collection)

    async def _open(
        self, method: str, path: str, query: Mapping[str, str] | None, headers: Headers, data: bytes | None
    ) -> aiohttp.ClientResponse:
        if method == "GET":
            return await self._connection.open(method, path, query, headers)
        return await self._connection.open(
            method, path, query, headers, data, before_sending=self.before_write
        )

    async def get(self, kind: Kind, key: Key) -> Json | None:
        """The object, or None if the server says that there is none. Any other 404 is raised."""
        try:
            return await self.request("GET", path_of(kind, *key))
        except NotFound as error:
            if is_absent(error):
                return None
            raise

    async def get_as_of(self, kind: Kind, key: Key, version: int) -> Json | None:
        """The object as it was at a past resourceVersion. After some minutes that is `Expired`."""
        query = {
            "fieldSelector": f"metadata.name={key[1]}",
            "resourceVersion": str(version),
            "resourceVersionMatch": "Exact",
        }
        page = await self.request("GET", path_of(kind, key[0]), query=query, accept=METADATA_LIST)
        return next(iter(page.get("items") or ()), None)

    async def pages(
        self,
        kind: Kind,
        namespace: str = "",
        selector: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
        limit: int = 500,
        retries: int = MAX_RETRIES,
    ) -> AsyncIterator[Json]:
        """The pages of one consistent, current list. With a limit of 0 there is one."""
        query = {"limit": str(limit), "labelSelector": selector}
        if fields:
            query["fieldSelector"] = fields
        accept = METADATA_LIST if metadata_only else _JSON
        while True:
            page = await self.request(
                "GET", path_of(kind, namespace), query=query, accept=accept, retries=retries
            )
            page["items"] = page.get("items") or []
            for item in page["items"]:
                item["apiVersion"], item["kind"] = kind.api_version, kind.name
            query["continue"] = page.setdefault("metadata", {}).get("continue")
            yield page
            if not query["continue"]:
                return

    async def list_all(
        self, kind: Kind, namespace: str = "", selector: str = "", fields: str = ""
    ) -> list[Json]:
        pages = self.pages(kind, namespace, selector, fields=fields)
        return [item async for page in pages for item in page["items"]]

    async def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], *, metadata_only: bool, silence: float
    ) -> AsyncGenerator[Iterator[Json]]:
        """Batches of events, the first one empty. Ends with the stream, or after `silence` seconds of it.

        Each event is parsed when it is taken, since a backlog of them would be several times its size.
        """
        query = {"watch": "true", "allowWatchBookmarks": "true", **query}
        headers = [("Accept", _METADATA.format("") if metadata_only else _JSON)]
        path, limits = path_of(kind, namespace), aiohttp.ClientTimeout(connect=silence, sock_read=silence)
        try:
            async with await self._connection.open("GET", path, query, headers, timeout=limits) as response:
                yield iter(())
                rest = b""
                with suppress(aiohttp.SocketTimeoutError):
                    while chunk := await response.content.readany():
                        *lines, rest = (rest + chunk).split(b"\n")
                        yield map(_event, filter(None, lines))
        except _BROKEN as error:
            raise self._connection.broken("GET", path, error) from error

    async def create(self, kind: Kind, body: Json, dry_run: bool = False) -> Json:
        path = path_of(kind, key_of(body)[0])
        query = {"dryRun": "All"} if dry_run else None
        return await self.request("POST", path, body, query=query, collection=path)

    async def replace(self, kind: Kind, body: Json, subresource: str = "", manager: str = "") -> Json:
        query = {"fieldManager": manager} if manager else None
        return await self._write("PUT", kind, key_of(body), body, subresource, query=query)

    async def apply(self, kind: Kind, body: Json) -> Json:
        options, content_type = f"?fieldManager={FIELD_MANAGER}&force=true", "application/apply-patch+yaml"
        return await self._write("PATCH", kind, key_of(body), body, options, content_type=content_type)

    async def patch(self, kind: Kind, key: Key, patch: Json | list[Json], subresource: str = "") -> Json:
        """A merge patch for a dict, a JSON Patch for a list."""
        content_type = f"application/{'merge' if isinstance(patch, dict) else 'json'}-patch+json"
        return await self._write("PATCH", kind, key, patch, subresource, content_type=content_type)

    async def delete(self, kind: Kind, key: Key, preconditions: Json, **options: Any) -> Json:
        body = {"preconditions": preconditions, "propagationPolicy": "Background", **options}
        return await self._write("DELETE", kind, key, body)

    async def evict(self, pod: Key, options: Json) -> Json:
        """A disruption budget's refusal is not tried again here, since it may last for hours."""
        metadata = {"namespace": pod[0], "name": pod[1]}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        return await self._write("POST", POD, pod, body, "/eviction", retries=0)

    async def _write(
        self, method: str, kind: Kind, key: Key, body: Any, suffix: str = "", **options: Any
    ) -> Json:
        path = path_of(kind, *key) + suffix
        return await self.request(method, path, body, collection=path_of(kind, key[0]), **options)

    async def discover(self, kind: Kind) -> Kind | None:
        """The kind with the plural and scope that the server gives it, if it is served."""
        try:
            resources = (await self.request("GET", kind.root))["resources"]
        except NotFound:
            return None
        for resource in resources:
            if resource["kind"] == kind.name and "/" not in resource["name"]:
                return Kind(kind.api_version, kind.name, resource["name"], resource["namespaced"])
        return None

    async def get_scale(self, kind: Kind, key: Key) -> Json:
        return await self.request("GET", path_of(kind, *key) + "/scale")

    async def logs(self, pod: Key, query: Mapping[str, str]) -> str:
        path = path_of(POD, *pod) + "/log"
        return str(await self.request("GET", path, query=query, accept=_ANYTHING, parse=_text))

    async def call(
        self, method: str, path: str, body: Any, query: Mapping[str, str], content_type: str
    ) -> Any:
        """An author's own request. A body of text or bytes is sent as it is."""
        return await self.request(
            method,
            quote(path, safe="/%:@,=+"),
            body.encode() if isinstance(body, str) else body,
            query=query,
            content_type=content_type,
            accept=_ANYTHING,
            parse=_json_or_text,
        )

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], stdin: bytes | None, limit: int
    ) -> streams.ExecResult:
        """It has no time limit of its own, and is never sent twice."""
        query = [("container", container), ("stdout", "true"), ("stderr", "true")]
        query += [("command", word) for word in command]
        if stdin is not None:
            query.append(("stdin", "true"))
        async with self._stream(path_of(POD, *pod) + "/exec", query, streams.EXEC_PROTOCOL) as socket:
            return await streams.run_command(socket, stdin, limit)

    async def forward(
        self, pod: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Join one connection to a pod's port, until it ends."""
        path = path_of(POD, *pod) + "/portforward"
        async with self._stream(path, [("ports", str(port))], streams.PORT_PROTOCOL) as socket:
            await streams.relay(socket, reader, writer)

    @asynccontextmanager
    async def _stream(
        self, path: str, query: list[tuple[str, str]], protocol: str
    ) -> AsyncIterator[streams.Socket]:
        with request_span(self._connection.server, "GET", path, dict(query)) as span:
            socket = await self._open_stream(path, query, protocol, span.headers())
            span.answered(101)
            try:
                yield socket
            finally:
                with suppress(TimeoutError):  # a peer that has stopped reading never answers the close
                    async with asyncio.timeout(_CLOSE_SECONDS):
                        await socket.close()

    async def _open_stream(
        self, path: str, query: list[tuple[str, str]], protocol: str, headers: Sequence[tuple[str, str]]
    ) -> streams.Socket:
        """A stream can change anything, so it is fenced like a write."""
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                return await self._connection.websocket(path, query, protocol, self.before_write, headers)
        except aiohttp.WSServerHandshakeError as refusal:
            raise await self._explain_refusal(path, query, refusal.status) from None
        except aiohttp.ClientError as error:
            raise self._connection.broken("GET", path, error) from error
        except TimeoutError:
            raise ApiError(0, f"GET {path}: no answer in {REQUEST_SECONDS} s") from None

    async def _explain_refusal(self, path: str, query: list[tuple[str, str]], code: int) -> ApiError:
        """aiohttp drops the body of a refusal. Without the upgrade, a request starts nothing and shows it."""
        try:
            await self.request("GET", path, query=dict(query), retries=0, parse=_text)
        except ApiError as error:
            if error.code == code and "Upgrade request required" not in str(error):
                return error
        return ApiError(code, f"GET {path}: a WebSocket was refused with HTTP {code}")
