"""What can go wrong between the API server and the cache."""

import json
from pathlib import Path

import pytest

from kubewright import Controller, Kind, kind_of
from kubewright.cache import informer
from kubewright.project.registry import Project, Registration
from kubewright.testing import LocalCluster, RunningManager, condition, eventually, free_port
from tests.framework.widgets import (
    CONFIG_MAP,
    SECRET,
    WIDGET_CRD,
    Mirror,
    Widget,
    controller,
    names,
    says,
    uid,
    widget,
)
from tests.support import OWN_A_NEW_KIND, open_crd

GADGET = Kind("optional.kubewright.io/v1", "Gadget")


def gadget_controller(kind=GADGET):
    class Gadgets(Controller):
        owns = (CONFIG_MAP,)
        permissions = (OWN_A_NEW_KIND,)

        async def reconcile(self, obj, ctx):
            await ctx.apply(CONFIG_MAP.new(obj["metadata"]["name"]))

    return type("Gadgets", (Gadgets,), {"kind": kind})


def test_a_silent_watch_is_opened_anew(kube, start_manager):
    manager = start_manager(Mirror, watch_silence=1)
    manager.settle()
    eventually(lambda: len([r for r in manager.proxy.requests if r.verb == "watch" and r.status == 200]) >= 2)
    with manager.proxy.freeze_watches(open_now=True):
        kube.create(widget())
        kube.wait("Widget", "w")


def test_throttling_is_honoured_and_shown_also_at_start(kube, new_manager):
    kube.create(widget())
    manager = new_manager(Mirror)
    lists = manager.proxy.fail(429, retry_after=1, resource="widgets")
    manager.proxy.fail(429, retry_after=1, times=1, is_write=True, resource="configmaps")
    with manager:
        eventually(lambda: lists.hits >= 3)
        status, report = manager.probe()
        assert status == 503 and "cannot list widgets.test.kubewright.io" in report
        assert manager.metric("kubewright_cache_healthy", resource="widgets.test.kubewright.io/v1") == 0
        assert manager.metric("rest_client_requests_total", code="429") >= 3
        lists.clear()
        kube.wait("Widget", "w")
        assert manager.probe()[0] == 200
    for attempts in ([r for r in manager.proxy.requests if r.resource == "widgets"], manager.proxy.writes):
        assert attempts[1].at - attempts[0].at >= 0.99


def test_a_forbidden_kind_stalls_only_its_readers_until_it_is_granted(cluster, kube, new_manager):
    @controller(reads=(SECRET,))
    async def reader(obj, ctx):
        if obj.spec.mode:
            await ctx.get(SECRET, "any")

    manager = new_manager(reader)
    manager.config = cluster.config(cluster.account_token("narrow", kube.namespace), manager.proxy.url)
    role = f"narrow-{kube.namespace}"

    def grant(*resources):
        rule = {"apiGroups": ["", "test.kubewright.io"], "resources": resources, "verbs": ["*"]}
        kube.apply(Kind("rbac.authorization.k8s.io/v1", "ClusterRole").new(role, rules=[rule]))

    grant(*(usual := ("widgets", "widgets/status", "configmaps", "events")))
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        role,
        f"--clusterrole={role}",
        f"--serviceaccount={kube.namespace}:narrow",
    )
    with manager:
        kube.create(widget("stalled", mode="reads"))
        kube.create(widget("free"))
        kube.wait("Widget", "free")
        kube.wait("Widget", "stalled", says('cannot list resource "secrets"'))
        assert (manager.probe()[0], manager.probe("/readyz/serving")[0]) == (503, 200)
        grant(*usual, "secrets")
        kube.wait("Widget", "stalled")
        eventually(lambda: manager.probe()[0] == 200)


