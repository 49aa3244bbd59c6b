"""Looks up the API server's address."""

import socket
from functools import partial

from aiohttp.abc import AbstractResolver, ResolveResult

from kubewright.threads import in_own_thread


class OwnResolver(AbstractResolver):
    """Uses the framework's threads. The event loop's are few, and an author's lookups can hang on all."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return await in_own_thread(partial(_look_up, host, port, family))

    async def close(self) -> None:
        pass


def _look_up(host: str, port: int, family: socket.AddressFamily) -> list[ResolveResult]:
    results = []
    found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
    for its_family, _, protocol, _, address in found:
        numeric = str(address[0])
        if len(address) == 4 and address[3]:  # a link-local IPv6 address, and its interface
            numeric += f"%{address[3]}"
        results.append(
            ResolveResult(
                hostname=host,
                host=numeric,
                port=port,
                family=its_family,
                proto=protocol,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
        )
    return results
