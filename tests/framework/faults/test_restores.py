"""Backups, copies and orphans: a mark counts only on the object that it was written on."""

import asyncio
import secrets
import threading
from datetime import timedelta

import pytest

from kubewright import Keep, Kind, is_child_of, now, secret_data
from kubewright.model.scalars import format_time
from kubewright.testing import condition, eventually
from kubewright.testing.backup import restore
from tests.framework.widgets import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    controller,
    names,
    says,
    uid,
    widget,
)
from tests.support import await_collector

CLAIM = Kind("v1", "PersistentVolumeClaim")
STAMP = "kubewright.io/written-on"


def database(**attributes):
    @controller(owns=(CONFIG_MAP, SECRET, CLAIM), **attributes)
    async def database(obj, ctx):
        await ctx.apply(SECRET.new("login", stringData={"password": secrets.token_hex()}), once=True)
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        await ctx.apply(CLAIM.new("data", spec=storage))
        await ctx.apply(CONFIG_MAP.new("shared"), keep=Keep.SHARED)
        await ctx.apply(CONFIG_MAP.new("settings", data=dict.fromkeys(obj.spec.children, "on")))
        for name in obj.spec.children:
            await ctx.apply(CONFIG_MAP.new(name))

    return database


def children_in(kube):
    return [obj for kind in (CLAIM, SECRET, CONFIG_MAP) for obj in kube.list(kind)]


def uids_in(kube):
    return {uid(obj) for obj in children_in(kube) if "deletionTimestamp" not in obj["metadata"]}


def lose_everything(kube, cluster):
    cluster.purge([*kube.list("Widget"), *children_in(kube)])
    eventually(lambda: not children_in(kube))


def as_format_1(obj):
    """An hour-old child as format 1 marked it."""
    del obj["metadata"]["annotations"][STAMP]
    for entry in obj["metadata"]["managedFields"]:
        entry["time"] = format_time(now() - timedelta(hours=1))
    return obj


@pytest.mark.parametrize("managed_fields", [True, False], ids=["with managedFields", "without"])
@pytest.mark.parametrize("where", ["another namespace", "the same", "another, from format 1"])
def test_a_restored_owner_adopts_its_restored_children(kube, cluster, start_manager, where, managed_fields):
    manager = start_manager(database())
    kube.create(widget(children=["a", "b"]))
    kube.wait("Widget", "w")
    manager.settle()
    owner, children = kube.get("Widget", "w"), children_in(kube)
    password = kube.get(SECRET, "login")["data"]
    there = kube if where == "the same" else cluster.new_namespace()
    if where == "the same":
        manager.kill()
        lose_everything(kube, cluster)
        manager.start()
    elif "format 1" in where:
        children = list(map(as_format_1, children))

    how = {"namespaces": {kube.namespace: there.namespace}, "managed_fields": managed_fields}
    restored = set(map(uid, restore(kube, children, **how)))
    manager.settle()
    if there is not kube:
        kube.delete("Widget", "w", wait=True)
        manager.settle()
    assert uids_in(there) == restored and len(restored) == 6

    restore(kube, [owner], **how)
    there.wait("Widget", "w")
    assert (uids_in(there), there.get(SECRET, "login")["data"]) == (restored, password)
    manager.assert_quiet()

    there.patch(CONFIG_MAP, "settings", {"data": {"theirs": "stays"}})
    there.patch("Widget", "w", {"spec": {"children": ["a"]}})
    manager.settle()
    assert names(there) == ["a", "settings", "shared"]
    assert there.get(CONFIG_MAP, "settings")["data"] == {"a": "on", "theirs": "stays"}
    there.delete("Widget", "w", wait=True)
    eventually(lambda: not children_in(there))


def test_a_container_that_is_dropped_after_a_restore_goes_with_its_defaults(kube, cluster, start_manager):
    @controller(owns=(DEPLOYMENT,))
    async def deployer(obj, ctx):
        containers = [{"name": n, "image": "x", "ports": [{"containerPort": 80}]} for n in obj.spec.children]
        template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}
        await ctx.apply(DEPLOYMENT.new("d", spec=spec))

    manager, there = start_manager(deployer), cluster.new_namespace()
    kube.create(widget(children=["a", "b"]))
    owner = kube.wait("Widget", "w")
    backup = [kube.get(DEPLOYMENT, "d"), owner]
    restored = restore(kube, backup, namespaces={kube.namespace: there.namespace}, managed_fields=False)
    there.wait("Widget", "w")
    assert there.get(DEPLOYMENT, "d")["spec"] == restored[0]["spec"]
    there.patch("Widget", "w", {"spec": {"children": ["a"]}})
    manager.settle()
    assert [c["name"] for c in there.get(DEPLOYMENT, "d")["spec"]["template"]["spec"]["containers"]] == ["a"]


