"""What the webhook refuses and warns of, in memory."""

from kubewright.testing import admit
from tests.kinds.cloudflow.support import (
    application,
    streamlet,
)
from webhooks.cloudflow.cloudflowapplication import CloudflowApplicationWebhook


async def test_every_fault_is_named_at_once():
    ports = {"in": {"id": "a b", "cluster": "EU", "config": {}}}
    first = streamlet(replicas=-1, endpoint={"container_port": 2050}, port_mappings=ports)
    twin = streamlet(name="Ingress", secret_name="ok", image="")
    mount = {"name": "data", "path": "/data", "access_mode": "ReadWriteOnce"}
    app = application(first, twin, app_id="other", version="5b", library_version="2 0")
    app["spec"]["streamlets"][0]["descriptor"] = app["spec"]["streamlets"][0]["descriptor"] | {
        "volume_mounts": [mount]
    }
    refused = await admit(CloudflowApplicationWebhook, app)
    assert refused.code == 422
    assert [field.removeprefix("spec.") for field in refused.fields] == [
        *("app_id", "version", "library_version"),
        *("deployments[0].replicas", "deployments[0].endpoint.container_port"),
        *("deployments[0].port_mappings[in].id", "deployments[0].port_mappings[in].cluster"),
        *("deployments[1].image", "deployments[1].name"),
        "streamlets[0].descriptor.volume_mounts[0].access_mode",
        "streamlets[0].descriptor.volume_mounts[0].pvc_name",
    ]
