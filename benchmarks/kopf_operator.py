"""The workload as a kopf operator, tuned as its documentation advises for many objects.

Arguments: the metrics port, the webhook port, and the folder of the serving certificate.
"""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

import aiohttp
import kopf
import prometheus_client
import uvloop

ITEMS = ("bench.kubewright.io", "v1", "items")
HANDLED = prometheus_client.Counter("controller_runtime_reconcile", "Calls of the handler.")


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    metrics_port, webhook_port, folder = sys.argv[1:]
    settings.posting.enabled = False
    settings.queueing.worker_limit = 16
    settings.queueing.idle_timeout = 0.001  # or each worker idles for 5 s while other objects wait
    settings.watching.chunk_size = 500
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", port=int(webhook_port), certfile=f"{folder}/tls.crt", pkeyfile=f"{folder}/tls.key"
    )
    prometheus_client.start_http_server(int(metrics_port), "127.0.0.1")
    info = kopf.login_with_kubeconfig(settings=settings)
    assert info
    memo.api = aiohttp.ClientSession(
        info.server,
        connector=aiohttp.TCPConnector(ssl=info.as_ssl_context()),
        headers={"Authorization": f"Bearer {info.token}", "Content-Type": "application/apply-patch+yaml"},
        raise_for_status=True,
    )


@kopf.on.login()
async def login(settings: kopf.OperatorSettings, **_: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(settings=settings)


@kopf.on.resume(*ITEMS)
@kopf.on.create(*ITEMS)
@kopf.on.update(*ITEMS)
async def reconcile(body: kopf.Body, patch: kopf.Patch, memo: kopf.Memo, **_: Any) -> None:
    name, namespace, generation = (body.meta[key] for key in ("name", "namespace", "generation"))
    child = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": body.spec["settings"] | {"revision": str(body.spec["revision"])},
    }
    kopf.append_owner_reference(child, body)
    path = f"/api/v1/namespaces/{namespace}/configmaps/{name}?fieldManager=kopf&force=true"
    async with memo.api.patch(path, json=child) as response:
        await response.read()
    if body.status.get("observedGeneration") != generation:
        ready = {"type": "Ready", "status": "True", "reason": "Reconciled", "message": ""}
        ready["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        patch.status.update(observedGeneration=generation, conditions=[ready])
    HANDLED.inc()


@kopf.on.validate(*ITEMS, id="validate-bench-kubewright-io-v1-item")
async def validate(spec: kopf.Spec, **_: Any) -> None:
    if spec["revision"] < 0:
        raise kopf.AdmissionError("spec.revision must not be negative")


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    kopf.run(loop=uvloop.new_event_loop(), standalone=True, clusterwide=True)
