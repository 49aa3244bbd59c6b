"""The objects that the BGP tests start from."""

import json

from controllers.common.kinds import ATTACHMENT, POD
from controllers.network.announcements import FRR
from tests.kinds.network.objects import new

GROUP = "bgpconfiguration.openstack.org"
NETWORKS, STATUS = "k8s.v1.cni.cncf.io/networks", "k8s.v1.cni.cncf.io/network-status"
PRIMARY = {"name": "ovn-kubernetes", "interface": "eth0", "ips": ["192.168.56.59"]}
IPAM = {"type": "macvlan", "ipam": {"type": "whereabouts"}}


def bgp(target, **spec):
    return new("BGPConfiguration", "bgp", frrConfigurationNamespace=target, **spec)


def on(node):
    return {"matchLabels": {"kubernetes.io/hostname": node}}


def base(node="worker-0", selector=None, **router):
    allowed = {"mode": "filtered", "prefixes": ["11.11.11.11/32"]}
    preference = [{"localPref": 200, "prefixes": ["11.11.11.11/32"]}]
    neighbour = {"address": "10.10.10.10", "asn": 64999, "password": "shared-secret"}
    neighbour["toAdvertise"] = {"allowed": allowed, "withLocalPref": preference}
    routers = [
        {"asn": 64999, "id": "11.11.11.11", "prefixes": ["11.11.11.11/32"], "neighbors": [neighbour]} | router
    ]
    return FRR.new(f"base-{node}", spec={"nodeSelector": selector or on(node), "bgp": {"routers": routers}})


def attachment(name="internalapi", config=IPAM):
    return ATTACHMENT.new(name, spec={"config": json.dumps(config)})


def attached(*items, requested='[{"name": "internalapi"}]'):
    status = [{"name": name, "interface": "net1", "ips": ips} for name, *ips in items]
    return {NETWORKS: requested, STATUS: json.dumps([PRIMARY, *status])}


def internal(namespace, **keywords):
    return attached((f"{namespace}/internalapi", "172.17.0.40"), **keywords)


def pod(name="foo", node="worker-0", **metadata):
    spec = {
        "nodeName": node,
        "containers": [{"name": "c", "image": "none"}],
        "terminationGracePeriodSeconds": 0,
    }
    return POD.new(name, spec=spec, **metadata)


def prefixes_by_pod(announcements):
    found = {}
    for each in announcements:
        router = each["spec"]["bgp"]["routers"][0]
        found[each["metadata"]["labels"][f"{GROUP}/pod-name"]] = router.get("prefixes", [])
    return found
