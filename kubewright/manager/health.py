"""`/healthz`, `/readyz` and the series that say the same.

`/readyz` fails while any watch does. `/readyz/serving` asks only whether this replica should be sent
admission requests, so that one forbidden kind does not take every webhook out of its Service.
"""

import asyncio
from collections.abc import Callable, Iterator

from aiohttp import web
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kubewright.cache.cache import Cache
from kubewright.cache.informer import Informer, NotServed, Unwatchable


def _state(informer: Informer) -> tuple[bool, str]:
    if isinstance(informer.error, Unwatchable):
        return True, f"uncached: {informer.error}"
    if isinstance(informer.error, NotServed):
        return True, f"absent: {informer.error}"
    if informer.error:
        return False, f"failed: {informer.error}"
    return (True, "ok") if informer.synced else (False, "failed: the first list has not finished")


class Health(Collector):
    def __init__(self, cache: Cache, not_serving: Callable[[], str | None]) -> None:
        self._cache = cache
        self._not_serving = not_serving

    def checks(self) -> list[tuple[str, bool, str]]:
        problem = self._not_serving()
        checks = [("serving", not problem, f"failed: {problem}" if problem else "ok")]
        return checks + sorted(
            {(informer.kind.resource, *_state(informer)) for informer in self._cache.running()}
        )

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path in ("/healthz", "/livez"):
            return web.Response(text="ok")
        if request.path not in ("/readyz", "/readyz/serving"):
            return web.Response(status=404, text="not found\n")
        checks = self.checks()[: 1 if request.path == "/readyz/serving" else None]
        shown = [check for check in checks if check[2] != "ok" or "verbose" in request.query]
        lines = "".join(f"[{'+' if passed else '-'}]{name} {text}\n" for name, passed, text in shown)
        if all(passed for _, passed, _ in checks):
            return web.Response(text=lines + "ok")
        return web.Response(status=503, text=lines + "not ready\n")

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ["resource", "namespace", "view"]
        healthy = GaugeMetricFamily(
            "kubewright_cache_healthy", "0 while a list or watch fails.", labels=labels
        )
        served = GaugeMetricFamily(
            "kubewright_cache_served", "0 while the cluster lacks the kind.", labels=labels
        )
        size = GaugeMetricFamily("kubewright_cache_objects", "Objects held.", labels=labels)
        readers = GaugeMetricFamily("kubewright_cache_subscriptions", "Reads being watched.", labels=labels)
        for informer in self._cache.running():
            view = "metadata" if informer.view.metadata_only else str(informer.view.selector) or "all"
            values = [f"{informer.kind.resource}/{informer.kind.version}", informer.namespace, view]
            healthy.add_metric(values, _state(informer)[0])
            served.add_metric(values, type(informer.error) is not NotServed)
            size.add_metric(values, len(informer.store))
            readers.add_metric(values, sum(1 for _ in informer.store.subscribers()))
        yield from (healthy, served, size, readers)
        yield GaugeMetricFamily("kubewright_tasks", "Tasks on the event loop.", len(asyncio.all_tasks()))