@pytest.mark.parametrize("asked", [False, True])
def test_a_restored_child_that_is_never_applied_is_pruned_only_if_asked(kube, cluster, start_manager, asked):
    manager, there = start_manager(database(prunes_restored=asked)), cluster.new_namespace()
    kube.create(widget(children=["a", "b"]))
    kube.wait("Widget", "w")
    backup = [*children_in(kube), kube.get("Widget", "w") | {"spec": {"children": ["a"]}}]
    restore(kube, backup, namespaces={kube.namespace: there.namespace}, managed_fields=False)
    there.wait("Widget", "w")
    manager.settle()
    assert ("b" in names(there)) != asked
    assert "b" in names(kube)


def test_an_owner_that_comes_first_waits_for_its_password(kube, cluster, start_manager):
    manager = start_manager(database())
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.settle()
    owner, children = kube.get("Widget", "w"), children_in(kube)
    patient, impatient = cluster.new_namespace(), cluster.new_namespace()
    for there in (patient, impatient):
        restore(kube, [owner], namespaces={kube.namespace: there.namespace}, managed_fields=True)
        there.wait("Widget", "w", says("login has yet to be restored"))
        assert children_in(there) == []

    restore(kube, children, namespaces={kube.namespace: patient.namespace}, managed_fields=True)
    patient.wait("Widget", "w")
    assert patient.get(SECRET, "login")["data"] == kube.get(SECRET, "login")["data"]

    note = condition(impatient.get("Widget", "w"))["message"].split()[-1]
    impatient.patch("Widget", "w", {"metadata": {"annotations": {note: None}}})
    impatient.wait("Widget", "w")


def login(name="login"):
    return SECRET.new(name, stringData={"password": secrets.token_hex()})


def restore_into(there, kube, *objects):
    restore(kube, objects, namespaces={kube.namespace: there.namespace}, managed_fields=True)


def test_a_restored_owner_waits_for_just_the_children_that_it_had(kube, cluster, start_manager):
    @controller(owns=(SECRET,), reads=(CONFIG_MAP,))
    async def issuer(obj, ctx):
        for tenant in await ctx.list(CONFIG_MAP):
            await ctx.apply(login(tenant["metadata"]["name"]), once=True)

    manager, there = start_manager(issuer), cluster.new_namespace()
    tenant = kube.create(CONFIG_MAP.new("old"))
    kube.create(widget())
    manager.settle()
    password = kube.get(SECRET, "old")
    for obj in (kube.get("Widget", "w"), tenant, password):  # the first pass is complete, with no child
        restore_into(there, kube, obj)
        manager.settle()
    assert there.get(SECRET, "old")["data"] == password["data"]
    there.create(CONFIG_MAP.new("new"))
    there.wait_exists(SECRET, "new")


def test_a_password_that_is_restored_between_its_read_and_its_apply_is_kept(kube, cluster, start_manager):
    there, has_read, is_restored = cluster.new_namespace(), threading.Event(), threading.Event()

    @controller(owns=(SECRET,))
    async def keeper(obj, ctx):
        old = await ctx.get(SECRET, "login")
        password = secret_data(old)["password"].decode() if old else secrets.token_hex()
        if obj.namespace == there.namespace:
            has_read.set()
            await asyncio.to_thread(is_restored.wait, 30)
        await ctx.apply(SECRET.new("login", stringData={"password": password}))

    manager = start_manager(keeper)
    kube.create(widget())
    manager.settle()
    restore_into(there, kube, kube.get("Widget", "w"))
    assert has_read.wait(30)
    restore_into(there, kube, kube.get(SECRET, "login"))
    is_restored.set()
    there.wait("Widget", "w")
    assert there.get(SECRET, "login")["data"] == kube.get(SECRET, "login")["data"]


def test_a_restored_shared_child_waits_for_its_other_owner(kube, cluster, start_manager):
    @controller(owns=(SECRET,))
    async def sharer(obj, ctx):
        await ctx.apply(login(), once=True, keep=Keep.SHARED)

    manager, there = start_manager(sharer), cluster.new_namespace()
    for name in "ab":
        kube.create(widget(name))
    manager.settle()
    restore_into(there, kube, kube.get(SECRET, "login"))
    for name, remaining in (("a", ["login"]), ("b", [])):
        restore_into(there, kube, kube.get("Widget", name))
        there.wait("Widget", name)
        assert there.get(SECRET, "login")["data"] == kube.get(SECRET, "login")["data"]
        there.delete("Widget", name, wait=True)
        assert names(there, "Secret") == remaining


