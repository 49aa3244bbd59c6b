"""Metric types for the framework's own series, which stay out of a host program's default registry."""

from functools import cache, partial

import prometheus_client

OWN_REGISTRY = prometheus_client.CollectorRegistry()
Counter = partial(prometheus_client.Counter, registry=OWN_REGISTRY)
Gauge = partial(prometheus_client.Gauge, registry=OWN_REGISTRY)
Histogram = partial(prometheus_client.Histogram, registry=OWN_REGISTRY)


@cache
def publish_metrics() -> None:
    """Once a manager is to run, add them to the default registry, where an author's own are."""
    prometheus_client.REGISTRY.register(OWN_REGISTRY)
