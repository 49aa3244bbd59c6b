"""The guarantees of docs/guarantees.md, by number. Those about children are in test_children.py."""

import asyncio
import threading

from kubewright import Controller, Failure, Kind, Resource, Terminal, Waiting, Watch, omitempty, secret_data
from kubewright.testing import condition, eventually
from tests.framework.widgets import (
    CONFIG_MAP,
    SECRET,
    WIDGET,
    Mirror,
    Widget,
    WidgetSpec,
    WidgetStatus,
    controller,
    says,
    widget,
)
from tests.support import secret

DEPLOYMENT = Kind("apps/v1", "Deployment")


def note(kube, name="w"):
    return kube.get("Widget", name)["status"].get("note")


def test_1_a_read_wakes_just_its_readers_found_or_not(kube, start_manager):
    @controller(reads=(SECRET,))
    async def reader(obj, ctx):
        if obj.spec.mode == "list":
            obj.status.note = str(len(await ctx.list(SECRET, labels={"team": "a"})))
        else:
            obj.status.note = str(len(secret_data(await ctx.require(SECRET, obj.spec.mode))))

    manager = start_manager(reader)
    for name, mode in (("getter", "wanted"), ("lister", "list"), ("bystander", "other")):
        kube.create(widget(name, mode=mode))
    kube.wait("Widget", "getter", says("wanted does not exist"))
    manager.settle()
    reader.passes.clear()

    kube.create(secret("wanted", {"a": "1"}))
    eventually(lambda: note(kube, "getter") == "1")
    manager.settle()
    assert set(reader.passes) == {"getter"}
    kube.patch("Secret", "wanted", {"metadata": {"labels": {"team": "a"}}})
    eventually(lambda: note(kube, "lister") == "1")
    kube.delete("Secret", "wanted")
    eventually(lambda: note(kube, "lister") == "0")

    kube.patch("Widget", "getter", {"spec": {"mode": "other"}})
    manager.settle()
    reader.passes.clear()
    kube.create(secret("wanted", {}))
    manager.settle()
    assert reader.passes == []


def test_1_an_explicit_watch_wakes_its_targets(kube, start_manager):
    watch = Watch(
        SECRET,
        lambda obj: [(obj["metadata"]["namespace"], "w")],
        when=lambda old, new: old.get("data") != new.get("data"),
        labels={"wake": "yes"},
    )

    @controller(watches=(watch,))
    async def watcher(obj, ctx):
        pass

    kube.create(widget())
    manager = start_manager(watcher)
    manager.settle()
    for change, passes in (
        (lambda: kube.create(SECRET.new("s", labels={"wake": "yes"})), 1),
        (lambda: kube.patch("Secret", "s", {"metadata": {"labels": {"more": "x"}}}), 0),
        (lambda: kube.patch("Secret", "s", {"stringData": {"a": "b"}}), 1),
    ):
        watcher.passes.clear()
        change()
        manager.settle()
        assert len(watcher.passes) == passes


def test_2_a_pass_reads_its_own_writes_and_only_others_wake_for_them(kube, start_manager):
    @controller()
    async def writer(obj, ctx):
        if obj.name == "w":
            await ctx.apply(CONFIG_MAP.new("child", data={"size": str(obj.spec.size)}))
        found = await ctx.get(CONFIG_MAP, "child")
        obj.status.note = found["data"]["size"] if found else "none"

    manager = start_manager(writer)
    kube.create(widget("reader"))
    kube.wait("Widget", "reader")
    with manager.proxy.freeze_watches(resource="configmaps"):
        kube.create(widget(size=7))
        assert kube.wait("Widget", "w")["status"]["note"] == "7"
    manager.settle()
    assert writer.passes.count("w") == 1
    assert note(kube, "reader") == "7"


