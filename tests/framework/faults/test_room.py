"""Controllers that hang, block or flood leave room for each other, and for the manager's own work."""

import asyncio
import gc
import re
import signal
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

import pytest
from aiohttp import web

from kubewright import ApiError, Controller, Kind, Webhook
from kubewright.client import credentials
from kubewright.local.processes import Process
from kubewright.model.errors import InputError
from kubewright.testing import condition, eventually, is_ready
from tests.framework.faults.project import write_project
from tests.framework.widgets import CONFIG_MAP, SECRET, Mirror, Widget, controller, says, widget
from tests.kinds.rabbitmq.helpers import user
from tests.support import open_crd

BLOCKS = "kubewright_event_loop_blocks_total"


@pytest.fixture
def release():
    """What blocked code waits for. It is set at the end of the test at the latest."""
    event = threading.Event()
    yield event
    event.set()


def create_all(kube, objects):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(kube.create, objects))


def hold_writes(proxy, release, **where):
    """Keeps the matching writes in flight until `release`. Returns the list that they are added to."""
    held = []

    async def hold(request, forward):
        held.append(request)
        while not release.is_set():
            await asyncio.sleep(0.05)
        return await forward()

    proxy.intercept(hold, is_write=True, **where)
    return held


def lease_renewals(manager):
    return sum(
        r.resource == "leases" and r.verb == "update" and r.status == 200 for r in manager.proxy.requests
    )


def test_hung_threads_hold_up_neither_the_manager_nor_another_controller(
    kube, start_manager, release, monkeypatch
):
    entered = []

    def block():
        entered.append(True)
        release.wait(60)

    @controller(name="blocked", ready_condition="Blocked")
    async def blocked(obj, ctx):
        await asyncio.gather(*(asyncio.to_thread(block) for _ in range(50)))

    @controller(name="healthy")
    async def healthy(obj, ctx):
        await asyncio.to_thread(int)
        await ctx.apply(CONFIG_MAP.new(obj.name))

    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    manager = start_manager(
        blocked, healthy, leader_elect=True, leader_election_id=kube.namespace, leader_elect_retry_period=0.2
    )
    kube.create(widget("first"))
    eventually(lambda: len(entered) >= 5)
    renewals = lease_renewals(manager)
    kube.create(widget("second"))
    kube.wait("Widget", "second", timeout=10)
    eventually(lambda: lease_renewals(manager) > renewals + 1, 10)


def test_a_webhooks_thread_does_not_wait_for_a_controllers(kube, start_manager, release):
    entered = threading.Event()

    @controller()
    async def blocked(obj, ctx):
        calls = asyncio.gather(*(asyncio.to_thread(release.wait, 60) for _ in range(50)))
        asyncio.get_running_loop().call_soon(entered.set)
        await calls

    class Threaded(Webhook[Widget]):
        timeout = 3

        async def default(self, obj, old, review):
            obj.spec.mode = await asyncio.to_thread(str, "reviewed")

    start_manager(blocked, Threaded)
    kube.create(widget("first"))
    assert entered.wait(30)
    assert kube.create(widget("second"))["spec"]["mode"] == "reviewed"


def test_the_api_servers_name_is_looked_up_while_a_controllers_lookups_hang(
    kube, new_manager, release, monkeypatch
):
    getaddrinfo, hung = socket.getaddrinfo, []

    def look_up(host, *args, **kwargs):
        if host == "silent.test":
            hung.append(host)
            release.wait(60)
        return getaddrinfo("127.0.0.1" if str(host).endswith(".test") else host, *args, **kwargs)

    @controller()
    async def resolving(obj, ctx):
        if obj.name == "hung":
            loop = asyncio.get_running_loop()
            await asyncio.gather(*(loop.getaddrinfo("silent.test", 1) for _ in range(50)))
        await ctx.apply(CONFIG_MAP.new(obj.name))

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr("aiohttp.connector._DNSCacheTable.expired", lambda *_: True)
    manager = new_manager(resolving)
    server = manager.proxy.url.replace("127.0.0.1", "api.test")
    manager.config = replace(manager.config, cluster=manager.config.cluster | {"server": server})
    with manager:
        kube.create(widget("hung"))
        eventually(lambda: len(hung) >= 5)
        with manager.proxy.lose_reply(times=5):  # so that it needs new connections
            kube.create(widget("healthy"))
            kube.wait("Widget", "healthy", timeout=10)


