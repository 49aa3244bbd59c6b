"""How the standard variables switch traces on and off, and what they may never cost a manager."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest

from kubewright.manager.deadline import WIND_DOWN_SECONDS, ExitDeadline
from kubewright.testing import eventually, free_port
from kubewright.tracing.startup import wanted_exporters
from tests.framework.cli.folder import Folder
from tests.framework.faults.project import write_project
from tests.framework.traces.managers import log_lines, running
from tests.framework.traces.receiver import Receiver
from tests.framework.widgets import widget
from tests.support import ROOT, secret

ENDPOINT, EXPORTER = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_TRACES_EXPORTER"
CONTROLLER = """
    import asyncio, sys
    from kubewright import Controller, Kind

    class Widgets(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")
        owns = (Kind("v1", "ConfigMap"),)
        supports_dry_run = True

        async def reconcile(self, obj, ctx):
            async with ctx.part("all"):
                with ctx.step("Applied"):
                    await ctx.apply(self.owns[0].new(obj["metadata"]["name"]))
                    imported = [name for name in sys.modules if "opentelemetry" in name]
                    ctx.log.info("applied", imported=imported)
                    if obj["spec"].get("hang"):
                        await asyncio.Event().wait()
"""
WITH_OWN_PROVIDER = """
    import os
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from kubewright import Controller, Kind, secret_data

    tracer = trace.get_tracer("author")

    def set_up(moment):
        if os.environ["MOMENT"] == moment:
            provider = TracerProvider()
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["OWN_RECEIVER"])))
            trace.set_tracer_provider(provider)

    set_up("import")

    class Widgets(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")
        reads = (Kind("v1", "Secret"),)

        async def on_start(self, ctx):
            set_up("on_start")

        async def reconcile(self, obj, ctx):
            with tracer.start_as_current_span("the author's"):
                word = secret_data(await ctx.require(self.reads[0], "password"))["word"].decode()
            raise ValueError(word)
"""


@pytest.mark.parametrize(
    ("variables", "exporters"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://127.0.0.1:1"}, []),
        ({ENDPOINT: "", EXPORTER: " "}, []),
        ({ENDPOINT: "http://127.0.0.1:1"}, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1", EXPORTER: ""}, ["otlp"]),
        ({ENDPOINT: "http://127.0.0.1:1", EXPORTER: "None"}, []),
        ({ENDPOINT: "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "TRUE"}, []),
        ({EXPORTER: "OTLP, console,otlp", "OTEL_SDK_DISABLED": "false"}, ["otlp", "console"]),
    ],
)
def test_which_variables_switch_traces_on(variables, exporters):
    assert wanted_exporters(variables) == exporters


def test_the_last_spans_get_only_the_time_that_the_deadline_leaves():
    deadline = ExitDeadline()
    assert deadline.seconds_left() == float("inf")
    try:
        deadline.start(600)
        deadline.start(1000)
        assert 500 < deadline.seconds_left() < 600 + WIND_DOWN_SECONDS
    finally:
        deadline.cancel()


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def launch(cluster, kube, tmp_path):
    def start(variables, *flags, controller=CONTROLLER):
        write_project(tmp_path, controller)
        return stack.enter_context(running(cluster, kube, tmp_path, tmp_path / "log", variables, *flags))

    with ExitStack() as stack:
        yield start


def await_pass(process, name):
    eventually(lambda: any(line["name"] == name for line in log_lines(process, "reconciled")))


def warnings_of(process):
    return [line for line in log_lines(process) if line["level"] != "info"]


@pytest.mark.long
def test_off_nothing_of_opentelemetry_is_imported(kube, launch, receiver):
    process = launch({ENDPOINT: receiver.url, "OTEL_SDK_DISABLED": "true"})
    kube.create(widget())
    await_pass(process, "w")
    line = log_lines(process, "applied")[0]
    assert line["imported"] == [] and "trace_id" not in line
    assert process.stop(grace=60) == 0 and receiver.requests == []


@pytest.mark.long
def test_sigterm_sends_the_last_spans_with_those_of_a_cancelled_pass(kube, launch, receiver):
    variables = {
        ENDPOINT: f"http://127.0.0.1:{free_port()}",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/spans",
        "OTEL_BSP_SCHEDULE_DELAY": "3600000",
        "OTEL_SERVICE_NAME": "named",
        EXPORTER: "otlp,console",
    }
    process = launch(variables, "--graceful-shutdown-timeout=100ms")
    kube.create(widget("hangs", hang=True))
    kube.wait_exists("ConfigMap", "hangs")
    kube.create(widget())
    await_pass(process, "w")
    assert receiver.requests == []
    assert process.stop(grace=60) == 0
    assert receiver.first("reconcile Widget", name="w").resource["service.name"] == "named"
    cancelled = receiver.first("reconcile Widget", name="hangs", outcome="cancelled")
    assert receiver.under(cancelled)["step Applied"].has(outcome="cancelled")
    assert receiver.requests[0].path == "/spans"
    assert '"name": "reconcile Widget"' in process.log.read_text()


@pytest.mark.long
def test_a_receiver_that_never_answers_holds_up_neither_passes_nor_the_exit(kube, launch, receiver):
    receiver.hangs = True
    variables = {
        ENDPOINT: receiver.url,
        "OTEL_EXPORTER_OTLP_TIMEOUT": "600000",
        "OTEL_BSP_SCHEDULE_DELAY": "10",
    }
    process = launch(variables | {"OTEL_BSP_MAX_QUEUE_SIZE": "4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2"})
    for index in range(5):
        kube.create(widget(f"w{index}"))
        await_pass(process, f"w{index}")
        eventually(lambda: receiver.requests)
    process.signal(signal.SIGTERM)
    began = time.monotonic()
    eventually(lambda: process.exit_code is not None, 60)
    assert process.exit_code == 0 and time.monotonic() - began < WIND_DOWN_SECONDS
    assert "the last spans may be lost" in process.tail()


@pytest.mark.long
def test_the_sampler_is_the_variables(kube, launch, receiver):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    process = launch({ENDPOINT: receiver.url, **sampler})
    kube.create(widget())
    await_pass(process, "w")
    assert process.stop(grace=60) == 0
    assert receiver.spans == [] and warnings_of(process) == []
    assert "trace_id" in log_lines(process, "applied")[0]


@pytest.mark.long
def test_without_the_extra_one_warning_names_it_and_the_manager_works(kube, launch, receiver, tmp_path):
    Folder(tmp_path).write("site/sitecustomize.py", "import sys\nsys.modules['opentelemetry'] = None\n")
    process = launch({ENDPOINT: receiver.url, "PYTHONPATH": str(tmp_path / "site")})
    kube.create(widget())
    await_pass(process, "w")
    (warning,) = warnings_of(process)
    assert "kubewright[otel]" in warning["problem"]


@pytest.mark.long
@pytest.mark.parametrize("moment", ["import", "on_start"])
def test_a_programs_own_provider_gets_its_spans_and_ours(kube, launch, receiver, moment):
    kube.create(secret("password", {"word": "open sesame"}))
    kube.create(widget())
    with closing(Receiver()) as other:
        variables = {ENDPOINT: other.url, "OWN_RECEIVER": receiver.url, "MOMENT": moment}
        process = launch(variables, controller=WITH_OWN_PROVIDER)
        eventually(lambda: log_lines(process, "reconcile failed"))
        assert process.stop(grace=60) == 0
        assert other.spans == []
    root = receiver.first("reconcile Widget")
    assert receiver.under(root)["the author's"].parent == root.id
    assert root.raw.status.message == "ValueError: [redacted]"
    assert {line["event"] for line in warnings_of(process)} == {"reconcile failed"}


@pytest.mark.commands
def test_a_plan_exports_nothing(cluster, kube, receiver, tmp_path):
    write_project(tmp_path, CONTROLLER)
    kube.create(widget())
    command = [sys.executable, "-m", "kubewright", "plan", "-n", kube.namespace, "-o", "json"]
    command.append(f"--kubeconfig={cluster.kubeconfig}")
    environment = os.environ | {ENDPOINT: receiver.url, EXPORTER: "otlp,console"}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert [change["kind"] for change in json.loads(done.stdout)["changes"]] == ["ConfigMap"], done.stderr
    assert receiver.requests == []


START = """
import sys
from kubewright.tracing import hooks, startup
with startup.tracing("shop", lambda: 5):
    sys.exit(hooks.tracer is not None)
"""


@pytest.mark.commands
@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "opentelemetry-exporter-otlp-proto-grpc"),
        ({"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json"}, "TRACES_PROTOCOL is 'http/json'"),
        ({ENDPOINT: "127.0.0.1:1"}, f"{ENDPOINT} must begin with http://"),
        ({EXPORTER: "jaegr"}, "OTEL_TRACES_EXPORTER names 'jaegr'"),
        ({"OTEL_SPAN_EVENT_COUNT_LIMIT": "many"}, "OTEL_SPAN_EVENT_COUNT_LIMIT"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "a=Bearer%0Asesame"}, "OTEL_EXPORTER_OTLP_HEADERS has a line break"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "9", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "10"}, "OTEL_BSP_"),
    ],
)
def test_a_variable_that_cannot_work_is_named_in_one_warning(variables, advice):
    environment = {ENDPOINT: f"http://127.0.0.1:{free_port()}", **variables}
    done = subprocess.run(
        [sys.executable, "-c", START], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (line,) = done.stdout.splitlines()
    assert "traces are off" in line and advice in line and "sesame" not in line


@pytest.mark.commands
def test_empty_variables_and_a_small_queue_work_without_a_complaint(receiver):
    environment = {ENDPOINT: receiver.url, "OTEL_BSP_MAX_QUEUE_SIZE": "100"}
    environment |= {"OTEL_BSP_SCHEDULE_DELAY": "", "OTEL_TRACES_SAMPLER": " "}
    command = [sys.executable, "-c", START]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert "traces are on" in done.stdout and done.stderr == ""


@pytest.mark.commands
def test_a_malformed_header_is_reported_without_its_value(receiver):
    environment = {ENDPOINT: receiver.url, "OTEL_EXPORTER_OTLP_HEADERS": "Authorization: Bearer sesame"}
    command = [sys.executable, "-c", START]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert "traces are on" in done.stdout
    assert "OTEL_EXPORTER_OTLP_HEADERS" in done.stderr and "sesame" not in done.stderr
