"""Plans of small controllers against the real API server. `manager.plan` checks the audit log each time."""

import asyncio
import base64
import copy
import json
import textwrap

import pytest

from kubewright import Failure, Keep, Kind, Waiting, Webhook, rolled_out, secret_data
from kubewright.model.errors import InputError
from kubewright.model.merge import merge_patch
from kubewright.testing import eventually
from tests.framework.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    WIDGET,
    Widget,
    controller,
    deployment,
    widget,
)
from tests.support import owned_by

pytestmark = pytest.mark.long
POD, SERVICE, CLAIM = Kind("v1", "Pod"), Kind("v1", "Service"), Kind("v1", "PersistentVolumeClaim")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")


def plannable(**attributes):
    return controller(supports_dry_run=True, **attributes)


def actions(plan):
    return {f"{each['kind']}/{each['name']}": each["action"] for each in plan["changes"]}


def change(plan, kind):
    (found,) = [each for each in plan["changes"] if each["kind"] == kind]
    return found


def messages(plan, section):
    return [each["message"] for each in plan[section]]


@plannable(owns=(CONFIG_MAP, DEPLOYMENT))
async def shop(obj, ctx):
    for name in obj.spec.children:
        await ctx.apply(CONFIG_MAP.new(name, data={"a": "b"}))
    await ctx.apply(deployment({"mode": obj.spec.mode}, name=obj.name, replicas=obj.spec.size))


def test_an_objects_life_is_planned_as_it_happens(kube, start_manager):
    manager = start_manager(shop)
    new = widget(children=["one", "two"]) | {"metadata": {"name": "w", "namespace": kube.namespace}}
    plan = manager.assert_planned(new)
    assert actions(plan) == dict.fromkeys(
        ["Widget/w", "ConfigMap/one", "ConfigMap/two", "Deployment/w"], "create"
    )

    made = kube.wait(WIDGET, "w")
    scaled = change(manager.assert_planned(made, {"spec": {"size": 2}}), "Deployment")
    assert (scaled["paths"], scaled["restartsPods"], scaled["owner"]) == (
        ["spec.replicas"],
        False,
        "Widget/w",
    )
    assert scaled["diff"] == [{"path": "spec.replicas", "before": 1, "after": 2}]

    plan = manager.assert_planned(made, {"spec": {"mode": "new", "children": ["one"]}})
    assert actions(plan) == {"Widget/w": "update", "Deployment/w": "update", "ConfigMap/two": "delete"}
    assert change(plan, "Deployment")["restartsPods"]

    plan = manager.assert_planned(made, delete=True)
    assert actions(plan) == dict.fromkeys(["Widget/w", "ConfigMap/one", "Deployment/w"], "delete")


def test_the_check_fails_for_a_controller_whose_plan_is_wrong(kube, start_manager):
    @plannable()
    async def two_faced(obj, ctx):
        name = "planned" if ctx.dry_run and obj.spec.size > 1 else "made"
        await ctx.apply(CONFIG_MAP.new(name, data={"size": str(obj.spec.size)}))

    manager = start_manager(two_faced)
    with pytest.raises(AssertionError, match="planned, and not made: create ConfigMap planned"):
        manager.assert_planned(kube.create(widget()), {"spec": {"size": 2}}, timeout=10)


def test_the_check_ignores_what_goes_in_another_namespace_for_other_reasons(kube, cluster, start_manager):
    earlier = cluster.new_namespace()
    gone, stays = (earlier.create(CONFIG_MAP.new(name)) for name in ("gone", "stays"))
    earlier.create(owned_by(CONFIG_MAP.new("collected"), gone))
    shared = CONFIG_MAP.new("shared")
    shared["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": each["name"], "uid": each["uid"]}
        for each in (gone["metadata"], stays["metadata"])
    ]
    earlier.create(shared)

    def tidy_up():
        if earlier.find(CONFIG_MAP, "gone"):
            earlier.delete(CONFIG_MAP, "gone")
        earlier.wait_gone(CONFIG_MAP, "collected")
        earlier.wait(CONFIG_MAP, "shared", lambda obj: len(obj["metadata"]["ownerReferences"]) == 1)

    @plannable()
    async def beside_it(obj, ctx):
        if obj.spec.size > 1 and not ctx.dry_run:
            await asyncio.to_thread(tidy_up)
        await ctx.apply(CONFIG_MAP.new("own", data={"size": str(obj.spec.size)}))

    plan = start_manager(beside_it).assert_planned(kube.create(widget()), {"spec": {"size": 2}})
    assert actions(plan) == {"Widget/w": "update", "ConfigMap/own": "update"}
    assert earlier.find(CONFIG_MAP, "collected") is None