def test_an_object_gets_no_pass_while_the_thread_of_its_last_one_runs(kube, start_manager, release, capfd):
    @controller(workers=1, timeout=0.3)
    async def stuck(obj, ctx):
        if obj.name == "hung":
            await asyncio.to_thread(release.wait, 60)

    manager = start_manager(stuck)
    kube.create(widget("hung"))
    kube.wait("Widget", "hung", says("did not finish"))
    kube.patch("Widget", "hung", {"spec": {"size": 2}})
    kube.create(widget("healthy"))
    kube.wait("Widget", "healthy")
    manager.settle(10)
    assert stuck.passes.count("hung") == 1
    assert condition(kube.get("Widget", "hung"))["reason"] == "TimedOut"
    assert "outlives its pass" in capfd.readouterr().err
    release.set()
    kube.wait("Widget", "hung")


def test_a_retry_waits_for_the_thread_whose_sibling_failed(kube, start_manager, release):
    @controller()
    async def half(obj, ctx):
        if not release.is_set():
            await asyncio.gather(asyncio.to_thread(release.wait, 60), asyncio.to_thread(int, "x"))

    manager = start_manager(half)
    kube.create(widget())
    kube.wait("Widget", "w", says("ValueError"))
    manager.settle(10)
    assert half.passes == ["w"]
    release.set()
    kube.wait("Widget", "w")


def test_a_background_thread_does_not_hold_up_the_object_that_started_it(kube, start_manager, release):
    jobs = []

    @controller()
    async def starter(obj, ctx):
        jobs.append(asyncio.get_running_loop().run_in_executor(None, release.wait, 60))
        obj.status.note = str(obj.spec.size)

    start_manager(starter)
    kube.create(widget(size=1))
    kube.wait("Widget", "w")
    kube.patch("Widget", "w", {"spec": {"size": 2}})
    kube.wait("Widget", "w", lambda obj: obj["status"]["note"] == "2", timeout=10)


BLOCKING_CONTROLLER = """
    import asyncio, sys, threading, time
    from kubewright import Controller, Kind

    async def leave():
        sys.exit(3)

    def nap():
        time.sleep(2.5)

    class Blocking(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")

        async def reconcile(self, obj, ctx):
            name = obj["metadata"]["name"]
            if name == "exits":
                await asyncio.create_task(leave())
            if name == "blocks":
                nap()
            if name == "hangs":
                obj["status"] = {"note": "hanging"}
                await ctx.checkpoint()
                await asyncio.to_thread(threading.Event().wait)
            obj["status"] = {"note": "done"}
"""


@pytest.fixture
def process(cluster, kube, tmp_path):
    write_project(tmp_path, BLOCKING_CONTROLLER)
    config = cluster.write_kubeconfig(kube.namespace, cluster.config(namespace=kube.namespace))
    flags = [f"--kubeconfig={config}", "--health-probe-bind-address=0", "--graceful-shutdown-timeout=100ms"]
    command = [sys.executable, "-m", "kubewright", "run", f"--project={tmp_path}", *flags]
    started = Process(command, tmp_path / "log")
    yield started
    started.stop()


def noted(note):
    return lambda obj: obj.get("status", {}).get("note") == note


def test_a_hung_thread_does_not_keep_the_process_from_exiting(kube, process):
    kube.create(widget("hangs"))
    kube.wait("Widget", "hangs", noted("hanging"), timeout=60)
    process.signal(signal.SIGTERM)
    eventually(lambda: process.exit_code == 0, 10)


def test_a_process_outlives_an_exit_in_a_task_and_says_what_blocks_it(kube, process):
    kube.create(widget("exits"))
    eventually(lambda: "SystemExit: 3" in process.log.read_text(), 60)
    kube.delete("Widget", "exits")
    kube.create(widget("blocks"))
    kube.wait("Widget", "blocks", noted("done"))
    [line] = [line for line in process.log.read_text().splitlines() if "time.sleep(2.5)" in line]
    assert "event loop is blocked" in line and '"controller":"widget"' in line and '"name":"blocks"' in line


def test_a_frozen_process_is_not_taken_for_a_blocked_one(kube, process):
    kube.create(widget("before"))
    kube.wait("Widget", "before", noted("done"), timeout=60)
    logged = len(process.log.read_text())
    process.signal(signal.SIGSTOP)
    time.sleep(2.5)  # the length of the freeze
    process.signal(signal.SIGCONT)
    kube.create(widget("after"))
    kube.wait("Widget", "after", noted("done"))
    assert "blocked" not in process.log.read_text()[logged:]


def test_a_blocked_loop_is_reported_while_it_is_blocked(kube, start_manager, release, capfd):
    def culprit():
        release.wait(30)

    @controller(name="blocker")
    async def blocker(obj, ctx):
        async def child():
            culprit()

        await asyncio.create_task(child())

    watchdogs = {thread for thread in threading.enumerate() if thread.name == "watchdog"}
    manager, logged = start_manager(blocker), []
    [watchdog] = {thread for thread in threading.enumerate() if thread.name == "watchdog"} - watchdogs
    blocks = manager.metric(BLOCKS)
    kube.create(widget())
    eventually(lambda: logged.append(capfd.readouterr().err) or "in culprit" in "".join(logged), 10)
    release.set()
    kube.wait("Widget", "w")
    assert re.search(r"event loop is blocked.*controller=blocker.*name=w\b", "".join(logged))
    assert manager.metric(BLOCKS) > blocks
    manager.stop()
    eventually(lambda: not watchdog.is_alive())