def test_3_nothing_is_written_without_a_change_even_after_a_restart(kube, start_manager):
    @controller(owns=(DEPLOYMENT,))
    async def deployer(obj, ctx):
        limits = {"cpu": "0.5", "memory": "1024Mi"}
        container = {
            "name": "main",
            "image": "one",
            "resources": {"limits": limits},
            "ports": [{"containerPort": 80}],
        }
        template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
        await ctx.apply(
            DEPLOYMENT.new("d", spec={"selector": {"matchLabels": {"a": "b"}}, "template": template})
        )

    manager = start_manager(deployer)
    kube.create(widget())
    kube.wait("Widget", "w")
    kube.patch("Deployment", "d", {"spec": {"replicas": 3}, "metadata": {"labels": {"theirs": "yes"}}})
    manager.settle()
    deployer.passes.clear()
    manager.restart()
    manager.settle()
    assert deployer.passes
    assert list(map(str, manager.proxy.writes)) == ["patch deployments/d", "update widgets/w/status"]

    image = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "two"}
    kube.patch("Deployment", "d", [image])
    repaired = kube.wait(
        "Deployment", "d", lambda d: d["spec"]["template"]["spec"]["containers"][0]["image"] == "one"
    )
    assert (repaired["spec"]["replicas"], repaired["metadata"]["labels"]["theirs"]) == (3, "yes")


def test_3_an_edited_owner_reference_is_repaired(kube, start_manager):
    @controller()
    async def parent(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("child"))

    manager = start_manager(parent)
    kube.create(widget())
    references = kube.wait_exists(CONFIG_MAP, "child")["metadata"]["ownerReferences"]
    for edited in (None, [references[0] | {"blockOwnerDeletion": False}]):
        kube.patch(CONFIG_MAP, "child", {"metadata": {"ownerReferences": edited}})
        kube.wait(CONFIG_MAP, "child", lambda child: child["metadata"].get("ownerReferences") == references)
    manager.assert_quiet()


def test_5_a_status_never_lands_on_a_successor(kube, start_manager):
    entered, resume = threading.Event(), threading.Event()

    @controller()
    async def slow(obj, ctx):
        if obj.spec.mode == "first":
            entered.set()
            await asyncio.to_thread(resume.wait, 30)
            obj.status.note = "of the first"

    manager = start_manager(slow)
    kube.create(widget(mode="first"))
    assert entered.wait(30)
    with manager.proxy.freeze_watches():
        kube.delete("Widget", "w")
        kube.create(widget())
        resume.set()
        eventually(lambda: manager.proxy.writes[0].status == 409)
    assert "note" not in kube.wait("Widget", "w")["status"]


def test_5_the_finalizer_comes_before_the_effect_and_goes_after_clean_up(kube, start_manager):
    seen, blocked = [], True

    class Guarded(Controller[Widget]):
        async def reconcile(self, obj, ctx):
            obj.status.note = "about to act"
            await ctx.checkpoint()
            stored = await ctx.get(Widget, obj.name, live=True, watch=False)
            seen.append((stored.metadata.finalizers, stored.status.note))

        async def finalize(self, obj, ctx):
            if blocked:
                raise Failure("the outside system is down", retry_after=0.05)

    start_manager(Guarded)
    kube.create(widget())
    kube.wait("Widget", "w")
    assert seen[0] == (["kubewright.io/widget"], "about to act")
    kube.delete("Widget", "w")
    kube.wait("Widget", "w", says("the outside system is down"))
    blocked = False
    kube.wait_gone("Widget", "w")