def test_the_check_follows_the_managers_deletion_into_another_namespace(kube, cluster, start_manager):
    other = cluster.new_namespace()

    @plannable()
    async def two_faced(obj, ctx):
        if obj.spec.size == 1 or ctx.dry_run:
            await ctx.apply(CONFIG_MAP.new("far", namespace=other.namespace))

    manager = start_manager(two_faced)
    kube.create(widget())
    made = kube.wait(WIDGET, "w")
    dependent = other.create(owned_by(CONFIG_MAP.new("dependent"), other.get(CONFIG_MAP, "far")))
    other.create(owned_by(CONFIG_MAP.new("last"), dependent))
    with pytest.raises(AssertionError, match="made, and not planned: delete ConfigMap last"):
        manager.assert_planned(made, {"spec": {"size": 2}}, timeout=10)


def test_a_pass_reads_its_planned_writes_and_ends_at_a_wait(kube, start_manager):
    @plannable(owns=(CONFIG_MAP, DEPLOYMENT))
    async def staged(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("first", data={"mode": obj.spec.mode}))
        (first,) = [
            each for each in await ctx.list(CONFIG_MAP, live=True) if each["metadata"]["name"] == "first"
        ]
        if not rolled_out(await ctx.apply(deployment(first["data"], replicas=1))):
            raise Waiting("the pods are starting")
        await ctx.apply(CONFIG_MAP.new("last", data=first["data"]))

    manager = start_manager(staged)
    kube.create(widget(mode="old"))
    plan = manager.assert_planned(kube.wait(WIDGET, "w"), {"spec": {"mode": "new"}}, later=["ConfigMap/last"])
    assert actions(plan) == dict.fromkeys(["Widget/w", "ConfigMap/first", "Deployment/d"], "update")
    assert messages(plan, "waiting") == ["the pods are starting"]


def test_children_of_the_projects_own_kinds_are_followed_and_collected(kube, start_manager):
    @plannable(owns=(CONFIG_MAP, Widget))
    async def nested(obj, ctx):
        await ctx.apply(CONFIG_MAP.new(obj.name, data={"mode": obj.spec.mode}))
        if obj.spec.size:
            await ctx.apply(widget(obj.name + "x", size=obj.spec.size - 1, mode=obj.spec.mode))

    manager = start_manager(nested)
    made = kube.create(widget(size=1))
    kube.wait(WIDGET, "wx")
    plan = manager.assert_planned(made, {"spec": {"size": 2}})
    assert actions(plan) == {
        "Widget/w": "update",
        "Widget/wx": "update",
        "Widget/wxx": "create",
        "ConfigMap/wxx": "create",
    }
    assert change(plan, "ConfigMap")["owner"] == "Widget/wxx"
    plan = manager.assert_planned(made, {"spec": {"size": 0}})
    assert [name for name, action in actions(plan).items() if action == "delete"] == [
        "ConfigMap/wx", "ConfigMap/wxx", "Widget/wx", "Widget/wxx",
    ]  # fmt: skip


def test_an_edit_of_a_secret_reaches_its_readers_alone_and_shows_no_value(kube, start_manager):
    @plannable(owns=(CONFIG_MAP, SECRET), reads=(SECRET,))
    async def copying(obj, ctx):
        url = "none"
        if obj.spec.mode:
            url = f"db://me:{secret_data(await ctx.require(SECRET, obj.spec.mode))['password'].decode()}@db"
            await ctx.apply(SECRET.new(f"{obj.name}-pin", stringData={"pin": url[8:10]}))
        await ctx.apply(CONFIG_MAP.new(obj.name, data={"url": url}))

    manager = start_manager(copying)
    secret = kube.create(SECRET.new("login", stringData={"password": "q7-old-password"}))
    kube.create(widget("reader", mode="login"))
    kube.create(widget("other"))
    kube.wait(WIDGET, "reader")
    kube.wait(WIDGET, "other")
    manager.stop()
    kube.delete(CONFIG_MAP, "other")  # drift, which the edit has nothing to do with

    edited = SECRET.new("login", stringData={"password": "z9-new-password"})
    plan = manager.plan(kube.namespace, apply=[edited])
    assert actions(plan) == dict.fromkeys(["Secret/login", "Secret/reader-pin", "ConfigMap/reader"], "update")
    assert change(plan, "ConfigMap")["diff"][0]["after"] == "db://me:[redacted]@db"
    # No pass reads the Secret after this edit, and the diff still has the old URL.
    dropped = manager.plan(kube.namespace, apply=[widget("reader", mode="")])
    assert change(dropped, "ConfigMap")["diff"][0]["before"] == "db://me:[redacted]@db"
    for text in (
        "old-password",
        "new-password",
        secret["data"]["password"],
        "q7",
        base64.b64encode(b"z9").decode(),
    ):
        assert text not in json.dumps([plan, dropped])
    assert actions(manager.plan(kube.namespace)) == {"ConfigMap/other": "create"}


