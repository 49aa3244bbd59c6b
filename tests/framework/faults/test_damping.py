"""A write that never lasts slows down and says why. One that is merely frequent does not."""

import time

import pytest

from kubewright import Kind, Waiting
from kubewright.controller import damping
from kubewright.testing import eventually, is_ready
from tests.framework.widgets import CONFIG_MAP, DEPLOYMENT, controller, deployment, says, widget


def contested(kube, obj):
    events = [
        event for event in kube.events(obj) if (event["type"], event["reason"]) == ("Warning", "Contested")
    ]
    return events[0]["message"] if events else None


@pytest.mark.parametrize("way", ["apply", "co_own", "patch", "deleted"])
def test_a_fight_slows_down_and_names_the_rival(kube, start_manager, way):
    @controller(name="fighter")
    async def fighter(obj, ctx):
        wanted = CONFIG_MAP.new("c", data={"calm": "1", "colour": "ours"})
        if way == "patch":
            await ctx.patch(await ctx.require(CONFIG_MAP, "c"), {"data": wanted["data"]})
        else:
            await (ctx.co_own if way == "co_own" else ctx.apply)(wanted)

    if way == "patch":
        kube.create(CONFIG_MAP.new("c", data={"made": "by hand"}))
    manager = start_manager(fighter)
    made = kube.create(widget())
    kube.wait("Widget", "w")

    def strike():
        if way == "deleted":
            kube.delete(CONFIG_MAP, "c")
        else:
            kube.patch(CONFIG_MAP, "c", {"data": {"colour": "theirs"}}, fieldManager="painter")
        return says("less and less often")(kube.get("Widget", "w"))

    eventually(lambda: says("less and less often")(kube.get("Widget", "w")) or strike())
    message = eventually(lambda: contested(kube, made))
    assert f"ConfigMap {kube.namespace}/c" in message and "theirs" not in message
    assert way == "deleted" or '"painter" keeps changing data.colour' in message
    assert manager.metric("kubewright_damped_writes_total", controller="fighter") > 0
    kube.wait(CONFIG_MAP, "c", lambda obj: obj["data"]["colour"] == "ours")  # the rival has given up
    kube.wait("Widget", "w")


@pytest.fixture(params=[0, 60], ids=["prompt", "late"])
def echo_lag(request):
    """On a busy cluster, a Deployment's own status may be the last thing to answer a write to it."""
    return request.param


def test_a_builder_that_never_settles_slows_down_and_names_the_field(kube, start_manager, echo_lag):
    @controller(owns=(DEPLOYMENT,), reads=(Kind("apps/v1", "ReplicaSet"),))
    async def restless(obj, ctx):
        await ctx.list(Kind("apps/v1", "ReplicaSet"))
        await ctx.apply(deployment({"at": obj.spec.mode or str(time.time())}))

    manager = start_manager(restless)
    manager.proxy.delay_watches(echo_lag, resource="deployments")
    made = kube.create(widget())
    assert "spec.template.metadata.annotations.at differs" in eventually(lambda: contested(kube, made))
    assert len([write for write in manager.proxy.writes if write.resource == "deployments"]) < 12
    kube.patch("Widget", "w", {"spec": {"mode": "steady"}})
    kube.wait("Widget", "w")


def test_drift_here_and_there_and_a_stream_of_edits_are_never_held(kube, start_manager, monkeypatch):
    monkeypatch.setattr(damping, "FIRST_HOLD", 300)
    keys = list("abcdefgh")

    @controller(owns=(CONFIG_MAP, DEPLOYMENT))
    async def steady(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("c", data=dict.fromkeys(keys, "ours")))
        await ctx.apply(deployment({"input": (await ctx.require(CONFIG_MAP, "input"))["data"]["value"]}))

    kube.create(CONFIG_MAP.new("input", data={"value": ""}))
    manager = start_manager(steady)
    made = kube.create(widget())
    kube.wait("Widget", "w")
    for key in keys:
        kube.patch(CONFIG_MAP, "c", {"data": {key: "theirs"}})
        kube.patch(CONFIG_MAP, "input", {"data": {"value": key}})
        manager.settle()
        assert kube.get(CONFIG_MAP, "c")["data"][key] == "ours"
        assert kube.get(DEPLOYMENT, "d")["spec"]["template"]["metadata"]["annotations"] == {"input": key}
    assert is_ready(kube.get("Widget", "w")) and not contested(kube, made)


