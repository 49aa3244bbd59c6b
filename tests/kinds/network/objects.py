"""The objects that the network tests start from."""

from kubewright import Kind
from kubewright.testing import condition

API = "network.openstack.org/v1beta1"
IPAM = ("ipset", "reservation", "netconfig")


def new(kind, name, **spec):
    return Kind(API, kind).new(name, spec=spec)


def subnet(prefix="172.17.0", **fields):
    return {
        "name": "subnet1",
        "cidr": f"{prefix}.0/24",
        "vlan": 20,
        "gateway": f"{prefix}.1",
        "allocationRanges": [{"start": f"{prefix}.100", "end": f"{prefix}.200"}],
        "excludeAddresses": [f"{prefix}.201"],
    } | fields


def subnet6(**fields):
    ranges = [{"start": "fd00:1::", "end": "fd00:1::ffff:ffff:ffff:ffff"}]
    return {
        "name": "subnet1",
        "cidr": "fd00:1::/64",
        "gateway": "fd00:1::1",
        "allocationRanges": ranges,
    } | fields


def network(number, *subnets, **fields):
    return {
        "name": f"net-{number}",
        "dnsDomain": f"net-{number}.example.com",
        "mtu": 1400,
        "subnets": list(subnets) or [subnet(f"172.{16 + number}.0")],
    } | fields


def netconfig(*networks, name="config"):
    return new("NetConfig", name, networks=list(networks) or [network(1), network(2), network(3)])


def entry(number=1, **fields):
    return {"name": f"net-{number}", "subnetName": "subnet1"} | fields


def ipset(name, *entries, **spec):
    return new("IPSet", name, networks=list(entries) or [entry()], **spec)


def reservation(name, addresses):
    grants = {key: {"network": key, "subnet": "subnet1", "address": text} for key, text in addresses.items()}
    return new("Reservation", name, ipSetRef={}, reservation=grants)


def addresses(obj):
    return [item["address"] for item in obj["status"].get("reservations", ())]


def granted(kube, obj):
    """Create an IPSet, and give its addresses once it is Ready."""
    return addresses(kube.wait("IPSet", kube.create(obj)["metadata"]["name"]))


def state(obj, type="Ready"):
    found = condition(obj, type)
    return found.get("status"), found.get("reason"), found.get("severity")


def wait_message(kube, kind, name, text):
    return kube.wait(kind, name, lambda obj: text in condition(obj)["message"])


def replace(kube, kind, name, path, value):
    return kube.patch(kind, name, [{"op": "add", "path": f"/spec/{path}", "value": value}])