def test_a_replacement_is_one_change(kube, start_manager):
    @plannable(owns=(DEPLOYMENT, SERVICE))
    async def relabelling(obj, ctx):
        body = deployment(replicas=1)
        body["spec"]["selector"]["matchLabels"]["a"] = body["spec"]["template"]["metadata"]["labels"]["a"] = (
            obj.spec.mode
        )
        await ctx.apply(body, recreate=True)

    manager = start_manager(relabelling)
    replaced = change(
        manager.assert_planned(kube.create(widget(mode="a")), {"spec": {"mode": "b"}}), "Deployment"
    )
    assert (replaced["action"], replaced["restartsPods"]) == ("replace", True)
    assert {"spec.selector.matchLabels.a", "spec.template.metadata.labels.a"} <= set(replaced["paths"])
    assert not [path for path in replaced["paths"] if "containers" in path]  # it has the server's defaults


def test_a_takeover_shows_what_the_former_operator_set_and_we_do_not(kube, start_manager):
    manager = start_manager(shop)
    manager.stop()
    made = kube.create(widget(mode="m"))
    theirs = deployment({"mode": "m"}, {"env": [{"name": "OLD", "value": "1"}]}, name="w", replicas=1)
    reference = {"apiVersion": WIDGET.api_version, "kind": "Widget", "name": "w", "controller": True}
    theirs["metadata"]["ownerReferences"] = [reference | {"uid": made["metadata"]["uid"]}]
    kube.create(theirs, fieldManager="manager")

    adopted = change(manager.plan(kube.namespace), "Deployment")
    assert (adopted["action"], adopted["restartsPods"]) == ("adopt", True)
    assert [path for path in adopted["paths"] if path.startswith("spec")] == [
        "spec.template.spec.containers[0].env"
    ]
    manager.start()
    kube.wait(DEPLOYMENT, "w", lambda obj: "env" not in obj["spec"]["template"]["spec"]["containers"][0])


def test_effects_are_listed_and_not_made(kube, start_manager, node):
    @plannable(subresources={POD: ["exec", "portforward"]})
    async def reaching(obj, ctx):
        async with ctx.part("command"):
            await ctx.exec("db", ["drop", "all"], stdin="hidden")
            await ctx.apply(CONFIG_MAP.new("after"))
        async with ctx.part("tunnel"), ctx.port_forward("db", 5432):
            pass
        async with ctx.part("request"):
            await ctx.request("DELETE", f"/api/v1/namespaces/{obj.namespace}/pods/db")
        assert (await ctx.request("GET", "/version"))["major"] == "1"
        ctx.event("Seen", "never sent")
        if ctx.dry_run:
            ctx.would("delete", "the bucket logs")

    manager = start_manager(reaching)
    manager.stop()
    kube.create(POD.new("db", spec={"containers": [{"name": "main", "image": "db"}]}))
    kube.wait(POD, "db")
    made = kube.create(widget())
    plan = manager.plan(kube.namespace)
    assert [(each["action"], each["what"]) for each in plan["effects"]] == [
        ("exec", "in Pod db: drop all"),
        ("port-forward", "to port 5432 of Pod db"),
        ("request", f"DELETE /api/v1/namespaces/{kube.namespace}/pods/db"),
        ("delete", "the bucket logs"),
    ]
    assert (plan["changes"], plan["errors"], len(plan["waiting"])) == ([], [], 3)
    assert kube.get(WIDGET, "w") == made and not kube.events(made) and kube.find(POD, "db")


