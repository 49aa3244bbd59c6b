import json
import os

import pytest

from controllers.common.kinds import CONFIG_MAP
from kubewright import Kind
from kubewright.manager.pki import issue
from kubewright.testing import eventually
from programs.instanceha.fleet import Stage
from tests.e2e.images.instanceha import OPENSTACK_CLIENT
from tests.e2e.node import ADDRESS
from tests.kinds.instanceha.cloud import Cloud
from tests.kinds.instanceha.devices import DEVICE_PASSWORD, redfish
from tests.kinds.instanceha.openstack import PASSWORD, openstack
from tests.support import secret


@pytest.mark.skipif("E2E_KUBECONFIG" in os.environ, reason="the stand-ins listen on our own node's address")
def test_the_agent_recovers_a_failed_host(cluster, kube, tmp_path):
    cloud, issued, powered = Cloud(down=[0]), issue(["metrics"]), []
    with openstack(cloud, ADDRESS) as files, redfish(tmp_path, ADDRESS) as (entry, power):
        cloud.around = lambda action: action and action[0] == "evacuate" and powered.append(power())
        kube.create(CONFIG_MAP.new("openstack-config", data={"clouds.yaml": files["clouds.yaml"]}))
        kube.create(secret("openstack-config-secret", {"secure.yaml": files["secure.yaml"]}))
        kube.create(secret("fencing-secret", {"fencing.yaml": json.dumps({"FencingConfig": {"c0": entry}})}))
        kube.create(secret("cert-instanceha-metrics", {"tls.crt": issued.certificate, "tls.key": issued.key}))
        spec = {"containerImage": cluster.image(OPENSTACK_CLIENT)}
        made = kube.create(Kind("instanceha.openstack.org/v1beta1", "InstanceHa").new("ha", spec=spec))
        kube.wait("InstanceHa", "ha", timeout=120)
        eventually(lambda: "RecoveryCompleted" in [event["reason"] for event in kube.events(made)], 90)
        assert (powered, power(), cloud.services["c0"].stage) == (["Off", "Off"], "On", Stage.COMPLETE)
    log = cluster.kubectl("logs", "-n", kube.namespace, "deployment/ha")
    assert "FencingSucceeded: [c0]" in log and PASSWORD not in log and DEVICE_PASSWORD not in log
