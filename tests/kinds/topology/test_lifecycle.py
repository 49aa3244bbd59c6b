"""Topology against a real control plane, with Memcached as the consumer."""

import pytest

from kubewright.testing import condition, eventually
from tests.kinds.topology.helpers import (
    AFFINITY,
    CONSTRAINTS,
    ZONES,
    finalizers,
    memcached,
    placement,
    topology,
)

pytestmark = pytest.mark.controllers("topology", "memcached")


def test_a_topology_wakes_and_lists_its_consumers_and_stays_until_the_last_has_gone(kube, manager):
    kube.create(memcached("mc", "a"))
    kube.wait("Memcached", "mc", lambda obj: "Topology a does not exist" in condition(obj)["message"])
    held = topology("a", topologySpreadConstraints=CONSTRAINTS)
    held["metadata"]["finalizers"] = ["example.com/not-a-consumer"]
    kube.create(held)
    other = memcached("other-one", "a")
    other["spec"]["replicas"] = 2
    kube.create(other)
    consumers = [{"kind": "memcached", "name": "mc"}, {"kind": "memcached", "name": "other-one"}]
    kube.wait("Topology", "a", lambda obj: obj["status"]["consumers"] == consumers)
    kube.wait("Memcached", "mc")
    assert kube.get("Topology", "a")["spec"] == {"topologySpreadConstraints": CONSTRAINTS}

    kube.patch("Topology", "a", {"spec": {"affinity": AFFINITY}})
    eventually(lambda: placement(kube)["affinity"] == AFFINITY)
    manager.assert_quiet()

    kube.delete("Memcached", "other-one", wait=True)
    kube.wait("Topology", "a", lambda obj: obj["status"]["consumers"] == consumers[:1])
    assert finalizers(kube, "a") == ["example.com/not-a-consumer", "openstack.org/memcached-mc"]
    kube.patch("Topology", "a", [{"op": "remove", "path": "/metadata/finalizers/0"}])
    kube.delete("Topology", "a")
    assert finalizers(kube, "a") == ["openstack.org/memcached-mc"]
    kube.delete("Memcached", "mc")
    kube.wait_gone("Topology", "a")


def test_crash_sweep_of_a_consumer(sweep):
    given = [topology("a", affinity=AFFINITY), topology("b", topologySpreadConstraints=[ZONES])]
    sweep(memcached("mc", "a"), given=given, edit={"spec": {"topologyRef": {"name": "b"}}})


def test_life_cycle_sweep(life_cycle):
    life_cycle(
        topology("a", affinity=AFFINITY),
        edit={"spec": {"topologySpreadConstraints": [ZONES]}},
        settled=lambda obj: not obj.get("status", {}).get("consumers"),  # it has no conditions
    )


def test_life_cycle_sweep_of_a_consumer(life_cycle):
    given = [topology("a", affinity=AFFINITY), topology("b", topologySpreadConstraints=[ZONES])]
    life_cycle(memcached("mc", "a"), given=given, edit={"spec": {"topologyRef": {"name": "b"}}})