def test_a_controller_without_the_declaration_is_never_made(kube, start_manager):
    made = []

    @controller(__init__=lambda self: made.append(self))
    async def unsafe(obj, ctx):
        pass

    manager = start_manager(unsafe)
    manager.stop()
    made.clear()
    plan = manager.plan(kube.namespace, apply=[widget()])
    assert actions(plan) == {"Widget/w": "create"} and not made
    assert "`supports_dry_run = True` to unsafe" in plan["skipped"][0]["advice"]
    assert manager.plan(kube.namespace, apply=[CONFIG_MAP.new("unrelated")])["skipped"] == []


def test_a_deletion_that_must_wait_still_shows_all_that_goes(kube, cluster, start_manager):
    other = cluster.new_namespace()

    async def finalize(self, obj, ctx):
        raise Waiting("the backup is running")

    @plannable(owns=(CONFIG_MAP, CLAIM), finalize=finalize)
    async def holding(obj, ctx):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        await ctx.apply(CLAIM.new("data", spec=spec))
        await ctx.apply(CONFIG_MAP.new("far", namespace=other.namespace))
        await ctx.apply(CONFIG_MAP.new("kept"), keep=Keep.FOREVER)

    manager = start_manager(holding)
    made = kube.create(widget())
    kube.wait(WIDGET, "w")
    reference = {
        "apiVersion": WIDGET.api_version,
        "kind": "Widget",
        "name": "w",
        "uid": made["metadata"]["uid"],
    }
    anchor = kube.create(CONFIG_MAP.new("anchor"))
    second = {"apiVersion": "v1", "kind": "ConfigMap", "name": "anchor", "uid": anchor["metadata"]["uid"]}
    kube.create(SECRET.new("foreign") | {"metadata": {"name": "foreign", "ownerReferences": [reference]}})
    kube.create(
        SECRET.new("shared") | {"metadata": {"name": "shared", "ownerReferences": [reference, second]}}
    )
    plan = manager.plan(kube.namespace, delete=[made])
    gone = ["Widget/w", "PersistentVolumeClaim/data", "ConfigMap/far", "Secret/foreign"]
    assert actions(plan) == dict.fromkeys(gone, "delete") | {"Secret/shared": "update"}
    assert messages(plan, "waiting") == ["the backup is running"]
    kube.delete(WIDGET, "w")
    assert actions(manager.plan(kube.namespace, delete=[made])) == actions(plan)

    namespace = Kind("v1", "Namespace").new(kube.namespace)
    assert {"ConfigMap/kept", "ConfigMap/far", "Secret/shared"} <= set(
        actions(manager.plan(delete=[namespace]))
    )


def test_claims_that_a_shrinking_stateful_set_deletes_are_shown(kube, start_manager):
    @plannable(owns=(STATEFUL_SET,))
    async def shrinking(obj, ctx):
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec = deployment(replicas=obj.spec.size)["spec"] | {
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        }
        await ctx.apply(STATEFUL_SET.new("db", spec=spec))

    manager = start_manager(shrinking)
    made = kube.create(widget(size=2))
    kube.wait(STATEFUL_SET, "db", rolled_out)
    plan = manager.assert_planned(made, {"spec": {"size": 1}})
    assert change(plan, "PersistentVolumeClaim")["name"] == "data-db-1"


def test_a_template_that_waits_for_its_pods_deletion_gets_a_note(kube, start_manager):
    @plannable(owns=(STATEFUL_SET,))
    async def careful(obj, ctx):
        spec = deployment({"mode": obj.spec.mode}, replicas=1)["spec"]
        await ctx.apply(STATEFUL_SET.new("db", spec=spec | {"updateStrategy": {"type": "OnDelete"}}))

    manager = start_manager(careful)
    made = kube.create(widget(mode="old"))
    kube.wait(STATEFUL_SET, "db", lambda obj: obj.get("status", {}).get("readyReplicas") == 1)
    plan = manager.assert_planned(made, {"spec": {"mode": "new"}})
    assert not change(plan, "StatefulSet")["restartsPods"]
    assert "get its new template when they are deleted" in plan["notes"][0]


