"""What can go wrong in and around a pass."""

import asyncio
import threading

import pytest

from kubewright import Controller, Keep
from kubewright.model.selector import Selector
from kubewright.testing import eventually, is_ready
from tests.framework.widgets import CLUSTER_ROLE, CONFIG_MAP, Mirror, Widget, controller, names, says, widget


def recording_controller():
    """One with an outside resource, whose `cleaned` lists what it has finalized."""

    class Recording(Mirror):
        cleaned = []

        async def finalize(self, obj, ctx):
            self.cleaned.append(obj.name)

    return Recording


def test_one_worker_gets_past_a_pass_that_hangs(kube, start_manager):
    @controller(name="hanging", workers=1, timeout=1)
    async def hanging(obj, ctx):
        if obj.name == "hung" and hanging.passes.count("hung") == 1:
            await asyncio.Event().wait()

    for name in ["hung", *(f"w{index}" for index in range(99))]:
        kube.create(widget(name))
    manager = start_manager(hanging)
    eventually(lambda: all(map(is_ready, kube.list("Widget"))), 60)
    assert manager.metric("controller_runtime_reconcile_timeouts_total", controller="hanging") == 1


@pytest.mark.parametrize("doomed", ["Widget", "Namespace"])
def test_deletion_in_the_middle_of_a_pass_leaves_no_child_or_traceback(kube, start_manager, capfd, doomed):
    entered, resume = threading.Event(), threading.Event()

    @controller()
    async def slow(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("early"))
        entered.set()
        await asyncio.to_thread(resume.wait, 60)
        await ctx.apply(CONFIG_MAP.new("late"))

    manager = start_manager(slow)
    kube.create(widget())
    assert entered.wait(30)
    with manager.proxy.freeze_watches():
        kube.delete(doomed, "w" if doomed == "Widget" else kube.namespace)
        resume.set()
        eventually(lambda: manager.proxy.writes[-1].subresource == "status")
    eventually(lambda: not kube.list("Widget") and not names(kube), 60)
    manager.settle()
    assert names(kube) == []
    assert "Traceback" not in capfd.readouterr().err


def test_an_object_that_does_not_fit_is_reported_and_can_be_corrected(kube, start_manager):
    start_manager(recording := recording_controller())
    kube.create(widget("good"))
    misfit = kube.create(widget(size="large"))
    kube.wait("Widget", "good")
    eventually(
        lambda: [(e["type"], e["reason"]) for e in kube.events(misfit)] == [("Warning", "InvalidObject")]
    )
    kube.patch("Widget", "w", {"spec": {"size": 2}})
    kube.wait("Widget", "w")

    kube.patch("Widget", "w", {"spec": {"size": -1}})
    kube.delete("Widget", "w")
    kube.wait("Widget", "w", says("stays, until it is corrected"))
    assert recording.cleaned == []
    kube.patch("Widget", "w", {"spec": {"size": 2}})
    kube.wait_gone("Widget", "w")
    assert recording.cleaned == ["w"]


@pytest.mark.parametrize("reply_lost", [False, True])
def test_a_lagging_watch_makes_no_duplicate(kube, start_manager, reply_lost):
    @controller()
    async def generator(obj, ctx):
        if not await ctx.list(CONFIG_MAP, labels={"made": "yes"}):
            await ctx.create(
                CONFIG_MAP.new("") | {"metadata": {"generateName": "c-", "labels": {"made": "yes"}}}
            )
        if len(generator.passes) < 4:
            ctx.requeue_after(0.01)

    manager = start_manager(generator)
    manager.proxy.lose_reply(times=reply_lost, verb="create")
    with manager.proxy.freeze_watches(resource="configmaps"):
        kube.create(widget())
        eventually(lambda: len(generator.passes) >= 4)
    assert len(names(kube)) == 1


class Everything(Controller[Widget]):
    name = "widget"
    owns = (CONFIG_MAP, CLUSTER_ROLE)

    async def reconcile(self, obj, ctx):
        await ctx.apply(CONFIG_MAP.new(f"size-{obj.spec.size}"))
        await ctx.apply(CONFIG_MAP.new("shared"), keep=Keep.SHARED)
        await ctx.apply(CONFIG_MAP.new(obj.namespace, namespace="default"))
        await ctx.apply(CLUSTER_ROLE.new(obj.namespace))


@pytest.mark.controllers.with_args(Everything)
def test_a_crash_or_a_lost_reply_at_any_write(sweep):
    sweep(widget(), edit={"spec": {"size": 2}})


def test_a_child_out_of_reach_gets_no_owner_reference_and_still_goes(kube, start_manager):
    manager = start_manager(Everything)
    kube.create(widget())
    kube.wait("Widget", "w")

    def children():
        return [kube.within("default").find(kind, kube.namespace) for kind in ("ConfigMap", "ClusterRole")]

    assert not any("ownerReferences" in child["metadata"] for child in children())
    manager.kill()
    kube.delete("Widget", "w")
    manager.start()
    kube.wait_gone("Widget", "w")
    assert children() == [None, None]


def test_a_version_that_rises_with_every_apply_makes_no_hot_loop(kube, start_manager):
    async def and_touch(request, forward):
        response = await forward()
        await asyncio.to_thread(
            kube.patch, "ConfigMap", "w", {"metadata": {"annotations": {"at": str(request.at)}}}
        )
        return response

    manager = start_manager(Mirror)
    touched = manager.proxy.intercept(and_touch, verb="patch", resource="configmaps")
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.assert_quiet()
    assert touched.hits == 1


@pytest.mark.parametrize(("moved_to", "finalized_by"), [("b", "b"), ("nobody", "a")])
def test_an_object_that_leaves_a_selector_is_finalized_by_one_manager(
    kube, start_manager, moved_to, finalized_by
):
    shards = {name: recording_controller() for name in "ab"}
    managers = [
        start_manager(each, label_selector=Selector.of(f"shard={name}")) for name, each in shards.items()
    ]
    kube.create(widget(labels={"shard": "a"}))
    kube.wait("Widget", "w")
    assert managers[1].proxy.writes == []
    kube.patch("Widget", "w", {"metadata": {"labels": {"shard": moved_to}}})
    for manager in managers:
        manager.settle()
    assert names(kube) == ["w"] and not any(each.cleaned for each in shards.values())
    kube.delete("Widget", "w", wait=True)
    assert {name for name, each in shards.items() if each.cleaned} == {finalized_by}
