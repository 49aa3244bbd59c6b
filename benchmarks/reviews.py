"""Load for a validating webhook. It speaks bare HTTP, so as to take little of the CPU that it shares."""

import asyncio
import re
import ssl
import time

import orjson

from benchmarks.rig import ITEM, NAMESPACE, item
from kubewright.testing import LocalCluster


def _request() -> bytes:
    names = {"group": ITEM.group, "version": ITEM.version}
    review = {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "00000000-0000-0000-0000-000000000000",
            "kind": names | {"kind": ITEM.name},
            "resource": names | {"resource": ITEM.plural},
            "namespace": NAMESPACE,
            "name": "item-00000",
            "operation": "CREATE",
            "userInfo": {"username": "bench"},
            "object": item(0),
        },
    }
    body = orjson.dumps(review)
    head = "POST /validate-bench-kubewright-io-v1-item HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def send_reviews(
    cluster: LocalCluster, seconds: float, connections: int, pause: float = 0
) -> list[float]:
    """The time that each took."""
    tls = ssl.create_default_context(cafile=cluster.webhook_certificates / "ca.crt")
    request, deadline, times = _request(), time.perf_counter() + seconds, []

    async def send() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", cluster.webhook_port, ssl=tls)
        while (started := time.perf_counter()) < deadline:
            writer.write(request)
            length = re.findall(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[0]
            if not orjson.loads(await reader.readexactly(int(length)))["response"]["allowed"]:
                raise RuntimeError("a valid object was refused")
            times.append(time.perf_counter() - started)
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    await asyncio.gather(*(send() for _ in range(connections)))
    return times
