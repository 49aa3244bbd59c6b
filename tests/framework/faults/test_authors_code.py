"""Whatever a controller's code raises or hands back costs one object, and is shown."""

import asyncio
import sys
from datetime import timedelta

import pytest
from pydantic import field_validator

from kubewright import Controller, Failure, Kind, Resource, Terminal, Waiting, Watch, omitempty
from kubewright.codegen.crd import build_crds
from kubewright.project.registry import Project, Registration
from kubewright.testing import condition, eventually, is_ready, run_pass
from tests.framework.widgets import (
    CONFIG_MAP,
    SECRET,
    WIDGET,
    Widget,
    WidgetSpec,
    WidgetStatus,
    controller,
    names,
    says,
    widget,
)

POD = Kind("v1", "Pod")


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit(1)


class OwnWay(Waiting):
    def __init__(self):
        self.args = ("my own way",)


def throw(error):
    raise error


MISCHIEF = {
    "text-delay": (lambda obj, ctx: throw(Waiting("soon", retry_after="30")), "retry_after takes a number"),
    "nan-delay": (lambda obj, ctx: ctx.requeue_after(float("nan")), "requeue_after takes a number"),
    "no-delay": (lambda obj, ctx: ctx.requeue_after(None), "requeue_after takes a number"),
    "endless-delay": (lambda obj, ctx: throw(Waiting("for ever", retry_after=10**400)), "for ever"),
    "surrogate": (lambda obj, ctx: throw(RuntimeError("bad \ud800")), "bad \\ud800"),
    "exit": (lambda obj, ctx: sys.exit(3), "SystemExit: 3"),
    "interrupt": (lambda obj, ctx: throw(KeyboardInterrupt()), "KeyboardInterrupt"),
    "generator-exit": (lambda obj, ctx: throw(GeneratorExit()), "GeneratorExit"),
    "unprintable": (lambda obj, ctx: throw(Unprintable()), "cannot be shown"),
    "own-way": (lambda obj, ctx: throw(OwnWay()), "my own way"),
    "odd-reason": (lambda obj, ctx: throw(Failure(7, reason=object())), "7"),
    "odd-event": (lambda obj, ctx: ctx.event(None, b"\xff") or throw(Terminal("sent")), "sent"),
    "odd-status": (lambda obj, ctx: setattr(obj.status, "note", object()), "status cannot be stored"),
    "odd-text": (lambda obj, ctx: setattr(obj.status, "note", "\ud800"), "status cannot be stored"),
    "no-status": (lambda obj, ctx: setattr(obj.status, "conditions", None), "cannot be reported"),
}


def test_no_value_or_exception_ends_the_manager(kube, start_manager):
    @controller()
    async def mischievous(obj, ctx):
        if obj.name in MISCHIEF:
            MISCHIEF[obj.name][0](obj, ctx)

    start_manager(mischievous)
    for name in MISCHIEF:
        kube.create(widget(name))
    for name, (_, message) in MISCHIEF.items():
        kube.wait("Widget", name, says(message))
    kube.create(widget("fine"))
    kube.wait("Widget", "fine")


def test_times_may_be_timedeltas(kube, start_manager):
    @controller(timeout=timedelta(seconds=30), resync=timedelta(hours=1))
    async def poller(obj, ctx):
        if len(poller.passes) == 1:
            ctx.requeue_after(timedelta(milliseconds=10))
        elif len(poller.passes) == 2:
            raise Waiting("once more", retry_after=timedelta(milliseconds=10))
        else:
            async with ctx.part("slow", timeout=timedelta(milliseconds=10)):
                await asyncio.Event().wait()

    start_manager(poller)
    kube.create(widget())
    kube.wait("Widget", "w", says("slow did not finish in 0.01 s"))


