"""What a manager cannot see, or did not get to, is never taken to be gone."""

import secrets

import pytest
from aiohttp import web

from kubewright import Controller, Index, Kind, Waiting
from kubewright.testing import eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, SECRET, Mirror, Widget, controller, names, says, uid, widget
from tests.support import OWN_A_NEW_KIND, open_crd

TENANT = Kind("tenants.kubewright.io/v1", "Tenant")
TENANT_CRD = open_crd(TENANT.group, "v1", "Tenant", "tenants")


def serve(kube, served):
    patch = [{"op": "replace", "path": "/spec/versions/0/served", "value": served}]
    kube.patch("CustomResourceDefinition", TENANT.resource, patch)


def passwords(kube):
    return {obj["metadata"]["name"]: (uid(obj), obj["data"]) for obj in kube.list(SECRET)}


@pytest.mark.parametrize("how", ["list", "serves", "get", "live"])
def test_a_kind_that_is_briefly_unserved_costs_no_password(kube, start_manager, install_crd, how):
    @controller(owns=(SECRET,), reads=(TENANT,))
    async def issuer(obj, ctx):
        if how == "serves" and not await ctx.serves(TENANT):
            return
        if how in ("get", "live"):
            ctx.requeue_after(0.1)
            tenants = [await ctx.get(TENANT, "t", live=how == "live", watch=how == "get")]
        else:
            tenants = await ctx.list(TENANT)
        for tenant in filter(None, tenants):
            password = {"password": secrets.token_hex()}
            await ctx.apply(SECRET.new(tenant["metadata"]["name"], stringData=password), once=True)

    install_crd(TENANT_CRD)
    kube.create(TENANT.new("t"))
    manager = start_manager(issuer)
    kube.create(widget())
    kube.wait("Widget", "w")
    before = passwords(kube)

    blip = manager.proxy.fail(404, times=1, resource="tenants", verb="get" if how == "live" else "watch")
    manager.proxy.drop_watches(resource="tenants")
    eventually(lambda: blip.hits)
    serve(kube, False)
    try:
        manager.proxy.drop_watches(resource="tenants")
        kube.wait("Widget", "w", says("tenants"))
    finally:
        serve(kube, True)
    kube.wait("Widget", "w")
    assert passwords(kube) == before and list(before) == ["t"]


async def test_an_unwatched_read_of_an_unserved_kind_is_tried_again():
    @controller(reads=(TENANT,))
    async def reader(obj, ctx):
        await ctx.list(TENANT, watch=False)

    result = await run_pass(reader, widget(), unserved=[TENANT])
    assert (result.outcome.state, result.requeue_after) == ("waiting", 5)


def test_the_objects_of_an_unserved_kind_are_not_taken_for_deleted(kube, start_manager, install_crd):
    forgotten, passes = [], []

    class Tenants(Controller):
        kind, owns, permissions = TENANT, (CONFIG_MAP,), (OWN_A_NEW_KIND,)

        async def reconcile(self, obj, ctx):
            passes.append(obj["metadata"]["name"])
            await ctx.apply(CONFIG_MAP.new("child"))

        def on_deleted(self, obj, event):
            forgotten.append(obj)

    install_crd(TENANT_CRD)
    kube.create(TENANT.new("t"))
    manager = start_manager(Tenants)
    kube.wait_exists(CONFIG_MAP, "child")
    with manager.proxy.fail(404, resource="tenants"):
        manager.proxy.drop_watches(resource="tenants")
        eventually(lambda: "absent" in manager.probe()[1])
        kube.delete(CONFIG_MAP, "child")
        manager.settle()
    kube.wait_exists(CONFIG_MAP, "child")
    assert forgotten == []


def test_an_apply_during_a_passing_outage_leaves_no_subscription(kube, start_manager):
    manager = start_manager(Mirror)
    manager.settle()
    with manager.proxy.fail(503, resource="configmaps", is_write=False):
        manager.proxy.drop_watches(resource="configmaps")
        eventually(lambda: manager.probe()[0] == 503)
        kube.create(widget())
        kube.wait("Widget", "w")
    assert manager.metric("kubewright_cache_subscriptions") == 0


def test_a_deletion_waits_for_the_kind_of_a_child_that_it_must_remove(kube, cluster, start_manager):
    elsewhere = cluster.new_namespace()

    @controller()
    async def parent(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("far", namespace=elsewhere.namespace))

    manager = start_manager(parent)
    kube.create(widget())
    kube.wait("Widget", "w")
    with manager.proxy.fail(404, resource="configmaps"):
        kube.delete("Widget", "w")
        kube.wait("Widget", "w", says("404"))
        manager.proxy.drop_watches(resource="configmaps")
        kube.wait("Widget", "w", says("so that its children can be removed"))
    kube.patch("Widget", "w", {"metadata": {"labels": {"wake": "up"}}})
    kube.wait_gone("Widget", "w")
    assert names(elsewhere) == []


def by_mode(obj):
    if obj.spec.mode == "breaks the index":
        raise SystemExit(1)
    return ["tenant"]


BY_MODE = Index(Widget, by_mode)


