"""`kubewright migrate` against a real API server, behind a proxy that lets a test step in."""

import asyncio
import base64
import itertools
import json
import secrets
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import pytest
from aiohttp import web

from kubewright import (
    Conversion,
    Denied,
    Duration,
    Kind,
    ListMap,
    ListSet,
    Model,
    Resource,
    Webhook,
    kind_of,
    omitempty,
)
from kubewright.cli.migrate import listing, migration
from kubewright.codegen.crd import build_crds
from kubewright.model.errors import InputError
from kubewright.project.registry import Project, Registration
from kubewright.testing import RunningManager, eventually
from kubewright.testing.proxy import FaultProxy
from tests.framework.cli.folder import ENV
from tests.framework.evolving.stores import in_etcd, owners, stored_versions, versions_in_etcd
from tests.support import refusal

pytestmark = pytest.mark.long

CONFIG_MAP = Kind("v1", "ConfigMap")


class OldAlarm(Model):
    name: str
    tone: str | None = None


class NewAlarm(Model):
    name: str
    sound: str | None = None


class OldSpec(Model):
    minutes: int | None = None
    label: str | None = None
    colour: str | None = None
    backup: str | None = None
    alarms: Annotated[list[OldAlarm], ListMap("name")] | None = None
    zones: Annotated[list[str], ListSet] = omitempty(list)
    days: list[str] = omitempty(list)
    loud: bool = omitempty(False)
    bells: list[OldAlarm] | None = None
    snooze: Duration | None = None


class NewSpec(Model):
    seconds: int | None = None
    label: str | None = None
    shade: str | None = None
    backup: NewAlarm | None = None
    alarms: Annotated[list[NewAlarm], ListMap("name")] | None = None
    rooms: Annotated[list[str], ListSet] = omitempty(list)
    days: Annotated[list[str], ListSet] = omitempty(list)
    noisy: bool = omitempty(False)
    bells: Annotated[list[OldAlarm], ListMap("name")] | None = None
    snooze: Duration | None = None


class Status(Model):
    phase: str | None = None


