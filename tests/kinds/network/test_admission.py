"""What the webhooks of NetConfig and IPSet refuse, in memory."""

import pytest

from kubewright.testing import admit
from tests.kinds.network.objects import entry, ipset, netconfig, network, subnet, subnet6
from webhooks.network.ipset import IPSetWebhook
from webhooks.network.netconfig import NetConfigWebhook

N, S = "spec.networks[0]", "spec.networks[0].subnets[0]"
WEBHOOKS = {"IPSet": IPSetWebhook, "NetConfig": NetConfigWebhook}


async def faults(obj, **options):
    result = await admit(WEBHOOKS[obj["kind"]], obj, **options)
    assert result.code == 422, result
    return result.fields


async def admitted(obj, **options):
    result = await admit(WEBHOOKS[obj["kind"]], obj, **options)
    assert result.allowed, result.message
    return result


def span(start, end):
    return {"allocationRanges": [{"start": start, "end": end}]}


def route(nexthop, destination="10.0.0.0/8"):
    return {"routes": [{"destination": destination, "nexthop": nexthop}]}


async def test_each_fault_in_a_subnet_is_named_by_its_path():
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
        assert await faults(netconfig(network(1, broken))) == [f"{S}.{path}" for path in paths], broken
    lenient = subnet(cidr="172.17.0.5/24", allocationRanges=[], **route("172.17.0.2", "fd00::/8"))
    await admitted(netconfig(network(1, lenient)))


async def test_names_domains_and_cidrs_are_unique():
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
        assert await faults(netconfig(*networks)) == [path], networks
    repeated = await admit(NetConfigWebhook, netconfig(network(1), network(2, subnet())))
    assert f"{second}.subnets[0].cidr" in repeated.message
    result = await admitted(netconfig(network(1, subnet(**domain)), network(2, subnet("10.0.0", **domain))))
    assert not result.warnings


async def test_overlapping_cidrs_draw_a_warning():
    result = await admitted(
        netconfig(network(1), network(2, subnet(cidr="172.17.0.0/16")), network(3, subnet6()))
    )
    assert result.warnings == [f"spec.networks[1].subnets[0].cidr overlaps {S}.cidr"]


async def test_a_domain_must_be_well_formed():
    for domain in [
        "-a.example.com",
        "a-.example.com",
        f"{'a' * 64}.com",
        "example.com.",
        "example.c0m",
        "com",
    ]:
        assert await faults(netconfig(network(1, dnsDomain=domain))) == [f"{N}.dnsDomain.dnsDomain"], domain
    await admitted(netconfig(network(1, dnsDomain=f"{'a' * 63}.com")))


async def test_stored_names_that_differ_only_by_case_stay_editable():
    stored = [network(1), network(2, name="Net-1")]
    old = netconfig(*stored)
    assert await faults(netconfig(*stored, network(3, name="NET-1")), old=old) == ["spec.networks[2].name"]
    extended = await admitted(netconfig(*stored, network(3)), old=old)
    assert "serviceNetwork" in extended.obj["spec"]["networks"][2]


async def test_a_netconfig_is_pinned_only_while_ipsets_exist():
    old, users = netconfig(), [ipset("a", entry(3))]
    without_vlan = {key: value for key, value in subnet().items() if key != "vlan"}
    edits = [
        ([network(2), network(3)], f"{N}.name"),
        ([network(2), network(1, subnet(name="renamed")), network(3)], f"{S}.name"),
        ([network(1, subnet(cidr="172.17.0.0/23")), network(2), network(3)], f"{S}.cidr"),
        ([network(1, subnet(vlan=21)), network(2), network(3)], f"{S}.vlan"),
        ([network(1, without_vlan), network(2), network(3)], f"{S}.vlan"),
    ]
    for networks, path in edits:
        assert await faults(netconfig(*networks), old=old, given=users) == [path]
    refused = await admit(NetConfigWebhook, None, old=old, given=users)
    assert (refused.code, "1 IPSet" in refused.message) == (400, True)
    await admitted(netconfig(*map(network, (4, 3, 2, 1))), old=old, given=users)

    for networks, _ in edits:
        await admitted(netconfig(*networks), old=old)
    assert (await admit(NetConfigWebhook, None, old=old)).allowed


async def test_an_ipset_must_fit_the_netconfig():
    assert (await admit(IPSetWebhook, ipset("a"))).code == 403
    for entries, paths in [
        ([entry(name="nope", fixedIP="nonsense")], [f"{N}.name"]),
        ([entry(subnetName="nope")], [f"{N}.subnetName"]),
        ([entry(fixedIP="172.18.0.5")], [f"{N}.fixedIP"]),
        ([entry(), entry()], ["spec.networks[1].name"]),
        ([entry(), entry(name="Net-1")], ["spec.networks[1].name"]),
    ]:
        assert await faults(ipset("a", *entries), given=[netconfig()]) == paths


async def test_a_new_finalizer_does_not_excuse_a_bad_spec():
    changed = ipset("a", entry(), entry(9))
    changed["metadata"]["finalizers"] = ["example.com/hold"]
    assert await faults(changed, old=ipset("a"), given=[netconfig()]) == ["spec.networks[1].name"]


async def test_each_family_has_at_most_one_default_route_and_needs_a_gateway():
    isolated = {key: value for key, value in subnet("10.0.0").items() if key != "gateway"}
    given = [netconfig(network(1), network(2), network(3, subnet6()), network(4, isolated))]
    routed = {number: entry(number, defaultRoute=True) for number in range(1, 5)}
    assert await faults(ipset("a", routed[1], routed[2]), given=given) == ["spec.networks[1].defaultRoute"]
    assert await faults(ipset("a", routed[4]), given=given) == [f"{N}.defaultRoute"]
    await admitted(ipset("a", routed[1], routed[3]), given=given)


async def test_an_immutable_ipset_takes_two_updates_to_extend():
    given, locked, unlocked = [netconfig()], ipset("a", immutable=True), ipset("a", immutable=False)
    for immutable in (True, False):
        extended = ipset("a", entry(1), entry(2), immutable=immutable)
        refused = await admit(IPSetWebhook, extended, old=locked, given=given)
        assert (refused.code, "Spec.Networks is immutable" in refused.message) == (403, True)
    await admitted(unlocked, old=locked, given=given)
    await admitted(ipset("a", entry(1), entry(2), immutable=False), old=unlocked, given=given)


@pytest.mark.parametrize(
    ("entries", "field"),
    [
        ([entry(2)], "name"),
        ([entry(2), entry(subnetName="other")], "subnetName"),
        ([entry(fixedIP="172.17.0.150"), entry(2)], "fixedIP"),
        ([entry(defaultRoute=False), entry(2)], "defaultRoute"),
    ],
)
async def test_an_entry_can_be_neither_removed_nor_changed(entries, field):
    given = [netconfig(network(1, subnet(), subnet("10.0.0", name="other")), network(2))]
    old = ipset("a", entry(1), entry(2))
    assert await faults(ipset("a", *entries), old=old, given=given) == [f"{N}.{field}"]
    await admitted(ipset("a", entry(2), entry(1)), old=old, given=given)


async def test_a_restored_ipset_may_come_before_its_netconfig_but_is_checked_against_one():
    restored = ipset("a", entry(9))
    restored["metadata"]["finalizers"] = ["openstack.org/ipset"]
    assert "no NetConfig" in (await admitted(restored)).warnings[0]
    assert await faults(restored, given=[netconfig()]) == [f"{N}.name"]
    extended = restored | {"spec": {"networks": [entry(9), entry(8)]}}
    assert (await admit(IPSetWebhook, extended, old=restored)).code == 403
