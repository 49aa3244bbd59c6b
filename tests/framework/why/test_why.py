"""`kubewright why` against managers on this machine."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
import urllib3
from aiohttp import web

from kubewright import Failure, Keep, Kind, Waiting
from kubewright.controller.history import History
from kubewright.local.processes import Process
from kubewright.manager.why.reception import socket_folder
from kubewright.model.errors import InputError
from kubewright.model.selector import Selector
from kubewright.testing import eventually, free_port
from tests.framework.why.asking import CONFIG_MAPS, WIDGETS, Why, account, as_account, grant
from tests.framework.widgets import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    WIDGET,
    Mirror,
    controller,
    deployment,
    says,
    widget,
)
from tests.support import secret

PASSWORD = "correct-horse-battery"


def needing_a_secret():
    @controller(reads=(SECRET,), owns=(CONFIG_MAP, SECRET))
    async def needs(obj, ctx):
        with ctx.step("Configured"):
            await ctx.apply(CONFIG_MAP.new(obj.name, data={"size": str(obj.spec.size)}))
        with ctx.step("Unlocked"):
            given = await ctx.require(SECRET, "key")
        await ctx.apply(SECRET.new("copy", data=given["data"]))
        async with ctx.part("login"):
            await ctx.get(CONFIG_MAP, PASSWORD)
            raise Failure(f"{PASSWORD} is refused", retry_after=500)

    return needs


def test_what_an_object_waits_for_and_what_its_passes_did(start_manager, kube, why):
    manager = start_manager(needing_a_secret())
    kube.create(widget())
    kube.wait(WIDGET, "w", says("does not exist"))
    manager.settle()
    writes = len(manager.proxy.writes)
    report = why.json("widget/w")
    (told,) = report["controllers"]
    assert report["source"] == "manager" and report["waitingFor"] == [
        f"Secret {kube.namespace}/key does not exist"
    ]
    assert [(step["name"], step["state"]) for step in told["steps"]] == [
        ("Configured", "done"),
        ("Unlocked", "waiting"),
    ]
    assert [(read["name"], read["exists"]) for read in told["reads"]] == [("key", False)]
    assert (told["next"]["state"], told["next"]["trigger"]) == ("idle", "resync")
    assert len(manager.proxy.writes) == writes

    kube.patch(WIDGET, "w", {"spec": {"size": 2}})
    manager.settle()
    kube.create(secret("key", {"password": PASSWORD}))
    kube.wait(WIDGET, "w", says("is refused"))
    manager.settle()
    told, screen = why.controller("Widgets/w"), why.text("widget", "w")
    passes = [each for each in told["passes"] if each["writes"]]
    assert [each["outcome"] for each in passes] == ["failed", "waiting", "waiting"]
    assert passes[0]["trigger"] == f"Secret {kube.namespace}/key created"
    assert passes[1]["writes"][0]["paths"] == ["data.size"]
    assert told["parts"] == [{"name": "login", "state": "failed", "message": "[redacted] is refused"}]
    assert told["next"]["state"] == "scheduled"
    for words in (
        "is failing",
        "updated ConfigMap w: data.size",
        "Secret copy",
        "in 8m (it asked to run again)",
    ):
        assert words in screen
    assert "\x1b" not in screen and PASSWORD not in f"{told}{screen}{why.json('secret/copy')}"

    last = why.json("cm/w")
    assert last["owners"][0]["kind"] == "Widget" and last["lastWrite"]["pass"] == passes[1]


async def denying(request, forward):
    return web.json_response({"status": {"allowed": False}})


def test_only_who_may_read_the_object_is_answered(start_manager, cluster, kube, why):
    manager = start_manager(needing_a_secret())
    for name in ("w", "other"):
        kube.create(widget(name))
    manager.settle()
    reader = as_account(cluster, kube, "reader", WIDGETS | {"resourceNames": ["w"]})
    report = reader.json("widget/w")
    assert report["controllers"][0]["passes"]
    assert report["children"][0]["health"] == {"state": "unknown", "summary": "you may not read it"}
    with pytest.raises(InputError, match=r"refused: .*cannot get resource"):
        reader.json("widget/other")

    # The manager does not rely on the command's own refusal.
    def ask(name, token, **headers):
        question = {"group": WIDGET.group, "kind": "Widget", "namespace": kube.namespace, "name": name}
        question["uid"] = kube.get(WIDGET, name)["metadata"]["uid"]
        url = f"http://{manager.options.health_probe_bind_address}/why"
        greeting = urllib3.request("POST", url, json=question).json()
        assert set(greeting) == {"format", "role", "project", "port", "authority", "certificateProblem"}
        assert urllib3.request("POST", url, json=question | {"uid": "guess"}).json()["role"] == "none"
        assert urllib3.request("POST", url, body=b"[").status == 400
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        with urllib3.PoolManager(ca_cert_data=greeting["authority"]) as pool:
            return pool.request(
                "POST", f"https://127.0.0.1:{greeting['port']}/", json=question, headers=headers
            ).status

    token = cluster.account_token("reader", kube.namespace)
    assert [ask("w", token), ask("other", token), ask("w", "made-up"), ask("w", "")] == [200, 403, 401, 401]
    assert ask("other", token, **{"Impersonate-User": "x", "Impersonate-Group": "system:masters"}) == 401
    assert ask("other", cluster.token, **{"Impersonate-User": account(kube, "reader")["name"]}) == 403

    with (
        manager.proxy.intercept(denying, resource="subjectaccessreviews"),
        pytest.raises(InputError, match="refuses"),
    ):
        reader.json("widget/w")

    of_child = as_account(cluster, kube, "child-reader", CONFIG_MAPS)
    report = of_child.json("cm/w")
    assert report["owners"][0]["name"] == "w" and report["lastWrite"]["writes"][0]["action"] == "create"
    assert report["lastWrite"]["pass"] is None and "Secret" not in f"{report}{of_child.text('cm/w')}"
    grant(kube, account(kube, "child-reader"), WIDGETS)
    assert "Secret" in of_child.json("cm/w")["lastWrite"]["pass"]["message"]


def test_an_evicted_object_is_still_explained(start_manager, kube, why, monkeypatch):
    monkeypatch.setattr("kubewright.manager.manager.History", lambda: History(3000))
    manager = start_manager(needing_a_secret())
    for name in ("w", "a", "b", "c"):
        kube.create(widget(name))
        manager.settle()
    told = why.controller("widget/w")
    assert (told["passes"], told["forgotten"], told["outcome"]) == ([], True, "waiting")
    screen = why.text("widget/w")
    for words in ("key does not exist", "missing  Secret key", "forgotten", "Unlocked is False", "resync"):
        assert words in screen


@pytest.mark.long
def test_managers_that_split_the_work(start_manager, kube, why):
    @controller(name="helper", ready_condition=None)
    async def helper(obj, ctx):
        raise Waiting("the helper waits")

    start_manager(Mirror, helper, controllers=("widget",), label_selector=Selector.of("side=a"))
    start_manager(Mirror, helper, controllers=("widget",), namespaces=("elsewhere",))
    for side in "ab":
        kube.create(widget(side, {"side": side}))
    kube.wait(WIDGET, "a")
    assert why.json("widget/a")["notes"][0] == "No manager answered for the controller helper."
    assert why.json("widget/b")["source"] == "cluster"
    start_manager(Mirror, helper, controllers=("helper",)).settle()
    report = why.json("widget/a")
    assert sorted(each["name"] for each in report["controllers"]) == ["helper", "widget"]
    assert (report["waitingFor"], report["notes"]) == (["the helper waits"], [])
    assert "Controller helper" in why.text("widget/a")


@pytest.mark.long
def test_the_tree_with_a_manager_and_without(start_manager, kube, why, node):
    @controller(owns=(WIDGET, DEPLOYMENT, CLUSTER_ROLE, CONFIG_MAP))
    async def nested(obj, ctx):
        if obj.name == "w":
            await ctx.apply(widget("inner"))
            await ctx.apply(CLUSTER_ROLE.new(obj.namespace), keep=Keep.FOREVER)
            await ctx.co_own(CONFIG_MAP.new("common"))
        else:
            await ctx.apply(deployment(replicas=1))

    def outline(nodes):
        return [(each["kind"], each["health"]["state"], outline(each["children"])) for each in nodes]

    def is_complete():
        inner = ("Widget", "ok", [("Deployment", "failed", [("Pod", "failed", [])])])
        assert outline(why.json("widget/w")["children"]) == [
            ("ClusterRole", "ok", []),
            ("ConfigMap", "ok", []),
            inner,
        ]
        return True

    node.fail(kube.namespace)
    manager = start_manager(nested)
    kube.create(widget())
    eventually(is_complete)
    pod = f"pod/{kube.list('Pod')[0]['metadata']['name']}"
    assert "Deployment d, which belongs to Widget inner, which belongs to Widget w" in why.text(pod)
    assert why.json(pod)["lastWrite"]["object"]["kind"] == "Deployment"
    assert why.json(f"clusterrole/{kube.namespace}")["lastWrite"]["by"]["name"] == "w"
    assert why.json("cm/common")["lastWrite"]["by"]["name"] == "w"
    manager.kill()
    assert is_complete()
    screen = why.text("widget/w")
    assert "only what the cluster tells" in screen and "CrashLoopBackOff" in screen
    assert [each["kind"] for each in why.json("deploy/d")["children"]] == ["Pod"]
    assert f"Widget {kube.namespace}/w" in why.text(f"clusterrole/{kube.namespace}")


@pytest.mark.long
def test_paused_running_deleted_and_made_again(start_manager, kube, why):
    began = []

    async def finalize(self, obj, ctx):
        if obj.spec.mode == "stuck":
            raise Waiting("the disk is in use")

    @controller(is_paused=lambda self, obj: obj.spec.mode == "paused", finalize=finalize)
    async def moody(obj, ctx):
        if obj.spec.mode == "slow":
            began.append(obj.name)
            await asyncio.Event().wait()

    manager = start_manager(moody)
    kube.create(widget(mode="paused"))
    manager.settle()
    assert "is paused" in why.text("widget/w")
    kube.patch(WIDGET, "w", {"spec": {"mode": "stuck"}})
    kube.wait(WIDGET, "w")
    kube.delete(WIDGET, "w")
    manager.settle()
    screen = why.text("widget/w")
    assert "being deleted" in screen and "the disk is in use" in screen and "kubewright.io/widget" in screen
    kube.patch(WIDGET, "w", {"spec": {"mode": ""}})
    kube.wait_gone(WIDGET, "w")
    kube.create(widget(mode="slow"))
    eventually(lambda: began)
    told = why.controller("widget/w")
    assert (told["passes"], told["outcome"], told["next"]["state"]) == ([], "new", "running")


def test_bad_input(cluster, kube, why, tmp_path):
    for arguments, message in [
        (["widgit/w"], "did you mean widgets"),
        (["widget/absent"], f"Widget {kube.namespace}/absent does not exist"),
        (["widget"], "KIND/NAME"),
        (["widget/w", "-n", "a/b"], "'a/b' is not the name of a namespace"),
        (["widget/w", "--manager-namespace", "a/b"], "'a/b' is not the name of a namespace"),
        (["widget/a", "widget/b"], "KIND/NAME"),
        (["widget/w", "--context=other"], "other"),
    ]:
        with pytest.raises(InputError, match=message):
            why.text(*arguments)
    for config, message in [
        (
            cluster.config(server=f"https://127.0.0.1:{free_port()}"),
            "cannot reach the cluster at https://127",
        ),
        (cluster.config("made-up"), "does not accept your credentials"),
    ]:
        with pytest.raises(InputError, match=message):
            Why(cluster.write_kubeconfig(kube.namespace, config), "default").text("widget/w")


@pytest.mark.commands
def test_a_watch_outlasts_a_plain_manager_that_logs_paths(cluster, kube, why, tmp_path):
    flags = ["--controllers=memcached", f"--namespaces={kube.namespace}", "--enable-webhooks=false"]
    flags += ["--health-probe-bind-address=0", "--zap-log-level=debug", f"--kubeconfig={cluster.kubeconfig}"]
    command = [sys.executable, "-m", "kubewright"]
    kube.create(Kind("memcached.openstack.org/v1beta1", "Memcached").new("mc", spec={}))
    manager = Process([*command, "run", *flags], tmp_path / "manager.log")
    with (tmp_path / "out").open("w") as out:
        arguments = ["why", "memcached/mc", "--watch", "-ojson", *why.flags]
        watch = subprocess.Popen([*command, *arguments], cwd=tmp_path, stdout=out)

    def shown():
        return [json.loads(line) for line in (tmp_path / "out").read_text().split("\n")[:-1]]

    try:
        eventually(lambda: shown()[-1]["source"] == "manager" and shown()[-1]["health"]["state"] == "ok", 90)
        kube.patch("Memcached", "mc", {"spec": {"replicas": 2}})
        eventually(lambda: "spec.replicas" in str(shown()[-1]["controllers"]))
        assert any(
            '"wrote"' in line and "spec.replicas" in line for line in manager.log.read_text().splitlines()
        )
        pid = shown()[-1]["managers"][0]["location"].split()[1]
        assert manager.stop(grace=30) == 0 and not list(socket_folder().glob(f"{pid}-*"))
        eventually(lambda: shown()[-1]["source"] == "cluster")
        kube.delete("Memcached", "mc")
        eventually(lambda: "has been deleted" in shown()[-1]["error"])
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0
        assert all(one != other for one, other in zip(shown(), shown()[1:], strict=False))
    finally:
        manager.stop()
        watch.kill()


def test_the_paths_of_an_adoption_and_of_a_scaling(start_manager, kube, why):
    @controller(subresources={DEPLOYMENT: ["scale"]})
    async def taking(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("old", data={"same": "1", "other": "2"}), adopt=True)
        await ctx.scale(await ctx.require(DEPLOYMENT, "d"), 1)

    kube.create(CONFIG_MAP.new("old", data={"same": "1", "other": "1"}))
    kube.create(deployment())
    kube.create(widget())
    start_manager(taking).settle()
    paths = [path for write in why.json("cm/old")["lastWrite"]["writes"] for path in write["paths"]]
    assert [path for path in paths if path.startswith("data")] == ["data.other"]
    last = why.json("deploy/d")["lastWrite"]
    assert (last["by"]["name"], last["writes"][0]["paths"]) == ("w", ["spec.replicas"])
