"""Runs the code of docs/recipes.md and docs/api.md, as it stands there."""

import asyncio
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

from kubewright import Kind, kind_of, secret_data
from kubewright.codegen.crd import build_crds
from kubewright.project.registry import Project, Registration
from kubewright.testing import PodStandIn, admit, condition, convert, eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, SECRET, controller, deployment, names, widget
from tests.support import OWN_A_NEW_KIND, ROOT

APP, POD = Kind("recipes.example.com/v1", "App"), Kind("v1", "Pod")
ROLLED_OUT = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}


def source_of(page):
    return "\n\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


def load(page):
    module = types.ModuleType(__name__)
    exec(source_of(page), vars(module))
    return module


@pytest.fixture(scope="module")
def recipes():
    return load("recipes.md")


@pytest.fixture(scope="module")
def api():
    return load("api.md")


def app(name="shop", **spec):
    return APP.new(name, spec=spec)


def names_of(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def finish_rollout(result):
    servers = result.get("Deployment", "shop")
    servers["spec"]["replicas"] = 1
    servers["status"] = ROLLED_OUT | {"observedGeneration": 99}


class Cloud:
    def __init__(self):
        self.buckets, self.calls = {}, []

    async def state(self, name):
        return self.buckets.get(name)

    async def create(self, name):
        self.calls.append("create")
        self.buckets[name] = "creating"

    async def delete(self, name):
        self.calls.append("delete")
        self.buckets[name] = "deleting"


def test_every_recipe_is_run_here(recipes):
    controllers = re.findall(r"^class (\w+)\((?:Controller|Buckets)", source_of("recipes.md"), re.MULTILINE)
    assert [name for name in controllers if f"recipes.{name}" not in Path(__file__).read_text()] == []


async def test_a_generated_password(recipes):
    first = await run_pass(recipes.Passwords, app())
    second = await run_pass(recipes.Passwords, first)
    password = secret_data(first.get(SECRET, "shop"))["password"]
    assert secret_data(second.get(SECRET, "shop-url"))["url"] == b"postgres://app:%s@shop" % password


async def test_a_rolling_restart(recipes):
    first = await run_pass(recipes.Restarts, app(config="c"), given=[CONFIG_MAP.new("c", data={"a": "1"})])
    assert first.outcome.message == "the pods are restarting"
    finish_rollout(first)
    same = await run_pass(recipes.Restarts, first)
    assert same.outcome.done
    changed = await run_pass(recipes.Restarts, same, given=[CONFIG_MAP.new("c", data={"a": "2"})])
    templates = [each.get("Deployment", "shop")["spec"]["template"] for each in (first, same, changed)]
    assert templates[0] == templates[1] != templates[2]


async def test_a_long_outside_operation_and_its_finalizer(recipes):
    assert issubclass(recipes.TidyBuckets, recipes.Buckets)
    buckets = recipes.TidyBuckets()
    buckets.cloud = cloud = Cloud()
    result = await run_pass(buckets, await run_pass(buckets, app()))
    assert (result.outcome.state, result.requeue_after) == ("waiting", 30)
    cloud.buckets["default.shop"] = "ready"
    result = await run_pass(buckets, result)
    assert condition(result.obj, "Provisioned")["status"] == "True"

    result.obj["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    result = await run_pass(buckets, await run_pass(buckets, result))
    assert result.find(APP, "shop")
    cloud.buckets.clear()
    assert not (await run_pass(buckets, result)).find(APP, "shop")
    assert cloud.calls == ["create", "delete"]


async def test_a_migration_in_stages(recipes):
    def image(result):
        return result.get("Deployment", "shop")["spec"]["template"]["spec"]["containers"][0]["image"]

    result = await run_pass(recipes.Migrations, app())
    [first_job] = result.children
    first_job["status"] = {"succeeded": 1}
    result = await run_pass(recipes.Migrations, result)

    result.obj["spec"]["image"] = "shop:2"
    result = await run_pass(recipes.Migrations, result)
    assert (image(result), result.deleted) == ("shop:1", [])
    result.children[0]["status"] = {"conditions": [{"type": "Failed"}]}
    result = await run_pass(recipes.Migrations, result)
    assert (result.outcome.terminal, image(result)) == (True, "shop:1")
    result.children[0]["status"] = {"succeeded": 1}
    finish_rollout(result)
    result = await run_pass(recipes.Migrations, result)
    assert image(result) == "shop:2"
    assert names_of(result.deleted) == names_of([first_job])


async def test_parts(recipes):
    result = await run_pass(recipes.Parts, app(config="c", cache=True))
    assert (result.outcome.state, names_of(result.children)) == ("waiting", ["shop-cache"])
    result.obj["spec"]["cache"] = False
    result = await run_pass(recipes.Parts, result)
    assert names_of(result.deleted) == ["shop-cache"]
    result = await run_pass(recipes.Parts, result, given=[CONFIG_MAP.new("c")])
    assert (result.outcome.state, names_of(result.children)) == ("done", ["shop", "shop-worker"])


async def test_the_oldest_claim_wins(recipes):
    def claimant(name, year, **status):
        made = app(name, host="example.com") | {"status": status}
        made["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        return made

    old, young = claimant("old", 2020), claimant("young", 2021)
    assert (await run_pass(recipes.Hosts, old, given=[young])).status["host"] == "example.com"
    assert (await run_pass(recipes.Hosts, young, given=[old])).outcome.reason == "HostTaken"
    incumbent = claimant("young", 2021, host="example.com")
    assert (await run_pass(recipes.Hosts, old, given=[incumbent])).outcome.reason == "HostTaken"


async def test_draining_a_node(recipes):
    pods = [POD.new(f"on-{node}", spec={"nodeName": node}) for node in "ab"]
    result = await run_pass(recipes.Drains, app(host="a"), given=pods)
    assert (result.outcome.state, names_of(result.deleted)) == ("waiting", ["on-a"])
    assert (await run_pass(recipes.Drains, result)).outcome.done


async def test_a_blocking_library(recipes, tmp_path):
    registry = recipes.Registry()
    registry.file = str(tmp_path / "apps.db")
    notes = [(await run_pass(registry, app(name))).status["note"] for name in "aba"]
    assert notes == ["number 1", "number 2", "number 1"]


@pytest.fixture
def installed(recipes, cluster, install_crd):
    registrations = [Registration(kind_of(model), model) for model in (recipes.App, recipes.Banner)]
    install_crd(*build_crds(Project("recipes", Path(), registrations), cluster.client_config()))


@pytest.mark.long
def test_watches_and_indexes(recipes, installed, kube, start_manager):
    manager = start_manager(recipes.Neighbours)
    for name, config in (("a", "shared"), ("b", "shared"), ("c", "own")):
        kube.create(app(name, config=config))
    kube.wait(APP, "a", lambda obj: obj["status"]["note"].endswith("used by a, b"))
    manager.settle()
    before = manager.metric("controller_runtime_reconcile_total", controller="app")
    spec = {"nodeName": "elsewhere", "containers": [{"name": "main", "image": "none"}]}
    kube.create(POD.new("p", labels={"example.com/wakes": "c"}, spec=spec))
    manager.settle()
    assert manager.metric("controller_runtime_reconcile_total", controller="app") == before + 1


@pytest.mark.long
def test_a_cluster_scoped_owner(recipes, installed, kube, start_manager):
    start_manager(type("Banners", (recipes.Banners,), {"permissions": (OWN_A_NEW_KIND,)}))
    kube.create(kind_of(recipes.Banner).new("motd", spec={"text": "hello"}))
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {"example.com/banner": "motd"}}})
    assert kube.wait_exists(CONFIG_MAP, "motd")["data"] == {"text": "hello"}
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {"example.com/banner": None}}})
    eventually(lambda: "motd" not in names(kube))


