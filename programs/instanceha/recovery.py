"""What happens to one host, from power-off to being back in service. Any step may be the last."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from .evacuation import Evacuation, Report
from .fencing import Fencing, FencingFailed
from .fleet import LOCK_REASON, Host, Server, Stage
from .nova import Nova
from .selection import Selection, reserve_for
from .settings import Settings
from .timing import Clock


@dataclass(frozen=True)
class Recovery:
    nova: Nova
    fencing: Fencing
    settings: Settings
    clock: Clock
    report: Report
    _reserving: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, host: Host, selection: Selection, *, kdump: bool) -> None:
        if not (kdump or self._fence(host)):
            return
        self.nova.force_down(host, True)
        self.nova.disable(host, Stage.EVACUATING.reason(self.clock.now(), kdump=kdump))
        if host.half_marked:
            self.report("OrphanedHostRecovered", host.name, "it was forced down but not disabled")
        reserve = self._call_up_reserve(host) if self.settings.reserved_hosts else None
        self.clock.sleep(self.settings.delay)
        servers = [server for server in self.nova.servers(host.name) if selection.admits(server)]
        self._finish(host, servers, reserve if self.settings.force_reserved_host_evacuation else None, kdump)

    def resume(self, host: Host, selection: Selection) -> None:
        servers = [
            server for server in self.nova.servers(host.name) if selection.admits(server, resuming=True)
        ]
        # It may have been powered on since, by a person or by an agent that then died.
        if not servers or host.dumped or self._fence(host):
            self._finish(host, servers, None, host.dumped)

    def _fence(self, host: Host) -> bool:
        self.report("FencingStarted", host.name, "powering it off")
        try:
            self.fencing.power(host.name, on=False)
        except FencingFailed as error:
            self.report("FencingFailed", host.name, f"nothing is evacuated: {error}")
            return False
        self.report("FencingSucceeded", host.name, "it is off")
        return True

    def _call_up_reserve(self, failed: Host) -> str | None:
        aggregates = self.nova.aggregates() if self.settings.tagged_aggregates else None
        with self._reserving:
            if reserve := reserve_for(failed, self.nova.hosts(), aggregates):
                self.nova.enable(reserve)
                self.report("HostReenabled", reserve.name, f"it stands in for {failed.name}")
        return reserve.name if reserve else None

    def _finish(self, host: Host, servers: list[Server], target: str | None, kdump: bool) -> None:
        self.report("EvacuationStarted", host.name, f"{len(servers)} VMs")
        if not Evacuation(self.nova, self.settings, self.clock, self.report, host.name, target).run(servers):
            self.nova.disable(host, Stage.FAILED.reason(self.clock.now(), kdump=kdump))
            self.report("EvacuationFailed", host.name, "it stays off and disabled, for a person to look at")
            return
        self.report("EvacuationSucceeded", host.name, f"{len(servers)} VMs")
        try:
            if not kdump:
                self.fencing.power(host.name, on=True)
        except FencingFailed as error:
            self.report("ProcessingFailed", host.name, f"it could not be powered on: {error}")
        self.nova.disable(host, Stage.COMPLETE.reason(self.clock.now(), kdump=kdump))
        self.report("RecoveryCompleted", host.name, "it stays disabled until it is up")

    def readmit(self, host: Host) -> None:
        """One step for a host whose evacuation is complete."""
        if host.forced_down:
            if self.settings.force_enable or not any(
                each.running for each in self.nova.migrations(host.name)
            ):
                self.nova.force_down(host, False)
        elif host.up and not self.settings.leave_disabled:
            self.nova.enable(host)
            self.report("HostReenabled", host.name, "it is up again")

    def lift_locks(self, host: Host) -> None:
        """Those that an earlier agent left, also on VMs that have moved since."""
        moved = map(self.nova.server, sorted({each.server for each in self.nova.migrations(host.name)}))
        for server in {each.id: each for each in (*self.nova.servers(host.name), *moved) if each}.values():
            if server.lock_reason == LOCK_REASON:
                self.nova.unlock(server.id)
