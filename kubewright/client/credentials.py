"""Tokens and certificates that stay fresh.

The `kubernetes` package's loaders never refresh on a 401, read `tokenFile` once, and carry on
anonymously when a plugin fails. So they serve only the legacy `auth-provider` section.
"""

import asyncio
import base64
import os
import ssl
import tempfile
import time
from datetime import datetime
from pathlib import Path

import orjson

from kubewright.client.config import Config
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.threads import in_own_thread

REREAD_SECONDS = 60
PLUGIN_SECONDS = 60


class Credentials:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = asyncio.Lock()
        self._expires = 0.0
        self._plugin: Json = {}
        self._plugin_expires = 0.0
        self._material: tuple[bytes, bytes, bytes] | None = None
        self.headers: list[tuple[str, str]] = []
        # Connections are pooled by TLS context, so a new context also means new connections.
        self.tls: ssl.SSLContext | bool = True

    def rejected(self, headers: list[tuple[str, str]]) -> None:
        """The server answered 401 to these headers."""
        if headers is self.headers:
            self._expires = self._plugin_expires = 0

    async def refresh(self) -> None:
        if time.time() < self._expires:
            return
        async with self._lock:
            if time.time() < self._expires:
                return
            try:
                await self._load()
            except (OSError, ValueError, KeyError) as error:
                raise ApiError(401, f"cannot load credentials: {error}") from error

    async def _load(self) -> None:
        user, cluster = self._config.user, self._config.cluster
        expires = time.time() + REREAD_SECONDS
        if user.get("exec"):
            if time.time() >= self._plugin_expires:
                self._plugin = await _run_plugin(user["exec"], cluster)
                until = self._plugin.get("expirationTimestamp")
                self._plugin_expires = datetime.fromisoformat(until).timestamp() if until else float("inf")
            expires = min(expires, self._plugin_expires)
        material = (
            _material(cluster, "certificate-authority"),
            self._plugin.get("clientCertificateData", "").encode() or _material(user, "client-certificate"),
            self._plugin.get("clientKeyData", "").encode() or _material(user, "client-key"),
        )
        if material != self._material and self._config.server.startswith("https:"):
            self.tls = _tls_context(*material, verify=not cluster.get("insecure-skip-tls-verify"))
            self._material = material
        authorization = await in_own_thread(self._authorization)
        self.headers = _impersonation(user) + ([("Authorization", authorization)] if authorization else [])
        self._expires = expires

    def _authorization(self) -> str | None:
        user = self._config.user
        if user.get("auth-provider"):
            return _from_auth_provider(self._config)
        if user.get("tokenFile"):
            return f"Bearer {Path(user['tokenFile']).read_text().strip()}"
        if token := user.get("token") or self._plugin.get("token"):
            return f"Bearer {token}"
        if user.get("username"):
            return "Basic " + base64.b64encode(f"{user['username']}:{user['password']}".encode()).decode()
        return None


def _material(section: Json, key: str) -> bytes:
    if inline := section.get(f"{key}-data"):
        return base64.b64decode(inline)
    return Path(section[key]).read_bytes() if section.get(key) else b""


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """`ssl` takes a key only from a file, so it passes through one that only we can read."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(certificate + b"\n" + key)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        return
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + b"\n" + key)
        context.load_cert_chain(file.name)


def _tls_context(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority.decode() or None)
    # As in Go; many cluster CAs lack the extensions that strict mode demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        load_key_pair(context, certificate, key)
    return context


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{key.replace('/', '%2F')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


async def _run_plugin(plugin: Json, cluster: Json) -> Json:
    spec: Json = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        authority = base64.b64encode(_material(cluster, "certificate-authority")).decode()
        spec["cluster"] = {"server": cluster["server"], "certificate-authority-data": authority}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    process = await asyncio.create_subprocess_exec(
        plugin["command"],
        *plugin.get("args") or (),
        env=os.environ
        | {item["name"]: item["value"] for item in plugin.get("env") or ()}
        | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, complaint = await asyncio.wait_for(process.communicate(), PLUGIN_SECONDS)
    except TimeoutError:
        raise OSError(f"{plugin['command']} gave no answer in {PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise OSError(f"{plugin['command']} failed: {complaint.decode(errors='replace').strip()[-500:]}")
    status: Json = orjson.loads(output)["status"]
    return status


def _from_auth_provider(config: Config) -> str:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    loaded = Configuration()
    KubeConfigLoader(  # type: ignore[no-untyped-call]
        {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": config.cluster}],
            "users": [{"name": "it", "user": config.user}],
        }
    ).load_and_set(loaded)
    if "BearerToken" not in loaded.api_key:
        raise ValueError("auth-provider gave no token")
    return str(loaded.api_key["BearerToken"])