@pytest.mark.long
def test_woken_by_a_queue(recipes, installed, kube, start_manager):
    cloud, loops = Cloud(), []

    async def on_start(self, ctx):
        self.cloud, self.messages = cloud, asyncio.Queue()
        loops.append((asyncio.get_running_loop(), self.messages))

    manager = start_manager(type("Listener", (recipes.Listener,), {"on_start": on_start}))
    kube.create(app())
    eventually(lambda: cloud.buckets)
    manager.settle()
    cloud.buckets[f"{kube.namespace}.shop"] = "ready"
    [(loop, messages)] = loops
    loop.call_soon_threadsafe(messages.put_nowait, f"{kube.namespace}.shop")
    kube.wait(APP, "shop", timeout=20)  # sooner than its own timer


async def test_the_api_pages_controller_webhook_and_conversion(api):
    cache = kind_of(api.Cache).new("c", spec={"replicas": 0, "resources": {"limits": {"cpu": 1}}})
    assert (await run_pass(api.CacheController, cache)).outcome.state == "waiting"
    result = await run_pass(api.CacheController, cache, given=[SECRET.new("licence")])
    assert (result.get(CONFIG_MAP, "c")["data"], result.status["version"]) == ({"replicas": "0"}, "1.6")
    assert (await admit(api.CacheWebhook, cache)).fields == ["spec.replicas"]
    timer = kind_of(api.TimerV1).new("t", spec={"minutes": 2})
    assert (await convert(timer, "v2", using=[api.Minutes]))["spec"] == {"seconds": 120}


async def test_the_api_pages_calls(api):
    servers = Kind("apps/v1", "Deployment")
    subresources = {POD: ["exec", "log", "portforward", "eviction"], servers: ["scale"]}

    @controller(reads=(SECRET,), edits=(POD,), subresources=subresources)
    async def calls(obj, ctx):
        cache = api.Cache.from_json(
            {"metadata": {"name": "c", "namespace": "default"}, "spec": {"zones": ["z"]}}
        )
        await api.configure(cache, ctx)
        assert await api.remember_first_size(cache, ctx) == "1"
        assert await api.token_for(cache, ctx) == "issued"
        [pod] = await api.caches_on("a", ctx)
        assert await api.inspect(pod, ctx) == "17"
        await api.wind_down(await ctx.require(api.V1Deployment, "d"), pod, ctx)

    running = {"name": "postgres", "state": {"running": {}}, "image": "", "imageID": "", "ready": True}
    status = {"phase": "Running", "containerStatuses": [running | {"restartCount": 0}]}
    spec = {"nodeName": "a", "containers": [{"name": "postgres"}]}
    pod = POD.new("p", labels={"app": "cache", "serving": "yes"}, spec=spec, status=status)
    result = await run_pass(
        calls,
        widget(),
        given=[SECRET.new("licence"), pod, deployment()],
        pods={"p": PodStandIn(exec=lambda _: "17", logs="FATAL")},
        on_request=lambda *_: {"status": {"token": "issued"}},
    )
    assert (result.outcome.error, names_of(result.deleted)) == (None, ["p"])
    assert [event["reason"] for event in result.events] == ["Configured", "Trouble"]
    assert result.get(servers, "d")["spec"]["replicas"] == 1


@pytest.mark.commands
def test_both_pages_pass_strict_mypy(tmp_path):
    files = []
    for page in ("recipes", "api"):
        files.append(tmp_path / f"page_{page}.py")
        files[-1].write_text(source_of(f"{page}.md"))
    done = subprocess.run([sys.executable, "-m", "mypy", *files], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
