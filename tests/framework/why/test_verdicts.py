"""The first lines of `why` are true with several controllers, and of a pass that has not ended."""

import asyncio

import pytest

from kubewright import Terminal, Waiting
from kubewright.controller.history import History
from kubewright.model.selector import Selector
from kubewright.testing import eventually
from tests.framework.widgets import CONFIG_MAP, WIDGET, controller, widget

pytestmark = pytest.mark.long


def test_one_controller_that_is_done_does_not_speak_for_the_other(start_manager, kube, why):
    async def finalize(self, obj, ctx):
        pass

    @controller()
    async def first(obj, ctx):
        if obj.spec.mode == "alike":
            raise Waiting("")

    @controller(
        name="second",
        ready_condition="Synced",
        is_paused=lambda self, obj: obj.spec.mode == "paused",
        finalize=finalize,
    )
    async def second(obj, ctx):
        if obj.spec.mode == "slow":
            await asyncio.Event().wait()
        if obj.spec.mode == "broken":
            raise Terminal("it is broken")
        if obj.spec.mode == "alike":
            raise Waiting("")

    manager = start_manager(first, second)
    for name, mode in (("paused", ""), ("broken", "broken"), ("alike", "alike")):
        kube.create(widget(name, mode=mode))
    manager.settle()
    kube.patch(WIDGET, "paused", {"spec": {"mode": "paused"}})
    manager.settle()
    report = why.json("widget/paused")
    assert report["health"]["state"] == "paused"
    assert report["waitingFor"] == ["it is paused, so the controller second leaves it alone"]
    assert "paused is paused" in why.text("widget/paused")
    kube.delete(WIDGET, "paused")
    manager.settle()
    headline = why.text("widget/paused").split("\n\n")[0]
    assert "being deleted" in headline and "second leaves it alone" in headline
    assert why.json("widget/alike")["waitingFor"] == ["its controller gives no cause"]

    kube.create(widget("slow", mode="slow"))
    kube.wait(WIDGET, "slow")
    report = why.json("widget/slow")
    assert report["health"]["state"] == "waiting" and "second has not finished" in report["waitingFor"][0]

    manager.kill()
    report = why.json("widget/broken")
    assert (report["health"]["state"], report["waitingFor"]) == ("failed", ["Synced is False: it is broken"])


def test_a_pass_that_hangs_under_a_new_leader(start_manager, kube, why):
    hangs, hanging = [], []

    @controller(owns=(CONFIG_MAP,))
    async def hanger(obj, ctx):
        if not hangs:
            raise Terminal("it is broken")
        with ctx.step("Applied"):
            await ctx.apply(CONFIG_MAP.new("child"))
        async with ctx.part("database"):
            with ctx.step("Migrated"):
                hanging.append(obj.name)
                await asyncio.Event().wait()

    kube.create(widget())
    manager = start_manager(hanger)
    manager.settle()
    manager.kill()
    hangs.append(True)
    start_manager(hanger)
    eventually(lambda: hanging)
    screen = why.text("widget/w")
    for words in (
        "w is failing\n  it is broken\n",
        "has not finished a pass over it since the manager started",
        "Reads      not known until a pass has ended",
        "in part database, step Migrated",
    ):
        assert words in screen
    last = why.json("cm/child")["lastWrite"]
    assert (last["by"]["name"], last["pass"]["outcome"]) == ("w", "running")
    assert "running  trigger: the manager started" in why.text("cm/child")


def test_the_pass_that_deleted_an_object_which_lingers(start_manager, kube, why):
    @controller(owns=(CONFIG_MAP,))
    async def deleting(obj, ctx):
        await ctx.delete(await ctx.require(CONFIG_MAP, "held"))

    held = CONFIG_MAP.new("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    kube.create(held)
    kube.create(widget())
    start_manager(deleting).settle()
    last = why.json("cm/held")["lastWrite"]
    assert (last["by"]["name"], last["writes"][0]["action"]) == ("w", "delete")


def test_a_first_pass_is_not_taken_for_a_forgotten_one(start_manager, kube, why, monkeypatch):
    monkeypatch.setattr("kubewright.manager.manager.History", lambda: History(3000))
    hanging = set()

    @controller()
    async def hanger(obj, ctx):
        if obj.spec.mode == "slow":
            hanging.add(obj.name)
            await asyncio.Event().wait()

    ours = {"side": "a"}
    manager = start_manager(hanger, label_selector=Selector.of(ours))
    kube.create(widget("joins", mode="slow"))
    for name in ("old", "a", "b", "c", "d"):
        kube.create(widget(name, ours))
        manager.settle()
    told = why.controller("widget/old")
    assert (told["outcome"], told["passes"], told["forgotten"]) == ("done", [], True)
    kube.create(widget("made", ours, mode="slow"))
    kube.patch(WIDGET, "joins", {"metadata": {"labels": ours}})
    eventually(lambda: len(hanging) == 2)
    for name in hanging:
        told = why.controller(f"widget/{name}")
        assert (told["outcome"], told["forgotten"]) == ("new", False)
