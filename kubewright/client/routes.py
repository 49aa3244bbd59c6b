"""The way to the API server: straight there, or through an HTTP, HTTPS or SOCKS5 proxy."""

from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from kubewright.client.addresses import parse_proxy, proxy_from_environment
from kubewright.client.config import Config
from kubewright.client.credentials import basic_authorization
from kubewright.client.resolver import OwnResolver
from kubewright.model.base import Json
from kubewright.model.errors import InputError


@dataclass(frozen=True)
class Route:
    """The proxy's user and password are kept apart from its URL, which error messages show."""

    proxy: URL | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    def connector(self) -> aiohttp.TCPConnector:
        """It has no limit, since each watch holds a connection."""
        if self.proxy and self.proxy.scheme.startswith("socks"):
            from kubewright.client.socks import SocksConnector

            return SocksConnector(
                self.proxy.raw_host or "",
                self.proxy.port or 1080,
                username=self.user,
                password=self.password,
                rdns=True,
                limit=0,
            )
        return aiohttp.TCPConnector(limit=0, resolver=OwnResolver())

    def arguments(self) -> Json:
        """What aiohttp needs with each request."""
        if not self.proxy or self.proxy.scheme.startswith("socks"):
            return {}
        if self.user is None:
            return {"proxy": self.proxy}
        # aiohttp sends this to the proxy alone, as Proxy-Authorization.
        headers = {"Authorization": basic_authorization(self.user, self.password or "")}
        return {"proxy": self.proxy, "proxy_headers": headers}


def route_to(config: Config) -> Route:
    """`proxy-url` outranks the environment. A pod needs no proxy to reach its own cluster."""
    proxy = None
    try:
        if config.cluster.get("proxy-url"):
            proxy = parse_proxy(config.cluster["proxy-url"], "proxy-url")
        elif not config.in_pod:
            proxy = proxy_from_environment(URL(config.server))
    except ValueError as error:
        raise InputError(str(error)) from None
    return Route(proxy.origin(), proxy.user, proxy.password) if proxy else Route()
