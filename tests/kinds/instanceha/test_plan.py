"""Plans for an InstanceHa, checked against what the manager then does."""

import pytest

from controllers.instanceha.keys import ROTATE
from kubewright import secret_data
from tests.kinds.instanceha.objects import INPUTS, instance_ha
from tests.kinds.plans import changes, restarts
from tests.support import placed, secret

pytestmark = [pytest.mark.long, pytest.mark.controllers("instanceha")]


def test_an_agent_from_creation_to_deletion(kube, manager):
    *_, fencing = [kube.create(each) for each in INPUTS]
    ha = placed(kube, instance_ha())
    plan = manager.assert_planned(ha)
    assert changes(plan) >= {
        "create Secret/ha-heartbeat-hmac",
        "create ConfigMap/instanceha-config",
        "create Deployment/ha",
    }

    plan = manager.assert_planned(ha, {"spec": {"disabled": "True"}})
    assert (changes(plan), restarts(plan)) == (
        {"update InstanceHa/ha", "update Deployment/ha"},
        {"Deployment/ha"},
    )

    plan = manager.assert_planned(
        fencing, secret("fencing-secret", {"fencing.yaml": "FencingConfig: {a: {}}"})
    )
    assert changes(plan) == {"update Secret/fencing-secret", "update Deployment/ha"}

    key = secret_data(kube.get("Secret", "ha-heartbeat-hmac"))["hmac-key"].decode()
    plan = manager.assert_planned(ha, {"metadata": {"annotations": {ROTATE: "now"}}})
    assert changes(plan) == {"update Secret/ha-heartbeat-hmac", "update Deployment/ha"}
    assert key not in str(plan)

    assert "delete ConfigMap/instanceha-config" in changes(manager.assert_planned(ha, delete=True))
