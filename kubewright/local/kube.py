"""A blocking client for tests. It shares no transport with the manager's, and works in dicts."""

import builtins
import copy
import json
import re
import ssl
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import urlencode

import urllib3

from kubewright.client.client import path_of
from kubewright.client.errors import ApiError, NotFound, from_response
from kubewright.local.waiting import WITNESSES, eventually
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, KindLike, Object, describe, kind_of, to_json
from kubewright.text import yamlio

Named = KindLike | str
"""A model, a Kind, or a name such as `Deployment` or `Deployment.apps`."""
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def condition(obj: Json, type: str = "Ready") -> Json:
    """The object's condition of that type; empty if it has none."""
    conditions = (obj.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == type), {})


def is_ready(obj: Json) -> bool:
    """Whether Ready is True for the present generation."""
    ready, generation = condition(obj), obj["metadata"].get("generation")
    observed = ready.get("observedGeneration") or (obj.get("status") or {}).get(
        "observedGeneration", generation
    )
    return ready.get("status") == "True" and observed == generation


class Kube:
    """Fails with ApiError. Writes are made as the field manager `test`, unless told otherwise."""

    def __init__(self, server: str, tls: ssl.SSLContext, token: str, namespace: str = "default") -> None:
        self.namespace = namespace
        self.warnings: builtins.list[str] = []
        """Those of the last request."""
        self.last_errors: builtins.list[Callable[[Kind, Key], builtins.list[str]]] = []
        self._server, self._token = server, token
        self._pool = urllib3.PoolManager(ssl_context=tls, maxsize=16, retries=False, timeout=60)
        self._kinds: dict[str, Kind] = {}

    def within(self, namespace: str) -> Self:
        """The same client, for another namespace; "" is all of them."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def acting_as(self, token: str) -> Self:
        other = copy.copy(self)
        other._token = token
        return other

    def request(self, method: str, path: str, body: Any = None, *, media: str = "", **query: str) -> Json:
        headers = {
            "Accept" if method == "GET" else "Content-Type": media or "application/json",
            "User-Agent": "test",
        }
        data = self._send(method, path, query, headers, None if body is None else json.dumps(body).encode())
        reply: Json = json.loads(data) if data[:1] == b"{" else {"text": data.decode()}
        return reply

    def _send(
        self, method: str, path: str, query: dict[str, str], headers: dict[str, str], data: bytes | None
    ) -> bytes:
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        url = f"{self._server}{path}?{urlencode(query)}"
        try:
            response = self._pool.request(method, url, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, str(error)) from None
        texts = [re.sub(r'^299 - "|"$', "", text) for text in response.headers.getlist("Warning")]
        self.warnings = [text.replace('\\"', '"') for text in texts]
        if response.status >= 300:
            raise from_response(response.status, response.headers, response.data)
        return response.data

    def kind(self, named: Named | Json) -> Kind:
        """The kind, with the plural and scope that the server gives it."""
        name = named if isinstance(named, str) else f"{kind_of(named).name}.{kind_of(named).api_version}"
        return self._kinds.get(name) or eventually(
            lambda: self._discover().get(name), 10, f"kind {name} is served"
        )

    def serves(self, named: KindLike | Json) -> bool:
        name = f"{kind_of(named).name}.{kind_of(named).api_version}"
        return name in self._kinds or name in self._discover()

    def _discover(self) -> dict[str, Kind]:
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, media=_DISCOVERY)["items"]:
                name = group["metadata"].get("name", "")
                for version in group.get("versions", ()):
                    api_version = f"{name}/{version['version']}".lstrip("/")
                    for found in version.get("resources", ()):
                        if not found.get("responseKind"):
                            continue  # an aggregated API may have subresources with no parent
                        title, scoped = found["responseKind"]["kind"], found["scope"] == "Namespaced"
                        kind = Kind(api_version, title, found["resource"], scoped)
                        for alias in (title, f"{title}.{name}", f"{title}.{api_version}"):
                            self._kinds.setdefault(alias, kind)
        return self._kinds

    def _path(self, named: Named | Json, name: str | None = None, namespace: str | None = None) -> str:
        kind = self.kind(named)
        return path_of(kind, (namespace or self.namespace) if kind.namespaced else "", name)

    def _body(self, obj: Object) -> Json:
        kind = kind_of(obj)
        return (
            obj
            if isinstance(obj, dict)
            else to_json(obj) | {"apiVersion": kind.api_version, "kind": kind.name}
        )

    def create(self, obj: Object, **query: str) -> Json:
        body = self._body(obj)
        return self.request("POST", self._path(body, None, body["metadata"].get("namespace")), body, **query)

    def apply(self, obj: Object, **query: str) -> Json:
        body = self._body(obj)
        path = self._path(body, body["metadata"]["name"], body["metadata"].get("namespace"))
        query = {"fieldManager": "test", "force": "true"} | query
        return self.request("PATCH", path, body, media="application/apply-patch+yaml", **query)

    def replace(self, obj: Json, **query: str) -> Json:
        path = self._path(obj, obj["metadata"]["name"], obj["metadata"].get("namespace"))
        return self.request("PUT", path, obj, **query)

    def get(self, kind: Named, name: str) -> Json:
        if (witnesses := WITNESSES.get()) is not None:
            witnesses[self.kind(kind), self.namespace, name] = lambda: self.describe(kind, name)
        return self.request("GET", self._path(kind, name))

    def find(self, kind: Named, name: str) -> Json | None:
        try:
            return self.get(kind, name)
        except NotFound:
            return None

    def list(self, kind: Named, labels: str = "") -> builtins.list[Json]:
        known = self.kind(kind)
        return self.list_if_served(known, self.namespace if known.namespaced else "", labels)

    def list_if_served(self, kind: Kind, namespace: str = "", labels: str = "") -> builtins.list[Json]:
        try:
            items = self.request("GET", path_of(kind, namespace), labelSelector=labels)["items"] or ()
        except NotFound:
            return []
        return [item | {"apiVersion": kind.api_version, "kind": kind.name} for item in items]

    def patch(
        self, kind: Named, name: str, patch: Json | builtins.list[Json], *, status: bool = False, **query: str
    ) -> Json:
        """A merge patch for a dict, a JSON Patch for a list; with `status`, on that subresource."""
        media = f"application/{'merge' if isinstance(patch, dict) else 'json'}-patch+json"
        path = self._path(kind, name)
        if status:
            path += "/status"
        return self.request("PATCH", path, patch, media=media, **query)

    def delete(self, kind: Named, name: str, *, wait: bool = False, **options: Any) -> None:
        uid = self.get(kind, name)["metadata"]["uid"]
        self.request("DELETE", self._path(kind, name), {"propagationPolicy": "Background", **options})
        if wait:
            gone = lambda: (self.find(kind, name) or {}).get("metadata", {}).get("uid") != uid  # noqa: E731
            eventually(gone, what=f"{name} is gone")

    def wait(
        self, kind: Named, name: str, until: Callable[[Json], Any] = is_ready, timeout: float = 30
    ) -> Json:
        """The object, once it exists and `until` holds for it: by default, once it is Ready."""
        __tracebackhide__ = True
        what = f"{getattr(until, '__name__', 'the check')} on {name}"
        return eventually(lambda: obj if until(obj := self.get(kind, name)) else None, timeout, what)

    def wait_exists(self, kind: Named, name: str) -> Json:
        __tracebackhide__ = True
        return eventually(lambda: self.get(kind, name), what=f"{name} exists")

    def wait_gone(self, kind: Named, name: str) -> None:
        __tracebackhide__ = True
        eventually(lambda: not self.find(kind, name), what=f"{name} is gone")

    def events(self, obj: Json) -> builtins.list[Json]:
        path = self._path("Event", None, obj["metadata"].get("namespace", "default"))
        return builtins.list(
            self.request("GET", path, fieldSelector=f"involvedObject.uid={obj['metadata']['uid']}")["items"]
        )

    def describe(self, kind: Named, name: str) -> str:
        """The object, its Events and its last reconcile's error, for a failure message."""
        known = self.kind(kind)
        key = self.namespace if known.namespaced else "", name
        try:
            obj = self.request("GET", self._path(kind, name))
            events = [f"event: {e['type']} {e['reason']}: {e.get('message')}" for e in self.events(obj)]
        except ApiError as error:
            return f"--- {describe(known, key)}: {error}"
        obj["metadata"].pop("managedFields", None)
        if known.name == "Secret":
            obj["data"] = dict.fromkeys(obj.get("data", ()), "[redacted]")
        errors = [f"last reconcile: {error}" for source in self.last_errors for error in source(known, key)]
        return "\n".join([f"--- {describe(known, key)}", yamlio.dump(obj).rstrip(), *events, *errors])