def test_our_notes_are_hidden_from_a_pass_that_copies_annotations(kube, start_manager):
    @controller(owns=(SECRET,))
    async def copier(obj, ctx):
        await ctx.apply(login(), once=True)
        again = await ctx.require(copier.kind, obj.name)
        obj.status.note = str([sorted(each.metadata.annotations) for each in (obj, again)])

    manager = start_manager(copier)
    kube.create(widget())
    manager.settle()
    stored = kube.patch("Widget", "w", {"metadata": {"annotations": {"theirs": ""}}})
    assert len(stored["metadata"]["annotations"]) == 2
    kube.wait("Widget", "w", lambda obj: obj["status"]["note"] == "[['theirs'], ['theirs']]")


def test_the_wait_for_a_child_that_was_not_backed_up_ends_with_a_warning(kube, cluster, start_manager):
    manager, there = start_manager(database(restore_wait=timedelta(seconds=1))), cluster.new_namespace()
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.settle()
    restore(kube, kube.list("Widget"), namespaces={kube.namespace: there.namespace}, managed_fields=False)
    ready = there.wait("Widget", "w")
    eventually(lambda: [e for e in there.events(ready) if e["type"] == "Warning" and "login" in e["message"]])


def test_a_child_that_is_fetched_back_or_copied_aside_is_not_pruned_again(kube, cluster, start_manager):
    elsewhere = cluster.new_namespace()

    @controller()
    async def parent(obj, ctx):
        for namespace in (kube.namespace, elsewhere.namespace) if obj.spec.size else ():
            await ctx.apply(CONFIG_MAP.new("c", namespace=namespace))

    manager = start_manager(parent)
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.settle()
    backup = [kube.get(CONFIG_MAP, "c"), elsewhere.get(CONFIG_MAP, "c")]
    aside = backup[0] | {"metadata": backup[0]["metadata"] | {"name": "aside"}}
    restore(kube, [aside], managed_fields=True)
    kube.patch(CONFIG_MAP, "aside", {"metadata": {"ownerReferences": aside["metadata"]["ownerReferences"]}})
    kube.patch("Widget", "w", {"spec": {"size": 0}})
    manager.settle()
    assert (names(kube), names(elsewhere)) == (["aside"], [])

    restore(kube, backup, managed_fields=True)
    manager.restart()
    manager.settle()
    assert (names(kube), names(elsewhere)) == (["aside", "c"], ["c"])


def test_a_copy_goes_with_the_owner_in_its_own_namespace():
    def owner(namespace):
        return {"metadata": {"namespace": namespace, "name": "w", "uid": namespace}}

    marks = {"kubewright.io/owners": "widget/old/w/old/", STAMP: "old/c/"}
    moved = CONFIG_MAP.new("c", namespace="new", annotations=marks)
    assert (is_child_of(moved, owner("new")), is_child_of(moved, owner("old"))) == (True, False)
    assert is_child_of(CONFIG_MAP.new("c", namespace="old", annotations=marks), owner("old"))
    assert not is_child_of(CONFIG_MAP.new("renamed", namespace="old", annotations=marks), owner("old"))


def far_flung(elsewhere, seen):
    async def finalize(self, obj, ctx):
        seen.append(ctx.orphaning)
        if obj.spec.mode == "near too":
            await ctx.apply(CONFIG_MAP.new("near", data={"draining": "yes"}))

    @controller(owns=(CONFIG_MAP, CLUSTER_ROLE), finalize=finalize)
    async def far_flung(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("far", namespace=elsewhere.namespace))
        await ctx.apply(CLUSTER_ROLE.new(elsewhere.namespace))
        if obj.spec.mode == "near too":
            await ctx.apply(CONFIG_MAP.new("near"))

    return far_flung


@pytest.mark.parametrize(
    "manager_is", ["up", "down", "down for many writes", "down for longer than the server remembers"]
)
def test_an_orphan_deletion_keeps_every_child_for_the_next_owner(kube, cluster, start_manager, manager_is):
    elsewhere, seen = cluster.new_namespace(), []
    manager = start_manager(far_flung(elsewhere, seen))
    owner = widget(mode="near too" if "remembers" in manager_is else "")
    kube.create(owner)
    kube.wait("Widget", "w")

    def far_children():
        found = [elsewhere.find(CONFIG_MAP, "far"), kube.find(CLUSTER_ROLE, elsewhere.namespace)]
        return [uid(each) for each in found if each]

    before = far_children()
    await_collector(kube, "ConfigMap")
    if manager_is != "up":
        manager.kill()
    kube.delete("Widget", "w", propagationPolicy="Orphan")
    if manager_is != "up":
        kube.wait("Widget", "w", lambda obj: "orphan" not in obj["metadata"]["finalizers"])
        for number in range(30 if "many" in manager_is else 0):
            kube.patch("Widget", "w", {"status": {"note": str(number)}}, status=True)
        if "remembers" in manager_is:
            manager.proxy.fail(410, when=lambda request: "resourceVersionMatch" in request.query)
        manager.start()
    kube.wait_gone("Widget", "w")
    assert far_children() == before and len(before) == 2
    if "remembers" in manager_is:
        assert "ownerReferences" not in kube.get(CONFIG_MAP, "near")["metadata"]

    kube.create(owner)
    kube.wait("Widget", "w")
    assert far_children() == before
    kube.delete("Widget", "w", wait=True)
    assert far_children() == []
    assert (seen[0], seen[-1]) == (True, False)


