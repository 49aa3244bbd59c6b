"""Leader election on a Lease, compatible with client-go's.

The API server does no fencing. What stands in for it is `check`, called before each write: a leader
acts only until the renew deadline after it *sent* its last successful renewal, and a standby waits the
longer lease duration after it *saw* that renewal. No clock is compared with another machine's.
"""

import asyncio
import contextlib
import math
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from kubewright.client.client import Client
from kubewright.client.errors import ApiError, Conflict
from kubewright.manager.options import Options
from kubewright.metrics import Gauge
from kubewright.model.base import Json
from kubewright.model.kinds import Kind

log = structlog.get_logger()
_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_LEADING = Gauge("leader_election_master_status", "1 on the leader, 0 on a standby.", ["name"])
_STANDBY_POLL = 0.5


class LeaseLost(Exception):
    pass


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")  # the server demands six digits


class Elector:
    def __init__(self, client: Client, name: str, options: Options) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.elected = asyncio.Event()
        self._client = client
        self._key = options.leader_election_namespace or client.config.namespace, name
        self._options = options
        self._gauge = _LEADING.labels(name)
        self._acts_until = 0.0
        self._seen: tuple[Json | None, float] = None, 0.0

    def check(self) -> None:
        if time.monotonic() >= self._acts_until:
            raise ApiError(0, "this manager does not hold the Lease, so the write was not sent")

    async def run(self) -> None:
        """Take the Lease, and keep it. Ends only with LeaseLost."""
        period = self._options.leader_elect_retry_period
        self._gauge.set(0)
        while not await self._attempt():
            await asyncio.sleep(min(period, _STANDBY_POLL))
        log.info("leading", lease=self._key[1], identity=self.identity)
        self._gauge.set(1)
        self.elected.set()
        while True:
            await asyncio.sleep(min(period, max(self._acts_until - time.monotonic(), 0)))
            if time.monotonic() >= self._acts_until:
                self._gauge.set(0)
                raise LeaseLost(f"the Lease {self._key[1]} was not renewed in time")
            await self._attempt()

    async def _attempt(self) -> bool:
        started, deadline = time.monotonic(), self._options.leader_elect_renew_deadline
        try:
            async with asyncio.timeout(deadline / 2):
                held = await self._take_or_renew()
        except (ApiError, TimeoutError) as error:
            if not isinstance(error, Conflict):
                log.warning("cannot update the Lease", lease=self._key[1], error=str(error) or "timed out")
                await asyncio.sleep(0 if self.elected.is_set() else self._options.leader_elect_retry_period)
            return False
        self._acts_until = started + deadline if held else 0
        return held

    async def _take_or_renew(self) -> bool:
        lease = await self._client.get(_LEASE, self._key)
        spec = lease.get("spec", {}) if lease else self._seen[0] or {}  # deleting it frees nothing
        if spec != self._seen[0]:
            self._seen = spec, time.monotonic()
        holder = spec.get("holderIdentity")
        expired = time.monotonic() >= self._seen[1] + spec.get("leaseDurationSeconds", 0)
        if holder and holder != self.identity and not expired:
            return False
        renewal: Json = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._options.leader_elect_lease_duration),
            "renewTime": _timestamp(),
        }
        if holder != self.identity:
            renewal |= {"acquireTime": _timestamp(), "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            await self._client.replace(_LEASE, lease | {"spec": spec | renewal})
        else:
            metadata = {"namespace": self._key[0], "name": self._key[1]}
            await self._client.create(_LEASE, {"metadata": metadata, "spec": spec | renewal})
        return True

    async def release(self) -> None:
        """Hand over at once. Safe only after the controllers have stopped."""
        self._acts_until = 0
        self._gauge.set(0)
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._options.leader_elect_retry_period):
                lease = await self._client.get(_LEASE, self._key)
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {
                        "holderIdentity": "",
                        "leaseDurationSeconds": 1,
                        "renewTime": _timestamp(),
                    }
                    await self._client.replace(_LEASE, lease)
