import pytest

from kubewright.testing import eventually
from tests.kinds.network.objects import (
    entry,
    ipset,
    netconfig,
    network,
    replace,
    reservation,
    subnet,
    subnet6,
)
from tests.support import fields, refusal

N, S = "spec.networks[0]", "spec.networks[0].subnets[0]"


def faults(kube, obj):
    return fields(refusal(kube.create, obj))


def span(start, end):
    return {"allocationRanges": [{"start": start, "end": end}]}


def route(nexthop, destination="10.0.0.0/8"):
    return {"routes": [{"destination": destination, "nexthop": nexthop}]}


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


def test_each_fault_in_a_subnet_is_named_by_its_path(kube):
    ends = ["allocationRanges[0].start", "allocationRanges[0].end"]
    for broken, paths in [
        (subnet(gateway="172.17.1.1"), ["gateway"]),
        (subnet(gateway=""), ["gateway"]),
        (subnet(gateway="172.17.0.01"), ["gateway"]),
        (subnet(excludeAddresses=["fd00::1"]), ["excludeAddresses[0]"] * 2),
        (subnet(**route("172.17.0.x")), ["routes[0].nexthop"]),
        (subnet(**route("nonsense", "10.0.0.0"), dnsDomain="bad"), ["routes[0].destination"]),
        (subnet6(gateway="fd00:2::1"), ["gateway"]),
        (subnet6(gateway="fd00:1::1%eth0"), ["gateway"]),
        (subnet6(excludeAddresses=["172.17.0.1"]), ["excludeAddresses[0]"] * 2),
        (subnet6(**route("fd00:1::x")), ["routes[0].nexthop"]),
        (subnet(**span("172.17.0.200", "172.17.0.100")), ends),
        (subnet(**span("172.17.0.100", "172.17.0.100")), ends),
        (subnet(**span("172.17.0.100", "172.17.1.100")), ends[1:]),
        (subnet(**span("first", "172.17.1.100")), ends[:1]),
        (subnet(**span("fd00::1", "fd00::2")), ["allocationRanges[0]", *ends]),
        (subnet(cidr="172.17.0.0.0/24", gateway="nonsense"), ["cidr"]),
        (subnet(cidr="172.17.0.0/255.255.255.0"), ["cidr"]),
        (subnet(dnsDomain="single"), ["dnsDomain.dnsDomain"]),
    ]:
        assert faults(kube, netconfig(network(1, broken))) == [f"{S}.{path}" for path in paths], broken
    lenient = subnet(cidr="172.17.0.5/24", allocationRanges=[], **route("172.17.0.2", "fd00::/8"))
    kube.create(netconfig(network(1, lenient)))


def test_names_domains_and_cidrs_are_unique(kube):
    second, domain = "spec.networks[1]", {"dnsDomain": "a.example.com"}
    for networks, path in [
        ([network(1), network(2, name="net-1")], f"{second}.name"),
        ([network(1), network(2, name="Net-1")], f"{second}.name"),
        ([network(1, **domain), network(2, **domain)], f"{second}.dnsDomain"),
        ([network(1), network(2, subnet(vlan=21))], f"{second}.subnets[0].name"),
        ([network(1, subnet(), subnet("10.0.0"))], f"{N}.subnets[1].name"),
        ([network(1, subnet(), subnet("10.0.0", name="Subnet1"))], f"{N}.subnets[1].name"),
        ([network(1, subnet(**domain), subnet("10.0.0", name="s2", **domain))], f"{N}.subnets[1].dnsDomain"),
    ]:
        assert faults(kube, netconfig(*networks)) == [path], networks
    assert f"{second}.subnets[0].cidr" in str(
        refusal(kube.create, netconfig(network(1), network(2, subnet())))
    )
    kube.create(netconfig(network(1, subnet(**domain)), network(2, subnet("10.0.0", **domain))))
    assert not kube.warnings


def test_overlapping_cidrs_draw_a_warning(kube):
    kube.create(netconfig(network(1), network(2, subnet(cidr="172.17.0.0/16")), network(3, subnet6())))
    assert kube.warnings == [f"spec.networks[1].subnets[0].cidr overlaps {S}.cidr"]


def test_stored_names_that_differ_only_by_case_stay_editable(kube, cluster):
    old = cluster.new_namespace(webhooks=False)
    old.create(netconfig(network(1), network(2, name="Net-1")))
    old.patch("Namespace", old.namespace, {"metadata": {"labels": None}})
    third = [{"op": "add", "path": "/spec/networks/-", "value": network(3, name="NET-1")}]

    def reviewed():
        """The API server picks webhooks by its cached copy of the namespace's labels."""
        probe = [{"op": "add", "path": "/spec/networks/-", "value": network(3)}]
        stored = old.patch("NetConfig", "config", probe, dryRun="All")
        return "serviceNetwork" in stored["spec"]["networks"][2]

    eventually(reviewed)
    assert fields(refusal(old.patch, "NetConfig", "config", third)) == ["spec.networks[2].name"]
    replace(old, "NetConfig", "config", "networks/-", network(3))


