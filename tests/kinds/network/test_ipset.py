"""IPSets, Reservations and NetConfigs on a cluster: their lives, what wakes them, and takeover."""

import pytest

from kubewright.testing import condition, eventually
from kubewright.testing.backup import restore
from tests.kinds.network.objects import (
    IPAM,
    addresses,
    entry,
    granted,
    ipset,
    netconfig,
    network,
    replace,
    reservation,
    subnet,
    subnet6,
    wait_message,
)
from tests.support import owned_by, reference_objects, refusal

pytestmark = pytest.mark.controllers(*IPAM)


def test_an_ipset_holds_its_address_in_the_netconfigs_spelling_until_it_is_deleted(kube, manager, namespace):
    kube.create(netconfig())
    made = kube.create(ipset("a", {"name": "Net-1", "subnetName": "Subnet1"}))
    ready = kube.wait("IPSet", "a")
    grant = {"network": "net-1", "subnet": "subnet1", "address": "172.17.0.100"}
    facts = {"cidr": "172.17.0.0/24", "vlan": 20, "gateway": "172.17.0.1", "mtu": 1400}
    names = {"dnsDomain": "net-1.example.com", "serviceNetwork": "net-1"}
    assert ready["status"]["reservations"] == [grant | facts | names]
    assert [each["type"] for each in ready["status"]["conditions"]] == [
        "Ready",
        "InputReady",
        "ReservationReady",
    ]
    record, uid = kube.get("Reservation", "a"), made["metadata"]["uid"]
    reference = {"name": "a", "namespace": namespace, "uid": uid}
    assert record["spec"] == {"ipSetRef": reference, "reservation": {"net-1": grant}}
    assert record["metadata"]["labels"]["ipam.network.openstack.org/net-1"] == "subnet1"
    assert record["metadata"]["finalizers"] == ready["metadata"]["finalizers"] == ["openstack.org/ipset"]
    assert record["metadata"]["ownerReferences"] == owned_by(record, made)["metadata"]["ownerReferences"]
    manager.assert_stable(made, skip=["Reservation"])  # its finalizer keeps it

    changed = subnet(gateway="172.17.0.2", allocationRanges=[], excludeAddresses=["172.17.0.100"])
    replace(kube, "NetConfig", "config", "networks", [network(1, changed), network(2), network(3)])
    kube.wait("IPSet", "a", lambda obj: obj["status"]["reservations"][0]["gateway"] == "172.17.0.2")
    assert addresses(kube.wait("IPSet", "a")) == ["172.17.0.100"]

    assert refusal(kube.delete, "NetConfig", "config").code == 400
    kube.delete("IPSet", "a", wait=True)
    kube.wait_gone("Reservation", "a")
    kube.delete("NetConfig", "config", wait=True)


def test_a_full_subnet_is_named_and_a_freed_address_wakes_who_waits(kube, manager):
    kube.create(
        netconfig(network(1, subnet(allocationRanges=[{"start": "172.17.0.1", "end": "172.17.0.2"}])))
    )
    kube.create(reservation("holder", {"net-1": "172.17.0.2"}))
    kube.create(ipset("a"))
    wait_message(kube, "IPSet", "a", "subnet subnet1 has no free address")
    kube.delete("Reservation", "holder")
    assert addresses(kube.wait("IPSet", "a")) == ["172.17.0.2"]


def test_a_netconfig_that_comes_or_goes_wakes_who_waits(kube, cluster, manager):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(ipset("a"))
    wait_message(kube, "IPSet", "a", "no NetConfig")
    kube.create(netconfig())
    kube.wait("IPSet", "a")
    kube.create(netconfig(name="second"))
    wait_message(kube, "IPSet", "a", "several NetConfigs")
    kube.delete("NetConfig", "second")
    kube.wait("IPSet", "a")


def test_a_deleted_reservation_still_counts_and_a_forced_removal_moves_nothing(kube, manager):
    kube.create(netconfig())
    kube.create(reservation("early", {"net-1": "172.17.0.100"}))
    assert granted(kube, ipset("a")) == ["172.17.0.101"]
    kube.delete("Reservation", "a")
    assert granted(kube, ipset("b")) == ["172.17.0.102"]
    kube.delete("Reservation", "early")
    kube.patch("Reservation", "a", {"metadata": {"finalizers": None}})
    record = kube.wait("Reservation", "a", lambda obj: "deletionTimestamp" not in obj["metadata"])
    assert record["spec"]["reservation"]["net-1"]["address"] == "172.17.0.101"


