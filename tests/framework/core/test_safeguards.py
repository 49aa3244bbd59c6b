"""Safeguards that an ordinary run never needs. Each test fails when its safeguard is switched off."""

import asyncio
import threading
from dataclasses import replace

import pytest

from kubewright import Controller, Keep
from kubewright.client.client import Client
from kubewright.controller.children import standing
from kubewright.controller.executor import Executor
from kubewright.manager.manager import Manager
from kubewright.testing import eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, SECRET, Mirror, Widget, controller, widget


@pytest.mark.parametrize(
    ("way", "propagation"), [("apply", "Background"), ("apply", "Orphan"), ("co_own", "Background")]
)
def test_a_child_is_not_tied_again_to_an_owner_that_only_the_cache_still_has(
    kube, start_manager, way, propagation
):
    ended = []

    @controller()
    async def parent(obj, ctx):
        try:
            await getattr(ctx, way)(CONFIG_MAP.new("child"))
        finally:
            ended.append(obj.name)

    manager = start_manager(parent)
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.settle()
    ended.clear()
    with manager.proxy.freeze_watches(resource="widgets"):
        kube.delete("Widget", "w", propagationPolicy=propagation)
        eventually(lambda: ended)
    manager.settle()
    assert len([write for write in manager.proxy.writes if write.resource == "configmaps"]) == 1


async def test_a_secrets_digest_differs_from_owner_to_owner_unless_they_share_it():
    @controller(owns=(SECRET,))
    async def keeper(obj, ctx):
        # These have no owner reference, so the owners' bodies are equal.
        for keep in (Keep.FOREVER, Keep.SHARED):
            await ctx.apply(SECRET.new(keep.value, stringData={"password": "guessable"}), keep=keep)

    one, other = await run_pass(keeper, widget("one")), await run_pass(keeper, widget("other"))

    def digest(result, name):
        return result.get(SECRET, name)["metadata"]["annotations"]["kubewright.io/applied"]

    assert digest(one, "forever") != digest(other, "forever")
    assert digest(one, "shared") == digest(other, "shared")


def test_a_flood_of_events_is_cut_off_for_that_object_alone(kube, start_manager):
    @controller()
    async def talker(obj, ctx):
        for index in range(obj.spec.size):
            ctx.event("Talk", f"number {index}")

    start_manager(talker)
    loud = kube.create(widget("loud", size=100))
    kube.wait("Widget", "loud")
    quiet = kube.create(widget("quiet", size=1))
    eventually(lambda: kube.events(quiet))  # Events are sent in order
    assert len(kube.events(loud)) == 25


def test_a_flood_of_events_does_not_hide_a_new_reason_and_reasons_are_bounded_too(kube, start_manager):
    @controller()
    async def talker(obj, ctx):
        for index in range(obj.spec.size):
            ctx.event("Talk", f"number {index}", warning=True)
        for index in range(obj.spec.size):
            ctx.event(f"News{index}", "something else", warning=True)

    start_manager(talker)
    loud = kube.create(widget("loud", size=100))
    kube.wait("Widget", "loud")
    quiet = kube.create(widget("quiet", size=1))
    eventually(lambda: kube.events(quiet))
    news = {event["reason"] for event in kube.events(loud)} - {"Talk"}
    assert news == {f"News{index}" for index in range(9)}


@pytest.mark.parametrize("listed", ["at start", "after a failure"])
def test_a_fresh_change_goes_ahead_of_the_first_list(kube, new_manager, listed):
    resume = threading.Event()

    @controller(name="backlog", workers=1)
    async def backlog(obj, ctx):
        await asyncio.to_thread(resume.wait, 30)

    def waiting(priority):
        return manager.metric("workqueue_depth", controller="backlog", priority=priority)

    for index in range(6):
        kube.create(widget(f"old{index}"))
    manager = new_manager(backlog)
    outage = manager.proxy.fail(503, resource="widgets", times=0 if listed == "at start" else float("inf"))
    with manager:
        eventually(lambda: manager._manager.runners["backlog"].leading)
        outage.clear()
        eventually(lambda: backlog.passes)
        kube.create(widget("fresh"))
        eventually(lambda: waiting("0") + waiting("-100") == 6)
        resume.set()
        eventually(lambda: len(backlog.passes) >= 7)
    assert backlog.passes[:2] == ["old0", "fresh"]


