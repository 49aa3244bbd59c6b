"""The DNS provider's API. Both calls can be repeated safely."""

import aiohttp
from kubewright import Failure, Json, retry_after

from apis.settings import WebSettings


async def ensure(token: str, record_id: str, record: Json) -> None:
    if await _request("GET", token, record_id) != record:
        await _request("PUT", token, record_id, record)


async def remove(token: str, record_id: str) -> None:
    await _request("DELETE", token, record_id)


async def _request(method: str, token: str, record_id: str, body: Json | None = None) -> Json | None:
    url = f"{WebSettings.current().dns_api_url}/records/{record_id}"
    headers = {"Authorization": f"Bearer {token}"}
    timeout = aiohttp.ClientTimeout(total=10)
    try:
        async with aiohttp.request(method, url, json=body, headers=headers, timeout=timeout) as reply:
            if reply.status == 404 and method != "PUT":
                return None
            if not reply.ok:
                message = f"the DNS provider answered {reply.status} {reply.reason}"
                raise Failure(message, reason="ProviderRefused", retry_after=retry_after(reply.headers))
            return await reply.json() if method == "GET" else None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Failure("the DNS provider does not answer", reason="ProviderUnreachable") from error
