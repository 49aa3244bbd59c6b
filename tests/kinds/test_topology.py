"""Topology, and the rules for its consumers, with Memcached as the consumer."""

import pytest

from kubewright.testing import condition, eventually
from tests.support import pod_spec

pytestmark = pytest.mark.controllers("topology", "memcached")
ZONES = {"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway"}
LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
AFFINITY = {
    "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [LINUX]}}
}


def topology(name, **spec):
    return {
        "apiVersion": "topology.openstack.org/v1beta1",
        "kind": "Topology",
        "metadata": {"name": name},
        "spec": spec,
    }


def memcached(name, topology):
    return {
        "apiVersion": "memcached.openstack.org/v1beta1",
        "kind": "Memcached",
        "metadata": {"name": name},
        "spec": {"topologyRef": {"name": topology}},
    }


def finalizers(kube, name, kind="Topology"):
    return kube.get(kind, name)["metadata"].get("finalizers", [])


def placement(kube):
    pod = pod_spec(kube.get("StatefulSet", "mc"))
    return {field: pod[field] for field in ("affinity", "topologySpreadConstraints") if field in pod}


def refer(kube, name):
    kube.patch("Memcached", "mc", {"spec": {"topologyRef": None if name is None else {"name": name}}})


def wait_refused(kube, text, name="mc"):
    obj = kube.wait("Memcached", name, lambda obj: text in condition(obj, "TopologyReady")["message"])
    assert [condition(obj, "TopologyReady")[field] for field in ("status", "reason")] == ["False", "Error"]
    return obj


def test_the_finalizer_and_the_placement_follow_the_reference(kube, manager, namespace):
    constraints = [ZONES, ZONES | {"topologyKey": "rack", "labelSelector": {}}]
    kube.create(topology("a", topologySpreadConstraints=constraints))
    kube.create(topology("b", affinity=AFFINITY))
    kube.create(memcached("mc", "a"))
    ready = kube.wait("Memcached", "mc")
    assert ready["status"]["lastAppliedTopology"] == {"name": "a", "namespace": namespace}
    assert condition(ready, "TopologyReady")["status"] == "True"
    assert ready["metadata"]["finalizers"] == ["openstack.org/memcached"]
    assert finalizers(kube, "a") == ["openstack.org/memcached-mc"]
    own = {"matchLabels": {"app": "mc", "service": "mc", "cr": "mc", "owner": "infra-operator"}}
    assert placement(kube) == {"topologySpreadConstraints": [ZONES | {"labelSelector": own}, constraints[1]]}
    assert kube.get("Topology", "a")["spec"] == {"topologySpreadConstraints": constraints}

    kube.patch("Topology", "a", {"spec": {"affinity": AFFINITY}})
    eventually(lambda: placement(kube)["affinity"] == AFFINITY)
    manager.assert_quiet()

    refer(kube, "b")
    assert kube.wait("Memcached", "mc")["status"]["lastAppliedTopology"]["name"] == "b"
    assert (finalizers(kube, "a"), finalizers(kube, "b")) == ([], ["openstack.org/memcached-mc"])
    assert placement(kube) == {"affinity": AFFINITY}

    refer(kube, None)
    free = kube.wait("Memcached", "mc")
    assert "lastAppliedTopology" not in free["status"]
    assert not condition(free, "TopologyReady")
    assert finalizers(kube, "b") == finalizers(kube, "mc", "Memcached") == []
    assert placement(kube)["affinity"].keys() == {"podAntiAffinity"}


def test_a_topology_that_cannot_be_had_changes_nothing(kube, manager):
    kube.create(memcached("mc", "a"))
    wait_refused(kube, "Topology a does not exist")
    assert not kube.find("StatefulSet", "mc")
    kube.create(topology("a", affinity=AFFINITY))
    kube.wait("Memcached", "mc")

    for name, cause in (("b", "Topology b does not exist"), ("", "name is empty")):
        refer(kube, name)
        assert wait_refused(kube, cause)["status"]["lastAppliedTopology"]["name"] == "a"
        assert finalizers(kube, "a") == ["openstack.org/memcached-mc"]
        assert placement(kube) == {"affinity": AFFINITY}


def test_a_topology_lists_its_consumers_and_stays_until_the_last_has_gone(kube, manager):
    held = topology("a", affinity=AFFINITY)
    held["metadata"]["finalizers"] = ["example.com/not-a-consumer"]
    kube.create(held)
    for name in ("mc", "other-one"):
        kube.create(memcached(name, "a"))
    consumers = [{"kind": "memcached", "name": "mc"}, {"kind": "memcached", "name": "other-one"}]
    kube.wait("Topology", "a", lambda obj: obj["status"]["consumers"] == consumers)
    kube.delete("Memcached", "other-one", wait=True)
    kube.wait("Topology", "a", lambda obj: obj["status"]["consumers"] == consumers[:1])
    assert finalizers(kube, "a") == ["example.com/not-a-consumer", "openstack.org/memcached-mc"]

    kube.patch("Topology", "a", [{"op": "remove", "path": "/metadata/finalizers/0"}])
    kube.delete("Topology", "a")
    kube.patch("Memcached", "mc", {"spec": {"replicas": 2}})
    kube.wait("Memcached", "mc")
    assert placement(kube) == {"affinity": AFFINITY}
    kube.create(memcached("late", "a"))
    wait_refused(kube, "is being deleted", "late")
    kube.delete("Memcached", "mc")
    kube.wait_gone("Topology", "a")


def test_crash_sweep_of_a_consumer(sweep):
    given = [topology("a", affinity=AFFINITY), topology("b", topologySpreadConstraints=[ZONES])]
    sweep(memcached("mc", "a"), given=given, edit={"spec": {"topologyRef": {"name": "b"}}})
