"""What the API server stores, once the CRDs' defaults and the webhooks have had their say."""

from tests.in_memory import assert_accepted
from tests.kinds.network.dns import dnsmasq
from tests.kinds.network.objects import netconfig, network, new, replace, reservation, subnet, subnet6
from tests.support import fields, refusal


def test_a_namespace_has_one_netconfig_with_its_defaults(kube):
    plain = {key: value for key, value in network(2, name="Net-2").items() if key != "mtu"}
    stored = kube.create(netconfig(network(1), plain, network(3, serviceNetwork="ctlplane")))["spec"][
        "networks"
    ]
    assert [(each["serviceNetwork"], each["mtu"]) for each in stored] == [
        ("net-1", 1400),
        ("net-2", 1500),
        ("ctlplane", 1400),
    ]
    assert refusal(kube.create, netconfig(network(1, dnsDomain="bad"), name="second")).code == 403


def test_a_reservation_is_admitted_without_a_netconfig_or_an_ipset(kube):
    wanted = reservation("a", {"net-9": "anything"})
    assert kube.create(wanted)["spec"] == wanted["spec"]


def test_the_schema_takes_the_unusual_netconfigs_that_the_webhook_admits(kube):
    routes = [{"destination": "fd00::/8", "nexthop": "172.17.0.2"}]
    lenient = network(1, subnet(cidr="172.17.0.5/24", allocationRanges=[], routes=routes))
    isolated = {key: value for key, value in subnet("10.0.0").items() if key not in ("gateway", "vlan")}
    long_domain = network(3, subnet6(), dnsDomain=f"{'a' * 63}.com")
    assert_accepted(kube, [netconfig(lenient, network(2, isolated), long_domain)])


def test_admission_fills_in_the_image_and_one_local_option(kube, monkeypatch, namespace):
    monkeypatch.setenv("RELATED_IMAGE_INFRA_DNSMASQ_IMAGE_URL_DEFAULT", "example.com/dnsmasq:1")
    wanted = dnsmasq()
    wanted["metadata"]["annotations"] = {"openstack.org/reconcile-trigger": "now"}
    made = kube.create(wanted)
    assert made["spec"] == {
        "containerImage": "example.com/dnsmasq:1",
        "dnsDataLabelSelectorValue": "dnsdata",
        "options": [{"key": "local", "values": [f"/{namespace}.svc/"]}],
        "replicas": 1,
    }
    assert not made["metadata"].get("annotations")
    foreign = {"name": "t1", "namespace": "other"}
    assert fields(refusal(replace, kube, "DNSMasq", "dns", "topologyRef", foreign)) == [
        "spec.topologyRef.namespace"
    ]


def test_the_namespace_defaults_to_openshifts(kube):
    assert kube.create(new("BGPConfiguration", "bgp"))["spec"] == {
        "frrConfigurationNamespace": "openshift-frr-k8s"
    }
