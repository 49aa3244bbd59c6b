"""A manager is never the only writer: conditions, finalizers and drift."""

import asyncio
import threading

import pytest

from kubewright import Controller, Kind, Resource
from kubewright.codegen.crd import build_crds
from kubewright.controller import reconciliation
from kubewright.project.registry import Project, Registration
from kubewright.testing import RunningManager, condition, eventually
from tests.framework.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    Mirror,
    WidgetSpec,
    WidgetStatus,
    controller,
    deployment,
    names,
    widget,
)

SERVICE = Kind("v1", "Service")
POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")


async def do_nothing(obj, ctx):
    pass


def types(obj):
    return sorted(each["type"] for each in obj["status"]["conditions"])


class Keyed(Resource[WidgetSpec, WidgetStatus], api_version="keyed.kubewright.io/v1"):
    """Its CRD is generated, so its conditions are a keyed list."""


def stepping(kind):
    @controller(kind=kind)
    async def stepping(obj, ctx):
        for name in obj.spec.children:
            with ctx.step(name):
                pass

    return stepping


@pytest.mark.parametrize("keyed", [False, True], ids=["atomic list", "keyed list, and a new process"])
def test_a_controller_removes_only_its_own_conditions(kube, cluster, start_manager, install_crd, keyed):
    kind, obj = Mirror.kind, widget(children=["Kept", "Dropped"])
    if keyed:
        kind, obj = Keyed, Keyed.__kind__.new("w", spec=obj["spec"])
        project = Project("test", cluster.folder, [Registration(Keyed.__kind__, Keyed)])
        install_crd(*build_crds(project, cluster.client_config()))
    manager = start_manager(stepping(kind))
    kube.create(obj)
    theirs = condition(kube.wait(kind, "w")) | {"type": "Audited"}
    kube.patch(kind, "w", [{"op": "add", "path": "/status/conditions/-", "value": theirs}], status=True)
    if keyed:
        manager.kill()
        manager = start_manager(stepping(kind))
    kube.patch(kind, "w", {"spec": {"children": ["Kept"]}})
    assert types(kube.wait(kind, "w")) == ["Audited", "Kept", "Ready"]
    manager.assert_quiet()


def test_a_slow_controllers_conditions_outlast_a_quick_ones_pass(kube, start_manager):
    resume = threading.Event()

    @controller(name="slow", ready_condition="Synced", owns=())
    async def slow(obj, ctx):
        with ctx.step("Copied"):
            while obj.spec.size > 1 and not resume.is_set():
                await asyncio.sleep(0.01)

    manager = start_manager(Mirror, slow)
    kube.create(widget())
    manager.settle()
    kube.patch("Widget", "w", {"spec": {"size": 2}})
    assert types(kube.wait("Widget", "w")) == ["Copied", "Ready", "Synced"]
    resume.set()


@pytest.fixture
def start_project(cluster, kube):
    """Starts a manager for one controller, as a project of the given name."""
    managers = []

    def start(name, cls):
        project = Project(name, cluster.folder, [Registration(cls.kind, controllers={"configmap": cls})])
        managers.append(RunningManager(cluster, lambda _: project, namespaces=(kube.namespace,)).__enter__())
        return managers[-1]

    yield start
    for manager in managers:
        manager.__exit__()


def on_config_maps(finalized=None):
    class Plain(Controller):
        kind = CONFIG_MAP

        async def reconcile(self, obj, ctx):
            pass

    class Finalizing(Plain):
        async def finalize(self, obj, ctx):
            finalized.append(obj["metadata"]["name"])

    return Plain if finalized is None else Finalizing


def finalizers(kube, kind, name):
    return sorted(kube.get(kind, name)["metadata"].get("finalizers", ()))


def test_projects_with_controllers_of_one_name_keep_to_their_own_finalizers(kube, start_project):
    first, second = [], []
    kube.create(CONFIG_MAP.new("c"))
    managers = []
    for name, finalized in (("first", first), ("second", second), ("plain", None)):
        managers.append(start_project(name, on_config_maps(finalized)))
        managers[-1].settle()
    assert finalizers(kube, CONFIG_MAP, "c") == ["kubewright.io/configmap", "second.kubewright.io/configmap"]
    assert [len(manager.proxy.writes) for manager in managers] == [1, 1, 0]

    managers[0].kill()
    kube.delete(CONFIG_MAP, "c")
    for manager in managers[1:]:
        manager.settle()
    assert (finalizers(kube, CONFIG_MAP, "c"), first) == (["kubewright.io/configmap"], [])
    managers[0].start()
    kube.wait_gone(CONFIG_MAP, "c")
    assert (set(first), set(second)) == ({"c"}, {"c"})


def test_a_finalizer_of_format_1_goes_to_the_project_that_needs_it(kube, start_project, monkeypatch):
    def held(name):
        obj = CONFIG_MAP.new(name)
        obj["metadata"]["finalizers"] = ["kubewright.io/configmap"]
        kube.create(obj)

    finalized = []
    held("living")
    held("deleted")
    kube.delete(CONFIG_MAP, "deleted")
    plain = start_project("plain", on_config_maps())
    plain.settle()
    assert plain.proxy.writes == []
    needy = start_project("needy", on_config_maps(finalized))
    needy.settle()
    assert finalizers(kube, CONFIG_MAP, "living") == ["kubewright.io/configmap"]
    kube.delete(CONFIG_MAP, "living", wait=True)
    assert set(finalized) == {"deleted", "living"}

    needy.kill()
    monkeypatch.setattr(reconciliation, "CLAIM_SECONDS", 1)
    held("wanted-by-nobody")
    kube.delete(CONFIG_MAP, "wanted-by-nobody", wait=True)


