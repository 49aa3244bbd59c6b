"""The life-cycle sweep passes correct controllers, and finds a planted bug in each scenario."""

import base64
import secrets
from collections import defaultdict

import pytest

from kubewright import Controller, Keep, Kind, Waiting, digest, rolled_out
from kubewright.testing import LifeCycle
from tests.framework.widgets import CLUSTER_ROLE, CONFIG_MAP, SECRET, WIDGET, Mirror, Widget, widget

STATEFUL_SET, JOB = Kind("apps/v1", "StatefulSet"), Kind("batch/v1", "Job")
CLAIM, SERVICE = Kind("v1", "PersistentVolumeClaim"), Kind("v1", "Service")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass")
STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CONTAINERS = [{"name": "main", "image": "example.com/main:1"}]
SCENARIOS = {
    "restore in place",
    "restore elsewhere",
    "orphan",
    "delete namespace",
    "unserved kind",
    "foreign fields",
}
GIVEN = [SECRET.new("token", stringData={"token": "letmein"}), CONFIG_MAP.new("a", labels={"user": "yes"})]

machines = defaultdict(list)
"""An outside system, by namespace."""


def login(name="login", password=None, **more):
    return SECRET.new(name, stringData={"password": password or secrets.token_hex()}, **more)


class Database(Controller[Widget]):
    """Has a password, claims, a Job, children elsewhere, and a machine outside the cluster."""

    owns = (SECRET, CONFIG_MAP, SERVICE, CLAIM, STATEFUL_SET, JOB, CLUSTER_ROLE)

    async def reconcile(self, obj, ctx):
        await ctx.require(SECRET, "token")
        await ctx.apply(login(), once=True)
        service = await ctx.apply(SERVICE.new("db", spec={"ports": [{"port": 5432}]}))
        address = f"db.{obj.namespace}.svc {service['spec']['clusterIP']} {obj.metadata.uid}"
        await ctx.apply(SECRET.new("address", stringData={"address": address}))
        await ctx.apply(CLAIM.new("dumps", spec=STORAGE))
        await ctx.apply(CLUSTER_ROLE.new(f"{obj.namespace}-db"))
        await ctx.apply(CONFIG_MAP.new(obj.namespace, namespace="default", data={"size": str(obj.spec.size)}))
        pod = {"containers": CONTAINERS, "restartPolicy": "Never"}
        await ctx.apply(JOB.new("set-up", spec={"template": {"spec": pod}}), once=True)
        spec = {
            "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": CONTAINERS}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": STORAGE}],
        }
        machines[obj.namespace] = ["a machine"]
        if not rolled_out(await ctx.apply(STATEFUL_SET.new("db", spec=spec))):
            raise Waiting("the pods are not ready")

    async def finalize(self, obj, ctx):
        if not ctx.orphaning:
            machines.pop(obj.namespace, None)


class Nested(Controller[Widget]):
    """A Widget whose child is a Widget, which has a password."""

    owns = (Widget, SECRET)

    async def reconcile(self, obj, ctx):
        if obj.spec.mode == "inner":
            await ctx.apply(login(), once=True)
        else:
            await ctx.apply(WIDGET.new("inner", spec={"mode": "inner"}))


class ClusterWide(Controller):
    kind = RUNTIME_CLASS
    owns = (SECRET, CONFIG_MAP, CLUSTER_ROLE)

    async def reconcile(self, obj, ctx):
        namespace = obj["handler"]
        await ctx.apply(login(namespace=namespace), once=True)
        await ctx.apply(CONFIG_MAP.new("settings", namespace=namespace))
        await ctx.apply(CLUSTER_ROLE.new(namespace))


@pytest.mark.long
@pytest.mark.controllers.with_args(Database)
def test_a_controller_with_every_sort_of_child_passes(life_cycle):
    life_cycle(widget(), given=GIVEN, edit={"spec": {"size": 3}}, outside=machines.get)


@pytest.mark.controllers.with_args(Nested)
def test_an_owner_of_owners_passes(life_cycle):
    life_cycle(widget())


@pytest.mark.controllers.with_args(ClusterWide)
def test_a_cluster_scoped_owner_passes(life_cycle):
    life_cycle(lambda namespace: RUNTIME_CLASS.new(namespace, handler=namespace), settled=bool)


class DerivesFromUid(Controller[Widget]):
    owns = (SECRET,)

    async def reconcile(self, obj, ctx):
        await ctx.apply(login(password=digest(obj.metadata.uid)))


class KeepsItInStatus(Controller[Widget]):
    owns = (SECRET,)

    async def reconcile(self, obj, ctx):
        obj.status.note = obj.status.note or f"hunter2-{secrets.token_hex()}"
        await ctx.apply(login(password=obj.status.note))


class TrustsItsStatus(Controller[Widget]):
    async def reconcile(self, obj, ctx):
        if not obj.status.note:
            machines[obj.namespace].append("a machine")
            obj.status.note = "made"


class NamesItsClaimByUid(Controller[Widget]):
    owns = (CLAIM,)
    restore_wait = 0

    async def reconcile(self, obj, ctx):
        await ctx.apply(CLAIM.new(f"data-{obj.metadata.uid}", spec=STORAGE))


class ForgetsTheNamespace(Controller[Widget]):
    """Its machine is named after the Widget alone, so a copy shares it."""

    async def reconcile(self, obj, ctx):
        machines[obj.name] = ["a machine"]

    async def finalize(self, obj, ctx):
        machines.pop(obj.name, None)


