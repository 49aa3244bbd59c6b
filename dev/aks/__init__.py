"""A stand-in for Azure Resource Manager and its token endpoint, over HTTPS on loopback."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from dev.aks.server import Azure
from kubewright import Kind
from kubewright.testing import Stage


@contextmanager
def stand_in(stage: Stage) -> Iterator[None]:
    with Azure(stage.folder / "azure") as azure:
        stage.env["AKS_ENDPOINTS"] = json.dumps([azure.endpoints | {"environment": "Simulated"}])
        stage.env["AKS_POLL_SECONDS"] = "1"
        values = azure.credential("simulated") | {"azurecredentialConfig-environment": "Simulated"}
        stage.kube.within("default").apply(Kind("v1", "Secret").new("simulated-azure", stringData=values))
        yield
