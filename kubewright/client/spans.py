"""The spans of requests to the API server, as OpenTelemetry's conventions for HTTP clients have them.

Only a request that is made within a span gets one. So watches, their lists and the Lease have none.
"""

import re
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlencode

from yarl import URL

from kubewright.client.errors import ApiError
from kubewright.tracing import hooks
from kubewright.tracing.causes import DELETED, Target, Version

if TYPE_CHECKING:
    from kubewright.tracing.tracer import Tracer

_RESOURCE_PATH = re.compile(
    r"(?P<root>/api/[^/]+|/apis/[^/]+/[^/]+)"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?!/(?:status|finalize)$))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+)(?P<rest>/.*)?)?)?"
)


class RequestSpan:
    """Put this around one sending of a request. This base class records nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        pass

    def headers(self) -> Sequence[tuple[str, str]]:
        """What to send along, for the API server to continue the trace."""
        return ()

    def answered(self, code: int, reply: Any = None) -> None:
        """The server has accepted the request. A stream may still break afterwards."""


_UNTRACED = RequestSpan()


def request_span(
    server: URL, method: str, path: str, query: Mapping[str, str] | None, body: Any = None, resends: int = 0
) -> RequestSpan:
    if hooks.tracer is None or not hooks.tracer.is_in_span():
        return _UNTRACED
    return _Traced(hooks.tracer, server, method, path, query or {}, body, resends)


class _Traced(RequestSpan):
    """It also tells the tracer what a write has changed, for the links of the passes that it wakes."""

    def __init__(
        self,
        tracer: "Tracer",
        server: URL,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: Any,
        resends: int,
    ) -> None:
        self._tracer = tracer
        self._method = method
        self._body = body
        self._is_answered = False
        self._made: list[Version] = []
        self._route = route = _RESOURCE_PATH.fullmatch(path.partition("?")[0])
        self._is_write = method != "GET" and "dryRun" not in query
        self._is_eviction = route is not None and route["subresource"] == "eviction"
        attributes: dict[str, str | int] = {
            "http.request.method": method,
            "server.address": server.host or "",
            "server.port": server.port or 0,
            "url.full": _url(server, path, query),
        }
        name = method
        if route:
            attributes["url.template"] = template = _template(route)
            name = f"{method} {template}"
        if resends:
            attributes["http.request.resend_count"] = resends
        self._span = tracer.request_span(name, attributes)

    def __enter__(self) -> Self:
        self._span.__enter__()
        self._write = None
        writer = self._tracer.writer()
        if writer and self._is_write and self._route:
            self._write = self._tracer.causes.begin_write(writer, _target(self._route, self._body))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, Exception):
            self._show_failure(error)
        self._span.__exit__(kind, error, traceback)
        if self._write:
            self._tracer.causes.end_write(self._write, self._made)

    def headers(self) -> Sequence[tuple[str, str]]:
        return self._span.headers()

    def answered(self, code: int, reply: Any = None) -> None:
        self._is_answered = True
        self._span.set({"http.response.status_code": code})
        if self._write is None:
            return
        uid = _text(reply, "metadata", "uid")
        if uid:
            self._made.append(Version(uid, _text(reply, "metadata", "resourceVersion")))
        if self._is_eviction:
            self._made.append(Version(_text(self._body, "deleteOptions", "preconditions", "uid"), DELETED))
        elif _shows_removal(self._method, reply):
            self._made.append(Version(uid or _text(reply, "details", "uid"), DELETED))

    def _show_failure(self, error: Exception) -> None:
        """The error's text is left to the pass's span. Here it could hold the URL, with a command in it."""
        if self._is_answered or not isinstance(error, ApiError) or not error.code:
            self._span.fail(type(error).__name__)
            return
        code = error.code
        self._span.set({"http.response.status_code": code})
        is_absence = code == 404 and self._method in ("GET", "DELETE")
        is_awaiting_budget = code == 429 and self._is_eviction
        if not is_absence and not is_awaiting_budget:
            self._span.fail(str(code))


def _url(server: URL, path: str, query: Mapping[str, str]) -> str:
    """A command is left out whole, since it may hold a credential that no Secret has in that form."""
    url = str(server).rstrip("/") + path
    if "command" in query:
        query = {**query, "command": "REDACTED"}
    return f"{url}?{urlencode(query)}" if query else url


def _template(route: re.Match[str]) -> str:
    """Such as `/apis/apps/v1/namespaces/{namespace}/deployments/{name}/scale`."""
    template = route["root"]
    if route["namespace"]:
        template += "/namespaces/{namespace}"
    template += "/" + route["plural"]
    if route["name"]:
        template += "/{name}"
    if route["subresource"]:
        template += "/" + route["subresource"]
    if route["rest"]:
        template += "/{path}"
    return template


def _target(route: re.Match[str], body: Any) -> Target:
    name = unquote(route["name"] or "") or _text(body, "metadata", "name")
    return Target(route["plural"], unquote(route["namespace"] or ""), name)


def _shows_removal(method: str, reply: Any) -> bool:
    """Whether it is the write after which the object goes: its deletion, or its last finalizer's removal."""
    is_deleting = method == "DELETE" or bool(_field(reply, "metadata", "deletionTimestamp"))
    return is_deleting and not _field(reply, "metadata", "finalizers")


def _field(value: Any, *path: str) -> Any:
    """An author's own request may have any body, and get any reply."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any, *path: str) -> str:
    return str(_field(value, *path) or "")