def test_6_a_pass_that_raises_is_reported_and_the_rest_carry_on(kube, start_manager):
    @controller(name="raiser")
    async def raiser(obj, ctx):
        obj.status.note = "stored all the same"
        with ctx.step("Prepared", "all set"):
            pass
        with ctx.step("Built"):
            if obj.spec.mode:
                raise {"bug": KeyError, "terminal": Terminal, "waiting": Waiting}[obj.spec.mode]("no luck")

    manager = start_manager(raiser)
    for mode in ("bug", "terminal", "waiting"):
        kube.create(widget(mode, mode=mode))
    kube.create(widget("fine"))
    kube.wait("Widget", "fine")
    broken = kube.wait("Widget", "bug", says("KeyError: 'no luck'", "Built"))
    assert (broken["status"]["note"], condition(broken, "Prepared")["message"]) == (
        "stored all the same",
        "all set",
    )
    eventually(lambda: [event["type"] for event in kube.events(broken)] == ["Warning"])
    eventually(lambda: raiser.passes.count("bug") > 5)
    assert (raiser.passes.count("terminal"), raiser.passes.count("waiting")) == (1, 1)
    assert manager.metric("controller_runtime_reconcile_panics_total", controller="raiser") > 4
    assert manager.metric("controller_runtime_terminal_reconcile_errors_total", controller="raiser") == 1


def test_7_an_undeclared_kind_names_the_line_to_add(kube, start_manager):
    @controller()
    async def nosy(obj, ctx):
        await ctx.get(SECRET, "any")

    manager = start_manager(nosy)
    kube.create(widget())
    kube.wait("Widget", "w", says('add `reads = (Kind("v1", "Secret"),)` to nosy'))
    assert not [request for request in manager.proxy.requests if request.resource == "secrets"]


def test_8_logs_say_why_and_secrets_reach_nothing_that_people_read(kube, start_manager, capfd):
    @controller(reads=(SECRET,))
    async def careless(obj, ctx):
        password = secret_data(await ctx.require(SECRET, "login"))["password"].decode()
        ctx.log.info("signing in", using=password)
        ctx.event("Tried", f"with {password}")
        raise Terminal(f"{password} was refused")

    start_manager(careless)
    made = kube.create(widget())
    kube.wait("Widget", "w", says("login does not exist"))
    kube.create(secret("login", {"password": "open-sesame"}))
    kube.wait("Widget", "w", says("[redacted] was refused"))
    eventually(lambda: len(kube.events(made)) == 2)
    log = capfd.readouterr().err
    assert "open-sesame" not in log + str(kube.events(made))
    line = next(line for line in log.splitlines() if "signing in" in line)
    assert all(part in line for part in ("name=w", "reconcile_id=", f"Secret {kube.namespace}/login created"))


def test_9_a_status_write_keeps_fields_that_the_model_lacks(kube, start_manager):
    kube.create(widget(future={"a": None}))
    theirs = {"type": "Ready", "status": "False", "reason": "Old", "message": "", "extra": 1}
    theirs["lastTransitionTime"] = "2020-01-01T00:00:00Z"
    # A model carries unknown fields along, but its dump leaves out a null.
    status = {"future": [1], "unset": None, "conditions": [theirs]}
    kube.patch("Widget", "w", [{"op": "add", "path": "/status", "value": status}], status=True)
    start_manager(Mirror)
    ready = kube.wait("Widget", "w")
    assert (ready["status"]["future"], condition(ready)["extra"]) == ([1], 1)
    assert ready["status"]["unset"] is None
    assert ready["spec"] == {"future": {"a": None}}


def test_a_controller_without_a_ready_condition_leaves_the_status_to_the_other(kube, start_manager):
    class Status(WidgetStatus):
        observed_generation: int = omitempty(0)

    class Observed(Resource[WidgetSpec, Status], api_version=WIDGET.api_version, kind="Widget"):
        pass

    @controller(kind=Observed, ready_condition=None)
    async def helper(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("child"))

    manager = start_manager(helper)
    kube.create(widget())
    kube.wait_exists(CONFIG_MAP, "child")
    manager.settle()
    assert "status" not in kube.get("Widget", "w")


def test_requeue_after_runs_the_pass_again(kube, start_manager):
    @controller()
    async def poller(obj, ctx):
        if len(poller.passes) < 3:
            ctx.requeue_after(0.01)

    manager = start_manager(poller)
    kube.create(widget())
    eventually(lambda: len(poller.passes) == 3)
    manager.settle()
    assert len(poller.passes) == 3
