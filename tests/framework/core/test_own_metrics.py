import sys

import pytest
from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily

from kubewright import Controller
from kubewright.project.metrics import MetricScope, allow_redefinition, registered_collectors
from kubewright.testing import run_pass
from tests.framework.widgets import Widget, widget


@pytest.fixture(autouse=True)
def _forget_what_the_test_defines():
    allow_redefinition()
    yield
    for collector, names in registered_collectors().items():
        if type(collector).__module__ == __name__ or any(name.startswith("own_") for name in names):
            REGISTRY.unregister(collector)


class Queues:
    def __init__(self, *names):
        self.names = list(names)
        REGISTRY.register(self)

    def collect(self):
        for name in self.names:
            yield GaugeMetricFamily(f"own_{name}", "A queue.", 1)


class Broken:
    def describe(self):
        return [GaugeMetricFamily("own_broken", "Never there.")]

    def collect(self):
        sys.exit("no such queue")


class Counting(Controller[Widget]):
    def __init__(self):
        self.passes = Counter("own_passes", "Passes.", ["name"])
        self.size = Gauge("own_size", "The last size.")

    async def reconcile(self, obj, ctx):
        self.passes.labels(obj.name).inc()
        self.size.set(obj.spec.size)


async def test_each_pass_in_memory_may_make_its_controllers_metrics_anew():
    for size in (3, 4):
        assert (await run_pass(Counting, widget(size=size))).outcome.done
    assert REGISTRY.get_sample_value("own_passes_total", {"name": "w"}) == 2
    assert REGISTRY.get_sample_value("own_size") == 4


def test_a_definition_that_has_changed_starts_afresh():
    Histogram("own_wait", "Waits.", buckets=[1]).observe(1)
    Histogram("own_wait", "Waits.", buckets=[2]).observe(2)
    assert REGISTRY.get_sample_value("own_wait_bucket", {"le": "2.0"}) == 1
    assert REGISTRY.get_sample_value("own_wait_count") == 1


def test_a_name_that_a_real_manager_would_refuse_is_refused():
    with pytest.raises(ValueError, match="Duplicated"):
        Gauge("workqueue_depth", "The framework has this one.")
    with MetricScope().entered(), pytest.raises(ValueError, match="Duplicated"):
        Counter("own_twice", "One.")
        Counter("own_twice", "Another.")


def test_a_collector_with_nothing_to_report_yet_is_not_served_twice():
    Queues("depth")
    Queues().names.append("depth")
    assert [family.name for family in REGISTRY.collect()].count("own_depth") == 1


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_first_definition_is_served_again_when_the_managers_have_gone(order):
    Gauge("own_level", "A level.").set(7)
    scopes = [MetricScope(), MetricScope()]
    for scope in scopes:
        with scope.entered():
            Gauge("own_level", "A level.")
    assert REGISTRY.get_sample_value("own_level") == 0
    for index in order:
        scopes[index].restore()
    assert REGISTRY.get_sample_value("own_level") == 7


def test_they_are_served_after_a_restart_and_beside_a_collector_that_fails(kube, start_manager):
    REGISTRY.register(Broken())
    manager = start_manager(Counting)
    kube.create(widget(size=3))
    manager.settle()
    before = manager.metric('own_passes_total{name="w"}')
    manager.restart()
    manager.settle()
    assert manager.metric('own_passes_total{name="w"}') > before > 0
    assert manager.metric("own_size") == 3
    assert manager.metric("controller_runtime_reconcile_total") > 0
