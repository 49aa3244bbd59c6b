"""The DNS provider's API. Both calls can be repeated safely. In a plan they only read."""

import aiohttp
from kubewright import Context, Failure, Json, retry_after

from apis.settings import WebSettings


async def ensure(ctx: Context, token: str, record_id: str, record: Json) -> None:
    present = await _request(ctx, "GET", token, record_id)
    if present != record:
        what = f"the DNS record {record_id}: {record['host']} -> {record['target']}, TTL {record['ttl']}"
        ctx.would("update" if present else "create", what)
        await _request(ctx, "PUT", token, record_id, record)


async def remove(ctx: Context, token: str, record_id: str) -> None:
    ctx.would("delete", f"the DNS record {record_id}")
    await _request(ctx, "DELETE", token, record_id)


async def _request(
    ctx: Context, method: str, token: str, record_id: str, body: Json | None = None
) -> Json | None:
    if ctx.dry_run and method != "GET":  # every call passes here, so none can write in a plan
        return None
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