def test_writes_in_flight_are_bounded_and_others_still_get_theirs_through(
    cluster, kube, new_manager, release
):
    @controller(name="flood", workers=100)
    async def flood(obj, ctx):
        await ctx.apply(CONFIG_MAP.new(obj.name))

    class Other(Controller):
        kind, owns, ready_condition = SECRET, (CONFIG_MAP,), None

        async def reconcile(self, obj, ctx):
            await ctx.apply(CONFIG_MAP.new("of-secret"))
            ctx.event("Copied", "it is done")

    create_all(kube, [widget(f"w{index}") for index in range(60)])
    elsewhere = cluster.new_namespace()
    manager = new_manager(flood, Other, namespaces=(kube.namespace, elsewhere.namespace))
    held = hold_writes(
        manager.proxy, release, namespace=kube.namespace, when=lambda request: b'"name":"w' in request.body
    )
    with manager:
        eventually(lambda: len(flood.passes) == 60 and len(held) >= 16)
        secret = kube.create(SECRET.new("s"))
        kube.wait_exists(CONFIG_MAP, "of-secret")
        eventually(lambda: kube.events(secret))
        elsewhere.create(widget())
        elsewhere.wait("Widget", "w")
        assert len(held) == 16
        release.set()
        eventually(lambda: all(map(is_ready, kube.list("Widget"))))


def test_a_review_that_reads_live_is_answered_while_every_slot_waits_for_one(kube, start_manager):
    class Reading(Webhook):
        kind = CONFIG_MAP
        reads = (SECRET,)

        async def validate(self, obj, old, review):
            await review.get(SECRET, "absent", live=True)

    class Flood(Mirror):
        name, workers = "reviewed", 100

    create_all(kube, [widget(f"w{index}") for index in range(40)])
    manager = start_manager(Flood, Reading)
    manager.settle()
    with manager.proxy.freeze_watches():  # so that all start at once
        for index in range(40):
            kube.patch("Widget", f"w{index}", {"spec": {"size": 2}})
    eventually(lambda: [each["data"] for each in kube.list(CONFIG_MAP)] == [{"size": "2"}] * 40)
    assert sum(r.verb == "get" and r.name == "absent" for r in manager.proxy.requests) >= 40


@pytest.mark.long
def test_a_leader_that_starts_over_300_users_keeps_its_lease_and_its_webhooks(cluster, kube, new_manager):
    create_all(kube, [user(f"u{index}") for index in range(300)])
    manager = new_manager(
        "rabbitmquser", enable_webhooks=True, leader_elect=True, leader_election_id=kube.namespace
    )
    writes = Counter()

    async def count(request, forward):
        writes["now"] += 1
        writes["most"] = max(writes["most"], writes["now"])
        try:
            return await forward()
        finally:
            writes["now"] -= 1

    manager.proxy.intercept(count, is_write=True)
    no_lease = manager.proxy.fail(503, resource="leases")
    with manager, ExitStack() as afterwards:
        afterwards.callback(cluster.install_webhooks, manager.project)
        cluster.install_webhooks(manager.project, manager.options.webhook_port)
        no_lease.clear()
        deadline = time.monotonic() + 120
        while sum(r.subresource == "status" and r.status == 200 for r in manager.proxy.writes) < 300:
            kube.create(user("bystander"), dryRun="All")  # which raises if its review times out
            assert time.monotonic() < deadline and manager.probe("/healthz")[0] == 200
        manager.settle(60)  # which raises if the Lease was lost
    assert all(each["metadata"].get("finalizers") for each in kube.list("RabbitMQUser"))
    assert [request for request in manager.proxy.writes if request.status >= 500] == []
    assert writes["most"] <= 32


def test_objects_that_poll_do_not_starve_the_first_list(kube, start_manager, release):
    @controller(name="polling", workers=1)
    async def polling(obj, ctx):
        await asyncio.to_thread(release.wait, 30)
        if obj.spec.mode == "poll":
            ctx.requeue_after(0)

    for index in range(10):
        kube.create(widget(f"old{index}"))
    manager = start_manager(polling)
    eventually(lambda: polling.passes)
    for index in range(3):
        kube.create(widget(f"poller{index}", mode="poll"))
    eventually(lambda: manager.metric("workqueue_depth", controller="polling") == 12)
    release.set()
    eventually(lambda: "old9" in polling.passes, 10)
    assert polling.passes.index("old9") < 25


