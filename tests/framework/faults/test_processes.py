"""Managers as processes: the Lease, signals and credentials."""

import json
import os
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from kubewright.local.processes import Process
from kubewright.testing import FaultProxy, eventually
from tests.framework.faults.project import write_project
from tests.framework.widgets import Mirror, names, widget

CONTROLLER = """
    import asyncio, os
    from kubewright import Controller, Kind

    class Slow(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")
        owns = (Kind("v1", "ConfigMap"),)

        async def reconcile(self, obj, ctx):
            obj["status"] = {"by": os.getpid()}
            await ctx.checkpoint()
            while not os.path.exists(obj["spec"].get("after", "/")):
                await asyncio.sleep(0.01)
            await ctx.apply(self.owns[0].new(obj["metadata"]["name"], data={"by": str(os.getpid())}))
"""
SHORT_LEASE = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=300ms",
]


@pytest.fixture
def launch(cluster, kube, tmp_path):
    """Starts a manager process behind a proxy of its own, with its Lease in the test's namespace."""
    write_project(tmp_path, CONTROLLER)

    def start(*flags):
        stack.callback((proxy := FaultProxy(cluster.server, cluster.tls)).stop)
        name = proxy.url.rpartition(":")[2]
        config = cluster.write_kubeconfig(name, cluster.config(server=proxy.url, namespace=kube.namespace))
        command = [
            sys.executable,
            "-m",
            "kubewright",
            "run",
            f"--project={tmp_path}",
            f"--kubeconfig={config}",
        ]
        process = Process(
            [*command, "--leader-elect", "--health-probe-bind-address=0", *flags], tmp_path / name
        )
        stack.callback(process.stop)
        eventually(lambda: any(request.resource == "leases" for request in proxy.requests), 60)
        return process, proxy

    with ExitStack() as stack:
        yield start


def handled_by(process):
    return lambda obj: obj["status"]["by"] == process.pid


def test_a_standby_keeps_its_cache_and_follows_a_killed_leader(kube, launch):
    leader, _ = launch(*SHORT_LEASE)
    kube.create(widget())
    kube.wait("Widget", "w", handled_by(leader))
    standby, proxy = launch(*SHORT_LEASE)
    eventually(lambda: any(r.verb == "watch" and r.resource == "widgets" for r in proxy.requests))
    assert proxy.writes == []
    leader.stop()
    kube.wait("Widget", "w", handled_by(standby))
    assert kube.get("Lease", "test-leader")["spec"]["leaseTransitions"] == 1
    assert sum(r.verb == "list" and r.resource == "widgets" for r in proxy.requests) == 1


def test_a_leader_frozen_past_its_lease_writes_nothing_more(kube, launch, tmp_path):
    leader, proxy = launch(*SHORT_LEASE)
    kube.create(widget(after=str(tmp_path / "go")))
    kube.wait("Widget", "w", handled_by(leader))
    leader.signal(signal.SIGSTOP)
    standby, _ = launch(*SHORT_LEASE)
    kube.wait("Widget", "w", handled_by(standby))
    (tmp_path / "go").touch()
    leader.signal(signal.SIGCONT)
    eventually(lambda: leader.exit_code == 1)
    assert list(map(str, proxy.writes)) == ["update widgets/w/status"]
    assert kube.wait_exists("ConfigMap", "w")["data"]["by"] == str(standby.pid)


def test_sigterm_lets_passes_end_and_hands_over_the_lease(kube, launch, tmp_path):
    leader, _ = launch("--graceful-shutdown-timeout=3s", "--leader-elect-lease-duration=10m")
    for name in ("finishes", "hangs"):
        kube.create(widget(name, after=str(tmp_path / name)))
        kube.wait("Widget", name, handled_by(leader))
    for index in range(20):
        kube.create(widget(f"load-{index}"))
    standby, _ = launch()
    leader.signal(signal.SIGTERM)
    eventually(lambda: '"stopping"' in leader.tail(100))
    (tmp_path / "finishes").touch()
    eventually(lambda: leader.exit_code is not None)
    assert leader.exit_code == 0
    assert "finishes" in names(kube) and "hangs" not in names(kube)
    kube.wait("Widget", "hangs", handled_by(standby))
    assert all(json.loads(line)["level"] == "info" for line in leader.log.read_text().splitlines())


@pytest.mark.parametrize("source", ["tokenFile", "exec"])
def test_a_refused_token_is_replaced_without_a_failed_pass(cluster, kube, new_manager, tmp_path, source):
    manager, file = new_manager(Mirror), tmp_path / "token"
    old = manager.config.user["token"]
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", """printf '{"status": {"token": "%s"}}' "$(cat "$0")" """, str(file)],
    }
    manager.config = replace(manager.config, user={source: plugin if source == "exec" else str(file)})
    file.write_text(old)
    with manager:
        manager.settle()
        errors = manager.metric("controller_runtime_reconcile_errors_total", controller="widget")
        file.write_text(cluster.token)
        refusals = manager.proxy.fail(401, token=old)
        manager.proxy.drop_watches()
        kube.create(widget())
        kube.wait("Widget", "w")
        assert refusals.hits
        assert manager.metric("controller_runtime_reconcile_errors_total", controller="widget") == errors


STUBBORN = """
    import asyncio
    from kubewright import Controller, Kind, background_task
    from kubewright.manager import deadline

    deadline.WIND_DOWN_SECONDS = 0.5

    class Stubborn(Controller):
        kind = Kind("test.kubewright.io/v1", "Widget")

        async def reconcile(self, obj, ctx):
            pass

        @background_task
        async def poll(self, ctx):
            while True:
                try:
                    ctx.log.info("polling")
                    await asyncio.sleep(3600)
                except BaseException:
                    pass
"""


@pytest.mark.long
@pytest.mark.parametrize("cause", ["signal", "lost lease"])
def test_a_task_that_swallows_every_cancellation_cannot_keep_the_process(launch, tmp_path, cause):
    write_project(tmp_path, STUBBORN)
    process, proxy = launch(*SHORT_LEASE, "--graceful-shutdown-timeout=0s")
    eventually(lambda: "polling" in process.tail())
    if cause == "signal":
        os.kill(process.pid, signal.SIGTERM)
    else:
        proxy.fail(500, resource="leases")
    assert eventually(lambda: process.exit_code) == 1
    assert "exiting by force" in process.tail()
