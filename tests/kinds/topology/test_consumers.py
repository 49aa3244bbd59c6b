"""The rules for a Topology's consumers, in memory, with Memcached as the consumer."""

from apis.topology.v1beta1.topology import Topology
from controllers.memcached.memcached import MemcachedController
from kubewright.testing import condition, run_pass
from tests.kinds.memcached.helpers import ready
from tests.kinds.topology.helpers import (
    AFFINITY,
    CONSTRAINTS,
    ZONES,
    finalizers,
    memcached,
    placement,
    topology,
)


def assert_refused(result, text):
    found = condition(result.obj, "TopologyReady")
    assert (found["status"], found["reason"]) == ("False", "Error")
    assert text in found["message"]


async def test_the_finalizer_and_the_placement_follow_the_reference():
    given = topology("a", topologySpreadConstraints=CONSTRAINTS), topology("b", affinity=AFFINITY)
    result = await ready(memcached("mc", "a"), *given)
    assert result.status["lastAppliedTopology"] == {"name": "a", "namespace": "default"}
    assert condition(result.obj, "TopologyReady")["status"] == "True"
    assert result.obj["metadata"]["finalizers"] == ["openstack.org/memcached"]
    assert finalizers(result, "a") == ["openstack.org/memcached-mc"]
    own = {"matchLabels": {"app": "mc", "service": "mc", "cr": "mc", "owner": "infra-operator"}}
    assert placement(result) == {
        "topologySpreadConstraints": [ZONES | {"labelSelector": own}, CONSTRAINTS[1]]
    }
    assert result.get("Topology", "a")["spec"] == {"topologySpreadConstraints": CONSTRAINTS}

    result.obj["spec"]["topologyRef"] = {"name": "b"}
    result = await ready(result)
    assert result.status["lastAppliedTopology"]["name"] == "b"
    assert (finalizers(result, "a"), finalizers(result, "b")) == ([], ["openstack.org/memcached-mc"])
    assert placement(result) == {"affinity": AFFINITY}

    del result.obj["spec"]["topologyRef"]
    free = await ready(result)
    assert "lastAppliedTopology" not in free.obj["status"]
    assert not condition(free.obj, "TopologyReady")
    assert finalizers(free, "b") == finalizers(free, "mc", "Memcached") == []
    assert placement(free)["affinity"].keys() == {"podAntiAffinity"}


async def test_a_topology_that_cannot_be_had_changes_nothing():
    result = await run_pass(MemcachedController, memcached("mc", "a"))
    assert_refused(result, "Topology a does not exist")
    assert not result.find("StatefulSet", "mc")
    result = await ready(result, topology("a", affinity=AFFINITY))

    for name, cause in (("b", "Topology b does not exist"), ("", "name is empty")):
        result.obj["spec"]["topologyRef"] = {"name": name}
        result = await run_pass(MemcachedController, result)
        assert_refused(result, cause)
        assert result.status["lastAppliedTopology"]["name"] == "a"
        assert finalizers(result, "a") == ["openstack.org/memcached-mc"]
        assert placement(result) == {"affinity": AFFINITY}


async def test_a_topology_that_is_being_deleted_serves_its_consumers_and_takes_no_more():
    result = await ready(memcached("mc", "a"), topology("a", affinity=AFFINITY))
    result.get("Topology", "a")["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    result.obj["spec"]["replicas"] = 2
    result = await ready(result)
    assert placement(result) == {"affinity": AFFINITY}
    late = await run_pass(MemcachedController, memcached("late", "a"), given=result.objects)
    assert_refused(late, "is being deleted")


async def test_a_deletion_waits_while_the_held_topology_is_not_served():
    result = await ready(memcached("mc", "a"), topology("a", affinity=AFFINITY))
    result.obj["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z"
    waiting = await run_pass(MemcachedController, result.obj, unserved=[Topology])
    assert waiting.outcome.state == "waiting"
    assert waiting.obj["metadata"]["finalizers"] == ["openstack.org/memcached"]