def test_a_broken_conversion_webhook_stalls_only_its_kind(cluster, kube, start_manager, install_crd):
    crd = open_crd(GADGET.group, "v1", "Gadget", "gadgets")
    crd["spec"]["versions"].append(crd["spec"]["versions"][0] | {"name": "v2", "storage": False})
    nobody = {
        "clientConfig": cluster.client_config(free_port())("/convert"),
        "conversionReviewVersions": ["v1"],
    }
    install_crd(crd | {"spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": nobody}}})
    try:
        kube.create(GADGET.new("g"))
        manager = start_manager(Mirror, gadget_controller(Kind(f"{GADGET.group}/v2", "Gadget")))
        kube.create(widget())
        kube.wait("Widget", "w")
        eventually(lambda: "[-]gadgets" in manager.probe()[1])
    finally:
        cluster.kube.apply(crd)
    kube.wait_exists("ConfigMap", "g")


def test_a_name_reused_during_a_gap_keeps_its_own_children_and_status(kube, start_manager):
    @controller()
    async def parent(obj, ctx):
        obj.status.note = obj.metadata.uid
        for name in obj.spec.children:
            await ctx.apply(CONFIG_MAP.new(name, data={"owner": obj.metadata.uid}))

    manager = start_manager(parent)
    kube.create(widget(children=["both", "old"]))
    kube.wait("Widget", "w")
    with manager.proxy.freeze_watches(resource="widgets"):
        kube.delete("Widget", "w")
        second = kube.create(widget(children=["both", "new"]))
        eventually(lambda: "old" not in names(kube))
        manager.proxy.expire_watches(resource="widgets")
    assert kube.wait("Widget", "w")["status"]["note"] == uid(second)
    manager.settle()
    assert {c["metadata"]["name"]: c["data"]["owner"] for c in kube.list("ConfigMap")} == dict.fromkeys(
        ["both", "new"], uid(second)
    )
    assert not [request for request in manager.proxy.writes if request.verb == "delete"]


def test_expired_watches_and_pages_never_show_half_a_cache(kube, start_manager, monkeypatch):
    counts = set()

    @controller()
    async def counter(obj, ctx):
        counts.add(count := len(await ctx.list(Widget)))
        obj.status.note = str(count)

    monkeypatch.setattr(informer, "PAGE_SIZE", 2)
    for index in range(7):
        kube.create(widget(f"w{index}"))
    manager = start_manager(counter)
    manager.settle()
    pages = manager.proxy.fail(410, times=1, when=lambda request: "continue" in request.query)
    with manager.proxy.freeze_watches():
        for name in ("w5", "w6"):
            kube.delete("Widget", name)
        manager.proxy.expire_watches()
    kube.wait("Widget", "w0", lambda obj: obj["status"]["note"] == "5")
    assert (counts, pages.hits) == ({7, 5}, 1)


@pytest.mark.long  # it needs a control plane of its own
def test_the_api_server_restarts(tmp_path):
    project = Project("test", Path(), [Registration(kind_of(Widget), controllers={"widget": Mirror})])
    with LocalCluster(tmp_path) as cluster:
        cluster.install_crds([WIDGET_CRD])
        kube = cluster.new_namespace()
        with RunningManager(cluster, lambda _: project) as manager:
            kube.create(widget())
            kube.wait("Widget", "w")
            with manager.proxy.fail(503):
                cluster.start_api_server()
                kube.delete("ConfigMap", "w")
                eventually(lambda: kube.create(widget("later")))
                eventually(lambda: manager.probe()[0] == 503)
            eventually(lambda: names(kube) == ["later", "w"] and manager.probe()[0] == 200)


def test_huge_and_absurdly_deep_objects(kube, start_manager):
    start_manager(Mirror)
    kube.create(widget("deep", nested=json.loads("[" * 600 + "]" * 600)))
    kube.create(widget(padding="x" * 2**20))
    assert condition(kube.wait("Widget", "w"))["status"] == "True"
    assert names(kube) == ["w"]


def test_a_crd_comes_goes_and_comes_again(cluster, kube, start_manager, install_crd):
    manager = start_manager(gadget_controller())
    manager.settle()
    for name in ("first", "second"):
        eventually(lambda: manager.probe()[0] == 200 and "absent" in manager.probe()[1])
        install_crd(crd := open_crd(GADGET.group, "v1", "Gadget", "gadgets"))
        eventually(lambda name=name: kube.create(GADGET.new(name)))
        kube.wait_exists("ConfigMap", name)
        cluster.kube.delete("CustomResourceDefinition", crd["metadata"]["name"], wait=True)
