"""A project on disk, and `kubewright run` for it."""

import json
import os
import sys
from contextlib import contextmanager

from kubewright.local.processes import Process
from kubewright.testing import eventually
from tests.framework.cli.folder import Folder

PROJECT = """
    version: "3"
    projectName: traced
    domain: kubewright.io
    resources:
    - group: test
      domain: kubewright.io
      version: v1
      kind: Widget
      external: true
      controller: true
      webhooks: {defaulting: true, validation: true}
    - {group: core, version: v1, kind: ConfigMap, core: true, controller: true}
    - {group: clock, version: v1, kind: Timer, api: {namespaced: true}}
    - group: clock
      version: v2
      kind: Timer
      api: {namespaced: true}
      webhooks: {conversion: true, spoke: [v1]}
"""
WIDGETS = """
    import asyncio
    from opentelemetry import trace
    from kubewright import Controller, Kind

    CONFIG_MAP, SECRET, POD = Kind("v1", "ConfigMap"), Kind("v1", "Secret"), Kind("v1", "Pod")
    tracer = trace.get_tracer("author")

    def blocking():
        with tracer.start_as_current_span("in a thread"):
            pass

    class Widgets(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")
        owns, reads, subresources = (CONFIG_MAP,), (SECRET,), {POD: ["exec"]}

        async def reconcile(self, obj, ctx):
            await getattr(self, obj["spec"]["mode"])(obj["metadata"]["name"], obj["spec"], ctx)

        async def mirror(self, name, spec, ctx):
            if spec.get("size") != 0:
                await ctx.apply(CONFIG_MAP.new(name, data={"size": str(spec.get("size"))}))

        async def generate(self, name, spec, ctx):
            if not any(each["metadata"]["name"].startswith(name) for each in await ctx.list(CONFIG_MAP)):
                await ctx.create({**CONFIG_MAP.new(""), "metadata": {"generateName": name}})

        async def nest(self, name, spec, ctx):
            async with ctx.part("config"):
                with ctx.step("Configured"), tracer.start_as_current_span("the author's"):
                    ctx.log.info("inside")
                    await asyncio.to_thread(blocking)
                    await ctx.apply(CONFIG_MAP.new(name))

        async def wait(self, name, spec, ctx):
            async with ctx.part("input"):
                with ctx.step("InputReady"):
                    await ctx.require(SECRET, "absent")
            async with ctx.part("command"):
                await ctx.exec("absent", ["true"])

        async def leak(self, name, spec, ctx):
            word = spec["word"]
            with tracer.start_as_current_span(f"log in with {word}") as span:
                span.set_attributes({"text": word, "list": ["a", word], word: 1, "long": "x" * 1995 + word})
                span.add_event(f"tried {word}", {"with": word})
            await ctx.exec("db", ["login", word, "--hash=known-to-no-secret"])
            await ctx.request("GET", "/version", query={"token": word})
            async with ctx.part("early"):
                with ctx.step("LoggedIn"), tracer.start_as_current_span("refused"):
                    raise ValueError(f"{word} is wrong")
            await ctx.require(SECRET, "password")
"""
CONFIG_MAPS = """
    from kubewright import Controller, Kind

    class ConfigMaps(Controller):
        kind = Kind("v1", "ConfigMap")

        async def reconcile(self, obj, ctx):
            ctx.log.info("seen")
"""
WEBHOOK = """
    import structlog
    from kubewright import Denied, Kind, Webhook, secret_data

    SECRET = Kind("v1", "Secret")

    class Widgets(Webhook):
        kind = Kind("test.kubewright.io/v1", "Widget")
        reads = (SECRET,)

        async def default(self, obj, old, review):
            structlog.get_logger().info("defaulting")

        async def validate(self, obj, old, review):
            if obj["spec"]["mode"] == "refuse":
                raise Denied("not this one")
            if obj["spec"]["mode"] == "crash":
                raise ValueError(secret_data(await review.get(SECRET, "password"))["word"].decode())
"""
TIMER = """
    from kubewright import Model, Resource

    class TimerSpec(Model):
        seconds: int = 0

    class Timer(Resource[TimerSpec], api_version="clock.kubewright.io/VERSION"):
        pass
"""
CONVERSION = """
    from apis.clock.v1.timer import Timer as Old
    from apis.clock.v2.timer import Timer as New
    from kubewright import Conversion

    class Same(Conversion[Old, New]):
        pass
"""


def write_project(path):
    folder = Folder(path)
    folder.write("PROJECT", PROJECT)
    for package in ("apis", "controllers", "webhooks"):
        folder.write(f"{package}/__init__.py", "")
    folder.write("controllers/test/widget.py", WIDGETS)
    folder.write("controllers/core/configmap.py", CONFIG_MAPS)
    folder.write("webhooks/test/widget.py", WEBHOOK)
    folder.write("webhooks/clock/timer_v1_conversion.py", CONVERSION)
    for version in ("v1", "v2"):
        folder.write(f"apis/clock/{version}/timer.py", TIMER.replace("VERSION", version))


def log_lines(process, event=None):
    whole_lines = process.log.read_text().split("\n")[:-1]
    lines = [json.loads(line) for line in whole_lines if line.startswith('{"')]
    return [line for line in lines if event in (None, line["event"])]


@contextmanager
def running(cluster, kube, project, log, variables, *flags, server=None):
    """A manager for the namespace of `kube`, with no OTEL_* variable but those given."""
    config = cluster.config(server=server or cluster.server, namespace=kube.namespace)
    command = [sys.executable, "-m", "kubewright", "run", f"--project={project}", *flags]
    command += [f"--kubeconfig={cluster.write_kubeconfig(kube.namespace, config)}"]
    command += ["--health-probe-bind-address=0"]
    environment = {name: "" for name in os.environ if name.startswith("OTEL_")}
    environment |= {"WATCH_NAMESPACE": kube.namespace, "ENABLE_WEBHOOKS": "false", **variables}
    process = Process(command, log, environment)
    try:
        eventually(lambda: log_lines(process, "started") or process.exit_code is not None, 60)
        assert process.exit_code is None, process.tail()
        yield process
    finally:
        process.stop()
