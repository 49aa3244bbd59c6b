"""The parts that share out threads and writes, and that watch the loop and write the log."""

import asyncio
import io
import json
import logging
import re
import threading
import time
from contextlib import AsyncExitStack

import pytest
import structlog
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kubewright import ApiError, threads
from kubewright.client import warnings
from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.slots import ALL_SLOTS, SHARED_SLOTS, WRITER, WriteSlots
from kubewright.manager import logs, watchdog
from kubewright.manager.options import Options
from kubewright.manager.tasks import TaskFactory
from kubewright.testing import eventually
from kubewright.text.redaction import LOG_SCOPE, Redactor
from tests.framework.core.test_guarded_reviews import SURROGATE, Unprintable
from tests.framework.widgets import CONFIG_MAP


def test_a_pool_is_bounded_and_an_abandoned_call_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(threads, "CALLS_AT_ONCE", 2)
    monkeypatch.setattr(threads, "MOST_THREADS", 3)
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.05)
    pool, release = threads.Pool("under test"), threading.Event()

    def alive():
        return sum(thread.name == "under test" for thread in threading.enumerate())

    calls = [pool.submit(lambda: release.wait(30)) for _ in range(5)]
    eventually(lambda: calls[0].running() and calls[1].running())
    assert alive() == 2
    assert not calls[0].cancel()
    eventually(calls[2].running)
    assert not calls[1].cancel()
    assert alive() == 3 and calls[3].cancel()
    release.set()
    assert calls[4].result(10)
    eventually(lambda: alive() == 0)
    assert pool.submit(lambda: "again").result(10) == "again"


class Writers:
    """Writes that stay in flight until they are cancelled."""

    def __init__(self):
        self.slots, self.started, self.tasks = WriteSlots(), [], []

    async def add(self, *lanes):
        self.tasks += [asyncio.create_task(self._write(*lane)) for lane in lanes]
        await self.turn()

    async def turn(self):
        for _ in range(3):
            await asyncio.sleep(0)

    async def _write(self, controller, collection):
        async with self.slots.slot(controller, collection):
            self.started.append((controller, collection))
            await asyncio.Event().wait()


async def test_slots_are_bounded_but_no_controller_is_shut_out():
    writers = Writers()
    await writers.add(*[("flood", "one")] * 100)
    assert len(writers.started) == SHARED_SLOTS
    await writers.add(*[("flood", str(index)) for index in range(100)])
    assert len(writers.started) == ALL_SLOTS
    await writers.add(("other", "a"), ("other", "b"))
    assert writers.started[ALL_SLOTS:] == [("other", "a")]
    for task in writers.tasks[:2]:
        task.cancel()
    await writers.turn()
    assert writers.started[ALL_SLOTS:] == [("other", "a"), ("other", "b")]


async def test_no_cancellation_loses_a_slot():
    writers = Writers()
    await writers.add(*[("flood", "one")] * 40)
    writers.tasks[0].cancel()
    await asyncio.sleep(0)  # its slot is handed to the next, which has yet to wake
    for task in writers.tasks:
        task.cancel()
    await writers.turn()
    writers.started.clear()
    await writers.add(*[("flood", "one")] * 40)
    assert len(writers.started) == SHARED_SLOTS


async def test_the_fence_is_checked_after_the_wait_for_a_slot():
    arrived, full, release = [], asyncio.Event(), asyncio.Event()

    async def answer(request):
        arrived.append(request.method)
        if len(arrived) == SHARED_SLOTS:
            full.set()
        await release.wait()
        return web.json_response({})

    def fence():
        if release.is_set():
            raise ApiError(0, "fenced")

    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(RawTestServer(answer))
        client = await stack.enter_async_context(Client(Config({"server": str(server.make_url(""))}), fence))
        WRITER.set("flood")
        writes = [client.create(CONFIG_MAP, CONFIG_MAP.new("a", namespace="n")) for _ in range(20)]
        results = asyncio.gather(*writes, return_exceptions=True)
        await full.wait()
        release.set()
        assert [str(result) for result in await results].count("fenced") == 20 - SHARED_SLOTS
    assert len(arrived) == SHARED_SLOTS