def test_a_domain_must_be_well_formed(kube):
    for domain in [
        "-a.example.com",
        "a-.example.com",
        f"{'a' * 64}.com",
        "example.com.",
        "example.c0m",
        "com",
    ]:
        assert faults(kube, netconfig(network(1, dnsDomain=domain))) == [f"{N}.dnsDomain.dnsDomain"], domain
    kube.create(netconfig(network(1, dnsDomain=f"{'a' * 63}.com")))


def test_a_netconfig_is_pinned_only_while_ipsets_exist(kube):
    kube.create(netconfig())
    kube.create(ipset("a", entry(3)))
    without_vlan = {key: value for key, value in subnet().items() if key != "vlan"}
    edits = [
        ([network(2), network(3)], f"{N}.name"),
        ([network(2), network(1, subnet(name="renamed")), network(3)], f"{S}.name"),
        ([network(1, subnet(cidr="172.17.0.0/23")), network(2), network(3)], f"{S}.cidr"),
        ([network(1, subnet(vlan=21)), network(2), network(3)], f"{S}.vlan"),
        ([network(1, without_vlan), network(2), network(3)], f"{S}.vlan"),
    ]
    for networks, path in edits:
        assert fields(refusal(replace, kube, "NetConfig", "config", "networks", networks)) == [path]
    error = refusal(kube.delete, "NetConfig", "config")
    assert (error.code, "1 IPSet" in str(error)) == (400, True)
    replace(kube, "NetConfig", "config", "networks", [network(n) for n in (4, 3, 2, 1)])

    kube.delete("IPSet", "a", wait=True)
    for networks, _ in edits:
        replace(kube, "NetConfig", "config", "networks", networks)
    kube.delete("NetConfig", "config", wait=True)


def test_an_ipset_must_fit_the_netconfig(kube):
    assert refusal(kube.create, ipset("a")).code == 403
    kube.create(netconfig())
    for entries, paths in [
        ([entry(name="nope", fixedIP="nonsense")], [f"{N}.name"]),
        ([entry(subnetName="nope")], [f"{N}.subnetName"]),
        ([entry(fixedIP="172.18.0.5")], [f"{N}.fixedIP"]),
        ([entry(), entry()], ["spec.networks[1].name"]),
        ([entry(), entry(name="Net-1")], ["spec.networks[1].name"]),
    ]:
        assert faults(kube, ipset("a", *entries)) == paths


def test_a_new_finalizer_does_not_excuse_a_bad_spec(kube):
    kube.create(netconfig())
    kube.create(ipset("a"))
    change = {"metadata": {"finalizers": ["example.com/hold"]}, "spec": {"networks": [entry(), entry(9)]}}
    assert fields(refusal(kube.patch, "IPSet", "a", change)) == ["spec.networks[1].name"]


def test_each_family_has_at_most_one_default_route_and_needs_a_gateway(kube):
    isolated = {key: value for key, value in subnet("10.0.0").items() if key != "gateway"}
    kube.create(netconfig(network(1), network(2), network(3, subnet6()), network(4, isolated)))
    routed = {number: entry(number, defaultRoute=True) for number in range(1, 5)}
    assert faults(kube, ipset("a", routed[1], routed[2])) == ["spec.networks[1].defaultRoute"]
    assert faults(kube, ipset("a", routed[4])) == [f"{N}.defaultRoute"]
    kube.create(ipset("a", routed[1], routed[3]))


def test_an_immutable_ipset_takes_two_updates_to_extend(kube):
    kube.create(netconfig())
    kube.create(ipset("a", immutable=True))
    both = {"networks": [entry(1), entry(2)]}
    for spec in (both, both | {"immutable": False}):
        error = refusal(kube.patch, "IPSet", "a", {"spec": spec})
        assert (error.code, "Spec.Networks is immutable" in str(error)) == (403, True)
    kube.patch("IPSet", "a", {"spec": {"immutable": False}})
    kube.patch("IPSet", "a", {"spec": both})


@pytest.mark.parametrize(
    ("entries", "field"),
    [
        ([entry(2)], "name"),
        ([entry(2), entry(subnetName="other")], "subnetName"),
        ([entry(fixedIP="172.17.0.150"), entry(2)], "fixedIP"),
        ([entry(defaultRoute=False), entry(2)], "defaultRoute"),
    ],
)
def test_an_entry_can_be_neither_removed_nor_changed(kube, entries, field):
    kube.create(netconfig(network(1, subnet(), subnet("10.0.0", name="other")), network(2)))
    kube.create(ipset("a", entry(1), entry(2)))
    assert fields(refusal(replace, kube, "IPSet", "a", "networks", entries)) == [f"{N}.{field}"]
    replace(kube, "IPSet", "a", "networks", [entry(2), entry(1)])


def test_a_reservation_is_admitted_without_a_netconfig_or_an_ipset(kube):
    wanted = reservation("a", {"net-9": "anything"})
    assert kube.create(wanted)["spec"] == wanted["spec"]
