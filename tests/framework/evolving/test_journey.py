"""One kind, from v1 through two versions and a migration to v2 alone, by the steps of docs/evolving.md."""

import base64
import json
import shutil
import sys

import pytest

from kubewright import Kind
from kubewright.local.cluster import LocalCluster
from kubewright.local.processes import Process
from kubewright.testing import eventually
from tests.framework.cli.folder import Folder
from tests.framework.cli.test_against import commit, git
from tests.framework.evolving.stores import in_etcd, owners, stored_versions, versions_in_etcd

pytestmark = pytest.mark.commands

V1, V2 = (Kind(f"kitchen.example.com/{version}", "Timer") for version in ("v1", "v2"))
OLD_MODEL, NEW_MODEL = "apis/kitchen/v1/timer.py", "apis/kitchen/v2/timer.py"
CONTROLLER, CONVERSION = "controllers/kitchen/timer.py", "webhooks/kitchen/timer_v1_conversion.py"
KIND = ("--group", "kitchen", "--kind", "Timer")
FIELDS = """message: str = "hello"
    minutes: int = 1
    colour: str | None = None
    tags: dict[str, list[str]] = omitempty(dict)"""
TO_HUB = """
        hub.spec.text = spoke.spec.message
        hub.spec.seconds = spoke.spec.minutes * 60
        hub.spec.look = Look(colour=spoke.spec.colour) if spoke.spec.colour else None
"""
FROM_HUB = """
        spoke.spec.message = hub.spec.text
        spoke.spec.minutes = hub.spec.seconds // 60
        spoke.spec.colour = hub.spec.look.colour if hub.spec.look else None
"""