class Timers:
    """A kind of its own for each test, which starts with only v1. Its conversion forgets `colour`."""

    def __init__(self, cluster, kube, stack, namespaced):
        group = f"{secrets.token_hex(4)}.migrate.kubewright.io"
        names = {"kind": "Timer", "namespaced": namespaced}
        timers = self

        class Old(Resource[OldSpec, Status], api_version=f"{group}/v1", **names):
            pass

        class New(Resource[NewSpec, Status], api_version=f"{group}/v2", **names):
            pass

        class Convert(Conversion[Old, New]):
            def to_hub(self, old, new):
                assert old.name != timers.unconvertible
                new.spec.seconds = old.spec.minutes and old.spec.minutes * 60
                for before, after in zip(old.spec.alarms or (), new.spec.alarms or (), strict=True):
                    after.sound = before.tone
                new.spec.backup = NewAlarm(name=old.spec.backup) if old.spec.backup else None
                new.spec.rooms, new.spec.noisy = old.spec.zones, old.spec.loud
                if timers.converts_colour:
                    new.spec.shade = old.spec.colour

            def from_hub(self, new, old):
                old.spec.minutes = new.spec.seconds and new.spec.seconds // 60
                for before, after in zip(new.spec.alarms or (), old.spec.alarms or (), strict=True):
                    after.tone = before.sound
                old.spec.backup = new.spec.backup and new.spec.backup.name
                old.spec.zones, old.spec.loud = new.spec.rooms, new.spec.noisy
                if timers.converts_colour:
                    old.spec.colour = new.spec.shade

        self.cluster, self.kube, self.model = cluster, kube, New
        self.v1, self.v2 = kind_of(Old), kind_of(New)
        self.converts_colour, self.unconvertible = False, None
        versions = [Registration(self.v1, Old), Registration(self.v2, New, conversions=[Convert])]
        project = Project("timers", Path(), versions)
        self.webhook = stack.enter_context(RunningManager(cluster, lambda _: project, enable_webhooks=True))
        (self.crd,) = build_crds(project, cluster.client_config(self.webhook.options.webhook_port))
        self.proxy = FaultProxy(cluster.server, cluster.tls)
        stack.callback(self.proxy.stop)
        self.config = cluster.config(server=self.proxy.url)
        self.install(v1={"storage": True}, converts=False)

    def install(self, converts=True, **versions):
        """Returns once the server has taken it up, which a printer column shows."""
        mark = {
            "additionalPrinterColumns": [{"name": secrets.token_hex(4), "type": "string", "jsonPath": ".x"}]
        }
        spec = dict(self.crd["spec"])
        spec["versions"] = [
            each | versions[each["name"]] | mark for each in spec["versions"] if each["name"] in versions
        ]
        if not converts:
            del spec["conversion"]
        self.cluster.install_crds([self.crd | {"spec": spec}])
        served = next(each["name"] for each in spec["versions"] if each["served"])
        path = f"/apis/{self.v1.group}/{served}/timers"

        def taken_up():
            table = "application/json;as=Table;g=meta.k8s.io;v=v1"
            reply = self.kube.request("GET", path, media=table, limit="1", fieldSelector="metadata.name=none")
            return reply["columnDefinitions"][-1]["name"] == mark["additionalPrinterColumns"][0]["name"]

        eventually(taken_up, what="the server has the new CRD")

    def add_v2(self, **more):
        self.install(**{"v1": {}, "v2": {}} | more)

    def make(self, *names, **spec):
        for name in names:
            self.kube.apply(self.v1.new(name, spec=spec or {"minutes": 2}))

    def owned(self, obj, owner, **changes):
        """The object with a reference to v1 of a timer."""
        uid = self.kube.get(self.v1, owner)["metadata"]["uid"]
        reference = {"apiVersion": self.v1.api_version, "kind": "Timer", "name": owner, "uid": uid}
        return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference | changes]}}

    def migrate(self, allow_loss=False):
        asyncio.run(migration.run_migration(self.config, f"Timer.{self.v1.group}", allow_loss=allow_loss))

    def refused(self):
        with pytest.raises(InputError) as caught:
            self.migrate()
        assert "v1" in stored_versions(self.cluster, self.v1)
        return str(caught.value)

    def assert_migrated(self):
        assert versions_in_etcd(self.cluster, self.v1) == {"v2"}
        assert stored_versions(self.cluster, self.v1) == ["v2"]

    def before(self, action, **where):
        """Do something just before the migration's first such request reaches the server."""

        async def step_in(_, forward):
            await asyncio.to_thread(action)
            return await forward()

        return self.proxy.intercept(step_in, times=1, **where)