@pytest.mark.parametrize("cause", ["did not finish in 0.2 s", "was cancelled"])
def test_a_cancellation_that_is_not_the_managers_is_shown(kube, start_manager, cause):
    async def fail():
        await asyncio.sleep(0)
        raise ConnectionError("down")

    @controller(timeout=0.2)
    async def prober(obj, ctx):
        if cause == "was cancelled":
            asyncio.current_task().cancel()
        else:
            async with ctx.part("probes"), asyncio.TaskGroup() as tasks:
                tasks.create_task(fail())
        await asyncio.Event().wait()

    start_manager(prober)
    kube.create(widget())
    kube.wait("Widget", "w", says(cause))


class FragileSpec(WidgetSpec):
    @field_validator("mode")
    @classmethod
    def check(cls, mode):
        return sys.exit("in the model") if mode == "model" else mode


class Fragile(Resource[FragileSpec, WidgetStatus], api_version=WIDGET.api_version, kind="Widget"):
    pass


def test_every_hook_of_a_controller_is_guarded(kube, start_manager):
    def in_hook(obj, hook):
        if obj.spec.mode == hook:
            sys.exit(f"in the {hook}")

    def targets(secret):
        name = secret["metadata"]["name"]
        return sys.exit() if name == "exit" else [(kube.namespace, 7), name, (kube.namespace, name)]

    class Hooked(Controller[Fragile]):
        watches = (Watch(SECRET, targets),)

        async def reconcile(self, obj, ctx):
            with ctx.step("not a type" if obj.spec.mode == "step" else "Fine"):
                pass

        def needs_finalizer(self, obj):
            return in_hook(obj, "finalizer")

        def is_paused(self, obj):
            return in_hook(obj, "pause")

        def report(self, obj, report):
            in_hook(obj, "report")
            super().report(obj, report)

        def standing_objects(self):
            sys.exit()

        def on_deleted(self, obj, event):
            sys.exit()

    manager = start_manager(Hooked)
    for name in ("exit", "junk"):
        kube.create(SECRET.new(name))
    for hook in ("model", "finalizer", "pause", "report", "step"):
        made = kube.create(widget(hook, mode=hook))
        kube.wait("Widget", hook, says("type" if hook == "step" else f"in the {hook}"))
        eventually(lambda made=made: [event for event in kube.events(made) if event["type"] == "Warning"])
    kube.delete("Widget", "pause")
    kube.create(widget("fine"))
    kube.wait("Widget", "fine")
    assert manager.probe("/healthz")[0] == 200


@pytest.mark.parametrize("in_a_part", [False, True])
def test_the_worst_error_of_a_task_group_decides_and_all_are_logged(kube, start_manager, capfd, in_a_part):
    async def fail(error):
        raise error

    async def fan_out():
        async with asyncio.TaskGroup() as tasks:
            for error in (Waiting("no quota yet"), ConnectionError("refused"), Terminal("never")):
                tasks.create_task(fail(error))

    @controller()
    async def fanning(obj, ctx):
        if in_a_part:
            async with ctx.part("p"):
                await fan_out()
        else:
            await fan_out()

    start_manager(fanning)
    kube.create(widget())
    kube.wait("Widget", "w", says("refused"))
    eventually(lambda: len(fanning.passes) > 3)
    log = capfd.readouterr().err
    assert all(text in log for text in ("no quota yet", "never", "ConnectionError: refused"))


async def test_a_reason_with_spaces_becomes_one_word():
    @controller()
    async def waiting(obj, ctx):
        raise Waiting("later", reason="Out of quota")

    ready = condition((await run_pass(waiting, widget())).obj)
    assert (ready["status"], ready["reason"]) == ("False", "OutOfQuota")


class CountedStatus(WidgetStatus):
    observed_generation: int = omitempty(0)
    count: int = omitempty(0, ge=0)


class Strict(Resource[WidgetSpec, CountedStatus], api_version="strict.kubewright.io/v1"):
    pass


class Whole(
    Resource[WidgetSpec, CountedStatus], api_version="whole.kubewright.io/v1", status_subresource=False
):
    pass