class Installation:
    """A cluster that releases of the project are deployed to. The manager runs beside it, on loopback."""

    def __init__(self, shop, cluster):
        self.shop, self.cluster, self.manager = shop, cluster, None
        self.against_the_cluster = ("--against", "cluster", "--kubeconfig", cluster.kubeconfig)

    def deploy_the_crd(self):
        (crd,) = self.shop.objects("config/crd/bases/*.yaml")
        webhook = crd["spec"].get("conversion", {}).get("webhook")
        if webhook:
            webhook["clientConfig"] = {"url": self.cluster.client_config()("/convert")["url"]}
        file = self.cluster.write("install.json", json.dumps(crd).encode())
        kubectl = f"{self.cluster.binaries['kubectl']} --kubeconfig={self.cluster.kubeconfig}"
        done = self.shop.run(
            "deploy", file, "--kubectl", f"{kubectl} --cache-dir={self.cluster.folder}/kubectl"
        )
        if webhook and done.returncode == 0:  # as a deployed manager does, under a field manager of its own
            authority = base64.b64encode((self.cluster.webhook_certificates / "ca.crt").read_bytes()).decode()
            patch = {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": authority}}}}}
            self.cluster.kube.patch("CustomResourceDefinition", V1.resource, patch, fieldManager="manager")
        return done

    def release(self, tag, previous):
        self.shop.ok("sync")
        self.shop.ok("sync", "--check", "--against", previous, *self.against_the_cluster)
        commit(self.shop.path, tag)
        done = self.deploy_the_crd()
        assert done.returncode == 0, done.stderr
        self.stop()
        flags = [f"--kubeconfig={self.cluster.kubeconfig}", "--webhook-host=127.0.0.1"]
        flags += [f"--webhook-port={self.cluster.webhook_port}"]
        flags += [f"--webhook-cert-path={self.cluster.webhook_certificates}"]
        flags += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
        command = [sys.executable, "-B", self.shop.path / "main.py", *flags]
        self.manager = Process(command, self.cluster.folder / "manager.log")

    def migrate(self):
        return self.shop.ok("migrate", "timers", "--kubeconfig", self.cluster.kubeconfig)

    def stop(self):
        if self.manager:
            self.manager.stop()


@pytest.fixture
def installation(tmp_path):
    (tmp_path / "shop").mkdir()
    with LocalCluster(tmp_path / "cluster") as cluster:
        made = Installation(Folder(tmp_path / "shop"), cluster)
        yield made
        made.stop()
        print(made.manager and made.manager.tail(40))


def write_v1(shop):
    git(shop.path, "init")
    commit(shop.path, "start")
    shop.ok("init", "--domain", "example.com", "--project-name", "shop")
    shop.ok("create", "api", *KIND, "--version", "v1")
    shop.edit(OLD_MODEL, 'message: str = "hello"', FIELDS)
    pausing = 'def is_paused(self, timer):\n        return timer.name == "idle"\n\n    async def reconcile'
    shop.edit(CONTROLLER, "async def reconcile", pausing)
    # A controller never writes this child again, so only the migration can mend its owner reference.
    once = "await ctx.apply(V1ConfigMap(metadata=V1ObjectMeta(name=f'{timer.name}-once')), once=True)"
    shop.edit(
        CONTROLLER,
        "await ctx.apply(config_map(timer))",
        f"{once}\n        await ctx.apply(config_map(timer))",
    )


def add_v2(shop):
    shop.ok("create", "api", *KIND, "--version", "v2", "--controller=false")
    shop.ok("create", "webhook", *KIND, "--version", "v2", "--conversion", "--spoke", "v1")
    shop.edit(NEW_MODEL, "message: str", "text: str")
    shop.edit(NEW_MODEL, "minutes: int = 1", "seconds: int = 60")
    shop.edit(NEW_MODEL, "colour: str | None", "look: Look | None")
    shop.edit(NEW_MODEL, "class TimerSpec", "class Look(Model):\n    colour: str\n\n\nclass TimerSpec")
    shop.edit(CONVERSION, "import Timer as TimerV2", "import Look, Timer as TimerV2")
    shop.edit(CONVERSION, 'v1 spells differently."""', 'v1 spells differently."""' + TO_HUB)
    shop.edit(CONVERSION, 'v2 spells differently."""', 'v2 spells differently."""' + FROM_HUB)
    shop.edit(OLD_MODEL, "kstatus=True,", "kstatus=True,\n    deprecated=True,")


def move_the_controller(shop):
    shop.edit(CONTROLLER, "kitchen.v1", "kitchen.v2")
    shop.edit(CONTROLLER, "spec.message", "spec.text")
    old, new = shop.entries()
    new["controller"] = old.pop("controller")
    write_entries(shop, old, new)


def write_entries(shop, *entries):
    head = shop.read("PROJECT").partition("resources:")[0]
    shop.write("PROJECT", f"{head}resources: {json.dumps(entries)}\n")


def remove_v1(shop):
    new = shop.entries()[1]
    del new["webhooks"]
    write_entries(shop, new)
    shutil.rmtree(shop.path / "apis/kitchen/v1")
    (shop.path / CONVERSION).unlink()


def test_from_v1_to_v2_alone_no_field_is_lost(installation):
    shop, cluster = installation.shop, installation.cluster
    kube, other = cluster.new_namespace(), cluster.new_namespace()
    tags = {"tags": {"meal": ["breakfast", "supper"], "none": []}}
    write_v1(shop)
    installation.release("one", "start")
    cluster.start_controllers()
    spec = {"message": "Eier sind fertig ⏰", "minutes": 5, "colour": "red"} | tags
    marks = {"labels": {"room": "kitchen"}, "annotations": {"note": "soft"}}
    kube.apply(V1.new("eggs", spec=spec, **marks), fieldManager="gitops")
    kube.create(V1.new("plain", spec={}))
    # The controller leaves a paused object alone, so that nothing but the migration rewrites it.
    other.create(V1.new("idle", spec={"minutes": 90}))
    for name in ("eggs", "plain"):
        kube.wait(V1, name)
    first = {obj["metadata"]["name"]: obj for obj in kube.within("").list(V1)}
    children = {obj["metadata"]["uid"] for obj in kube.list("ConfigMap")}

    add_v2(shop)
    move_the_controller(shop)
    installation.release("two", "one")
    eventually(lambda: kube.get(V2, "eggs"), 60)
    kube.create(V1.new("late", spec={"message": "from an old client", "colour": "blue"}))
    kube.create(V2.new("exact", spec={"seconds": 90}))
    kube.patch(V1, "exact", {"spec": {"message": "edited in v1"}})
    for name in ("late", "exact"):
        kube.wait(V2, name)
    assert in_etcd(cluster, V1)["idle"]["apiVersion"] == V1.api_version

    shop.edit(OLD_MODEL, "deprecated=True,", "deprecated=True,\n    served=False,")
    assert "kitchen_v1_timer.yaml is for Timer v1, which is not served" in shop.ok("sync")
    (shop.path / "config/samples/kitchen_v1_timer.yaml").unlink()
    installation.release("three", "two")
    eventually(lambda: kube.list(V2), 60)

    remove_v1(shop)
    shop.ok("sync")
    assert "v1: removed, but was the storage version" in shop.refused("sync", "--check", "--against", "one")
    assert "kubewright migrate" in shop.refused("sync", "--check", *installation.against_the_cluster)
    assert "kubewright migrate" in installation.deploy_the_crd().stderr
    installation.migrate()
    assert (versions_in_etcd(cluster, V1), stored_versions(cluster, V1)) == ({"v2"}, ["v2"])
    installation.release("four", "three")
    crd = kube.get("CustomResourceDefinition", V2.resource)["spec"]
    assert ([each["name"] for each in crd["versions"]], crd["conversion"]) == (["v2"], {"strategy": "None"})

    last = {obj["metadata"]["name"]: obj for obj in kube.within("").list(V2)}
    eggs = {"text": "Eier sind fertig ⏰", "seconds": 300, "look": {"colour": "red"}} | tags
    assert {name: obj["spec"] for name, obj in last.items()} == {
        "eggs": eggs,
        "plain": {"text": "hello", "seconds": 60},
        "idle": {"text": "hello", "seconds": 5400},
        "late": {"text": "from an old client", "seconds": 60, "look": {"colour": "blue"}},
        "exact": {"text": "edited in v1", "seconds": 90},
    }
    for name, obj in first.items():
        assert last[name].get("status") == obj.get("status")
        for key in ("uid", "generation", "creationTimestamp", "labels", "annotations", "finalizers"):
            assert last[name]["metadata"].get(key) == obj["metadata"].get(key)
    assert V1.api_version not in json.dumps([in_etcd(cluster, V2), kube.list("ConfigMap")])

    # The applier still owns the field that has moved, so leaving it out removes it.
    assert "spec.look.colour" in owners(last["eggs"])["gitops"]
    edit = {"text": "done", "seconds": 300} | tags
    assert (
        kube.apply(V2.new("eggs", spec=edit, **marks), fieldManager="gitops", force="false")["spec"] == edit
    )
    kube.wait(V2, "eggs")
    assert kube.get("ConfigMap", "eggs-timer")["data"] == {"message": "done"}

    assert children <= {obj["metadata"]["uid"] for obj in kube.list("ConfigMap")}
    cluster.start_controllers()  # a garbage collector that has never heard of v1
    kube.delete(V2, "plain")
    for child in ("plain-timer", "plain-once"):
        kube.wait_gone("ConfigMap", child)
    assert kube.find("ConfigMap", "eggs-once")