@pytest.mark.parametrize("damage", [{"size": -1}, {"mode": "breaks the index"}], ids=["list", "index"])
async def test_an_object_that_cannot_be_read_keeps_its_child(damage):
    @controller()
    async def issuer(obj, ctx):
        if "size" in damage:
            found = [each.name for each in await ctx.list(Widget)]
        else:
            found = await ctx.lookup(BY_MODE, "tenant")
        for name in found:
            await ctx.apply(CONFIG_MAP.new(name))

    first = await run_pass(issuer, widget(), given=[widget("other")])
    second = await run_pass(issuer, first, given=[widget("other", **damage)])
    assert (len(first.children), len(second.children), second.deleted) == (2, 1, [])
    assert "Widget default/other cannot be read" in second.events[0]["message"]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_part_that_is_entered_twice_keeps_what_the_pass_did_not_get_to(nested):
    async def second_half(obj, ctx):
        if obj.spec.mode == "stuck":
            raise Waiting("not yet")
        async with ctx.part("db"):
            if obj.spec.size:
                await ctx.apply(CONFIG_MAP.new("second"))

    @controller()
    async def twice(obj, ctx):
        async with ctx.part("db"):
            await ctx.apply(CONFIG_MAP.new("first"))
        if nested:
            async with ctx.part("outer"):
                await second_half(obj, ctx)
        else:
            await second_half(obj, ctx)

    result = await run_pass(twice, widget())
    result.obj["spec"]["mode"] = "stuck"
    result = await run_pass(twice, result)
    assert (result.outcome.state, result.deleted) == ("waiting", [])
    result.obj["spec"] = {"size": 0}
    assert [obj["metadata"]["name"] for obj in (await run_pass(twice, result)).deleted] == ["second"]


async def test_a_part_in_a_loop_keeps_what_the_pass_did_not_get_to():
    @controller()
    async def looper(obj, ctx):
        for name in obj.spec.children:
            if name == "missing":
                raise Waiting("not yet")
            async with ctx.part("loop"):
                await ctx.apply(CONFIG_MAP.new(name))

    result = await run_pass(looper, widget(children=["old"]))
    result.obj["spec"]["children"] = ["new", "missing", "old"]
    result = await run_pass(looper, result)
    assert (result.outcome.state, result.deleted) == ("waiting", [])


async def test_a_part_that_is_switched_off_is_pruned_although_the_pass_then_waits():
    @controller()
    async def switch(obj, ctx):
        async with ctx.part("optional"):
            if obj.spec.size:
                await ctx.apply(CONFIG_MAP.new("c"))
        raise Waiting("for something else")

    result = await run_pass(switch, widget())
    result.obj["spec"]["size"] = 0
    assert len((await run_pass(switch, result)).deleted) == 1


def test_each_prune_is_in_an_event(kube, start_manager):
    children = [f"child-{number:02}" for number in range(30)]

    @controller()
    async def ported(obj, ctx):
        if obj.spec.mode == "not ready":
            ctx.requeue_after(30)
            return
        for name in children:
            await ctx.apply(CONFIG_MAP.new(name))

    start_manager(ported)
    made = kube.create(widget())
    kube.wait("Widget", "w")
    kube.patch("Widget", "w", {"spec": {"mode": "not ready"}})

    def unannounced():
        said = " ".join(event["message"] for event in kube.events(made) if event["reason"] == "Pruned")
        return [name for name in children if f"ConfigMap {kube.namespace}/{name}" not in said]

    eventually(lambda: not names(kube) and not unannounced())


def test_an_object_that_comes_back_with_etcd_is_seen_at_the_next_list(kube, start_manager):
    """After a restore of etcd, the object exists under its old uid, although the server said it had gone."""

    @controller()
    async def remover(obj, ctx):
        found = await ctx.get(CONFIG_MAP, "victim")
        obj.status.note = "seen" if found else "none"
        if found and obj.spec.mode == "delete":
            await ctx.delete(found)

    async def undone(request, forward):
        return web.json_response({"kind": "Status", "status": "Success"})

    kube.create(CONFIG_MAP.new("victim"))
    manager = start_manager(remover)
    deletion = manager.proxy.intercept(undone, verb="delete")
    kube.create(widget(mode="delete"))
    eventually(lambda: deletion.hits)
    kube.patch("Widget", "w", {"spec": {"mode": None}})
    kube.wait("Widget", "w", lambda obj: obj["status"]["note"] == "none")
    manager.proxy.expire_watches()
    kube.wait("Widget", "w", lambda obj: obj["status"]["note"] == "seen")


@pytest.mark.parametrize("read", ["require", "list"])
def test_a_kind_declared_with_the_wrong_scope_is_named(kube, start_manager, install_crd, read):
    zone = Kind("zones.kubewright.io/v1", "Zone")

    @controller(reads=(zone,))
    async def reader(obj, ctx):
        await (ctx.require(zone, "north") if read == "require" else ctx.list(zone))

    install_crd(open_crd(zone.group, "v1", "Zone", "zones", "Cluster"))
    manager = start_manager(reader)
    kube.create(widget())
    manager.settle()
    kube.create(zone.new("north"))
    kube.wait("Widget", "w", says("Zone is cluster-scoped: declare it with namespaced=False"))