def test_an_address_held_twice_is_reported_and_stays(kube, manager):
    kube.create(netconfig())
    granted(kube, ipset("a"))
    kube.create(reservation("twin", {"Net-1": "::ffff:172.17.0.100"}))
    assert addresses(wait_message(kube, "IPSet", "a", "172.17.0.100 is also held by twin")) == [
        "172.17.0.100"
    ]
    for name, other, exists in (("a", "twin", True), ("twin", "a", False)):
        twice = {"network": "net-1", "address": "172.17.0.100", "alsoHeldBy": [other]}
        wanted = {"ipSetExists": exists, "duplicates": [twice]}
        kube.wait("Reservation", name, lambda obj, wanted=wanted: obj["status"] == wanted)
    kube.delete("Reservation", "twin")
    kube.wait("IPSet", "a")
    kube.wait("Reservation", "a", lambda obj: obj["status"] == {"ipSetExists": True})


def test_restored_and_upstream_reservations_are_adopted_and_counted(kube, cluster, start_manager):
    """Three namespaces share one manager, and one check that it comes to rest."""
    restored, counted = cluster.new_namespace(), cluster.new_namespace()
    kube.create(netconfig())
    record = owned_by(reservation("a", {"net-1": "172.17.0.142"}), kube.create(ipset("a")))
    record["metadata"] |= {"finalizers": ["openstack.org/ipset"]}
    before = kube.create(record, fieldManager="manager")
    manager = start_manager()
    assert addresses(kube.wait("IPSet", "a")) == ["172.17.0.142"]
    after = kube.get("Reservation", "a")
    assert (after["metadata"]["uid"], after["spec"]["ipSetRef"]["name"]) == (before["metadata"]["uid"], "a")
    check_a_restored_reservation_is_adopted_with_all_that_it_holds(restored)
    check_a_netconfig_counts_used_and_free_addresses(counted)
    manager.assert_quiet()
    kube.delete("IPSet", "a")
    kube.wait_gone("Reservation", "a")


def check_a_restored_reservation_is_adopted_with_all_that_it_holds(kube):
    kube.create(netconfig())
    record = kube.create(reservation("a", {"Net-1": "172.17.0.177", "NET-2": "172.18.0.100"}))
    assert granted(kube, ipset("other", entry(2))) == ["172.18.0.101"]
    assert granted(kube, ipset("a", entry(1), entry(3))) == ["172.17.0.177", "172.19.0.100"]
    adopted = kube.get("Reservation", "a")
    assert adopted["metadata"]["uid"] == record["metadata"]["uid"]
    assert adopted["metadata"]["ownerReferences"][0]["uid"] == kube.get("IPSet", "a")["metadata"]["uid"]
    assert adopted["metadata"]["finalizers"] == ["openstack.org/ipset"]
    assert adopted["spec"]["reservation"].keys() == {"Net-1", "NET-2", "net-3"}


def check_a_netconfig_counts_used_and_free_addresses(kube):
    def usage():
        return [
            (each["used"], int(each["free"])) for each in kube.get("NetConfig", "config")["status"]["subnets"]
        ]

    kube.create(netconfig(network(1), network(2, subnet6())))
    whole = 2**64 - 2**48 - 1  # less the addresses that end in :0, and the gateway
    eventually(lambda: usage() == [(0, 101), (0, whole)])
    granted(kube, ipset("a", entry(1), entry(2)))
    granted(kube, ipset("b", entry(fixedIP="172.17.0.220")))
    eventually(lambda: usage() == [(2, 100), (1, whole - 1)])


