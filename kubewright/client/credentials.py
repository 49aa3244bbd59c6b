"""Tokens and certificates that stay fresh.

The `kubernetes` package's loaders never refresh on a 401, read `tokenFile` once, and carry on
anonymously when a plugin fails. So they serve only the legacy `auth-provider` section.
"""

import asyncio
import base64
import ssl
import time
from urllib.parse import quote

from yarl import URL

from kubewright.client.config import Config
from kubewright.client.errors import ApiError
from kubewright.client.exec_plugin import Credential, plugin_of
from kubewright.client.tls import client_context, material
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.threads import in_own_thread

REREAD_SECONDS = 60
_FINE_IN_A_HEADER_NAME = "!#$&'*+^`|"


class Credentials:
    """The headers and the TLS context for the next request. Files are read again each minute."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = asyncio.Lock()
        self._expires = 0.0
        self._plugin = plugin_of(config)
        self._from_plugin = Credential()
        self._material: tuple[bytes, bytes, bytes] | None = None
        self.headers: list[tuple[str, str]] = []
        # Connections are pooled by TLS context, so a new context also means new connections.
        self.tls: ssl.SSLContext | bool = True

    async def log_in(self) -> None:
        """Let a plugin ask its questions now, before any request's time runs. A failure ends the command."""
        if self._plugin and self._plugin.interactive:
            try:
                await self.refresh()
            except ApiError as error:
                raise InputError(str(error)) from None

    def rejected(self, headers: list[tuple[str, str]]) -> None:
        """The server answered 401 to these headers."""
        if headers is self.headers:
            self._expires = 0
            if self._plugin:
                self._plugin.rejected(self._from_plugin)

    async def refresh(self) -> None:
        if time.time() < self._expires:
            return
        async with self._lock:
            if time.time() < self._expires:
                return
            try:
                await self._load()
            except (OSError, ValueError) as error:
                raise ApiError(401, f"cannot load credentials: {error}") from error

    async def _load(self) -> None:
        if self._plugin:
            self._from_plugin = await self._plugin.credential()
        if self._config.server.startswith("https:"):
            self._load_tls()
        authorization = await in_own_thread(self._authorization)
        headers = _impersonation(self._config.user)
        if authorization:
            headers.append(("Authorization", authorization))
        for name, value in headers:
            if "\n" in value or "\r" in value:
                raise ValueError(f"the value for the {name} header has a line break in it")
        self.headers = headers
        self._expires = min(time.time() + REREAD_SECONDS, self._from_plugin.expires)

    def _load_tls(self) -> None:
        user, cluster = self._config.user, self._config.cluster
        current = (
            material(cluster, "certificate-authority"),
            self._from_plugin.certificate or material(user, "client-certificate"),
            self._from_plugin.key or material(user, "client-key"),
        )
        if current != self._material:
            self.tls = client_context(
                *current,
                verify=not cluster.get("insecure-skip-tls-verify"),
                server_name=cluster.get("tls-server-name", ""),
            )
            self._material = current

    def _authorization(self) -> str | None:
        user, server = self._config.user, URL(self._config.server)
        if server.user:
            return basic_authorization(server.user, server.password or "")
        if token := _token(user) or self._from_plugin.token:
            return f"Bearer {token.strip()}"
        if user.get("username"):
            return basic_authorization(user["username"], user.get("password", ""))
        if user.get("auth-provider"):
            return _from_auth_provider(self._config)
        return None


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _token(user: Json) -> str:
    """The one in `tokenFile`; `token` stands in while that file is missing or empty."""
    inline: str = user.get("token", "")
    try:
        from_file = material(user, "tokenFile").decode("utf-8-sig").strip()
    except ValueError:
        if inline:
            return inline
        raise
    if user.get("tokenFile") and not (from_file or inline):
        raise ValueError(f"tokenFile: {user['tokenFile']} is empty")
    return from_file or inline


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        name = f"Impersonate-Extra-{quote(key, safe=_FINE_IN_A_HEADER_NAME)}"
        headers += [(name, value) for value in values]
    return [(name, value) for name, value in headers if value]


def _from_auth_provider(config: Config) -> str:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    provider = config.user["auth-provider"]
    # With no authority named, the loader would not check the certificate of the identity provider.
    system = ssl.get_default_verify_paths()
    settings = provider.setdefault("config", {})
    settings.setdefault("idp-certificate-authority", system.cafile or system.openssl_cafile)
    loaded = Configuration()
    try:
        KubeConfigLoader(  # type: ignore[no-untyped-call]
            {
                "current-context": "it",
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                "clusters": [{"name": "it", "cluster": {"server": config.server}}],
                "users": [{"name": "it", "user": {"auth-provider": provider}}],
            }
        ).load_and_set(loaded)
    except Exception as error:
        raise ValueError(f"auth-provider {provider.get('name')}: {error}") from error
    if "BearerToken" not in loaded.api_key:
        raise ValueError(f"auth-provider {provider.get('name')} gave no token")
    return str(loaded.api_key["BearerToken"])
