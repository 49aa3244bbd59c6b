"""Kubeconfig files, merged and read as kubectl does. Only the entries in use are checked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Required

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from kubewright.client import tls
from kubewright.client.addresses import is_loopback, parse_proxy, parse_server
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.text.yamlio import load_documents, read_text

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")


class _Context(TypedDict, total=False):
    cluster: str
    user: str
    namespace: str


class _Variable(TypedDict, total=False):
    name: Required[str]
    value: str


class _Exec(TypedDict, total=False):
    apiVersion: Required[Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]]
    command: Required[str]
    args: list[str]
    env: list[_Variable]
    installHint: str
    provideClusterInfo: bool
    interactiveMode: Literal["", "Never", "IfAvailable", "Always"]


_Cluster = TypedDict(
    "_Cluster",
    {
        "server": Required[str],
        "tls-server-name": str,
        "insecure-skip-tls-verify": bool,
        "certificate-authority": str,
        "certificate-authority-data": str,
        "proxy-url": str,
        "disable-compression": bool,
        "extensions": list[Json],
    },
    total=False,
)
_User = TypedDict(
    "_User",
    {
        "client-certificate": str,
        "client-certificate-data": str,
        "client-key": str,
        "client-key-data": str,
        "token": str,
        "tokenFile": str,
        "username": str,
        "password": str,
        "as": str,
        "as-uid": str,
        "as-groups": list[str],
        "as-user-extra": dict[str, list[str]],
        "auth-provider": Json,
        "exec": _Exec,
    },
    total=False,
)
_SHAPES: dict[str, Any] = {"context": _Context, "cluster": _Cluster, "user": _User}


@dataclass
class _Entry:
    """One item of `contexts`, `clusters` or `users`."""

    file: Path
    line: int
    section: str
    name: str
    content: Any

    def error(self, problem: object) -> InputError:
        return InputError(f"{self.file}:{self.line}: {self.section} {self.name!r}: {problem}")

    def fields(self) -> Json:
        """Its known fields, with paths made absolute."""
        try:
            fields: Json = TypeAdapter(_SHAPES[self.section]).validate_python(
                _without_nulls(self.content or {}), strict=True
            )
        except ValidationError as error:
            first = error.errors()[0]  # the whole message would show the value, which may be a secret
            location = ".".join(map(str, first["loc"])) or self.section
            raise self.error(f"{location}: {first['msg']}") from None
        folder = self.file.absolute().parent
        for key in _PATHS:
            if fields.get(key):
                fields[key] = str(folder / fields[key])
        if "exec" in fields and os.sep in fields["exec"]["command"]:
            fields["exec"]["command"] = str(folder / fields["exec"]["command"])
        return fields


def _without_nulls(value: Any) -> Any:
    """To Go, a null is a field that is not set. What an extension holds is not ours to change."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key == "extension" else _without_nulls(item)
        for key, item in value.items()
        if item is not None
    }


class _Merged:
    """Several files as one. The first to set `current-context`, or to have an entry of some name, wins."""

    def __init__(self, paths: list[Path]) -> None:
        self.files = ", ".join(map(str, paths))
        self.current = ""
        self.entries: dict[str, dict[str, _Entry]] = {section: {} for section in _SHAPES}
        existing = [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (it never raises)
        if not existing:
            raise InputError(f"{self.files}: no such kubeconfig; pass --kubeconfig, or try `kubewright dev`")
        for path in existing:
            self._add(path)

    def _add(self, path: Path) -> None:
        documents = load_documents(read_text(path), str(path), last_key_wins=True)
        for document in documents:
            if not isinstance(document.value, dict):
                if document is not documents[0]:
                    continue  # kubectl never looks at it
                raise InputError(f"{path}: not a kubeconfig: it has no clusters, users and contexts")
            self.current = self.current or str(document.value.get("current-context") or "")
            for section, known in self.entries.items():
                items = document.value.get(f"{section}s") or []
                if not (isinstance(items, list) and all(isinstance(item, dict | None) for item in items)):
                    raise InputError(
                        f"{path}:{document.line(f'{section}s')}: {section}s must be a list of entries, "
                        f"each with `name` and `{section}`"
                    )
                for index, item in enumerate(items):
                    if item:
                        name, line = str(item.get("name") or ""), document.line(f"{section}s", index)
                        known.setdefault(name, _Entry(path, line, section, name, item.get(section)))

    def find(self, section: str, name: str) -> _Entry:
        known = self.entries[section]
        if name not in known:
            others = f"; there is {', '.join(map(repr, known))}" if known else ""
            raise InputError(f"{self.files}: no {section} named {name!r}{others}")
        return known[name]


def read_context(paths: list[Path], name: str) -> tuple[Json, Json, str]:
    """The cluster, user and namespace of that context, or of the current one."""
    merged = _Merged(paths)
    name = name or merged.current
    if not name and "" not in merged.entries["context"]:
        raise InputError(f"{merged.files}: current-context is not set; pass --context")
    context = merged.find("context", name).fields()
    cluster = _cluster(merged.find("cluster", context.get("cluster", "")))
    user_name, user = context.get("user", ""), {}
    # Over plain HTTP kubectl needs no user, and so lets a context name one that does not exist.
    if user_name in merged.entries["user"] or (user_name and cluster["server"].startswith("https:")):
        user = _user(merged.find("user", user_name), cluster)
    return cluster, user, context.get("namespace") or "default"


def _cluster(entry: _Entry) -> Json:
    cluster = entry.fields()
    try:
        server = parse_server(cluster["server"])
        cluster["server"] = str(server)
        if cluster.get("proxy-url"):
            parse_proxy(cluster["proxy-url"], "proxy-url")
        if server.scheme == "https" and (authority := tls.material(cluster, "certificate-authority")):
            tls.client_context(authority, b"", b"")
    except ValueError as error:
        raise entry.error(error) from None
    return cluster


def _user(entry: _Entry, cluster: Json) -> Json:
    user, server = entry.fields(), parse_server(cluster["server"])
    if server.scheme == "http" and not is_loopback(server.host or ""):
        # No credential crosses a network in the clear.
        return {key: value for key, value in user.items() if key in _IMPERSONATION}
    try:
        if user.get("tokenFile") and not user.get("token"):
            tls.material(user, "tokenFile")
        if server.scheme == "https" and (certificate := tls.material(user, "client-certificate")):
            tls.client_context(b"", certificate, tls.material(user, "client-key"), verify=False)
    except ValueError as error:
        raise entry.error(error) from None
    return user
