"""The URLs of a server and of a proxy, and `NO_PROXY`, by Go's rules.

Python's own reading of `NO_PROXY` knows no CIDRs, and takes `.example.com` to cover `example.com`.
"""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def _parse(text: str, field: str, schemes: tuple[str, ...]) -> URL:
    """With no scheme it is plain HTTP. The error does not show the text, which may hold a password."""
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in schemes or not url.host:
        raise ValueError(f"{field}: must be a URL with a host, and one of the schemes {', '.join(schemes)}")
    return url


def parse_server(text: str) -> URL:
    return _parse(text, "server", ("https", "http")).with_query(None).with_fragment(None)


def parse_proxy(text: str, field: str) -> URL:
    return _parse(text, field, _PROXY_SCHEMES)


def _ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _ip(host)
    return address.is_loopback if address else host == "localhost"


def proxy_from_environment(server: URL) -> URL | None:
    """The proxy that `HTTPS_PROXY`, or `HTTP_PROXY` for plain HTTP, gives for that server."""
    name = f"{server.scheme.upper()}_PROXY"
    host, proxy = server.raw_host or "", _variable(name)
    if not proxy or is_loopback(host):
        return None
    exceptions = [entry.strip().lower() for entry in _variable("NO_PROXY").split(",")]
    if any(_covers(entry, host, str(server.port)) for entry in exceptions if entry):
        return None
    return parse_proxy(proxy, name)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, host: str, port: str) -> bool:
    """Whether one entry of `NO_PROXY` matches. One that cannot be read matches nothing."""
    if entry == "*":
        return True
    address = _ip(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and not _ip(entry):
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", port):
            return False
    if address:
        return address == _ip(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")