def test_hung_passes_in_one_namespace_leave_room_for_another(cluster, kube, start_manager):
    @controller(name="hanging")
    async def hanging(obj, ctx):
        if obj.namespace == kube.namespace:
            await asyncio.Event().wait()

    for index in range(12):
        kube.create(widget(f"hung{index}"))
    start_manager(hanging)
    eventually(lambda: len(hanging.passes) == 4)
    elsewhere = cluster.new_namespace()
    elsewhere.create(widget())
    elsewhere.wait("Widget", "w", timeout=10)
    assert sum(name.startswith("hung") for name in hanging.passes) == 4


async def leave():
    sys.exit(3)


async def interrupt():
    raise KeyboardInterrupt


async def exit_in_a_group():
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(leave())


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.Event().wait()


async def raise_a_bad_api_error():
    raise ApiError(500, "made up", retry_after="soon")


ESCAPES = {
    "task": (lambda: asyncio.create_task(leave()), "SystemExit: 3"),
    "gather": (lambda: asyncio.gather(interrupt()), "KeyboardInterrupt"),
    "group": (exit_in_a_group, "SystemExit: 3"),
    "thread": (lambda: asyncio.to_thread(sys.exit, 3), "SystemExit: 3"),
    "iterator": (lambda: asyncio.to_thread(next, iter(())), "StopIteration"),
    "api-error": (raise_a_bad_api_error, "made up"),
}


@pytest.mark.parametrize("way", ESCAPES)
def test_an_exit_in_a_task_or_thread_fails_only_its_pass(kube, start_manager, way):
    escape, message = ESCAPES[way]

    @controller()
    async def escaping(obj, ctx):
        if obj.name == "bad":
            await escape()

    start_manager(escaping)
    kube.create(widget("bad"))
    kube.wait("Widget", "bad", says(message), timeout=10)
    kube.create(widget("good"))
    kube.wait("Widget", "good", timeout=10)


def test_a_pass_whose_own_task_is_cancelled_is_retried(kube, start_manager):
    @controller(workers=1)
    async def cancelled(obj, ctx):
        if len(cancelled.passes) == 1:
            await cancel_itself()

    start_manager(cancelled)
    kube.create(widget())
    kube.wait("Widget", "w", timeout=10)


def test_a_task_that_is_cancelled_before_it_starts_draws_no_warning(kube, start_manager, recwarn):
    async def unstarted():
        pass

    @controller()
    async def hasty(obj, ctx):
        task = asyncio.create_task(unstarted())
        task.cancel()
        await asyncio.wait([task])
        obj.status.note = str(task.cancelled())

    start_manager(hasty)
    kube.create(widget())
    assert kube.wait("Widget", "w")["status"]["note"] == "True"
    gc.collect()
    assert [each for each in recwarn if "unstarted" in str(each.message)] == []


def test_an_exit_in_close_does_not_spoil_the_shutdown(start_manager, capfd):
    class Leaving(Mirror):
        async def close(self):
            sys.exit(3)

    manager = start_manager(Leaving)
    manager.settle()
    manager.stop()
    assert "close failed" in capfd.readouterr().err


def test_resync_may_be_a_timedelta_and_nonsense_is_refused_at_start(kube, start_manager):
    @controller(resync=timedelta(milliseconds=50))
    async def often(obj, ctx):
        pass

    start_manager(often)
    kube.create(widget())
    eventually(lambda: len(often.passes) > 3, 10)
    with pytest.raises(InputError, match="controller widget: resync takes a number of seconds"):
        start_manager(type("Odd", (Mirror,), {"resync": "1h"}))


def test_each_warning_of_the_server_is_logged_once(kube, start_manager, install_crd, capfd):
    crd = open_crd("old.kubewright.io", "v1", "Seen", "seens")
    crd["spec"]["versions"][0] |= {"deprecated": True, "deprecationWarning": '"Seen" is old'}
    install_crd(crd)

    @controller(reads=(Kind("old.kubewright.io/v1", "Seen"),))
    async def sloppy(obj, ctx):
        await ctx.create(CONFIG_MAP.new(obj.name, colour="red"))

    manager = start_manager(sloppy)
    for name in ("a", "b"):
        kube.create(widget(name))
        kube.wait_exists(CONFIG_MAP, name)
    manager.settle()
    logged = capfd.readouterr().err
    assert logged.count('"Seen" is old') == 1
    assert logged.count('unknown field "colour"') == 1

    # This one comes only with a watch.
    async def warn(request, forward):
        return web.Response(headers={"Warning": '299 - "only on a watch"'})

    fault = manager.proxy.intercept(warn, verb="watch", resource="seens", times=2)
    manager.proxy.drop_watches(resource="seens")
    eventually(lambda: fault.hits == 2)
    manager.settle()
    assert capfd.readouterr().err.count("only on a watch") == 1
