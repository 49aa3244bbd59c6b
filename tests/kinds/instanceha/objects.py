"""The objects that the controller's tests start from."""

from controllers.common.kinds import CONFIG_MAP
from kubewright import Kind
from tests.support import secret

INPUTS = [
    CONFIG_MAP.new("openstack-config", data={"clouds.yaml": "clouds: {}"}),
    secret("openstack-config-secret", {"secure.yaml": "clouds: {}"}),
    secret("fencing-secret", {"fencing.yaml": "FencingConfig: {}"}),
]


def instance_ha(name="ha", **spec):
    return Kind("instanceha.openstack.org/v1beta1", "InstanceHa").new(name, spec=spec)