@pytest.fixture
def timers(cluster, kube, monkeypatch, request):
    monkeypatch.setattr(migration, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(listing, "_OBJECTS_TO_A_PAGE", 3)
    with ExitStack() as stack:
        made = Timers(cluster, kube, stack, getattr(request, "param", True))
        yield made
        made.install(v1={}, v2={}, converts=False)
        cluster.purge(cluster.kube.list_if_served(made.v1))
        cluster.kube.delete("CustomResourceDefinition", made.v1.resource, wait=True)


@pytest.mark.parametrize("timers", [True, False], indirect=True, ids=["namespaced", "cluster-scoped"])
def test_objects_keep_their_content_generation_and_owners(timers, kube, capsys):
    timers.make(*"abcdefg")
    alarms = [{"name": "early", "tone": "bell"}]
    kube.apply(timers.v1.new("shared", spec={"minutes": 2, "alarms": alarms}), fieldManager="alice")
    kube.apply(
        timers.v1.new("shared", spec={"alarms": [{"name": "late", "tone": "horn"}]}), fieldManager="bob"
    )
    kube.patch(timers.v1, "shared", {"spec": {"label": "tea"}}, fieldManager="carol")
    kube.patch(timers.v1, "shared", {"status": {"phase": "Set"}}, status=True, fieldManager="dave")
    kube.apply(timers.v1.new("a", spec={"backup": "siren"}))
    kube.create(timers.v1.new("made", spec={"minutes": 1}), fieldManager="erin")
    timers.add_v2()
    kube.patch(timers.v2, "made", {"spec": {"label": "egg"}}, fieldManager="erin")
    before = kube.list(timers.v2)
    assert versions_in_etcd(timers.cluster, timers.v1) == {"v1", "v2"}

    timers.migrate()
    timers.assert_migrated()
    assert "9 objects: 9 rewritten" in capsys.readouterr().out
    timers.install(v2={}, converts=False)
    ignored = {"resourceVersion": None, "managedFields": None}
    for old, new in zip(before, kube.list(timers.v2), strict=True):
        assert new | {"metadata": new["metadata"] | ignored} == old | {"metadata": old["metadata"] | ignored}
    early, late = ('spec.alarms.k:{"name":"early"}', 'spec.alarms.k:{"name":"late"}')
    assert owners(kube.get(timers.v2, "shared")) == {
        "alice": {"spec.seconds", f"{early}.name", f"{early}.sound"},
        "bob": {f"{late}.name", f"{late}.sound"},
        "carol": {"spec.label"},
        "dave": {"status.phase"},
    }
    assert owners(kube.get(timers.v2, "made")) == {"erin": {"spec.seconds", "spec.label"}}
    assert owners(kube.get(timers.v2, "a")) == {"test": {"spec.backup.name"}}
    applied = kube.apply(timers.v2.new("shared", spec={}), fieldManager="alice", force="false")
    assert applied["spec"] == {"label": "tea", "alarms": [{"name": "late", "sound": "horn"}]}

    stored = in_etcd(timers.cluster, timers.v1)
    timers.migrate()
    assert "0 rewritten, 9 already current" in capsys.readouterr().out
    assert in_etcd(timers.cluster, timers.v1) == stored


def test_sets_and_flags_keep_their_owners(timers, kube):
    mine = {"zones": ["hall", "kitchen"], "days": ["mon", "tue"], "loud": True}
    mine["bells"] = [{"name": "only a key"}]
    kube.apply(timers.v1.new("a", spec=mine), fieldManager="alice")
    kube.apply(timers.v1.new("a", spec={"zones": ["kitchen", "yard"]}), fieldManager="bob")
    timers.add_v2()
    timers.migrate()
    timers.install(v2={}, converts=False)
    applied = kube.apply(timers.v2.new("a", spec={"days": ["mon"]}), fieldManager="alice", force="false")
    assert applied["spec"] == {"rooms": ["kitchen", "yard"], "days": ["mon"]}


def test_nobody_owns_a_default_that_the_rewrite_fills_in(timers, kube):
    schema = timers.crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["shade"]["default"] = "grey"
    timers.make("a")
    timers.add_v2()
    timers.migrate()
    assert owners(kube.get(timers.v2, "a")) == {"test": {"spec.seconds"}}


def test_another_spelling_of_a_value_is_no_loss(timers, kube):
    spec = {"zones": [], "days": [], "loud": False, "snooze": "90m"}
    timers.make("a", **spec)
    timers.add_v2()
    timers.migrate()
    timers.assert_migrated()
    assert kube.get(timers.v1, "a")["spec"] == spec


def test_it_mends_objects_whose_version_was_dropped_without_it(timers, kube):
    timers.make("a", label="tea")
    timers.add_v2()
    kube.patch(timers.v2, "a", {})
    kube.patch(
        "CustomResourceDefinition", timers.v1.resource, {"status": {"storedVersions": ["v2"]}}, status=True
    )
    timers.install(v2={}, converts=False)
    edit = timers.v2.new("a", spec={"label": "coffee"})
    assert "invalid group/version" in str(refusal(kube.apply, edit))
    timers.migrate()
    assert kube.apply(edit, force="false")["spec"] == edit["spec"]


def test_others_edit_create_and_delete_meanwhile(timers, kube):
    timers.make("busy", "deleted", "edited", "replaced", "z")
    timers.add_v2()

    def replace():
        kube.delete(timers.v1, "replaced")
        timers.make("replaced", "a-newcomer", minutes=7)

    timers.before(lambda: kube.delete(timers.v1, "deleted"), verb="patch", name="deleted")
    timers.before(lambda: timers.make("edited", minutes=5), verb="patch", name="edited")
    timers.before(replace, verb="patch", name="replaced")
    done = threading.Event()

    def keep_editing():
        number = 0
        while True:
            kube.patch(
                timers.v1,
                "busy",
                [
                    {"op": "test", "path": "/spec/minutes", "value": number + 2},
                    {"op": "replace", "path": "/spec/minutes", "value": number + 3},
                ],
            )
            if done.is_set():
                return number + 3
            number += 1

    with ThreadPoolExecutor() as pool:
        last = pool.submit(keep_editing)
        try:
            timers.migrate()
        finally:
            done.set()
    timers.assert_migrated()
    minutes = {obj["metadata"]["name"]: obj["spec"]["minutes"] for obj in kube.list(timers.v1)}
    assert minutes == {"a-newcomer": 7, "busy": last.result(), "edited": 5, "replaced": 7, "z": 2}


@pytest.mark.parametrize("offers_a_token", [True, False])
def test_an_expired_page_skips_nothing(timers, capsys, offers_a_token):
    timers.make(*"abcdefg")
    timers.add_v2()

    async def expire(request, _):
        # As the server words it: the same place, at whatever resourceVersion is the latest.
        place = json.loads(base64.urlsafe_b64decode(request.query["continue"] + "==")) | {"rv": -1}
        token = base64.urlsafe_b64encode(json.dumps(place).encode()).decode().rstrip("=")
        metadata = {"continue": token} if offers_a_token else {}
        return web.json_response(
            {"reason": "Expired", "message": "too old", "metadata": metadata}, status=410
        )

    fault = timers.proxy.intercept(expire, times=1, resource="timers", when=lambda r: r.query.get("continue"))
    timers.migrate()
    timers.assert_migrated()
    assert fault.hits == 1
    assert f"7 rewritten, {0 if offers_a_token else 3} already current" in capsys.readouterr().out


def test_after_an_interrupt_it_runs_again_without_a_project(timers, tmp_path):
    timers.make(*"abcdefg")
    timers.add_v2()
    kubeconfig = timers.cluster.write_kubeconfig("migrating", timers.config)
    command = [sys.executable, "-m", "kubewright", "migrate", timers.v1.resource, "--kubeconfig", kubeconfig]
    options = {
        "cwd": tmp_path,
        "env": ENV,
        "text": True,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }

    async def hold(*_):
        await asyncio.Event().wait()

    with (
        timers.proxy.intercept(hold, verb="patch", name="e") as held,
        subprocess.Popen(command, **options) as process,
    ):
        try:
            eventually(lambda: held.hits and "v2" in versions_in_etcd(timers.cluster, timers.v1), 60)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "run it again" in errors and "Traceback" not in errors
    assert versions_in_etcd(timers.cluster, timers.v1) == {"v1", "v2"}
    assert stored_versions(timers.cluster, timers.v1) == ["v1", "v2"]

    again = subprocess.run(command, timeout=120, **options)
    assert again.returncode == 0, again.stderr
    assert "Rewriting: 7 of 7 objects" in again.stderr and "storedVersions is now [v2]" in again.stdout
    timers.assert_migrated()


@pytest.mark.parametrize("code", [403, 404, 422, 500])
def test_a_refused_object_is_named_and_nothing_is_trimmed(timers, kube, capsys, code):
    timers.make(*"abcd")
    timers.add_v2()
    with timers.proxy.fail(code, verb="patch", name="b", when=lambda request: "dryRun" not in request.query):
        assert "1 object failed" in timers.refused()
    assert f"failed: Timer {kube.namespace}/b: injected {code}" in capsys.readouterr().err
    stored = in_etcd(timers.cluster, timers.v1)
    assert [name for name, obj in stored.items() if obj["apiVersion"] == timers.v1.api_version] == ["b"]


def test_an_object_that_cannot_be_converted_is_named(timers, kube, capsys):
    timers.make(*"abcd")
    timers.unconvertible = "b"
    timers.add_v2()
    assert "1 object failed" in timers.refused()
    assert f"failed: Timer {kube.namespace}/b: conversion webhook" in capsys.readouterr().err


def test_nothing_is_trimmed_while_the_conversion_webhook_is_down(timers, capsys):
    timers.make("a", "b")
    timers.webhook.stop()
    timers.add_v2()
    assert "2 objects failed" in timers.refused()
    assert "conversion webhook" in capsys.readouterr().err


def test_a_conversion_webhook_that_is_down_costs_no_object_its_owners(timers, kube, capsys):
    timers.make("a")
    timers.add_v2()
    stored_in_v2 = kube.patch(timers.v2, "a", {})
    timers.webhook.stop()
    assert "1 object failed" in timers.refused()
    assert "would drop its managedFields" in capsys.readouterr().err
    assert kube.get(timers.v2, "a") == stored_in_v2


def test_nothing_is_trimmed_if_the_storage_version_changes_and_changes_back(timers):
    timers.make("a", "b")
    timers.add_v2()

    def flip():
        timers.add_v2(v1={"storage": True}, v2={"storage": False})
        timers.make("a-late-one")
        timers.add_v2()

    timers.before(flip, verb="patch", subresource="status", resource="customresourcedefinitions")
    assert "the CRD has changed" in timers.refused()


def test_it_waits_for_a_server_that_still_stores_in_the_old_version(timers, monkeypatch):
    timers.make("a")
    discovery = timers.kube.request("GET", timers.v1.root)
    timers.add_v2()

    async def lag(_, forward):
        response = await forward()
        if json.loads(response.body).get("groupVersion") == timers.v2.api_version:
            return web.json_response(discovery)
        return response

    monkeypatch.setattr(migration, "PICK_UP_SECONDS", 1)
    with timers.proxy.intercept(lag, verb="get"):
        assert "does not store in v2" in timers.refused()
    assert not timers.proxy.writes


def test_a_write_that_a_lagging_server_swallowed_is_made_again(timers, kube):
    """To such a server the object is as it should be, so it answers 200 and stores nothing."""
    timers.make("a", "b")
    unowned = kube.patch(timers.v1, "b", {"metadata": {"managedFields": [{}]}})
    timers.add_v2()
    assert "managedFields" not in unowned["metadata"]
    as_it_is = kube.get(timers.v2, "b")

    async def swallow(*_):
        return web.json_response(as_it_is)

    timers.proxy.intercept(swallow, times=1, verb="patch", name="b")
    timers.migrate()
    timers.assert_migrated()


def test_values_without_a_place_stop_it_until_the_conversion_carries_them(timers, kube, capsys):
    timers.make("a", "b", colour="red")
    timers.make("c")
    timers.add_v2()
    kube.patch(timers.v2, "a", {"status": {"phase": "Set"}}, status=True)  # as a controller would
    assert "--allow-loss" in timers.refused()
    assert f"{kube.namespace}/a: v2 has no place for spec.colour of v1" in capsys.readouterr().err

    timers.converts_colour = True
    assert "1 object failed" in timers.refused(), "the status write has stored one without its colour"
    resource = f"timers.v1.{timers.v1.group}"
    done = timers.cluster.kubectl(
        "annotate", "-n", kube.namespace, resource, "a", "kubewright.io/conversion-"
    )
    assert done.returncode == 0, done.stderr
    timers.migrate()
    timers.install(v2={}, converts=False)
    for name in "ab":
        obj = kube.get(timers.v2, name)
        assert obj["spec"] == {"shade": "red"} and "annotations" not in obj["metadata"]
        assert obj["metadata"]["generation"] == 1


def test_a_loss_that_is_allowed_stays_in_the_annotation(timers, kube):
    timers.make("a", colour="red")
    timers.add_v2()
    timers.migrate(allow_loss=True)
    timers.assert_migrated()
    assert kube.get(timers.v1, "a")["spec"] == {"colour": "red"}


def test_without_a_conversion_it_prunes_nothing(timers):
    timers.make("a")
    timers.add_v2(converts=False)
    assert "spec.minutes of v1 has no place in v2" in timers.refused()
    assert in_etcd(timers.cluster, timers.v1)["a"]["spec"] == {"minutes": 2}


def test_the_storage_version_need_not_be_served(timers, kube):
    timers.make("a")
    timers.add_v2()
    kube.apply(timers.v2.new("b", spec={"seconds": 90}))
    timers.add_v2(v2={"served": False})
    timers.migrate()
    timers.assert_migrated()
    assert in_etcd(timers.cluster, timers.v1)["b"]["spec"] == {"seconds": 90}
    assert kube.get(timers.v1, "a")["spec"] == {"minutes": 2}


def test_terminating_and_invalid_objects_pass_the_projects_webhooks(timers, cluster, kube, start_manager):
    doomed = cluster.new_namespace()
    for client, name in ((kube, "terminating"), (doomed, "in-a-terminating-namespace")):
        client.create(timers.v1.new(name, spec={"minutes": 2}))
        client.patch(timers.v1, name, {"metadata": {"finalizers": ["example.com/hold"]}})
    timers.make("invalid", label="too long")
    kube.delete(timers.v1, "terminating")
    kube.delete("Namespace", doomed.namespace)
    schema = timers.crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["label"]["maxLength"] = 3
    timers.add_v2(v1={"served": False})

    class Strict(Webhook[timers.model]):
        async def default(self, timer, old, review):
            timer.spec.shade = "grey"

        async def validate(self, timer, old, review):
            raise Denied("no timer is good enough")

    start_manager(Strict)
    assert "good enough" in str(refusal(kube.patch, timers.v2, "invalid", {}))
    edit = {"spec": {"seconds": 60}}
    assert "good enough" in str(
        refusal(kube.patch, timers.v2, "invalid", edit, fieldManager="kubewright-migrate")
    )
    timers.migrate()
    timers.assert_migrated()
    stored = in_etcd(cluster, timers.v1)
    assert len(stored) == 3 and stored["invalid"]["spec"] == {"label": "too long"}


def test_a_value_of_the_wrong_type_is_left_for_its_owner_to_mend(timers, capsys):
    timers.make("a", label="tea")
    before = in_etcd(timers.cluster, timers.v1)
    schema = timers.crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["label"] = {"type": "integer"}
    timers.add_v2()
    assert "1 object failed" in timers.refused()
    assert "wrong type" in capsys.readouterr().err
    assert in_etcd(timers.cluster, timers.v1) == before


def test_owner_references_move_and_keep_their_managers(timers, kube):
    timers.make("a")
    uid = kube.get(timers.v1, "a")["metadata"]["uid"]
    reference = {"apiVersion": timers.v1.api_version, "kind": "Timer", "name": "a", "uid": uid}
    for write, name in ((kube.apply, "applied"), (kube.create, "created")):
        child = Kind("v1", "ConfigMap").new(name, data={"a": "b"})
        child["metadata"]["ownerReferences"] = [reference]
        write(child)
    before = {name: owners(kube.get("ConfigMap", name)) for name in ("applied", "created")}
    timers.add_v2()
    with timers.proxy.fail(403, verb="patch", name="created"):
        assert "1 object failed" in timers.refused()
    timers.migrate()
    for name, owned in before.items():
        child = kube.get("ConfigMap", name)
        assert child["metadata"]["ownerReferences"] == [reference | {"apiVersion": timers.v2.api_version}]
        assert owners(child) == owned


def test_a_second_run_lets_go_of_a_reference_that_the_first_still_managed(timers, kube):
    timers.make("a")
    child = CONFIG_MAP.new("child", data={"a": "b"})
    kube.apply(timers.owned(child, "a"))
    timers.add_v2()
    writes = itertools.count(1)
    with timers.proxy.fail(403, verb="patch", name="child", when=lambda _: next(writes) > 1):
        timers.refused()
    timers.migrate()
    kube.apply(timers.owned(child, "a", apiVersion=timers.v2.api_version))
    assert "ownerReferences" not in kube.apply(child)["metadata"]


def test_a_dependent_passes_the_projects_webhooks(timers, kube, start_manager):
    timers.make("a")
    kube.apply(timers.owned(timers.v1.new("child", spec={"minutes": 1}), "a"))
    timers.add_v2()

    class Grey(Webhook[timers.model]):
        async def default(self, timer, old, review):
            timer.spec.shade = "grey"

    start_manager(Grey)
    timers.migrate()
    child = kube.get(timers.v2, "child")
    assert child["metadata"]["ownerReferences"][0]["apiVersion"] == timers.v2.api_version
    assert child["spec"] == {"seconds": 60}


@pytest.mark.parametrize("timers", [True, False], indirect=True, ids=["namespaced", "cluster-scoped"])
def test_the_garbage_collector_is_handed_nothing(timers, kube, capsys):
    timers.make("a")
    changes = {"child": {}, "restored": {"uid": "of-an-earlier-a"}, "left": {"name": "gone", "uid": "gone"}}
    children = [timers.owned(CONFIG_MAP.new(name), "a", **change) for name, change in changes.items()]
    timers.add_v2(v1={"served": False})
    for child in children:
        kube.create(child)
    timers.migrate()
    references = {name: kube.get(CONFIG_MAP, name)["metadata"]["ownerReferences"][0] for name in changes}
    assert {name: each["apiVersion"][-2:] for name, each in references.items()} == {
        "child": "v2",
        "restored": "v1",
        "left": "v1",
    }
    assert f"ConfigMap {kube.namespace}/restored: its owner a has gone" in capsys.readouterr().err


def test_a_dependent_is_written_in_its_own_storage_version(timers, kube, install_crd):
    def version(name, storage, **fields):
        spec = {"type": "object", "properties": fields}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return {"name": name, "served": True, "storage": storage, "schema": schema}

    bell = Kind(f"{timers.v1.group}/v1beta1", "Bell")
    versions = [version("v1beta1", True, tone={"type": "string"}), version("v1", False)]
    names = {"kind": "Bell", "plural": "bells"}
    spec = {"group": bell.group, "names": names, "scope": "Namespaced", "versions": versions}
    install_crd(timers.crd | {"metadata": {"name": bell.resource}, "spec": spec})
    timers.make("a")
    kube.create(timers.owned(bell.new("child", spec={"tone": "low"}), "a"))
    timers.add_v2()
    timers.migrate()
    child = kube.get(bell, "child")
    assert child["metadata"]["ownerReferences"][0]["apiVersion"] == timers.v2.api_version
    assert child["spec"] == {"tone": "low"}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("memcachd", "did you mean memcacheds.memcached.openstack.org"),
        ("deployments.apps", "only custom resources"),
        ("memcached/cache", "the cluster has no kind"),
        ("", "the cluster has no kind"),
    ],
)
def test_a_wrong_kind_is_explained(cluster, kind, message):
    with pytest.raises(InputError, match=message):
        asyncio.run(migration.run_migration(cluster.config(), kind, allow_loss=False))