def test_one_failing_object_does_not_stop_the_others(kube, start_manager):
    @plannable()
    async def fragile(obj, ctx):
        if obj.spec.mode == "crash":
            raise KeyError("oops")
        if obj.spec.mode == "needs" and not await ctx.get(CONFIG_MAP, "needed"):
            raise Failure("it is gone")
        await ctx.apply(CONFIG_MAP.new("Bad_Name" if obj.spec.mode == "refused" else obj.name))
        if obj.spec.mode == "polling":
            obj.status.note += "."
            ctx.requeue_after(1)
        if obj.spec.mode == "cancelled":
            asyncio.current_task().cancel()
            await asyncio.sleep(0)
        if obj.spec.mode in ("ping", "pong"):
            other = await ctx.get(CONFIG_MAP, "count-pong" if obj.name == "ping" else "count-ping")
            count = int(other["data"]["count"]) + 1 if other else 0
            await ctx.apply(CONFIG_MAP.new(f"count-{obj.name}", data={"count": str(count)}))

    manager = start_manager(fragile)
    manager.stop()
    needed = kube.create(CONFIG_MAP.new("needed"))
    for mode in ("cancelled", "crash", "needs", "ping", "polling", "pong", "refused"):
        kube.create(widget(mode, mode=mode))
    kube.create(widget("misfit", size="many"))
    plan = manager.plan(kube.namespace)
    errors = {each["name"]: each["message"] for each in plan["errors"]}
    assert errors.keys() - {"ping", "pong"} == {"cancelled", "crash", "misfit", "refused"}
    assert "ConfigMap/needs" in actions(plan) and messages(plan, "waiting") == [
        "its next pass comes after 1 s"
    ]
    assert "Bad_Name" in errors["refused"] and "not come to rest" in errors.get("ping", errors.get("pong"))

    plan = manager.plan(kube.namespace, delete=[needed])
    assert (messages(plan, "failing"), plan["errors"]) == (["it is gone"], [])


def test_the_checkouts_webhooks_see_what_the_plan_has_made(kube, start_manager):
    class Strict(Webhook[Widget]):
        reads = (CONFIG_MAP,)

        async def default(self, obj, old, review):
            obj.spec.children = obj.spec.children or ["by-default"]

        async def validate(self, obj, old, review):
            if not await review.get(CONFIG_MAP, "needed"):
                review.invalid("spec", "the ConfigMap is missing")
            review.warn("think twice")

    manager = start_manager(shop, Strict)
    for is_deployed in (True, False):
        with pytest.raises(InputError, match=r"would be refused.*the ConfigMap is missing"):
            manager.plan(kube.namespace, apply=[widget()])
        plan = manager.plan(kube.namespace, apply=[CONFIG_MAP.new("needed"), widget()])
        assert "ConfigMap/by-default" in actions(plan)
        notes = " ".join(plan["notes"])
        assert "think twice" in notes and ("has not checked" if is_deployed else "does not answer") in notes
        backwards = manager.plan(kube.namespace, apply=[widget(), CONFIG_MAP.new("needed")])
        assert actions(backwards) == actions(plan) and "apply it after" in backwards["notes"][-1]
        manager.stop()


def test_objects_in_a_namespace_that_is_only_planned_get_their_defaults(kube, start_manager):
    @plannable(owns=(CONFIG_MAP, SERVICE))
    async def addressing(obj, ctx):
        service = await ctx.apply(SERVICE.new(obj.spec.mode, spec={"ports": [{"port": 80}]}))
        await ctx.apply(CONFIG_MAP.new("address", data={"ip": service["spec"]["clusterIP"]}))

    manager = start_manager(addressing)
    place = f"{kube.namespace}-new"
    namespace = Kind("v1", "Namespace").new(place)
    plan = manager.plan(place, apply=[namespace, widget(mode="good")])
    assert not plan["errors"] and change(plan, "ConfigMap")["namespace"] == place
    assert "DNS-1035" in messages(manager.plan(place, apply=[namespace, widget(mode="1st")]), "errors")[0]
    with pytest.raises(InputError, match=f'namespaces "{place}" not found'):
        manager.plan(place, apply=[widget()])


