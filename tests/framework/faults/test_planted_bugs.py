"""The test tools can fail: each controller here has a bug that they must find."""

import asyncio
import secrets
from collections import defaultdict

import pytest

from kubewright import Controller, Keep
from kubewright.testing import consistently, eventually
from tests.framework.widgets import CONFIG_MAP, SECRET, Widget, controller, widget

outside = defaultdict(list)


class RemembersInMemory(Controller[Widget]):
    owns = (CONFIG_MAP,)

    def __init__(self):
        self.first_size = {}

    async def reconcile(self, obj, ctx):
        grown = obj.spec.size - self.first_size.setdefault(obj.metadata.uid, obj.spec.size)
        if grown:
            await ctx.apply(CONFIG_MAP.new("growth", data={"by": str(grown)}))


class RecordsTooLate(Controller[Widget]):
    async def reconcile(self, obj, ctx):
        if not obj.status.note:
            outside[obj.namespace].append("a machine")
            obj.status.note = "made"


class DrawsAgain(Controller[Widget]):
    owns = (SECRET,)

    async def reconcile(self, obj, ctx):
        await ctx.apply(SECRET.new("login", stringData={"password": secrets.token_hex()}))


class NamesAtRandom(Controller[Widget]):
    owns = (CONFIG_MAP,)

    async def reconcile(self, obj, ctx):
        if not await ctx.list(CONFIG_MAP):
            outside[obj.namespace].append("a machine")
            await ctx.apply(CONFIG_MAP.new(secrets.token_hex()), keep=Keep.WITH_OWNER)


class Loops(Controller[Widget]):
    async def reconcile(self, obj, ctx):
        obj.status.note = secrets.token_hex()
        ctx.requeue_after(0.001)


@pytest.mark.parametrize(
    "report",
    [
        pytest.param(
            r"a crash before `patch configmaps/growth`(?s:.*)is missing",
            marks=pytest.mark.controllers.with_args(RemembersInMemory),
        ),
        pytest.param(
            r"a crash before `update widgets/w/status`(?s:.*)outside\[1\] is left over",
            marks=pytest.mark.controllers.with_args(RecordsTooLate),
        ),
        pytest.param(
            r"a restarted manager wrote: patch secrets/login",
            marks=pytest.mark.controllers.with_args(DrawsAgain),
        ),
        pytest.param(
            r"most frequent writes(.*)update widgets/w/status", marks=pytest.mark.controllers.with_args(Loops)
        ),
        pytest.param(
            r"a crash before `patch configmaps/<generated>`",
            marks=pytest.mark.controllers.with_args(NamesAtRandom),
        ),
    ],
    ids=["state in memory", "effect recorded late", "password drawn again", "hot loop", "generated name"],
)
def test_the_sweep_finds(sweep, report):
    sweep.full = True
    with pytest.raises(AssertionError, match=report):
        sweep(widget(), edit={"spec": {"size": 3}}, outside=outside.get, timeout=4)


def test_a_failed_wait_shows_the_object_its_events_and_the_last_error(kube, start_manager):
    @controller()
    async def failing(obj, ctx):
        raise RuntimeError("out of widgets")

    manager = start_manager(failing)
    made = kube.create(widget(size=42))
    eventually(lambda: kube.events(made))
    manager.settle()  # the Event goes out before its pass has ended
    for check in (
        lambda: kube.wait("Widget", "w", timeout=0.1),
        lambda: consistently(lambda: not kube.get("Widget", "w")),
    ):
        with pytest.raises(AssertionError) as caught:
            check()
        for part in (
            "size: 42",
            "event: Warning ReconcileError",
            "last reconcile: widget: RuntimeError: out of",
        ):
            assert part in str(caught.value)


def test_a_restart_may_answer_a_change_from_outside_and_nothing_else(kube, start_manager):
    unseen = [""]

    @controller()
    async def copier(obj, ctx):
        obj.status.note = (await ctx.get(CONFIG_MAP, "input"))["data"]["text"] + unseen[0]

    async def change_first(_, forward):
        await asyncio.to_thread(kube.patch, "ConfigMap", "input", {"data": {"text": "two"}})
        return await forward()

    kube.create(CONFIG_MAP.new("input", data={"text": "one"}))
    manager = start_manager(copier)
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.proxy.intercept(change_first, times=1, verb="list", resource="widgets")
    manager.assert_quiet()
    assert kube.get("Widget", "w")["status"]["note"] == "two"

    unseen[0] = ", and what the cluster does not hold"
    with pytest.raises(AssertionError, match=r"nothing had changed.* wrote: update widgets/w/status"):
        manager.assert_quiet()