@pytest.mark.parametrize("old_finalizer", ["", "example.com/old"])
def test_a_renamed_controller_has_what_its_former_name_left(kube, cluster, start_manager, old_finalizer):
    elsewhere, finalized = cluster.new_namespace(), []

    async def finalize(self, obj, ctx):
        finalized.append(obj.name)

    def release(children, **attributes):
        @controller(finalize=finalize, **attributes)
        async def parent(obj, ctx):
            await ctx.apply(CONFIG_MAP.new(obj.name, namespace=elsewhere.namespace))
            for child in children:
                await ctx.apply(CONFIG_MAP.new(f"{obj.name}-{child}"))

        return parent

    old = start_manager(release(["kept", "dropped"], name="old", finalizer=old_finalizer))
    for name in ("stays", "goes"):
        kube.create(widget(name))
        kube.wait("Widget", name)
    old.kill()
    kube.delete("Widget", "goes")
    if not old_finalizer:
        unaware = start_manager(controller(name="new")(do_nothing))
        going = kube.get("Widget", "goes")
        eventually(lambda: [event for event in kube.events(going) if "former_names" in event["message"]])
        unaware.kill()
    former = {"former_names": ("old",), "former_finalizers": ("example.com/old",)}
    new = start_manager(release(["kept"], name="new", **former))
    kube.wait_gone("Widget", "goes")
    eventually(lambda: (names(kube), names(elsewhere)) == (["stays-kept"], ["stays"]))
    assert (finalized, finalizers(kube, "Widget", "stays")) == (["goes"], ["kubewright.io/new"])
    new.assert_quiet()


def test_an_empty_selector_that_was_narrowed_is_repaired(kube, start_manager):
    @controller(owns=(POLICY,))
    async def guard(obj, ctx):
        await ctx.apply(POLICY.new("p", spec={"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}))

    manager = start_manager(guard)
    kube.create(widget())
    kube.wait("Widget", "w")
    kube.patch(POLICY, "p", {"spec": {"podSelector": {"matchLabels": {"only": "this"}}}})
    kube.wait(POLICY, "p", lambda policy: policy["spec"]["podSelector"] == {})
    manager.assert_quiet()


@pytest.mark.parametrize(
    ("path", "substitute"),
    [
        ("volumes/0", {"name": "v", "hostPath": {"path": "/"}}),
        ("containers/0/env/0", {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        ("containers/0/livenessProbe", {"exec": {"command": ["true"]}}),
    ],
)
def test_a_field_that_was_swapped_for_its_alternative_is_repaired(kube, start_manager, path, substitute):
    @controller(owns=(DEPLOYMENT,))
    async def deployer(obj, ctx):
        container = {"env": [{"name": "A", "value": "1"}], "livenessProbe": {"httpGet": {"port": 80}}}
        await ctx.apply(deployment(container=container, volumes=[{"name": "v", "emptyDir": {}}]))

    manager = start_manager(deployer)
    kube.create(widget())
    kube.wait("Widget", "w")
    before = kube.patch(
        DEPLOYMENT, "d", [{"op": "add", "path": "/spec/template/spec/hostname", "value": "theirs"}]
    )
    kube.patch(
        DEPLOYMENT, "d", [{"op": "replace", "path": f"/spec/template/spec/{path}", "value": substitute}]
    )
    kube.wait(DEPLOYMENT, "d", lambda obj: obj["spec"] == before["spec"])
    manager.assert_quiet()


def test_co_owned_objects_cause_no_write_and_follow_their_first_owner(kube, start_manager):
    @controller(owns=(DEPLOYMENT, SERVICE, CONFIG_MAP))
    async def sharer(obj, ctx):
        await ctx.co_own(deployment(container={"resources": {"limits": {"cpu": "0.5"}}}))
        await ctx.co_own(SERVICE.new("s", spec={"ports": [{"port": 80}]}))
        await ctx.co_own(CONFIG_MAP.new("c", data=dict.fromkeys(obj.spec.children, "on")))

    kube.create(CONFIG_MAP.new("c", data={"stale": "on", "a": "on"}), fieldManager="kubewright")
    manager = start_manager(sharer)
    for name in ("first", "second"):
        kube.create(widget(name, children=["a", "b"]))
        kube.wait("Widget", name)
    manager.assert_quiet()
    kube.patch(CONFIG_MAP, "c", {"data": {"b": "drifted", "theirs": "on"}})
    kube.patch("Widget", "first", {"spec": {"children": ["b"]}})
    manager.settle()
    shared = kube.get(CONFIG_MAP, "c")
    assert (shared["data"], len(shared["metadata"]["ownerReferences"])) == ({"b": "on"}, 2)
    kube.patch(CONFIG_MAP, "c", {"data": {"b": "drifted"}})
    kube.wait(CONFIG_MAP, "c", lambda obj: obj["data"]["b"] == "on")
