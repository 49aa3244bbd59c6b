"""The objects that the DNS tests start from."""

from controllers.common.kinds import CONFIG_MAP, SERVICE
from kubewright import Kind
from tests.kinds.network.objects import new
from tests.support import pod_spec

BALANCED = {"service": {"spec": {"type": "LoadBalancer"}}}
OWN_PODS = {"service": "dnsmasq", "dnsmasq.openstack.org/name": "dns"}
FAILED = ("False", "Error", "Warning")


def dnsmasq(**spec):
    return new("DNSMasq", "dns", **spec)


def dnsdata(name="d", hostname="host1", **spec):
    return new("DNSData", name, hosts=[{"ip": "192.0.2.1", "hostnames": [hostname]}], **spec)


def hosts_file(name, text="192.0.2.1 host\n"):
    return CONFIG_MAP.new(name, labels={"dnsmasqhosts": "dnsdata"}, data={name: text})


def balancer(name, hostname):
    annotations = {"dnsmasq.network.openstack.org/hostname": hostname} if hostname else None
    return SERVICE.new(name, annotations=annotations, spec={"type": "LoadBalancer", "ports": [{"port": 80}]})


def topology(name):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    spec = {"topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"a": "b"}}}]}
    return Kind("topology.openstack.org/v1beta1", "Topology").new(name, spec=spec)


def volumes(servers):
    return [each["name"] for each in pod_spec(servers)["volumes"]]


def mounts(servers, containers="containers"):
    return [each["mountPath"] for each in pod_spec(servers)[containers][0]["volumeMounts"]]
