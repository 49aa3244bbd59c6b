"""The crash sweep: a scenario must end the same wherever the manager dies, and however its caches lag."""

import asyncio
import random
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, starmap
from typing import Any, NamedTuple

from aiohttp import web

from kubewright.local.cluster import LocalCluster
from kubewright.local.kube import Kube, is_ready
from kubewright.local.waiting import eventually
from kubewright.model.base import Json
from kubewright.model.objects import kind_of
from kubewright.testing.harness import RunningManager
from kubewright.testing.proxy import Forward, Request
from kubewright.testing.scenario import Scenario, Site
from kubewright.testing.snapshot import Expectation, Snapshot, take_snapshot

LAG_SECONDS = 0.2
SAMPLE_SIZE = 4


class Write(NamedTuple):
    phase: str
    what: str
    nth: int

    def __str__(self) -> str:
        return f"`{self.what}` (number {self.nth} of its like during {self.phase})"


class Numbering:
    """Names writes so that they can be found again in another run, where generated names differ."""

    def __init__(self, recurring: Collection[str]) -> None:
        self._recurring = recurring
        self._counts: Counter[tuple[str, str]] = Counter()

    def __call__(self, phase: str, what: str) -> Write:
        what = what if what in self._recurring else re.sub(r"/[^/]+", "/<generated>", what, count=1)
        self._counts[phase, what] += 1
        return Write(phase, what, self._counts[phase, what])


@dataclass(frozen=True)
class Disturbance:
    crashes: dict[Write, str] = field(default_factory=dict)
    """Whether to die "before" or "after" the write, or to survive "losing the reply to" it."""
    lag: float = 0
    recurring: Collection[str] = ()

    def __str__(self) -> str:
        parts = []
        for write, when in self.crashes.items():
            parts.append(f"a crash {when} {write}" if when in ("before", "after") else f"{when} {write}")
        if self.lag:
            parts.append(f"watches lagging by {self.lag} s")
        return " and ".join(parts) or "no disturbance"


class Sweep:
    def __init__(
        self, cluster: LocalCluster, manager: Callable[[], RunningManager], *, full: bool, seed: int
    ) -> None:
        self.full = full
        """Whether every crash point gets a run of its own. If not, a seeded sample shares one."""
        self.runs = 0
        self._cluster, self._manager, self._seed = cluster, manager, seed

    def __call__(
        self,
        obj: Json | Callable[[str], Json],
        *,
        edit: Json | None = None,
        given: Sequence[Json] | Callable[[str], Sequence[Json]] = (),
        settled: Callable[[Json], Any] = is_ready,
        outside: Callable[[str], Any] | None = None,
        timeout: float = 30,
    ) -> None:
        """Create `obj`, merge-patch it with `edit`, delete it; compare the states after each step.

        Each run has a fresh namespace, whose name the functions receive. `given` objects are made first.
        `settled` says when the object is where it should be. `outside` returns, as JSON values, what
        an outside system holds for that namespace.
        """
        __tracebackhide__ = True
        scenario = Scenario(obj, edit, given, settled, outside, timeout)
        first, second = (self._run(scenario, Disturbance(), None) for _ in range(2))
        expected = Expectation(first.snapshot, second.snapshot)
        recurring = {what for _, what in first.writes} & {what for _, what in second.writes}
        numbered = (starmap(Numbering(recurring), run.writes) for run in (first, second))
        writes = list(dict.fromkeys(chain(*numbered)))
        assert writes, "the manager wrote nothing, so there is nothing to sweep; is its controller running?"
        points = [(write, when) for write in writes for when in ("before", "after", "losing the reply to")]
        sample = random.Random(self._seed).sample(points, min(SAMPLE_SIZE, len(points)))
        chosen = [[point] for point in points] if self.full else [sample]
        disturbances = [Disturbance(dict(crashes), recurring=recurring) for crashes in chosen]
        for disturbance in [*disturbances, Disturbance(lag=LAG_SECONDS)]:
            self._run(scenario, disturbance, expected)

    def _run(self, scenario: Scenario, disturbance: Disturbance, expected: Expectation | None) -> "_Run":
        __tracebackhide__ = True
        self.runs += 1
        with self._manager() as manager:
            run = _Run(scenario, disturbance, expected, manager, self._cluster.new_namespace())
            try:
                run.play()
            except AssertionError as error:
                raise AssertionError(f"with {disturbance}, during {run.phase}: {error}") from None
            finally:
                run.clean_up()
        return run


