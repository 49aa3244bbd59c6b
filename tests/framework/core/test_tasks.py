"""Work outside a pass: the start-up hook, background tasks, wake-ups and the debounce."""

import asyncio
import contextlib
import queue
import threading
import time

import pytest

from kubewright import Controller, Failure, background_task
from kubewright.controller import tasks
from kubewright.controller.declarations import ignored_declarations
from kubewright.testing import consistently, eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, SECRET, WIDGET, Widget, controller, says, widget


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(tasks, "STOP_SECONDS", 0.1)
    monkeypatch.setattr(tasks, "FIRST_RETRY", 0.01)
    monkeypatch.setattr(tasks, "LONGEST_RETRY", 0.05)


def test_a_thread_wakes_objects_with_a_reason(kube, start_manager):
    order, triggers, wake = [], [], queue.Queue()

    class Listens(Controller[Widget]):
        async def on_start(self, ctx):
            order.append("start")

        @background_task
        async def listen(self, ctx):
            order.append([each.name for each in await ctx.list(Widget)])
            wake.put(ctx.wake)
            try:
                await asyncio.Event().wait()
            finally:
                order.append("cancelled")

        async def reconcile(self, obj, ctx):
            assert order
            triggers.append((obj.name, ctx._record.trigger))

        async def close(self):
            order.append("close")

    for name in "ab":
        kube.create(widget(name))
    manager = start_manager(Listens, namespaces=(kube.namespace,))
    call = wake.get(timeout=30)
    manager.settle()
    triggers.clear()

    call(kube.namespace, "a", "the queue has a message")
    call(kube.namespace, "absent", "nobody")
    manager.settle()
    assert triggers == [("a", "woken: the queue has a message")]
    call("", "", "everything")
    manager.settle()
    assert sorted(triggers[1:]) == [("a", "woken: everything"), ("b", "woken: everything")]
    with pytest.raises(TypeError, match="needs its namespace"):
        call("", "a", "unplaced")

    manager.stop()
    assert order == ["start", ["a", "b"], "cancelled", "close"]
    call(kube.namespace, "a", "a thread that outlives the manager is harmless")


def test_wakes_during_a_pass_cause_just_one_more(kube, start_manager):
    contexts, entered, release = [], threading.Event(), threading.Event()

    async def on_start(self, ctx):
        contexts.append(ctx)

    @controller(on_start=on_start)
    async def slow(obj, ctx):
        entered.set()
        await asyncio.to_thread(release.wait)

    manager = start_manager(slow, namespaces=(kube.namespace,))
    kube.create(widget())
    assert entered.wait(30)
    for number in range(1000):
        contexts[0].wake(kube.namespace, "w", f"message {number}")
    release.set()
    manager.settle()
    assert slow.passes == ["w", "w"]


def test_a_task_is_started_again_whatever_it_raises(kube, start_manager):
    errors = [RuntimeError("broken"), SystemExit(1), asyncio.CancelledError(), KeyboardInterrupt()]
    runs = []

    class Fragile(Controller[Widget]):
        name = "fragile"

        @background_task
        async def work(self, ctx):
            runs.append(len(runs))
            if errors:
                raise errors.pop()
            if len(runs) == 5:
                asyncio.current_task().cancel()
                await asyncio.sleep(0)

        async def reconcile(self, obj, ctx):
            pass

    manager = start_manager(Fragile, namespaces=(kube.namespace,))
    eventually(lambda: len(runs) == 6)
    kube.create(widget())
    kube.wait(WIDGET, "w")
    assert manager.metric("kubewright_task_failures_total", controller="fragile", task="work") == 5
    consistently(lambda: len(runs) == 6, 0.2)


def test_a_task_that_swallows_its_cancellation_is_not_started_again(kube, start_manager):
    runs = []

    class Stubborn(Controller[Widget]):
        @background_task
        async def work(self, ctx):
            runs.append("ran")
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                raise RuntimeError("the connection was closed") from None

    manager = start_manager(Stubborn, namespaces=(kube.namespace,))
    eventually(lambda: runs)
    manager.stop()
    assert runs == ["ran"]


def test_objects_show_why_their_controller_has_not_started(kube, start_manager):
    reachable, ran = threading.Event(), []

    class Connects(Controller[Widget]):
        async def on_start(self, ctx):
            if not reachable.is_set():
                raise Failure("the broker is down")

        @background_task
        async def work(self, ctx):
            ran.append("task")

        async def reconcile(self, obj, ctx):
            ran.append("pass")

    start_manager(Connects, namespaces=(kube.namespace,))
    kube.create(widget())
    kube.wait(WIDGET, "w", says("the controller has not started: the broker is down"))
    assert ran == []
    reachable.set()
    kube.wait(WIDGET, "w")
    eventually(lambda: "task" in ran)