def test_an_orphan_that_the_cache_still_shows_with_its_owner_is_not_built_anew(kube, start_manager):
    @controller(owns=(SECRET,))
    async def keeper(obj, ctx):
        found = await ctx.get(SECRET, "s")
        is_ours = found and is_child_of(found, obj)
        password = found["data"]["password"] if is_ours else secrets.token_hex(8)
        await ctx.apply(SECRET.new("s", data={"password": password}))

    manager = start_manager(keeper)
    kube.create(widget())
    kube.wait("Widget", "w")
    await_collector(kube, "Secret")
    manager.settle()
    before = kube.get(SECRET, "s")
    with manager.proxy.freeze_watches(resource="secrets"):
        kube.delete("Widget", "w", propagationPolicy="Orphan", wait=True)
        kube.create(widget())
        successor = kube.wait("Widget", "w")
    after = kube.get(SECRET, "s")
    assert (uid(after), after["data"]) == (uid(before), before["data"])
    assert is_child_of(after, successor)


def test_a_child_that_format_1_marked_gets_its_stamp_and_nothing_else(kube, cluster, start_manager):
    elsewhere = cluster.new_namespace()
    manager = start_manager(far_flung(elsewhere, []))
    kube.create(widget(mode="near too"))
    kube.wait("Widget", "w")
    manager.settle()
    manager.kill()
    places = [
        (kube, CONFIG_MAP, "near"),
        (elsewhere, CONFIG_MAP, "far"),
        (kube, CLUSTER_ROLE, elsewhere.namespace),
    ]

    def remove_stamps():
        return [where.patch(*what, {"metadata": {"annotations": {STAMP: None}}}) for where, *what in places]

    before = remove_stamps()
    manager.start()
    manager.settle()
    for old, (where, *what) in zip(before, places, strict=True):
        annotations = where.get(*what)["metadata"]["annotations"]
        assert annotations.pop(STAMP).endswith(uid(old))
        assert annotations == old["metadata"]["annotations"]
    manager.assert_quiet()

    manager.kill()
    remove_stamps()
    kube.delete("Widget", "w")
    manager.start()
    kube.wait_gone("Widget", "w")
    eventually(lambda: not any(where.find(*what) for where, *what in places))


def test_a_replaced_child_is_taken_back_or_can_be_handed_back(kube, start_manager):
    manager = start_manager(database())
    kube.create(widget(children=["a", "b"]))
    kube.wait("Widget", "w")
    plain = CONFIG_MAP.new("settings", data={"a": "off", "b": "on"})
    before = kube.replace(plain)
    kube.replace(SECRET.new("login", stringData={"password": "chosen"}))
    kube.wait(CONFIG_MAP, "settings", lambda obj: obj["data"]["a"] == "on")
    kube.wait(SECRET, "login", lambda obj: obj["metadata"].get("ownerReferences"))
    kube.wait("Widget", "w")

    manager.kill()
    kube.replace(plain | {"data": {"a": "off", "b": "off"}})
    manager.start()
    refused = kube.wait("Widget", "w", says("to hand it over"))
    key, value = condition(refused)["message"].split()[-1].split("=")
    kube.patch(CONFIG_MAP, "settings", {"metadata": {"annotations": {key: value}}})
    kube.wait("Widget", "w")
    kube.patch("Widget", "w", {"spec": {"children": ["a"]}})
    manager.settle()
    after = kube.get(CONFIG_MAP, "settings")
    assert (uid(after), after["data"]) == (uid(before), {"a": "on"})


@pytest.mark.parametrize("change", ["deleted", "edited"])
def test_a_child_outside_the_managers_namespaces_is_found_after_a_restart(
    kube, cluster, start_manager, change
):
    elsewhere = cluster.new_namespace()

    @controller()
    async def parent(obj, ctx):
        if obj.spec.size:
            await ctx.apply(CONFIG_MAP.new("far", namespace=elsewhere.namespace))

    manager = start_manager(parent, namespaces=(kube.namespace,))
    kube.create(widget())
    kube.wait("Widget", "w")
    manager.kill()
    if change == "deleted":
        kube.delete("Widget", "w")
    else:
        kube.patch("Widget", "w", {"spec": {"size": 0}})
    manager.start()
    manager.settle()
    assert names(elsewhere) == []
    metadata = (kube.find("Widget", "w") or {}).get("metadata", {})
    assert "finalizers" not in metadata and "annotations" not in metadata