class Lines(list):
    """Stands in for a module's logger."""

    def warning(self, event, **fields):
        self.append(fields)


def test_warnings_are_split_and_only_so_many_are_remembered(monkeypatch):
    monkeypatch.setattr(warnings, "log", lines := Lines())
    monkeypatch.setattr(warnings, "REMEMBERED", 2)
    seen = warnings.ServerWarnings()
    for header in ('299 - "a", 299 - "b, \\"c\\""', '299 - "a"', "odd", '299 - "a"', '299 - "b, \\"c\\""'):
        seen.note(header, "GET /")
    assert [line["warning"] for line in lines] == ["a", 'b, "c"', "odd", 'b, "c"']


@pytest.fixture
def reports(monkeypatch):
    """What a watchdog reports that is several times as quick."""
    monkeypatch.setattr(watchdog, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "BLOCKED_SECONDS", 0.25)
    monkeypatch.setattr(watchdog, "log", lines := Lines())
    return lines


async def test_a_busy_loop_is_not_a_blocked_one(reports):
    async def nibble(times):
        for _ in range(times):
            time.sleep(0.002)
            await asyncio.sleep(0)

    async with watchdog.Watchdog(TaskFactory()):
        await nibble(300)  # one task, in many turns of the loop
        await asyncio.gather(*(nibble(1) for _ in range(300)))  # many tasks, in one turn
    assert reports == []


async def test_a_block_is_reported_once_also_outside_a_task(reports):
    def culprit():
        eventually(lambda: reports)
        time.sleep(0.4)  # as long again

    async with watchdog.Watchdog(TaskFactory()):
        asyncio.get_running_loop().call_soon(culprit)
        await asyncio.sleep(0)
    assert len(reports) == 1 and "in culprit" in reports[0]["stack"]


async def test_a_call_into_c_that_keeps_other_threads_out_is_reported(reports):
    async with watchdog.Watchdog(TaskFactory()):
        for length in range(20, 30):  # each takes twice as long
            re.match(r"(a+)+b", "a" * length)
            await asyncio.sleep(0.06)
            if reports:
                break
    assert "re.match" in reports[0]["stack"]


@pytest.fixture(params=["json", "console"])
def output(request):
    """The log, as a stream that takes only proper UTF-8."""
    configuration, handlers = structlog.get_config().copy(), logging.root.handlers[:]
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    logs.configure_logging(Options(zap_encoder=request.param), stream)
    structlog.configure(cache_logger_on_first_use=False)  # other threads' loggers must not keep this stream
    yield lambda: stream.buffer.getvalue().decode()
    structlog.configure(**configuration)
    logging.root.handlers[:] = handlers
    if request.param == "json":
        assert all(json.loads(line)["level"] for line in stream.buffer.getvalue().splitlines())


def cycle():
    items = []
    items.append(items)
    return items


AWKWARD = {
    "surrogate": SURROGATE,
    "large": 2**70,
    "huge": 10**5000,
    "unprintable": Unprintable(),
    "nested": {SURROGATE: [Unprintable()], (1, 2): 3},
    "cycle": cycle(),
}


@pytest.mark.parametrize("name", AWKWARD)
async def test_no_value_makes_a_log_line_raise_or_leak(output, name):
    value, log, redactor = AWKWARD[name], structlog.get_logger(), Redactor()
    redactor.hide("hunter2")
    LOG_SCOPE.set(({"name": "w", "trigger": SURROGATE if name == "surrogate" else "start"}, redactor))
    log.info("as a field", value=value, password="is hunter2")
    log.info(value, place="as the message")
    forwarder = logging.root.handlers[0]  # the others are pytest's, which do raise
    forwarder.handle(
        logging.LogRecord("library", logging.WARNING, "", 0, "from a library: %s", (value,), None)
    )
    try:
        raise ValueError(value)
    except ValueError:
        log.exception("in an error", value=value)
    for text in ("as a field", "as the message", "from a library", "raise ValueError(value)", "[redacted]"):
        assert text in output()
    assert "hunter2" not in output()
