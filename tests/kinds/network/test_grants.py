"""Which addresses a pass grants, and what it reports, in memory."""

import pytest

from controllers.network.ipset import IPSetController
from kubewright.testing import admit, condition, is_ready
from tests.in_memory import converge
from tests.kinds.network.objects import (
    addresses,
    entry,
    ipset,
    netconfig,
    network,
    reservation,
    state,
    subnet,
    subnet6,
)
from webhooks.network.ipset import IPSetWebhook

SEVERE = ("False", "Error", "Error")


async def grant(obj, *given):
    return await converge(IPSetController, obj, given=given)


def ready_with(result):
    assert is_ready(result.obj), result.outcome
    return addresses(result.obj)


def message(result):
    return condition(result.obj)["message"]


def without(name, result):
    return [each for each in result.objects if each["metadata"]["name"] != name]


async def test_a_fixed_address_is_granted_inside_or_outside_the_ranges():
    existing = [netconfig()]
    for name, request, address in (
        ("a", entry(fixedIP="172.17.0.150"), "172.17.0.150"),
        ("b", entry(fixedIP="172.17.0.220"), "172.17.0.220"),
        ("c", entry(fixedIP="::ffff:172.17.0.100"), "172.17.0.100"),
        ("d", entry(), "172.17.0.101"),
    ):
        result = await grant(ipset(name, request), *existing)
        assert ready_with(result) == [address]
        existing = result.objects


async def test_an_excluded_fixed_address_is_admitted_but_not_granted():
    wanted = ipset("a", entry(fixedIP="172.17.0.201"))
    assert (await admit(IPSetWebhook, wanted, given=[netconfig()])).allowed
    refused = await grant(wanted, netconfig())
    assert "network net-1: 172.17.0.201 is excluded" in message(refused)
    assert "reservations" not in refused.obj["status"]
    assert state(refused.obj, "InputReady")[0] == "True"
    assert state(refused.obj, "ReservationReady") == state(refused.obj) == SEVERE
    assert refused.get("Reservation", "a")["spec"]["reservation"] == {}


async def test_a_failed_entry_stops_later_grants_but_hides_none():
    holder = await grant(ipset("holder", entry(2)), netconfig(*map(network, (1, 2, 3, 4))))
    result = await grant(ipset("a", entry(4)), *holder.objects)
    assert is_ready(holder.obj) and is_ready(result.obj)
    result.obj["spec"]["networks"] = [entry(1), entry(2, fixedIP="172.18.0.100"), entry(3), entry(4)]
    result = await grant(result)
    assert "172.18.0.100 is taken" in message(result)
    assert addresses(result.obj) == ["172.17.0.100", "172.20.0.100"]
    result = await grant(result.obj, *without("holder", result))
    assert ready_with(result) == [f"172.{n}.0.100" for n in (17, 18, 19, 20)]


async def test_routes_and_domains_come_from_the_subnet():
    static = {"destination": "10.0.0.0/8", "nexthop": "fd00:1::2"}
    own_domain = subnet(dnsDomain="subnet1.net-1.example.com")
    config = netconfig(network(1, own_domain), network(2, subnet6(routes=[static])))
    wanted = ipset("a", entry(1, defaultRoute=True), entry(2, defaultRoute=True))
    result = await grant(wanted, config)
    assert ready_with(result) == ["172.17.0.100", "fd00:1::2"]
    first, second = result.status["reservations"]
    assert first["routes"] == [{"destination": "0.0.0.0/0", "nexthop": "172.17.0.1"}]
    assert second["routes"] == [static, {"destination": "::/0", "nexthop": "fd00:1::1"}]
    assert (first["dnsDomain"], second["dnsDomain"]) == ("subnet1.net-1.example.com", "net-2.example.com")


async def test_the_ctlplane_network_is_listed_first():
    config = netconfig(network(1), network(2, serviceNetwork="ctlplane"), network(3))
    ready = (await grant(ipset("a", entry(3), entry(1), entry(2)), config)).obj
    assert is_ready(ready)
    assert [each["network"] for each in ready["status"]["reservations"]] == ["net-2", "net-3", "net-1"]
    assert [each["name"] for each in ready["spec"]["networks"]] == ["net-3", "net-1", "net-2"]


async def test_a_held_address_wins_over_a_fixed_one_and_says_so():
    held = reservation("a", {"net-1": "172.17.0.177"})
    torn = await grant(ipset("a", entry(fixedIP="172.17.0.150")), netconfig(), held)
    assert "holds 172.17.0.177, and not its fixedIP 172.17.0.150" in message(torn)
    assert (addresses(torn.obj), state(torn.obj, "ReservationReady")) == (["172.17.0.177"], SEVERE)


async def test_without_exactly_one_netconfig_nothing_is_granted():
    a = await grant(ipset("a"))
    assert "no NetConfig" in message(a)
    assert state(a.obj, "InputReady") == SEVERE
    a = await grant(a, netconfig())
    assert is_ready(a.obj)

    a = await grant(a, netconfig(name="second"))
    b = await grant(ipset("b"), *a.objects)
    assert "several NetConfigs" in message(a) and "several NetConfigs" in message(b)
    assert state(b.obj, "InputReady") == SEVERE
    assert addresses(a.obj) == ["172.17.0.100"]
    assert not b.find("Reservation", "b")
    assert ready_with(await grant(b.obj, *without("second", b))) == ["172.17.0.101"]


@pytest.mark.parametrize(("gone", "kept"), ["ab", "ba"])
async def test_a_freed_address_moves_nobody_and_goes_to_the_next_who_asks(gone, kept):
    a = await grant(ipset("a"), netconfig())
    b = await grant(ipset("b"), *a.objects)
    held = {"a": ready_with(a), "b": ready_with(b)}
    assert held == {"a": ["172.17.0.100"], "b": ["172.17.0.101"]}
    b.get("IPSet", kept)["spec"]["immutable"] = True
    result = await grant(b.get("IPSet", kept), *without(gone, b))
    assert ready_with(result) == held[kept]
    assert ready_with(await grant(ipset("c"), *result.objects)) == held[gone]
