"""How a request reaches the API server: its address, the proxy, TLS and credentials."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Self
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from kubewright.client.config import Config
from kubewright.client.credentials import Credentials
from kubewright.client.errors import ApiError, from_response
from kubewright.client.routes import route_to
from kubewright.client.warnings import ServerWarnings
from kubewright.metrics import Counter

Headers = list[tuple[str, str]]
NO_TIMEOUT = aiohttp.ClientTimeout()
_REQUESTS = Counter("rest_client_requests", "Requests to the API server.", ["code", "method", "host"])
_requests = cache(_REQUESTS.labels)


class Connection:
    """One pool of connections to one API server. A 401 is tried once more, with fresh credentials."""

    def __init__(self, config: Config, warnings: ServerWarnings | None = None) -> None:
        self._warnings = warnings
        self._credentials = Credentials(config)
        self.server = URL(config.server).with_user(None)
        self._route = route_to(config)

    async def __aenter__(self) -> Self:
        await self._credentials.log_in()
        self._session = aiohttp.ClientSession(
            connector=self._route.connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "kubewright", "Accept-Encoding": "identity"},
            timeout=NO_TIMEOUT,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        headers: Headers,
        data: bytes | None = None,
        timeout: aiohttp.ClientTimeout = NO_TIMEOUT,
        before_sending: Callable[[], None] = lambda: None,
    ) -> aiohttp.ClientResponse:
        """A successful response, for the caller to read and release. `before_sending` may raise."""
        url, credentials = self._url(path, urlencode(query) if query else ""), self._credentials
        tried = False
        while True:
            await credentials.refresh()
            before_sending()
            identity = credentials.headers
            response = await self._session.request(
                method,
                url,
                data=data,
                headers=identity + headers,
                ssl=credentials.tls,
                allow_redirects=False,
                timeout=timeout,
                **self._route.arguments(),
            )
            _requests(response.status, method, self.server.raw_authority).inc()
            if self._warnings:
                for header in response.headers.getall("Warning", ()):
                    self._warnings.note(header, f"{method} {path}")
            if response.status < 300:
                return response
            explanation = await response.read()
            if response.status != 401 or tried:
                raise from_response(response.status, response.headers, explanation)
            credentials.rejected(identity)
            tried = True

    async def websocket(
        self,
        path: str,
        query: Sequence[tuple[str, str]],
        protocol: str,
        before_sending: Callable[[], None],
        headers: Sequence[tuple[str, str]] = (),
    ) -> aiohttp.ClientWebSocketResponse:
        """An open WebSocket, for the caller to close. A refusal is a `WSServerHandshakeError`."""
        url, credentials = self._url(path, urlencode(query)), self._credentials
        tried = False
        while True:
            await credentials.refresh()
            before_sending()
            identity = credentials.headers
            try:
                socket = await self._session.ws_connect(
                    url,
                    protocols=[protocol],
                    headers=[*identity, *headers],
                    ssl=credentials.tls,
                    **self._route.arguments(),
                )
            except aiohttp.WSServerHandshakeError as refusal:
                _requests(refusal.status, "GET", self.server.raw_authority).inc()
                if refusal.status != 401 or tried:
                    raise
                credentials.rejected(identity)
                tried = True
            else:
                _requests(101, "GET", self.server.raw_authority).inc()
                return socket

    def broken(self, method: str, path: str, error: Exception) -> ApiError:
        """Count a request that got no answer, and give the error to raise for it."""
        _requests("<error>", method, self.server.raw_authority).inc()
        through = f" (through the proxy {self._route.proxy})" if self._route.proxy else ""
        return ApiError(0, f"{method} {path}: {str(error) or type(error).__name__}{through}")

    def _url(self, path: str, query_string: str) -> URL:
        server = self.server
        return URL.build(
            scheme=server.scheme,
            authority=server.raw_authority,
            path=server.raw_path.rstrip("/") + path,
            query_string=query_string,
            encoded=True,
        )
