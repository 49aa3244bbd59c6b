"""The life-cycle sweep: ordinary events in a cluster's life must cost an object nothing."""

from collections.abc import Callable, Collection, Sequence
from itertools import product
from typing import Any

from kubewright.client.errors import ApiError
from kubewright.local.cluster import LocalCluster
from kubewright.local.kube import is_ready
from kubewright.model.base import Json
from kubewright.testing.harness import RunningManager
from kubewright.testing.life_events import (
    DeleteNamespace,
    ForeignFields,
    LifeEvent,
    Orphan,
    RestoreElsewhere,
    RestoreInPlace,
    UnservedKind,
)
from kubewright.testing.life_run import LifeRun
from kubewright.testing.scenario import Scenario


class LifeCycle:
    """Takes an object through each event, in a namespace and under a manager of the event's own."""

    def __init__(self, cluster: LocalCluster, manager: Callable[[], RunningManager], *, full: bool) -> None:
        self.full = full
        """Whether to try all sixteen ways to restore, and each owned kind's absence by itself."""
        self._cluster = cluster
        self._manager = manager

    def __call__(
        self,
        obj: Json | Callable[[str], Json],
        *,
        edit: Json | None = None,
        given: Sequence[Json] | Callable[[str], Sequence[Json]] = (),
        settled: Callable[[Json], Any] = is_ready,
        outside: Callable[[str], Any] | None = None,
        timeout: float = 30,
        derived: Collection[str] = (),
        skip: Collection[str] = (),
    ) -> None:
        """Restore `obj`, orphan its children, delete its namespace, take kinds away, add foreign fields.

        The arguments are those of the crash sweep, and two more. `derived` has globs for what may be made
        anew: `Job/migrate-*`, `Secret/tls/tls.crt`, `outside/*/id`. `skip` names scenarios to leave out.
        """
        __tracebackhide__ = True
        if isinstance(derived, str) or isinstance(skip, str):
            raise TypeError("`derived` and `skip` each take a list of strings")
        events = self._events()
        names = list(dict.fromkeys(event.name for event in events))
        for name in skip:
            if name not in names:
                raise ValueError(f"there is no scenario {name!r} to skip; there are: {', '.join(names)}")
        scenario = Scenario(obj, edit, given, settled, outside, timeout)
        for event in events:
            if event.name not in skip:
                self._run(event, scenario, derived)

    def _events(self) -> list[LifeEvent]:
        restores: list[LifeEvent] = [
            RestoreInPlace(managed_fields=False, owners_first=True, manager_up=True),
            RestoreInPlace(managed_fields=True, owners_first=False, manager_up=False),
            RestoreElsewhere(managed_fields=True, owners_first=True, manager_up=True),
            RestoreElsewhere(managed_fields=False, owners_first=False, manager_up=True),
        ]
        if self.full:
            ways = list(product((True, False), repeat=3))
            restores = [restore(*way) for restore in (RestoreInPlace, RestoreElsewhere) for way in ways]
        return [*restores, Orphan(), DeleteNamespace(), UnservedKind(one_by_one=self.full), ForeignFields()]

    def _run(self, event: LifeEvent, scenario: Scenario, derived: Collection[str]) -> None:
        __tracebackhide__ = True
        with self._manager() as manager:
            run = LifeRun(scenario, derived, manager, self._cluster.new_namespace())
            try:
                run.set_up()
                event.play(run)
            except (AssertionError, ApiError) as error:
                raise AssertionError(f"in the scenario {event}, {run.phase}: {error}") from None
            finally:
                run.clean_up()
