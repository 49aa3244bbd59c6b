"""Connections through a SOCKS5 proxy. Only a manager that uses one imports this."""

from typing import Any

import aiohttp
import aiohttp_socks
from aiohttp.connector import Connection

_FAILURES = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,
)


class SocksConnector(aiohttp_socks.ProxyConnector):
    """Fails as aiohttp's own connector does, with a `ClientError`."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        try:
            return await super().connect(*args, **kwargs)
        except _FAILURES as error:
            raise aiohttp.ClientConnectionError(str(error)) from error
