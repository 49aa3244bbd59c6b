"""Lets an author's metrics be defined again, where one process stands for several.

prometheus_client keeps one registry in a process, and refuses a name twice. `dev`, `sync` and the tests
import a project's code anew and make its controllers more than once. Here the later definition takes the
place of the earlier. A real manager does none of this, and leaves the registry as it is.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, Summary
from prometheus_client.registry import Collector

from kubewright.metrics import publish_metrics

_lock = threading.RLock()
_current: ContextVar["MetricScope | None"] = ContextVar("metric_scope", default=None)
_replaced: dict[Collector, list[Collector]] = {}
"""For each collector of an open scope, those whose place it took."""


class MetricScope:
    """The metrics of what would be one process: of a load of the project, or of a manager under test.

    Within it, a name that is defined twice is refused, as it would be in a real manager.
    """

    def __init__(self) -> None:
        self.collectors: list[Collector] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For this block and the tasks that it starts. Inside another scope, that one goes on."""
        token = _current.set(_current.get() or self)
        try:
            yield
        finally:
            _current.reset(token)

    def restore(self) -> None:
        """Serve again what this scope replaced: the next test uses the modules that were imported first."""
        with _lock:
            for collector in self.collectors:
                earlier = _replaced.pop(collector, [])
                later = next((each for each in _replaced.values() if collector in each), None)
                if later is not None:  # by a manager that still runs, which is to restore them in its turn
                    later.remove(collector)
                    later += earlier
                elif earlier and collector in registered_collectors():
                    REGISTRY.unregister(collector)
                    for each in earlier:
                        if not _clashes(each):
                            CollectorRegistry.register(REGISTRY, each)
            self.collectors.clear()

    def keep(self) -> None:
        """Let go of what this scope replaced."""
        with _lock:
            for collector in self.collectors:
                _replaced.pop(collector, None)


def allow_redefinition() -> None:
    publish_metrics()  # so that their names are taken, as in a real manager
    REGISTRY.register = _register  # type: ignore[method-assign]


def registered_collectors() -> dict[Collector, list[str]]:
    """With the names of each. prometheus_client has no public way to list them."""
    return dict(REGISTRY._collector_to_names)


def _register(collector: Collector) -> None:
    scope = _current.get()
    with _lock:
        own = scope.collectors if scope else []
        earlier = [each for each in _clashes(collector) if each not in own and not _is_built_in(each)]
        for each in earlier:
            REGISTRY.unregister(each)
            _count_on(each, collector)
        CollectorRegistry.register(REGISTRY, collector)
        if scope:
            scope.collectors.append(collector)
            _replaced[collector] = earlier


def _clashes(collector: Collector) -> list[Collector]:
    """The registered collectors that give the same series."""
    names = set(REGISTRY._get_names(collector))  # type: ignore[no-untyped-call]
    found = []
    for other, its_names in registered_collectors().items():
        # A custom collector with nothing to report yet has no names, and is known by its class.
        is_twin = not (names and its_names) and _class_name(other) == _class_name(collector)
        if is_twin or names.intersection(its_names):
            found.append(other)
    return found


def _class_name(collector: Collector) -> tuple[str, str]:
    return type(collector).__module__, type(collector).__qualname__


def _is_built_in(collector: Collector) -> bool:
    """Whether it is the framework's own, or prometheus_client's. Those names stay taken."""
    modules = [
        module
        for name, module in sys.modules.copy().items()
        if name.startswith(("kubewright.", "prometheus_client."))
    ]
    return any(value is collector for module in modules for value in list(vars(module).values()))


def _count_on(earlier: Collector, later: Collector) -> None:
    """Have both count as one, since older code may still run, such as the tests' shared webhooks."""
    if type(later) is type(earlier) and type(later) in (Counter, Histogram, Summary):
        shape = ("_name", "_documentation", "_labelnames", "_upper_bounds")
        if all(vars(later).get(part) == vars(earlier).get(part) for part in shape):
            later.__dict__ = earlier.__dict__
