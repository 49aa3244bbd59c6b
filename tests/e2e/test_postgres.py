"""examples/postgres with real PostgreSQL, and the calls into pods with a real kubelet."""

import asyncio
import contextlib
import sys
from pathlib import Path

import pg8000.native
import pytest

from kubewright import Failure, Kind, TaskContext, secret_data
from kubewright.cache.access import Access
from kubewright.cache.cache import Cache
from kubewright.client.client import Client
from kubewright.client.config import load_config
from kubewright.local.processes import Process
from kubewright.testing import condition, eventually, is_ready
from kubewright.text import yamlio
from kubewright.text.redaction import Redactor
from tests.e2e.images.postgres import POSTGRES
from tests.framework.cli.folder import Folder
from tests.support import ROOT

POD, DATABASE = Kind("v1", "Pod"), Kind("db.example.com/v1", "Database")
MEMBERS = ("shop-0", "shop-1")


@pytest.fixture(scope="module")
def cluster(bare_cluster):
    return bare_cluster


@pytest.fixture(scope="module")
def example(cluster, tmp_path_factory):
    """The example as a project, with its manager running under the generated role."""
    project = Folder(tmp_path_factory.mktemp("postgres"))
    project.ok("init", "--domain", "example.com")
    for name, content in Folder(ROOT / "examples/postgres").files().items():
        project.write(name, content)
    project.ok("sync")
    [account] = project.objects("config/rbac/service_account.yaml")
    namespace, name = account["metadata"]["namespace"], account["metadata"]["name"]
    cluster.kube.create(Kind("v1", "Namespace").new(namespace))
    for folder in ("crd", "rbac"):
        cluster.kubectl("apply", "--server-side", "-k", project.path / "config" / folder)
    cluster.kubectl("wait", "--for=condition=Established", "crd/databases.db.example.com")

    server = load_config(str(cluster.kubeconfig)).cluster
    token = cluster.kubectl("create", "token", "-n", namespace, name).strip()
    kubeconfig = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": {"token": token}}],
    }
    project.write("kubeconfig", yamlio.dump(kubeconfig).encode())
    flags = [f"--kubeconfig={project.path}/kubeconfig", "--health-probe-bind-address=0", "--check-seconds=1"]
    command = [sys.executable, project.path / "main.py", *flags, "--zap-log-level=debug"]
    manager = Process(command, project.path / "manager.log")
    yield project
    manager.stop()
    print(manager.tail())


def sample(cluster, example):
    [database] = example.objects("config/samples/db_*.yaml")
    database["spec"]["template"]["spec"]["containers"][0]["image"] = cluster.image(POSTGRES)
    return database


class Shop:
    """The Database called shop, as its user sees it."""

    def __init__(self, cluster, kube):
        self.cluster, self.kube = cluster, kube

    def shell(self, pod, script):
        return self.cluster.kubectl("exec", "-n", self.kube.namespace, pod, "--", "sh", "-c", script).strip()

    def sql(self, statement, pod="shop-1"):
        """Through the Service, with the password."""
        return self.shell(pod, f'psql -XAt -h shop -d orders -c "{statement}"')

    def pods(self):
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.kube.list(POD)}

    def takes_writes(self, pod):
        try:
            return self.shell(pod, "psql -XAt -c 'SELECT pg_is_in_recovery()'") == "f"
        except AssertionError:
            return False

    def wait_for_primary(self, name):
        """Until all is well again, with never more than one primary on the way."""

        def arrived():
            # The old one is asked last: it can only stop being the primary, and the new one only start.
            if all(self.takes_writes(pod) for pod in sorted(MEMBERS, key=lambda pod: pod != name)):
                pytest.fail("there are two primaries")
            database = self.kube.get(DATABASE, "shop")
            return is_ready(database) and database["status"]["primary"] == name

        eventually(arrived, 180)