@pytest.mark.long
def test_only_the_leader_works_in_the_background(kube, start_manager):
    working = set()

    class Polls(Controller[Widget]):
        @background_task
        async def poll(self, ctx):
            working.add(self)
            try:
                await asyncio.Event().wait()
            finally:
                working.remove(self)

    election = {"leader_elect": True, "leader_election_id": kube.namespace, "leader_elect_retry_period": 0.1}
    leader = start_manager(Polls, **election)
    [first] = eventually(lambda: set(working))
    standby = start_manager(Polls, **election)
    eventually(lambda: sum(each.resource == "leases" for each in standby.proxy.requests) > 2)
    assert working == {first}
    leader.stop()
    assert first not in working
    eventually(lambda: len(working) == 1)


async def test_in_memory_an_instance_is_started_once():
    class Counts(Controller[Widget]):
        reads = (CONFIG_MAP,)
        starts = 0

        async def on_start(self, ctx):
            self.starts += len(await ctx.list(CONFIG_MAP))

        async def reconcile(self, obj, ctx):
            obj.status.note = str(self.starts)

    instance = Counts()
    first = await run_pass(instance, widget(), given=[CONFIG_MAP.new("c")])
    assert (await run_pass(instance, first)).status["note"] == "1"


def test_a_blocking_function_cannot_be_a_background_task():
    with pytest.raises(TypeError, match="must be an `async def`"):
        background_task(lambda self, ctx: None)


def test_a_burst_shares_a_pass_but_creation_and_deletion_do_not_wait(kube, start_manager):
    async def finalize(self, obj, ctx):
        pass

    @controller(debounce=3600, finalize=finalize)
    async def patient(obj, ctx):
        pass

    manager = start_manager(patient, namespaces=(kube.namespace,))
    kube.create(widget())
    kube.wait(WIDGET, "w")
    for size in range(2, 6):
        kube.patch(WIDGET, "w", {"spec": {"size": size}})
    with pytest.raises(AssertionError, match="still busy"):
        manager.settle(0.3)
    assert patient.passes == ["w"]
    kube.delete(WIDGET, "w", wait=True)


def test_changes_that_never_stop_do_not_starve_a_debounced_object(kube, start_manager):
    moments = []

    @controller(debounce=0.2, report=lambda *_: None)  # no status, so no conflict to retry
    async def debounced(obj, ctx):
        moments.append(time.monotonic())

    start_manager(debounced, namespaces=(kube.namespace,))
    kube.create(widget())

    def edit_again():
        kube.patch(WIDGET, "w", {"spec": {"mode": str(time.monotonic())}})
        return len(moments) >= 4

    eventually(edit_again)
    assert moments[3] - moments[2] >= 0.19


def test_a_controller_may_use_the_newer_names_for_its_own_purposes(kube, start_manager):
    class Older(Controller[Widget]):
        deletes = 0
        subresources = ["status"]

        def __init__(self):
            self.debounce = {}

        async def on_start(self):
            return "its own"

        async def reconcile(self, obj, ctx):
            obj.status.note = await self.on_start()

    start_manager(Older, namespaces=(kube.namespace,))
    kube.create(widget())
    assert kube.wait(WIDGET, "w")["status"]["note"] == "its own"
    assert [line.split()[0] for line in ignored_declarations(Older)] == [
        "deletes",
        "subresources",
        "on_start",
    ]


def test_credentials_from_outside_a_pass_stay_out_of_its_messages(kube, start_manager):
    class Connects(Controller[Widget]):
        reads = (SECRET,)

        async def on_start(self, ctx):
            self.hidden = asyncio.Event()
            await ctx.get(SECRET, "login", namespace=kube.namespace)

        @background_task
        async def renew(self, ctx):
            ctx.hide("renewed-token")
            self.hidden.set()

        async def reconcile(self, obj, ctx):
            await self.hidden.wait()
            raise Failure("refused hunter22 and renewed-token")

    kube.create(SECRET.new("login", stringData={"password": "hunter22"}))
    start_manager(Connects, namespaces=(kube.namespace,))
    kube.create(widget())
    kube.wait(WIDGET, "w", says("refused [redacted] and [redacted]"))
