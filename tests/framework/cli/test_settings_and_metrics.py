"""A project with the manual's settings and with metrics of its own, under each command."""

import re
import subprocess

import pytest
import urllib3

from kubewright.local.binaries import kubectl
from kubewright.testing import eventually
from tests.framework.cli.folder import ENV
from tests.framework.cli.test_dev import dev
from tests.support import ROOT

MANUAL = (ROOT / "docs/settings.md").read_text()
METRICS = """
from prometheus_client import REGISTRY, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily

from apis.settings import ShopSettings

PASSES = Counter("shop_passes", "Passes.")
LENGTH = Gauge("shop_length", "Of the last message.")
REVIEWS = Counter("shop_reviews", "Reviews.")
AT_IMPORT = ShopSettings.current().max_replicas


class Stock:
    def collect(self):
        yield GaugeMetricFamily("shop_stock", "In stock.", AT_IMPORT)


REGISTRY.register(Stock())


def greet(message):
    PASSES.inc()
    LENGTH.set(len(message))
    return f"{ShopSettings.current().greeting} {message}"
"""
TESTS = """
import pytest

from controllers.cache.cache import CacheController
from kubewright.testing import run_pass


@pytest.mark.parametrize("greeting", ["hi", "ho", None])
def test_on_a_cluster(greeting, kube, start_manager, sample):
    manager = start_manager(**({"greeting": greeting} if greeting else {}))
    message = "x" * len(greeting or "none")
    cache = kube.create(sample("Cache") | {"spec": {"message": message}})
    kube.wait("Cache", "cache-sample")
    data = kube.get("ConfigMap", "cache-sample-cache")["data"]
    assert data["message"] == f"{greeting or 'hello'} {message}"
    assert manager.metric("shop_length") == len(message)
    passes, reviews = manager.metric("shop_passes_total"), manager.metric("shop_reviews_total")
    manager.assert_stable(cache)
    kube.patch("Cache", "cache-sample", {"spec": {"message": "longer"}})
    manager.settle()
    assert manager.metric("shop_passes_total") > passes > 0
    assert manager.metric("shop_reviews_total") > reviews > 0
    assert (manager.metric("shop_length"), manager.metric("shop_stock")) == (6, 5)


def test_the_sweep(sweep, sample):
    sweep(sample("Cache"))


@pytest.mark.asyncio
async def test_in_memory(sample, monkeypatch):
    monkeypatch.setenv("GREETING", "hey")
    result = await run_pass(CacheController, sample("Cache"))
    assert result.children[0]["data"]["message"].startswith("hey ")
"""


@pytest.fixture
def shop(shop):
    shop.register()
    shop.ok("sync")
    shop.write("apis/settings.py", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[0])
    shop.write("controllers/metrics.py", METRICS)
    controller, webhook = "controllers/cache/cache.py", "webhooks/cache/cache.py"
    shop.edit(controller, "cache.spec.message", "greet(cache.spec.message)")
    shop.edit(controller, "\n\n\nclass ", "\nfrom controllers.metrics import greet\n\n\nclass ")
    shop.edit(webhook, "\n\n\nclass ", "\nfrom controllers.metrics import REVIEWS\n\n\nclass ")
    shop.edit(webhook, "        if old is None:", "        REVIEWS.inc()\n        if old is None:")
    return shop


def test_sync_and_run_know_the_settings_and_refuse_bad_ones(shop):
    assert "created docs/settings-reference.md" in shop.ok("sync")
    assert "--poll-interval DURATION" in shop.ok("run", "--help")
    assert "--max-replicas: must be greater" in shop.refused("run", "--max-replicas=0")

    shop.write("config/mine/kustomization.yaml", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[0])
    built = subprocess.check_output([kubectl(), "kustomize", shop.path / "config/mine"], text=True)
    assert "value: 5m" in built and "POLL_INTERVAL: 30s" in built and "key: PROVIDER_TOKEN" in built

    shop.edit("apis/settings.py", "greeting:", "namespaces:")
    assert "ShopSettings.namespaces: --namespaces already belongs to the manager" in shop.refused("sync")
    shop.write("controllers/metrics.py", f"{shop.read('apis/settings.py')}\ngreet = REVIEWS = None\n")
    (shop.path / "apis/settings.py").unlink()
    assert "move it to apis/settings.py" in shop.refused("sync")
    shop.write("controllers/metrics.py", "greet = REVIEWS = None\n")
    assert "removed docs/settings-reference.md" in shop.ok("sync")
    assert not (shop.path / "config/manager/settings.yaml").exists()


def test_both_outlast_restarts_and_leak_into_no_other_test(shop):
    shop.write("tests/test_shop.py", TESTS)
    assert "5 passed" in shop.ok("-q", "tests/test_shop.py", module="pytest")


def test_both_outlast_a_save_under_dev(shop, tmp_path, monkeypatch):
    monkeypatch.setitem(ENV, "MAX_REPLICAS", "8")
    with dev(shop, tmp_path / "state") as (_, output):
        url = eventually(lambda: re.search(r"http://\S+/metrics", output()))[0]

        def served():
            return urllib3.request("GET", url).data.decode()

        eventually(lambda: re.search(r"shop_passes_total [1-9]", served()))
        shop.edit("controllers/metrics.py", '"Passes."', '"Calls."')
        eventually(lambda: "reloaded" in output(), 60)
        assert "shop_passes_total Calls." in served() and "shop_stock 8.0" in served()
        shop.edit("apis/settings.py", "ge=1", "le=7")
        eventually(lambda: "MAX_REPLICAS: must be less than or equal to 7" in output(), 60)
        shop.edit("apis/settings.py", "le=7", "le=9")
        eventually(lambda: output().count("reloaded") == 2, 60)