def test_a_standing_object_is_checked_again(kube, start_manager, monkeypatch):
    class Announcer(Mirror):
        def standing_objects(self):
            return [CONFIG_MAP.new("hello", namespace=kube.namespace, data={"version": "7"})]

    monkeypatch.setattr(standing, "CHECK_SECONDS", 0.05)
    start_manager(Announcer)
    kube.wait_exists(CONFIG_MAP, "hello")
    kube.patch(CONFIG_MAP, "hello", {"data": {"version": "edited"}})
    kube.wait(CONFIG_MAP, "hello", lambda obj: obj["data"] == {"version": "7"})
    kube.delete(CONFIG_MAP, "hello")
    kube.wait_exists(CONFIG_MAP, "hello")


async def test_a_kubeconfig_that_impersonates_is_obeyed(cluster):
    config = cluster.config()
    disguise = {"as": "robot", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/scope": ["c"]}}
    async with Client(replace(config, user=config.user | disguise)) as client:
        review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"]["userInfo"] == {
        "username": "robot",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x.io/scope": ["c"]},
    }


def test_an_object_that_nothing_wakes_gets_a_pass_at_each_resync(kube, start_manager):
    @controller(resync=0.05)
    async def idler(obj, ctx):
        pass

    start_manager(idler)
    kube.create(widget())
    eventually(lambda: len(idler.passes) >= 5)


def test_a_series_that_does_not_exist_is_not_zero(kube, start_manager):
    manager = start_manager(Mirror)
    manager.settle()
    assert manager.metric("kubewright_cache_healthy", resource="widgets.test.kubewright.io/v1") == 1
    assert manager.metric("rest_client_requests_total", code="418") == 0, "it has counted none so far"
    for name, labels in (
        ("kubewright_cache_helthy", {}),
        ("kubewright_cache_healthy", {"resource": "gadgets"}),
        ("rest_client_requests_total", {"status": "200"}),
    ):
        with pytest.raises(LookupError, match=name):
            manager.metric(name, **labels)


def test_every_write_of_a_controller_goes_through_the_executor(kube, start_manager, monkeypatch):
    sent, send = [], Executor.send

    async def counting(self, write, live=None):
        sent.append(type(write).__name__)
        return await send(self, write, live)

    class Busy(Controller[Widget]):
        owns, finalizer = (CONFIG_MAP,), "example.com/busy"

        def standing_objects(self):
            return [CONFIG_MAP.new("standing", namespace=kube.namespace)]

        async def reconcile(self, obj, ctx):
            await ctx.apply(CONFIG_MAP.new(f"size-{obj.spec.size}"))
            await ctx.co_own(CONFIG_MAP.new("joint"))
            await ctx.co_own(CONFIG_MAP.new("joint-once"), once=True)

    monkeypatch.setattr(Executor, "send", counting)
    manager = start_manager(Busy)
    for size in (1, 2):
        kube.apply(widget(size=size))
        kube.wait("Widget", "w")
    manager.settle()
    assert set(sent) == {"Apply", "Create", "Patch", "UpdateStatus", "Delete"}
    assert len(sent) == len(manager.proxy.writes)


async def test_a_background_task_that_fails_ends_the_manager(new_manager):
    async def chore():
        raise OSError("out of luck")

    with new_manager(Mirror) as harness:
        harness.kill()
        with pytest.raises(OSError, match="out of luck"):
            await asyncio.wait_for(Manager(harness.project, harness.options, harness.config).run(chore), 30)