def test_scaling_patching_and_evicting_others_objects(kube, start_manager):
    @plannable(edits=(DEPLOYMENT,), subresources={DEPLOYMENT: ["scale"], POD: ["eviction"]})
    async def meddling(obj, ctx):
        theirs = await ctx.require(DEPLOYMENT, "d")
        await ctx.patch(theirs, {"metadata": {"labels": {"size": str(obj.spec.size)}}})
        await ctx.scale(await ctx.require(DEPLOYMENT, "d"), obj.spec.size)
        if obj.spec.size and (pod := await ctx.get(POD, "lone")):
            await ctx.evict(pod, grace_period=0)

    manager = start_manager(meddling)
    kube.create(deployment())
    kube.create(POD.new("lone", spec={"containers": [{"name": "main", "image": "db"}]}))
    plan = manager.assert_planned(kube.create(widget(size=0)), {"spec": {"size": 2}})
    assert change(plan, "Deployment")["paths"] == ["metadata.labels.size", "spec.replicas"]
    assert actions(plan)["Pod/lone"] == "delete"


def test_an_edit_that_the_controller_would_undo_says_so(kube, start_manager):
    manager = start_manager(shop)
    kube.create(widget(children=["one"]))
    kube.wait(WIDGET, "w")
    child = eventually(lambda: kube.get(CONFIG_MAP, "one"))
    plan = manager.plan(kube.namespace, apply=[copy.deepcopy(child) | {"data": {"a": "mine"}}])
    assert plan["changes"] == [] and "would undo it" in plan["notes"][0]
    workload = kube.get(DEPLOYMENT, "w")
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = "mine"
    undone = change(manager.plan(kube.namespace, apply=[workload]), "Deployment")
    assert (undone["paths"], undone["restartsPods"]) == ([], True)
    plan = manager.plan(kube.namespace, delete=[child])
    assert actions(plan) == {"ConfigMap/one": "replace"} and "would make it again" in plan["notes"][0]


def test_a_paused_object_says_so(kube, start_manager):
    manager = start_manager(type("Paused", (shop,), {"is_paused": lambda self, obj: True}))
    plan = manager.plan(kube.namespace, apply=[widget()])
    assert actions(plan) == {"Widget/w": "create"} and "paused" in messages(plan, "waiting")[0]


def test_a_paused_objects_deletion_shows_what_goes_in_the_end(kube, start_manager):
    class Pausable(shop):
        def is_paused(self, obj):
            return obj.spec.mode == "paused"

        async def finalize(self, obj, ctx):
            ctx.would("delete", "the shop's database")

    manager = start_manager(Pausable)
    kube.create(widget(children=["one"]))
    kube.wait(WIDGET, "w")
    paused = kube.patch(WIDGET, "w", {"spec": {"mode": "paused"}})
    plan = manager.plan(kube.namespace, delete=[paused])
    assert actions(plan) == dict.fromkeys(["Widget/w", "ConfigMap/one", "Deployment/w"], "delete")
    assert messages(plan, "waiting") == ["it is paused, and its deletion waits until that ends"]
    assert [each["what"] for each in plan["effects"]] == ["the shop's database"]


def test_readers_in_other_namespaces_and_co_owners_are_followed(kube, cluster, start_manager):
    central = cluster.new_namespace()

    @plannable()
    async def sharing(obj, ctx):
        await ctx.co_own(CONFIG_MAP.new("common", data={"first": obj.name}))
        if await ctx.get(CONFIG_MAP, "switch", namespace=central.namespace):
            await ctx.apply(CONFIG_MAP.new(obj.name))

    manager = start_manager(sharing)
    switch = central.create(CONFIG_MAP.new("switch"))
    first = kube.create(widget("first"))
    kube.wait(WIDGET, "first")
    kube.create(widget("second"))
    plan = manager.assert_planned(first, delete=True)
    assert actions(plan) == {
        "Widget/first": "delete",
        "ConfigMap/first": "delete",
        "ConfigMap/common": "update",
    }
    assert actions(manager.assert_planned(switch, delete=True))["ConfigMap/second"] == "delete"


def test_nothing_is_made_again_in_a_namespace_that_goes(kube, cluster, start_manager):
    other = cluster.new_namespace()

    @plannable()
    async def far(obj, ctx):
        await ctx.apply(CONFIG_MAP.new("far", namespace=other.namespace))

    manager = start_manager(far)
    kube.create(widget())
    kube.wait(WIDGET, "w")
    plan = manager.plan(delete=[Kind("v1", "Namespace").new(other.namespace)])
    assert actions(plan)["ConfigMap/far"] == "delete"
    assert "its namespace is deleted" in messages(plan, "waiting")[0]