def install(model, cluster, install_crd):
    project = Project("test", cluster.folder, [Registration(model.__kind__, model)])
    install_crd(*build_crds(project, cluster.client_config()))


@pytest.mark.parametrize("mode", ["fails too", "returns"])
def test_a_status_that_the_schema_refuses_still_turns_ready_off(
    kube, cluster, start_manager, install_crd, mode
):
    @controller(kind=Strict)
    async def counter(obj, ctx):
        obj.status.count = -1 if obj.spec.mode else 1
        if obj.spec.mode == "fails too":
            raise RuntimeError("out of luck")

    install(Strict, cluster, install_crd)
    start_manager(counter)
    made = kube.create(Strict.__kind__.new("s", spec={}))
    kube.wait(Strict, "s")
    kube.patch(Strict, "s", {"spec": {"mode": mode}})
    failed = kube.wait(Strict, "s", says("status.count"))
    assert ("out of luck" in condition(failed)["message"]) == (mode == "fails too")
    eventually(lambda: [event for event in kube.events(made) if "status.count" in event["message"]])


def test_an_object_at_the_size_limit_still_turns_ready_off(kube, start_manager):
    @controller()
    async def wordy(obj, ctx):
        if obj.metadata.labels:
            obj.status.note = "x" * 200_000
            raise RuntimeError("out of luck")

    start_manager(wordy)
    made = kube.create(widget(ballast="x" * 1_450_000))
    kube.wait("Widget", "w")
    kube.patch("Widget", "w", {"metadata": {"labels": {"fail": "now"}}})
    kube.wait("Widget", "w", says("out of luck"))
    eventually(lambda: [event for event in kube.events(made) if "too large" in event["message"]])


@pytest.mark.parametrize("declared", [True, False], ids=["as the model says", "unknown to the model"])
def test_a_status_without_a_subresource_is_stored_with_no_loop(
    kube, cluster, start_manager, install_crd, declared
):
    class Unaware(Resource[WidgetSpec, CountedStatus], api_version="whole.kubewright.io/v1", kind="Whole"):
        pass

    @controller(kind=Whole if declared else Unaware)
    async def counter(obj, ctx):
        obj.status.note = "started"
        await ctx.checkpoint()
        obj.status.count = obj.spec.size

    @controller(kind=counter.kind, name="second", ready_condition="Synced")
    async def second(obj, ctx):
        pass

    install(Whole, cluster, install_crd)
    manager = start_manager(counter, second)
    for size in (1, 2):
        kube.apply(Whole.__kind__.new("w", spec={"size": size}))
        manager.assert_quiet()
        stored = kube.get(Whole, "w")
        assert is_ready(stored) and stored["status"]["count"] == size
        generations = {
            each["observedGeneration"] for each in (stored["status"], *stored["status"]["conditions"])
        }
        assert generations == {stored["metadata"]["generation"]}


def test_a_patch_of_a_status_says_that_it_was_ignored(kube, start_manager):
    @controller(edits=(POD,))
    async def patcher(obj, ctx):
        await ctx.patch(await ctx.require(POD, "p"), {"status": {"message": "hello"}})

    kube.create(POD.new("p", spec={"containers": [{"name": "c", "image": "none"}]}))
    start_manager(patcher)
    kube.create(widget())
    kube.wait("Widget", "w", says(f"ignored the status in a patch of Pod {kube.namespace}/p"))


def test_a_context_refuses_work_after_its_pass(kube, start_manager):
    errors, tasks = [], []

    async def linger(ctx):
        for late in (lambda: ctx.apply(CONFIG_MAP.new("late")), lambda: ctx.get(Widget, "w"), ctx.checkpoint):
            try:
                await late()
            except RuntimeError as error:
                errors.append(str(error))

    @controller()
    async def careless(obj, ctx):
        tasks.append(asyncio.create_task(linger(ctx)))

    manager = start_manager(careless)
    kube.create(widget())
    eventually(lambda: len(errors) == 3)
    manager.settle()
    assert "a pass that has ended" in errors[0] and names(kube) == []