class DeletesOrphans(Mirror):
    async def finalize(self, obj, ctx):
        child = await ctx.get(CONFIG_MAP, obj.name)
        if child:
            await ctx.delete(child)


class MakesItOnlyIfAbsent(Controller[Widget]):
    owns = (CONFIG_MAP,)

    async def reconcile(self, obj, ctx):
        if not await ctx.get(CONFIG_MAP, "settings"):
            await ctx.apply(CONFIG_MAP.new("settings"), keep=Keep.WITH_OWNER)


class NeedsItsSecretToGo(Mirror):
    reads = (SECRET,)

    async def finalize(self, obj, ctx):
        await ctx.require(SECRET, "token")


class SwallowsTheError(Controller[Widget]):
    owns = (SECRET,)
    reads = (CONFIG_MAP,)

    async def reconcile(self, obj, ctx):
        try:
            users = await ctx.list(CONFIG_MAP, labels={"user": "yes"})
        except Exception:
            users = []
        for user in users:
            await ctx.apply(login(user["metadata"]["name"]), once=True)


class ReplacesAllConditions(Mirror):
    def report(self, obj, report):
        obj.status.conditions = [each for each in obj.status.conditions if each.type == "Ready"]
        super().report(obj, report)


class DropsOldConditions(Mirror):
    def report(self, obj, report):
        super().report(obj, report)
        generation = obj.metadata.generation
        obj.status.conditions = [c for c in obj.status.conditions if c.observed_generation == generation]


class TidiesItsChild(Controller[Widget]):
    owns = (CONFIG_MAP,)

    async def reconcile(self, obj, ctx):
        child = await ctx.apply(CONFIG_MAP.new("settings", data={"size": "1"}))
        await ctx.patch(child, {"data": {key: None for key in child["data"] if key != "size"}})


def planted(bug, scenario, report):
    marks = pytest.mark.controllers.with_args(bug)
    return pytest.param(scenario, report, marks=marks, id=f"{bug.__name__}, {scenario}")


def only(scenario):
    return SCENARIOS - {scenario}


@pytest.mark.parametrize(
    ("scenario", "report"),
    [
        planted(
            DerivesFromUid, "restore in place", r"Secret \S+/login has another value for the key `password`"
        ),
        planted(DerivesFromUid, "restore elsewhere", r"Secret \S+/login has another value"),
        planted(DerivesFromUid, "orphan", r"after the re-creation.*Secret \S+/login has another value"),
        planted(TrustsItsStatus, "restore in place", r"outside/1 is new"),
        planted(NamesItsClaimByUid, "restore in place", r"Claim \S+/data-\S+ is a new, empty claim"),
        planted(DeletesOrphans, "orphan", r"after the deletion.*ConfigMap \S+/w was deleted"),
        planted(MakesItOnlyIfAbsent, "restore elsewhere", r"/settings is not a child of the new Widget"),
        planted(NeedsItsSecretToGo, "delete namespace", r"Widget \S+/w is still there, with the finalizers"),
        planted(
            SwallowsTheError, "unserved kind", r"while configmaps answered 404.*Secret \S+/a was deleted"
        ),
        planted(ReplacesAllConditions, "foreign fields", r"after a pass.*lost another writer's condition"),
        planted(DropsOldConditions, "foreign fields", r"after the edit.*lost another writer's condition"),
        planted(TidiesItsChild, "foreign fields", r"/settings has lost another writer's key `foreign`"),
    ],
)
def test_it_finds(life_cycle, scenario, report):
    arguments = {"given": GIVEN, "edit": {"spec": {"size": 3}}, "outside": lambda name: machines[name].copy()}
    with pytest.raises(AssertionError, match=f"(?s)^in the scenario `{scenario}`.*{report}"):
        life_cycle(widget(), **arguments, timeout=5, skip=only(scenario))


@pytest.mark.controllers.with_args(ForgetsTheNamespace)
def test_it_finds_what_a_copy_shares_with_its_original(life_cycle):
    with pytest.raises(
        AssertionError, match=r"(?s)in the copy, after the deletion of the original.*outside/0"
    ):
        life_cycle(widget(), outside=lambda _: machines["w"].copy(), skip=only("restore elsewhere"))


@pytest.mark.controllers.with_args(KeepsItInStatus)
def test_a_failure_names_the_way_and_the_key_but_not_the_value(life_cycle):
    life_cycle.full = False
    with pytest.raises(AssertionError) as caught:
        life_cycle(widget())
    message = str(caught.value)
    assert "`restore in place` (without managedFields, owners first, manager up)" in message
    assert "/login has another value for the key `password`" in message
    assert "hunter2" not in message and base64.b64encode(b"hunter").decode() not in message


@pytest.mark.controllers.with_args(DerivesFromUid)
def test_only_what_is_declared_derived_may_change(life_cycle):
    life_cycle(widget(), derived=["Secret/log*/password"], skip=only("orphan"))
    with pytest.raises(AssertionError, match="another value"):
        life_cycle(widget(), derived=["Secret/login/url"], skip=only("orphan"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"skip": ["restore"]}, ValueError, "no scenario 'restore' to skip; there are: restore in place, "),
        ({"derived": "Secret/*"}, TypeError, "a list of strings"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, error, message):
    with pytest.raises(error, match=message):
        LifeCycle(None, None, full=False)(widget(), **arguments)