def test_the_example_keeps_a_row_through_a_restart_and_a_failover(cluster, kube, example):
    shop = Shop(cluster, kube)
    eventually(lambda: kube.create(sample(cluster, example)))
    shop.wait_for_primary("shop-0")
    eventually(lambda: shop.sql("CREATE TABLE items AS SELECT 'first' AS name"))

    # Once both pods are ready, nothing in Kubernetes changes when replication stops and starts again.
    kube.wait("StatefulSet", "shop", lambda servers: servers["status"]["readyReplicas"] == 2)
    kube.wait("PodDisruptionBudget", "shop", lambda budget: budget["status"]["currentHealthy"] == 2)
    log = Path(example.path, "manager.log")
    earlier = len(log.read_text())
    rules = '"$PGDATA/pg_hba.conf"'
    end_stream = "psql -c 'SELECT pg_terminate_backend(pid) FROM pg_stat_replication'"
    shop.shell("shop-0", f"cp {rules} /tmp/rules && echo local all all trust > {rules} && pg_ctl reload")
    eventually(
        lambda: (
            shop.shell("shop-0", end_stream)
            and "shop-1 is standby" in condition(kube.get(DATABASE, "shop"))["message"]
        )
    )
    # Meanwhile the primary moves on by more log than it would keep by itself.
    next_file = "-c 'SELECT pg_logical_emit_message(false, $$a$$, $$b$$), pg_switch_wal()' -c CHECKPOINT "
    shop.shell("shop-0", "psql " + next_file * 3)
    shop.shell("shop-0", f"cat /tmp/rules > {rules} && pg_ctl reload")
    shop.wait_for_primary("shop-0")
    eventually(lambda: '"woken: shop-1 is ' in log.read_text()[earlier:])

    before = shop.pods()
    kube.patch(DATABASE, "shop", {"spec": {"template": {"metadata": {"annotations": {"restart": "1"}}}}})
    eventually(lambda: shop.pods().get("shop-1") != before["shop-1"], 60)
    assert shop.pods()["shop-0"] == before["shop-0"]
    shop.wait_for_primary("shop-1")
    assert not set(shop.pods().values()) & set(before.values())
    eventually(lambda: shop.sql("SELECT 1"), 60)
    shop.sql("INSERT INTO items VALUES ('second')")

    # The primary goes without a clean shutdown, and its pod cannot come back.
    cluster.kubectl("cordon", "--selector=kubernetes.io/hostname")
    try:
        with contextlib.suppress(AssertionError):  # the command may die with its container
            shop.shell("shop-1", "pg_ctl stop --mode=immediate")
        cluster.kubectl("delete", "pod", "-n", kube.namespace, "shop-1", "--grace-period=0", "--force")
        eventually(lambda: shop.takes_writes("shop-0"), 90)
    finally:
        cluster.kubectl("uncordon", "--selector=kubernetes.io/hostname")
    eventually(lambda: kube.get(DATABASE, "shop")["status"]["members"]["shop-1"] != "down", 90)
    shop.wait_for_primary("shop-0")
    assert eventually(lambda: shop.sql("SELECT name FROM items ORDER BY name"), 60).split() == [
        "first",
        "second",
    ]

    password = secret_data(kube.get("Secret", "shop"))["password"].decode()
    asyncio.run(call_into(cluster, kube.get(POD, "shop-0"), password))
    kube.delete(DATABASE, "shop", wait=True)


async def call_into(cluster, pod, password):
    def count_items(port):
        with pg8000.native.Connection("postgres", port=port, database="orders", password=password) as db:
            return db.run("SELECT count(*) FROM items")

    access = Access("test", POD, subresources={POD: ["exec", "log", "portforward"]})
    async with Client(load_config(str(cluster.kubeconfig))) as client, asyncio.TaskGroup() as tasks:
        ctx = TaskContext(Cache(client, tasks, "test", whole=()), access, lambda *_: None, Redactor())
        large = bytes(range(256)) * 8000
        assert (await ctx.exec(pod, ["cat"], stdin=large, limit=len(large))).stdout == large
        ended = await ctx.exec(pod, ["sh", "-c", "echo out; echo err >&2; exit 3"], check=False)
        assert (ended.text, ended.stderr, ended.exit_code) == ("out\n", b"err\n", 3)
        flood = await ctx.exec(pod, ["head", "-c", "20000000", "/dev/zero"], limit=100)
        assert (len(flood.stdout), flood.truncated) == (100, True)
        with pytest.raises(Failure, match="did not finish in 1 s"):
            await ctx.exec(pod, ["sleep", "20"], timeout=1)
        with pytest.raises(Exception, match="executable file not found"):
            await ctx.exec(pod, ["absent"])

        assert "ready to accept" in await ctx.logs(pod)
        assert len((await ctx.logs(pod, tail=2)).splitlines()) == 2

        async with ctx.port_forward(pod, 5432) as port:
            assert await asyncio.to_thread(count_items, port) == [[2]]
        with pytest.raises(Failure, match=r"cannot reach port 1 of Pod .*connection refused"):
            async with ctx.port_forward(pod, 1) as port:
                await asyncio.to_thread(count_items, port)