class _Run:
    def __init__(
        self,
        scenario: Scenario,
        disturbance: Disturbance,
        expected: Expectation | None,
        manager: RunningManager,
        kube: Kube,
    ) -> None:
        self.phase = "set-up"
        self.writes: list[tuple[str, str]] = []
        self.snapshot: Snapshot = {}
        self._scenario, self._disturbance, self._expected = scenario, disturbance, expected
        self._manager, self._kube = manager, kube
        self._number = Numbering(disturbance.recurring)
        self._site = Site(manager, kube)
        self._restarts: set[asyncio.Future[None]] = set()

    def play(self) -> None:
        scenario, kube, manager = self._scenario, self._kube, self._manager
        obj = self._site.prepare(scenario)
        manager.proxy.intercept(self._on_write, is_write=True)
        manager.proxy.delay_watches(self._disturbance.lag)
        kind, name = kube.kind(obj), obj["metadata"]["name"]

        self.phase = "create"
        self._site.create(obj)
        self._conclude(lambda: scenario.settled(kube.get(kind, name)))
        if not self._expected:
            manager.assert_quiet()
        if scenario.edit:
            self.phase = "edit"
            kube.patch(kind, name, scenario.edit)
            self._conclude(lambda: scenario.settled(kube.get(kind, name)))
        self.phase = "delete"
        kube.delete(kind, name)
        self._conclude(lambda: not kube.find(kind, name) and self._site.is_collected())

    async def _on_write(self, request: Request, forward: Forward) -> web.StreamResponse:
        if self._restarts:  # a dying manager's request is cancelled here, when its connection closes
            await asyncio.wait(self._restarts)
        what = str(request).replace(self._kube.namespace, "<namespace>")
        self.writes.append((self.phase, what))
        if not (when := self._disturbance.crashes.get(self._number(self.phase, what))):
            return await forward()
        if when != "before":
            await forward()
        if when in ("before", "after"):
            self._restarts.add(
                restart := asyncio.get_running_loop().run_in_executor(None, self._manager.restart)
            )
            restart.add_done_callback(self._restarts.discard)
            await asyncio.shield(restart)
        raise ConnectionResetError

    def _observe(self) -> Snapshot:
        manager, outside, namespace = self._manager, self._scenario.outside, self._kube.namespace
        reconciled = {each.kind.name for each in manager.project.registrations if each.model}
        reconciled.add(kind_of(self._site.made[-1]).name)
        snapshot = take_snapshot(self._site.objects(), namespace, reconciled, outside and outside(namespace))
        return {f"after {self.phase}: {path}": value for path, value in snapshot.items()}

    def _conclude(self, reached: Callable[[], Any]) -> None:
        timeout, previous = self._scenario.timeout, None

        def final() -> Snapshot | None:
            nonlocal previous
            if not reached():
                return None
            self._manager.settle(timeout)
            earlier, previous = previous, (seen := self._observe())
            if not self._expected:
                return seen if seen == earlier else None
            differences = self._expected.differences(self.snapshot | seen, f"after {self.phase}")
            assert not differences, "the end state differs from an undisturbed run's:\n  " + "\n  ".join(
                differences[:12]
            )
            return seen

        self.snapshot |= eventually(final, timeout, "the object settles")

    def clean_up(self) -> None:
        self._disturbance = Disturbance()
        eventually(lambda: not self._restarts)
        self._site.clean_up()
