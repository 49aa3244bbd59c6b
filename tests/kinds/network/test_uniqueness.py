"""No address is given twice or moved, whatever happens to the manager and its watches."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubewright.testing import eventually, is_ready
from tests.kinds.network.objects import (
    IPAM,
    addresses,
    granted,
    ipset,
    netconfig,
    network,
    reservation,
    subnet,
    wait_message,
)

pytestmark = pytest.mark.controllers(*IPAM)


def all_ready(kube, count):
    def check():
        found = kube.list("IPSet")
        return len(found) == count and all(map(is_ready, found)) and found

    return {each["metadata"]["name"]: addresses(each)[0] for each in eventually(check, 240)}


def reserved(kube):
    return {
        each["metadata"]["name"]: each["spec"]["reservation"]["net-1"]["address"]
        for each in kube.list("Reservation")
    }


def test_fifty_at_once_behind_a_lagging_cache_get_the_first_fifty(kube, manager):
    kube.create(netconfig())
    with manager.proxy.freeze_watches(resource="reservations"), ThreadPoolExecutor(10) as pool:
        list(pool.map(kube.create, [ipset(f"host-{n}") for n in range(50)]))
        assert sorted(all_ready(kube, 50).values()) == [f"172.17.0.{n}" for n in range(100, 150)]


@pytest.mark.long
def test_two_hundred_at_once_while_the_manager_is_killed_again_and_again(kube, manager):
    kube.create(
        netconfig(network(1, subnet(allocationRanges=[{"start": "172.17.0.2", "end": "172.17.0.250"}])))
    )
    manager.proxy.delay_watches(0.5)
    manager.proxy.lose_reply(times=10, resource="reservations", verb="create")
    seen = []
    with ThreadPoolExecutor(10) as pool:
        creations = pool.map(kube.create, [ipset(f"host-{n}") for n in range(200)])
        for enough in (20, 70, 120):
            eventually(lambda enough=enough: len(reserved(kube)) >= enough, 240)
            manager.kill()
            seen.append(reserved(kube))
            manager.start()
        list(creations)
    final = all_ready(kube, 200)
    assert len(seen[0]) < 200
    assert len(set(final.values())) == 200
    assert final == reserved(kube)
    assert all(earlier.items() <= final.items() for earlier in seen)
    assert {each["metadata"]["generation"] for each in kube.list("Reservation")} == {1}
    manager.kill()


def test_a_reservation_that_the_cache_has_not_seen_is_respected(kube, manager):
    kube.create(netconfig())
    manager.settle()
    with manager.proxy.freeze_watches(resource="reservations"):
        kube.create(reservation("unseen", {"net-1": "172.17.0.100"}))
        kube.create(reservation("b", {"net-1": "172.17.0.177"}))
        assert granted(kube, ipset("a")) == ["172.17.0.101"]
        assert granted(kube, ipset("b")) == ["172.17.0.177"]


def test_an_address_stays_taken_while_its_write_may_yet_land(kube, manager):
    def of_a(request):
        return request.verb == "create" and json.loads(request.body)["metadata"].get("name") == "a"

    kube.create(netconfig())
    with manager.proxy.fail(504, resource="reservations", when=of_a):
        kube.create(ipset("a"))
        wait_message(kube, "IPSet", "a", "the Reservation cannot be stored")
        assert granted(kube, ipset("b")) == ["172.17.0.101"]
    assert addresses(kube.wait("IPSet", "a")) == ["172.17.0.100"]


def test_a_freed_reservation_that_lingers_in_the_cache_is_never_reported(kube, manager):
    kube.create(netconfig())
    kube.create(reservation("a", {"net-1": "172.17.0.100"}))
    manager.settle()
    with manager.proxy.freeze_watches(resource="reservations"):
        kube.delete("Reservation", "a", wait=True)
        assert granted(kube, ipset("b")) == ["172.17.0.100"]
        assert granted(kube, ipset("a")) == ["172.17.0.101"]
    writes = [each for each in manager.proxy.writes if str(each) == "update ipsets/a/status"]
    assert {address for each in writes for address in addresses(json.loads(each.body))} == {"172.17.0.101"}
