"""Reads the pod's files, wires the parts together, and polls until SIGTERM."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from . import health, hearing
from .fencing import Fencing
from .kubernetes import Kubernetes
from .nova import Nova
from .polling import Poller
from .recovery import Recovery
from .reporting import POLLS, Reporter, Scrubber, log
from .settings import Misconfigured, read_settings
from .timing import Clock

_CLOUD = "home/cloud-admin/.config/openstack"


def _section(path: Path, *keys: str) -> dict[str, Any]:
    """Every scalar stays text, so that a password such as 0123 is not read as a number."""
    try:
        value = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:  # its own text would quote the line, which may hold a password
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise Misconfigured(f"{path.name}:{line}: not valid YAML") from None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else value
    if value and not isinstance(value, dict):
        raise Misconfigured(f"{path.name}: {'.'.join(keys)} must be a mapping")
    return value or {}


class Agent:
    def __init__(self, root: Path, environment: Mapping[str, str], clock: Clock) -> None:
        def text(path: str) -> str:
            return (root / path.lstrip("/")).read_text().strip()

        self.settings = settings = read_settings(
            _section(root / "var/lib/instanceha/config.yaml", "config"), environment
        )
        cloud = _section(root / _CLOUD / "clouds.yaml", "clouds", environment["OS_CLOUD"])
        secure = _section(root / _CLOUD / "secure.yaml", "clouds", environment["OS_CLOUD"], "auth")
        cloud["auth"] = {**(cloud.get("auth") or {}), **secure}
        entries = _section(root / "secrets/fencing.yaml", "FencingConfig")
        if malformed := [host for host, entry in entries.items() if not isinstance(entry, dict)]:
            raise Misconfigured(f"fencing.yaml: FencingConfig.{malformed[0]} must be a mapping")
        credential = None
        if environment.get("AC_ENABLED") == "True":
            credential = text("secrets/ac-credentials/AC_ID"), text("secrets/ac-credentials/AC_SECRET")
        keys = [text(environment[f"HEARTBEAT_HMAC_KEY{which}_PATH"]) for which in ("", "_PREVIOUS")]
        hidden = [entry.get(key) for entry in entries.values() for key in ("passwd", "token")]
        self.scrubber = Scrubber(
            [*hidden, *keys, cloud["auth"].get("password"), credential and credential[1]]
        )

        host, port = environment["KUBERNETES_SERVICE_HOST"], environment["KUBERNETES_SERVICE_PORT"]
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self.kubernetes = kubernetes = Kubernetes(
            server, root / "var/run/secrets/kubernetes.io/serviceaccount"
        )
        self.report = Reporter(kubernetes, environment, self.scrubber)
        self.hearing = hearing.Hearing([bytes.fromhex(key) for key in keys], clock.now)
        self.health = health.Health(settings.poll, lambda: kubernetes.cut_off)
        self.workers = ThreadPoolExecutor(settings.workers)
        fencing = Fencing(entries, settings, kubernetes, clock)
        recovery = Recovery(Nova(cloud, credential, settings), fencing, settings, clock, self.report)
        self._poller = Poller(recovery, self.hearing, lambda: kubernetes.cut_off, self.workers.submit)

    def poll(self) -> None:
        well = True
        try:
            self._poller.poll()
        except Exception as error:
            log.error("the poll failed: %s: %s", type(error).__name__, error)
            well = False
        POLLS.labels("success" if well else "error").inc()
        self.health.polled(well=well)


def _repeat(work: Callable[[], None], period: float, stop: threading.Event) -> None:
    work()
    while not stop.wait(period):
        work()


def main() -> None:
    try:
        agent = Agent(Path("/"), os.environ, Clock())
    except (Misconfigured, OSError) as error:
        sys.exit(f"cannot start: {error}")
    settings, stop = agent.settings, threading.Event()
    (handler := logging.StreamHandler()).setFormatter(agent.scrubber)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)  # the libraries' debug lines show requests
    log.setLevel(settings.loglevel.upper())
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    health.serve(agent.health, os.environ, "::" if socket.has_dualstack_ipv6() else "0.0.0.0", 8080)
    if settings.check_heartbeat:
        hearing.listen(int(os.environ["HEARTBEAT_PORT"]), agent.hearing.on_heartbeat)
    if settings.check_kdump:
        hearing.listen(int(os.environ["UDP_PORT"]), agent.hearing.on_kdump)
    checks = agent.kubernetes.check, settings.k8s_api_check_interval, stop
    threading.Thread(target=_repeat, args=checks, daemon=True).start()
    agent.report(
        "ServiceStarted",
        "all",
        f"polling every {settings.poll} s{', and changing nothing' * settings.disabled}",
    )
    _repeat(agent.poll, settings.poll, stop)
    agent.workers.shutdown(cancel_futures=True)  # what the grace period cuts short, the next agent resumes
