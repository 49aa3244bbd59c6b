"""`lookup`, and a Watch that wakes a whole namespace."""

from collections import Counter

from apis.topology.v1beta1.topology import Consumer, Topology
from controllers.common.kinds import CONFIG_MAP
from kubewright import Controller, Index, Kind, Watch
from kubewright.testing import eventually

RAW = Kind("topology.openstack.org/v1beta1", "Topology")
BY_TEAM = Index(Topology, lambda obj: obj.metadata.annotations["teams"].split())


def member(name, teams):
    return RAW.new(name, annotations={"teams": teams}, spec={})


def test_a_lookup_wakes_its_reader_only_when_the_names_change(kube, start_manager):
    passes = Counter()

    class Teams(Controller[Topology]):
        async def reconcile(self, obj, ctx):
            passes[obj.name] += 1
            if obj.name == "red":
                obj.status.consumers = [Consumer(name=name) for name in await ctx.lookup(BY_TEAM, "red")]

    def members():
        return [each["name"] for each in kube.get(RAW, "red").get("status", {}).get("consumers", ())]

    kube.create(member("b", "red blue"))
    kube.create(RAW.new("red", spec={}))  # the index's function fails on this one
    manager = start_manager(Teams)
    kube.create(member("a", "red"))
    eventually(lambda: members() == ["a", "b"])
    manager.settle()
    before = passes["red"]
    kube.apply(member("b", "red green"))
    kube.create(member("c", "blue"))
    manager.settle()
    assert passes["red"] == before

    kube.apply(member("b", "green"))
    eventually(lambda: members() == ["a"])
    kube.delete(RAW, "a")
    eventually(lambda: members() == [])


def test_a_watch_target_without_a_name_wakes_its_whole_namespace(kube, cluster, start_manager):
    passes = Counter()

    class Counting(Controller[Topology]):
        watches = (Watch(CONFIG_MAP, lambda obj: [(obj["metadata"]["namespace"], "")], labels="bell"),)

        async def reconcile(self, obj, ctx):
            passes[obj.name] += 1

    for client, name in ((kube, "a"), (kube, "b"), (cluster.new_namespace(), "elsewhere")):
        client.create(RAW.new(name, spec={}))
    manager = start_manager(Counting)
    manager.settle()
    passes.clear()
    kube.create(CONFIG_MAP.new("bell", labels={"bell": ""}))
    manager.settle()
    assert passes == {"a": 1, "b": 1}


def test_a_controller_is_not_idle_while_a_watch_handler_is_due(kube, start_manager):
    """Otherwise `settle` could return between the cache's change and the passes that it causes."""
    idle = []

    def targets(obj):
        idle.append(manager._manager.runners["topology"].idle)
        return []

    class Watching(Controller[Topology]):
        watches = (Watch(CONFIG_MAP, targets, labels=f"bell={kube.namespace}"),)

        async def reconcile(self, obj, ctx):
            pass

    manager = start_manager(Watching)
    manager.settle()
    kube.create(CONFIG_MAP.new("bell", labels={"bell": kube.namespace}))
    manager.settle()
    assert idle == [False]