@pytest.mark.parametrize("made_by", ["the manager", "somebody else"])
def test_an_ipset_that_is_restored_first_keeps_its_address(kube, cluster, manager, made_by):
    config = kube.create(netconfig())
    kube.create(reservation("early" if made_by == "the manager" else "a", {"net-1": "172.17.0.100"}))
    held = granted(kube, ipset("a"))
    manager.settle()
    owner, record = kube.get("IPSet", "a"), kube.get("Reservation", "a")

    there = cluster.new_namespace()
    options = {"namespaces": {kube.namespace: there.namespace}, "managed_fields": True}
    restore(there, [owner], **options)
    wait_message(there, "IPSet", "a", "no NetConfig")
    restore(there, [config], **options)
    assert addresses(wait_message(there, "IPSet", "a", "has yet to be restored")) == []
    (restored,) = restore(there, [record], **options)
    assert addresses(there.wait("IPSet", "a")) == held
    assert there.get("Reservation", "a")["metadata"]["uid"] == restored["metadata"]["uid"]


def test_a_pass_that_has_not_seen_an_orphan_deletion_leaves_the_reservation_free(kube, manager):
    kube.create(netconfig())
    granted(kube, ipset("a"))
    manager.settle()
    with manager.proxy.freeze_watches(resource="ipsets"):
        before = len(manager.proxy.requests)
        kube.delete("IPSet", "a", propagationPolicy="Orphan")
        kube.wait("IPSet", "a", lambda obj: "orphan" not in obj["metadata"]["finalizers"])
        eventually(lambda: any(each.name == "a" for each in manager.proxy.requests[before:]))
    manager.proxy.drop_watches()
    kube.wait_gone("IPSet", "a")
    assert not kube.get("Reservation", "a")["metadata"].keys() & {"ownerReferences", "finalizers"}


def test_upstream_samples(kube, manager):
    for name in ("netconfig", "reservation", "ipset"):
        kube.create(
            *reference_objects(f"samples/infra/network_v1beta1_{name}.yaml"), fieldValidation="Strict"
        )
    ready = kube.wait("IPSet", "edpm-compute-0")
    assert addresses(ready) == ["192.168.122.100", "172.17.0.100", "172.18.0.100", "172.19.0.100"]
    assert condition(ready)["message"] == "Setup complete"


def test_crash_sweep_of_an_ipset(sweep):
    sweep(ipset("a"), given=[netconfig()], edit={"spec": {"networks": [entry(1), entry(2)]}})


def test_crash_sweep_of_a_netconfig(sweep):
    def counted(obj):
        return len(obj["status"]["subnets"]) == len(obj["spec"]["networks"])

    given = [reservation("a", {"net-1": "172.17.0.100"})]
    sweep(netconfig(), given=given, edit={"spec": {"networks": [network(1)]}}, settled=counted)


def test_crash_sweep_of_a_reservation(sweep):
    sweep(
        reservation("a", {"net-1": "172.17.0.100"}),
        given=[reservation("b", {"net-1": "172.17.0.101"})],
        edit={"spec": {"reservation": {"net-1": {"address": "172.17.0.101"}}}},
        settled=lambda obj: obj["status"]["ipSetExists"] is False,
    )


def held_addresses(kube):
    def held(namespace):
        return {each["metadata"]["name"]: addresses(each) for each in kube.within(namespace).list("IPSet")}

    return held


def test_life_cycle_sweep_of_an_ipset(life_cycle, kube):
    life_cycle(
        ipset("a"),
        given=[netconfig()],
        edit={"spec": {"networks": [entry(1), entry(2)]}},
        outside=held_addresses(kube),
    )


def test_life_cycle_sweep_of_a_netconfig(life_cycle):
    def counted(obj):
        subnets = obj["status"]["subnets"]
        return len(subnets) == len(obj["spec"]["networks"]) and subnets[0]["used"] == 1

    given = [reservation("a", {"net-1": "172.17.0.100"})]
    life_cycle(netconfig(), given=given, edit={"spec": {"networks": [network(1)]}}, settled=counted)


def test_life_cycle_sweep_of_a_reservation(life_cycle):
    life_cycle(
        reservation("a", {"net-1": "172.17.0.100"}),
        given=[reservation("b", {"net-1": "172.17.0.101"})],
        edit={"spec": {"reservation": {"net-1": {"address": "172.17.0.101"}}}},
        settled=lambda obj: obj["status"]["ipSetExists"] is False,
    )
