"""Guarantees 4 and 10: children are declared, and taking over is safe."""

import asyncio
import secrets

from kubewright import Keep, Kind, Waiting
from kubewright.testing import eventually
from tests.framework.widgets import CONFIG_MAP, SECRET, Mirror, controller, names, says, uid, widget
from tests.support import owned_by

SERVICE = Kind("v1", "Service")


def edit(kube, manager, name="w", **spec):
    kube.patch("Widget", name, {"spec": spec})
    manager.settle()


def test_only_a_complete_pass_prunes_and_only_what_it_applied(kube, start_manager):
    @controller()
    async def parent(obj, ctx):
        for name in obj.spec.children:
            await ctx.apply(CONFIG_MAP.new(name))
        if obj.spec.mode:
            raise {"wait": Waiting, "fail": RuntimeError}[obj.spec.mode]("not yet")

    manager = start_manager(parent)
    owner = kube.create(widget(children=["a", "b"]))
    kube.wait("Widget", "w")
    marks = {key: kube.get("ConfigMap", "b")["metadata"][key] for key in ("labels", "annotations")}
    kube.create(owned_by(CONFIG_MAP.new("copy", **marks), owner))
    for mode in ("wait", "fail"):
        edit(kube, manager, children=["a"], mode=mode)
        assert names(kube) == ["a", "b", "copy"]
    edit(kube, manager, mode=None)
    assert names(kube) == ["a", "copy"]
    kube.delete("Widget", "w")
    eventually(lambda: not names(kube))


def test_a_stuck_part_holds_up_no_other(kube, start_manager):
    @controller()
    async def parts(obj, ctx):
        for part in ("x", "y"):
            async with ctx.part(part):
                if obj.spec.mode == part:
                    raise Waiting("stuck")
                await ctx.apply(CONFIG_MAP.new(f"{part}{obj.spec.size}"))

    manager = start_manager(parts)
    kube.create(widget())
    kube.wait("Widget", "w")
    edit(kube, manager, size=2, mode="x")
    assert names(kube) == ["x1", "y2"]
    assert says("x: stuck")(kube.get("Widget", "w"))


def test_a_part_that_hangs_ends_at_its_own_time_limit(kube, start_manager):
    @controller()
    async def parts(obj, ctx):
        async with ctx.part("x", timeout=0.1):
            await asyncio.Event().wait()
        async with ctx.part("y"):
            await ctx.apply(CONFIG_MAP.new("y"))

    start_manager(parts)
    kube.create(widget())
    kube.wait("Widget", "w", says("x did not finish in 0.1 s"))
    assert names(kube) == ["y"]


def test_each_lifetime(kube, start_manager):
    @controller(owns=(CONFIG_MAP, SECRET))
    async def keeper(obj, ctx):
        if obj.spec.size:
            await ctx.apply(CONFIG_MAP.new(f"{obj.name}-with-owner"), keep=Keep.WITH_OWNER)
            await ctx.apply(CONFIG_MAP.new("shared"), keep=Keep.SHARED)
            password = SECRET.new(obj.name, stringData={"password": secrets.token_hex()})
            await ctx.apply(password, keep=Keep.FOREVER, once=True)

    manager = start_manager(keeper)
    for name in ("a", "b"):
        kube.create(widget(name))
        kube.wait("Widget", name)
    password = kube.get("Secret", "a")["data"]
    edit(kube, manager, "a", size=0)
    assert names(kube) == ["a-with-owner", "b-with-owner", "shared"]
    for name in ("a", "b"):
        kube.delete("Widget", name, wait=True)
    eventually(lambda: not names(kube))
    kube.create(widget("a"))
    kube.wait("Widget", "a")
    assert kube.get("Secret", "a")["data"] == password


def test_somebody_elses_object_is_not_taken_until_it_goes(kube, start_manager):
    other = kube.create(SECRET.new("other"))
    kube.create(CONFIG_MAP.new("loose", data={"size": "theirs"}))
    kube.create(owned_by(CONFIG_MAP.new("owned", data={"size": "theirs"}), other))
    start_manager(Mirror)
    for name, cause in (("loose", "already exists"), ("owned", "is controlled by Secret other")):
        kube.create(widget(name))
        kube.wait("Widget", name, says(cause))
        assert kube.get("ConfigMap", name)["data"] == {"size": "theirs"}
        kube.delete("ConfigMap", name)
        kube.wait("Widget", name)


def test_an_immutable_change_recreates_only_when_asked_to(kube, start_manager):
    @controller()
    async def frozen(obj, ctx):
        child = CONFIG_MAP.new("c", immutable=True, data={"size": str(obj.spec.size)})
        await ctx.apply(child, recreate=obj.spec.mode == "recreate")

    manager = start_manager(frozen)
    kube.create(widget())
    first = kube.wait_exists("ConfigMap", "c")
    edit(kube, manager, size=2)
    kube.wait("Widget", "w", says("immutable"))
    assert uid(kube.get("ConfigMap", "c")) == uid(first)
    edit(kube, manager, mode="recreate")
    assert kube.get("ConfigMap", "c")["data"] == {"size": "2"}


def test_a_former_operators_child_is_adopted_in_place(kube, start_manager):
    @controller(owns=(SERVICE,))
    async def successor(obj, ctx):
        await ctx.apply(SERVICE.new("s", spec={"ports": [{"name": "new", "port": 80}]}))

    owner = kube.create(widget())
    theirs = SERVICE.new("s", labels={"old": "label"}, spec={"ports": [{"name": "old", "port": 81}]})
    before = kube.create(owned_by(theirs, owner), fieldManager="manager")
    kube.patch("Service", "s", {"metadata": {"labels": {"users": "label"}}})
    manager = start_manager(successor)
    kube.wait("Widget", "w")
    after = kube.get("Service", "s")
    assert (uid(after), after["spec"]["clusterIP"]) == (uid(before), before["spec"]["clusterIP"])
    assert [port["name"] for port in after["spec"]["ports"]] == ["new"]
    assert after["metadata"]["labels"].keys() == {"users", "kubewright.io/managed-by"}
    manager.assert_quiet()
