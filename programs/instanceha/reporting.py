"""Log lines, Events and metrics. No credential reaches any of them."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Mapping

from prometheus_client import Counter

from .kubernetes import Kubernetes

log = logging.getLogger("instanceha")
POLLS = Counter("instanceha_poll_cycles", "Polls of Nova.", ["result"])
_HOSTS_DOWN = Counter("instanceha_host_down", "Hosts found dead.", ["host"])
_ACTIONS = {
    action: Counter(f"instanceha_{series}", text, ["host", "result"])
    for action, series, text in (
        ("Fencing", "fencing", "Attempts to power a host off."),
        ("Evacuation", "evacuation", "Evacuations of a host."),
        ("InstanceEvacuation", "instance_evacuation", "Evacuations of a VM."),
    )
}
_REPORTS = Counter("instanceha_reports", "Everything that is reported, by the Event's reason.", ["reason"])
_CALM = ("Started", "Succeeded", "Resumed", "Completed", "Reenabled", "Reachable", "Recovered")
_REPEAT_AFTER = 300


class Scrubber(logging.Formatter):
    def __init__(self, credentials: Iterable[object]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        plain = {str(each).strip() for each in credentials if each}
        self._hidden = sorted(plain | {repr(each)[1:-1] for each in plain}, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for credential in filter(None, self._hidden):
            text = text.replace(credential, "[redacted]")
        return text

    def format(self, record: logging.LogRecord) -> str:
        return self.scrub(super().format(record))


class Reporter:
    def __init__(self, kubernetes: Kubernetes, environment: Mapping[str, str], scrubber: Scrubber) -> None:
        self._kubernetes, self._scrubber = kubernetes, scrubber
        self._subject = {
            "apiVersion": "instanceha.openstack.org/v1beta1",
            "kind": "InstanceHa",
            "namespace": environment["POD_NAMESPACE"],
            "name": environment["INSTANCEHA_CR_NAME"],
            "uid": environment["INSTANCEHA_CR_UID"],
        }
        self._source = {"component": "instanceha", "host": environment["POD_NAME"]}
        self._sent: dict[tuple[str, str], float] = {}

    def __call__(self, reason: str, host: str, message: str) -> None:
        text, calm = self._scrubber.scrub(f"[{host}] {message}"), reason.endswith(_CALM)
        log.log(logging.INFO if calm else logging.WARNING, "%s: %s", reason, text)
        _count(reason, host)
        now = time.monotonic()
        self._sent = {key: at for key, at in list(self._sent.items()) if now - at < _REPEAT_AFTER}
        if (reason, text) not in self._sent:
            self._sent[reason, text] = now
            self._send(reason, text, "Normal" if calm else "Warning")

    def _send(self, reason: str, text: str, type: str) -> None:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        event = {
            "metadata": {"name": f"{self._subject['name']}.{time.time_ns():x}"},
            "involvedObject": self._subject,
            "source": self._source,
            "type": type,
            "reason": reason,
            "message": text[:1024],
            "count": 1,
            "firstTimestamp": moment,
            "lastTimestamp": moment,
        }
        try:
            self._kubernetes.call("POST", f"/api/v1/namespaces/{self._subject['namespace']}/events", event)
        except OSError as error:
            log.warning("an Event was dropped: %s", error)


def _count(reason: str, host: str) -> None:
    _REPORTS.labels(reason).inc()
    if reason == "HostDown":
        _HOSTS_DOWN.labels(host).inc()
    for action, counter in _ACTIONS.items():
        if reason.startswith(action) and (result := reason.removeprefix(action)) in (
            "Started",
            "Succeeded",
            "Failed",
        ):
            counter.labels(host, result.lower()).inc()