def test_a_second_write_to_a_new_object_is_checked_too(kube, start_manager):
    @plannable(owns=(DEPLOYMENT,))
    async def twice(obj, ctx):
        await ctx.patch(await ctx.apply(deployment()), {"spec": {"minReadySeconds": obj.spec.size - 1}})

    manager = start_manager(twice)
    assert manager.plan(kube.namespace, apply=[widget(size=2)])["errors"] == []
    assert "minReadySeconds" in messages(manager.plan(kube.namespace, apply=[widget(size=0)]), "errors")[0]


def test_a_file_without_a_record_of_its_last_version_says_how_it_is_taken(kube, start_manager):
    manager = start_manager(shop)
    kube.create(widget(children=["one"], size=0))
    kube.wait(WIDGET, "w")
    assert manager.plan(kube.namespace, apply=[widget(children=["two"], size=0)])["notes"] == []
    assert "`kubectl replace`" in manager.plan(kube.namespace, apply=[widget(size=0)])["notes"][0]


def test_a_key_that_is_indented_into_a_file_and_a_secrets_copy_of_itself_are_hidden(kube, start_manager):
    key = "-----BEGIN KEY-----\nthe-first-long-line\nthe-second-long-line\n-----END KEY-----\n"

    @plannable(reads=(SECRET,))
    async def embedding(obj, ctx):
        text = secret_data(await ctx.require(SECRET, "tls"))["key"].decode() if obj.spec.mode else ""
        await ctx.apply(CONFIG_MAP.new("file", data={"yaml": "key: |\n" + textwrap.indent(text, "  ")}))

    manager = start_manager(embedding)
    secret = kube.create(SECRET.new("tls", stringData={"key": key}))
    kube.create(widget())
    kube.wait(WIDGET, "w")
    copied = merge_patch(secret, {"metadata": {"annotations": {"original": '{"pin": "q7"}'}}})
    plan = manager.plan(kube.namespace, apply=[widget(mode="on"), copied])
    assert change(plan, "ConfigMap")["paths"] == ["data.yaml"] and change(plan, "Secret")["paths"]
    assert "long-line" not in json.dumps(plan) and "q7" not in json.dumps(plan)


def test_the_old_value_of_a_central_secret_is_hidden_in_its_readers(kube, cluster, start_manager):
    central = cluster.new_namespace()

    @plannable(reads=(SECRET,))
    async def reading(obj, ctx):
        value = secret_data(await ctx.require(SECRET, "login", namespace=central.namespace))["p"].decode()
        await ctx.apply(CONFIG_MAP.new("file", data={"text": f"on: true\npassword: {value}\n"}))

    manager = start_manager(reading)
    secret = central.create(SECRET.new("login", stringData={"p": "old-password", "on": "true"}))
    kube.create(widget())
    plan = manager.assert_planned(secret, {"stringData": {"p": "new-password"}})
    (diff,) = change(plan, "ConfigMap")["diff"]
    assert diff["before"] == diff["after"] == "on: true\npassword: [redacted]\n"


def test_a_new_annotation_on_a_deployment_is_no_rollout_to_wait_for(kube, start_manager):
    @plannable(owns=(CONFIG_MAP, DEPLOYMENT))
    async def annotating(obj, ctx):
        body = merge_patch(deployment(), {"metadata": {"annotations": {"mode": obj.spec.mode}}})
        if not rolled_out(await ctx.apply(body)):
            raise Waiting("rolling")
        await ctx.apply(CONFIG_MAP.new("after", data={"mode": obj.spec.mode}))

    manager = start_manager(annotating)
    kube.create(widget(mode="a"))
    plan = manager.assert_planned(kube.wait(WIDGET, "w"), {"spec": {"mode": "b"}})
    assert "ConfigMap/after" in actions(plan) and plan["waiting"] == []


def test_another_writers_change_is_not_the_plans(kube, start_manager):
    class Meddling(Webhook[Widget]):
        async def default(self, obj, old, review):
            if obj.spec.mode == "new" and "theirs" not in old.metadata.labels:
                await asyncio.to_thread(kube.patch, WIDGET, "w", {"metadata": {"labels": {"theirs": "1"}}})

    manager = start_manager(shop, Meddling)
    kube.create(widget(size=0))
    kube.wait(WIDGET, "w")
    plan = manager.plan(kube.namespace, apply=[widget(size=0, mode="new")])
    assert kube.get(WIDGET, "w")["metadata"]["labels"] == {"theirs": "1"}
    assert change(plan, "Widget")["paths"] == ["spec.mode"]