def test_a_contested_child_holds_up_no_other(kube, start_manager, monkeypatch):
    monkeypatch.setattr(damping, "FIRST_HOLD", 300)

    @controller()
    async def two(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("first"), once=True)
        await ctx.apply(CONFIG_MAP.new("second", data={"size": str(obj.spec.size)}))

    manager = start_manager(two)
    kube.create(widget())

    def strip_its_marks():
        manager.settle()
        kube.patch(CONFIG_MAP, "first", {"metadata": {"annotations": None}})
        return says("less and less often")(kube.get("Widget", "w"))

    eventually(strip_its_marks)
    kube.patch("Widget", "w", {"spec": {"size": 2}})
    kube.wait(CONFIG_MAP, "second", lambda obj: obj["data"] == {"size": "2"})


@pytest.mark.parametrize("lag", [0, 0.2], ids=["pruned at once", "pruning meets conflicts"])
def test_a_name_that_never_settles_slows_down(kube, start_manager, lag):
    @controller(owns=(DEPLOYMENT,))
    async def restless(obj, ctx):
        await ctx.apply(deployment(name=f"d-{time.time_ns()}"))

    start_manager(restless).proxy.delay_watches(lag, resource="deployments")
    made = kube.create(widget())
    assert "another metadata.name" in eventually(lambda: contested(kube, made))


def test_a_siblings_report_does_not_hide_a_restless_builder(kube, start_manager, echo_lag):
    @controller(owns=(DEPLOYMENT,))
    async def restless(obj, ctx):
        await ctx.apply(deployment({"at": str(time.time())}))

    @controller(name="sibling", owns=(), reads=(DEPLOYMENT,), ready_condition=None)
    async def sibling(obj, ctx):
        obj.status.note = str((await ctx.require(DEPLOYMENT, "d"))["metadata"]["generation"])

    start_manager(restless, sibling).proxy.delay_watches(echo_lag, resource="deployments")
    made = kube.create(widget())
    eventually(lambda: contested(kube, made))
    assert kube.get(DEPLOYMENT, "d")["metadata"]["generation"] < 12


def test_a_list_of_pods_that_come_one_by_one_is_never_held(kube, start_manager, monkeypatch):
    monkeypatch.setattr(damping, "FIRST_HOLD", 300)
    pod = Kind("v1", "Pod")

    @controller(reads=(pod,))
    async def roster(obj, ctx):
        pods = sorted(each["metadata"]["name"] for each in await ctx.list(pod))
        await ctx.apply(CONFIG_MAP.new("c", data={"pods": "".join(pods)}))

    start_manager(roster)
    made = kube.create(widget())
    for name in "abcdefgh":
        kube.create(pod.new(name, spec={"containers": [{"name": "main", "image": "one"}]}))
        kube.wait(CONFIG_MAP, "c", lambda obj, name=name: obj["data"]["pods"].endswith(name))
    assert not contested(kube, made)


def test_a_ramp_a_poll_and_repeated_requests_are_never_held(kube, start_manager, monkeypatch):
    monkeypatch.setattr(damping, "FIRST_HOLD", 300)
    readings, requests = [], []

    @controller(owns=(DEPLOYMENT,))
    async def busy(obj, ctx):
        if obj.name == "ramp":
            live = await ctx.get(DEPLOYMENT, "d") or {}
            ready = live.get("status", {}).get("readyReplicas", 0)
            await ctx.apply(deployment(replicas=min(ready + 1, 8)))
            if ready < 8:
                raise Waiting("ramping up")
        elif obj.name == "poll" and len(readings) < 8:
            readings.append(str(time.time()))
            await ctx.patch(obj, {"metadata": {"annotations": {"reading": readings[-1]}}})
            obj.status.note = readings[-1]
            ctx.requeue_after(0.01)
        elif "request" in obj.metadata.annotations:
            requests.append(obj.metadata.annotations["request"])
            await ctx.patch(obj, {"metadata": {"annotations": {"request": None}}})

    manager = start_manager(busy)
    made = [kube.create(widget(name)) for name in ("ramp", "poll", "asked")]
    kube.wait("Widget", "ramp")
    for number in "12345678":
        manager.settle()
        kube.patch("Widget", "asked", {"metadata": {"annotations": {"request": number}}})
    manager.settle()
    assert ("".join(requests), len(readings)) == ("12345678", 8)
    assert [contested(kube, each) for each in made] == [None] * 3
