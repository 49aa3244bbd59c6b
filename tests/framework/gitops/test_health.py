"""How an object reads to kstatus, in Helm, and to the generated Argo CD check, in Lua 5.1."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from kubewright import (
    Conditions,
    Controller,
    Failure,
    KebabModel,
    Model,
    Resource,
    Terminal,
    Waiting,
    kind_of,
    omitempty,
    set_condition,
)
from kubewright.codegen import argocd
from kubewright.codegen.crd import build_crds
from kubewright.codegen.kstatus import half_opted_in
from kubewright.local.binaries import fetch_packages
from kubewright.project.registry import Project, Registration
from kubewright.testing import condition, eventually, is_ready, run_pass
from kubewright.text import yamlio
from tests.framework.widgets import Mirror, Widget, says
from tests.support import OWN_A_NEW_KIND, ROOT

GROUP = "health.kubewright.io"
ERRORS = {"wait": Waiting, "fail": Failure, "terminal": Terminal}


class AppSpec(Model):
    main: str = omitempty("")
    backup: str = omitempty("")
    paused: bool = False


class AppStatus(Model):
    conditions: Conditions = omitempty(list)
    observed_generation: int = omitempty(0)


class App(Resource[AppSpec, AppStatus], api_version=f"{GROUP}/v1", kstatus=True):
    pass


class AppV2(Resource[AppSpec, AppStatus], api_version=f"{GROUP}/v2", kind="App", kstatus=True):
    pass


class Plain(Resource[AppSpec, AppStatus], api_version=f"{GROUP}/v2", kind="App"):
    pass


def end_as(mode):
    if mode:
        raise ERRORS[mode](f"told to {mode}")


class Main(Controller[App]):
    permissions = (OWN_A_NEW_KIND,)

    def is_paused(self, app):
        return app.spec.paused

    async def reconcile(self, app, ctx):
        end_as(app.spec.main)


class Backup(Controller[App]):
    name, ready_condition = "backup", "BackupReady"

    async def reconcile(self, app, ctx):
        end_as(app.spec.backup)


def project_with(*controllers, models=(App, AppV2)):
    registrations = [Registration(kind_of(model), model) for model in models]
    registrations[0].controllers = {cls.__name__: cls for cls in controllers}
    return Project("health", Path(), registrations)


def app(**spec):
    return kind_of(App).new("a", spec=spec)


def shown(obj):
    """Those of kstatus' conditions that the object has, with their messages."""
    found = [condition(obj, type) for type in ("Reconciling", "Stalled")]
    assert all(each["status"] == "True" for each in found if each)
    return {each["type"]: each["message"] for each in found if each}


def edited(kube, **spec):
    """The object once each controller has reported on an edit."""
    generation = kube.patch(App, "a", {"spec": spec})["metadata"]["generation"]

    def is_reported(obj):
        return {each["observedGeneration"] for each in obj["status"].get("conditions", ())} == {generation}

    return kube.wait(App, "a", is_reported)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("", {}),
        ("wait", {"Reconciling": "told to wait"}),
        ("fail", {"Reconciling": "told to fail"}),
        ("a bug", {"Reconciling": "KeyError: 'a bug'"}),
        ("terminal", {"Stalled": "told to terminal"}),
    ],
)
@pytest.mark.parametrize("before", ["", "wait", "terminal"])
async def test_a_pass_shows_how_it_ended_whatever_came_before(before, mode, expected):
    earlier = (await run_pass(Main, app(main=before))).obj
    earlier["spec"]["main"] = mode
    result = await run_pass(Main, earlier)
    obj = result.obj
    assert shown(obj) == expected
    assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
    assert (await run_pass(Main, result)).obj == result.obj


async def test_a_terminal_part_stalls_the_object_although_another_is_retried():
    class Parts(Controller[App]):
        async def reconcile(self, app, ctx):
            for mode in ("fail", "terminal"):
                async with ctx.part(mode):
                    end_as(mode)

    assert shown((await run_pass(Parts, app())).obj) == {"Stalled": "told to terminal"}


@pytest.mark.parametrize("style", ["silent", "undated", "raising"])
async def test_an_authors_own_report_keeps_the_conventions(style):
    class Own(Main):
        def report(self, app, report):
            assert style != "raising"
            if style == "undated":
                set_condition(app.status.conditions, "Ready", report.outcome.done, "Own")

    result = await run_pass(Own, app(main="wait"))
    assert list(shown(result.obj)) == ["Reconciling"]
    assert (await run_pass(Own, result)).obj == result.obj
    assert bool(shown((await run_pass(Own, app())).obj)) == (style == "raising")


async def test_a_kind_that_has_not_opted_in_gets_neither_condition():
    class Old(Main):
        kind = Plain

    result = await run_pass(Old, kind_of(Plain).new("a", spec={"main": "terminal"}))
    assert [each["type"] for each in result.obj["status"]["conditions"]] == ["Ready"]


def test_only_a_kind_whose_controller_replaces_the_default_status_has_one():
    class Helper(Main):
        ready_condition = None

    def defaults(project):
        (crd,) = build_crds(project, lambda path: {})
        schemas = [version["schema"]["openAPIV3Schema"] for version in crd["spec"]["versions"]]
        return [schema["properties"]["status"].get("default") for schema in schemas]

    assert defaults(project_with(Main)) == [{"observedGeneration": -1}] * 2
    for project in (project_with(), project_with(Helper), project_with(Main, models=(App, Plain))):
        assert defaults(project) == [None, None]


def test_sync_says_what_an_opt_in_lacks():
    class Bare(Resource[AppSpec], api_version=f"{GROUP}/v1", kstatus=True):
        pass

    assert list(half_opted_in(project_with(Main))) == []
    (note,) = half_opted_in(project_with(models=(App, Plain)))
    assert "test_health.py: Plain needs kstatus=True" in note
    (note,) = half_opted_in(project_with(models=(Bare,)))
    assert "observed_generation: int" in note

    class DashedStatus(KebabModel):
        conditions: Conditions = omitempty(list)
        observed_generation: int = omitempty(0)

    class Dashed(Resource[AppSpec, DashedStatus], api_version=f"{GROUP}/v1", kstatus=True):
        pass

    (note,) = half_opted_in(project_with(models=(Dashed,)))
    assert "the wire name observedGeneration" in note


@pytest.fixture
def install(cluster, install_crd):
    def install(*controllers):
        project = project_with(*controllers)
        install_crd(*build_crds(project, cluster.client_config()))
        return project

    return install


@pytest.mark.long
def test_two_controllers_agree_on_the_conditions(kube, install, start_manager):
    install(Main, Backup)
    with_one = start_manager(Main, Backup, controllers=("app",))
    kube.create(app())
    obj = kube.wait(App, "a", is_ready)
    assert shown(obj) == {"Reconciling": "BackupReady: its controller has not reported on the latest change"}
    with_one.stop()

    manager = start_manager(Main, Backup)
    for main, backup, expected in [
        ("", "", {}),
        ("", "wait", {"Reconciling": "BackupReady: told to wait"}),
        ("terminal", "wait", {"Stalled": "Ready: told to terminal"}),
        ("wait", "terminal", {"Stalled": "BackupReady: told to terminal"}),
        ("wait", "", {"Reconciling": "Ready: told to wait"}),
        ("", "", {}),
    ]:
        edited(kube, main=main, backup=backup)
        manager.assert_quiet()
        assert shown(kube.get(App, "a")) == expected
    assert list(shown(edited(kube, main="terminal", backup="terminal"))) == ["Stalled"]
    manager.assert_quiet()


@pytest.fixture
def helm(cluster, kube, tmp_path):
    """Installs or upgrades a chart that holds one object. Gives what `--wait` complains of."""
    program = fetch_packages("helm-4", ["kubernetes-helm=4"]) / "bin/helm"
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: app\nversion: 1.0.0\n")

    def run(obj, timeout):
        (chart / "templates/app.yaml").write_text(yamlio.dump(obj))
        flags = [
            f"--kubeconfig={cluster.kubeconfig}",
            "-n",
            kube.namespace,
            "--wait",
            f"--timeout={timeout}s",
        ]
        done = subprocess.run(
            [program, "upgrade", "--install", "app", chart, *flags],
            env={"HOME": str(tmp_path), "PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        assert bool(done.returncode) == ("Error" in done.stderr), done.stderr
        return done.stderr if done.returncode else ""

    return run


@pytest.mark.servers
def test_helm_waits_until_an_object_is_ready(kube, install, start_manager, helm):
    def gives_up_on(obj, status):
        """On a busy machine, Helm's time may be up before it or the manager has looked."""

        def attempt():
            complaint = helm(obj, 2)
            if not complaint:
                pytest.fail(f"Helm took this for ready: {kube.get(App, 'a')}")
            assert f"status: {status}" in complaint
            return True

        eventually(attempt, 60)

    install(Main)
    gives_up_on(app(), "InProgress")  # it is new, and no manager runs
    assert kube.get(AppV2, "a")["status"] == {"observedGeneration": -1}
    manager = start_manager(Main)
    assert helm(app(), 60) == ""
    assert is_ready(kube.get(App, "a"))
    for mode, status in [("wait", "InProgress"), ("fail", "InProgress"), ("terminal", "Failed")]:
        gives_up_on(app(main=mode), status)
        kube.wait(App, "a", says(f"told to {mode}"))
    assert helm(app(main=""), 60) == ""
    manager.stop()
    gives_up_on(app(main="", backup="unread"), "InProgress")  # Ready is True, but of the spec before


@pytest.mark.servers
def test_helm_does_not_wait_for_a_kind_without_a_controller(install, helm):
    install()
    assert helm(app(), 60) == ""


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{as_lua(key)}] = {as_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(as_lua, value)) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else json.dumps(value)


def argo_health(checks, obj):
    """The status and message of the object's check, run without the libraries that Argo CD withholds."""
    script = checks[f"resource.customizations.health.{kind_of(obj).group}_{obj['kind']}"]
    program = f"""
        local check = assert(loadstring({as_lua(script)}))
        setfenv(check, {{obj = {as_lua(obj)}, ipairs = ipairs, pairs = pairs, table = table}})
        debug.setmetatable("", nil)
        local health = check()
        io.write(health.status, "\\n", health.message or "")
    """
    lua = fetch_packages("lua", ["lua=5.1"]) / "bin/lua"
    done = subprocess.run([lua, "-"], input=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(done.stdout.split("\n", 1))


@pytest.mark.servers
def test_argos_check_follows_an_object_through_each_state(kube, install, start_manager):
    checks = argocd.health_checks(install(Main, Backup))
    unreported = ("Progressing", "Waiting for the controller to report")
    assert argo_health(checks, kube.create(app())) == unreported
    manager = start_manager(Main, Backup)

    def health_after(**spec):
        kube.patch(App, "a", {"spec": spec})
        manager.settle()
        return argo_health(checks, kube.get(App, "a"))

    assert health_after() == ("Healthy", "Reconciled")
    assert health_after(main="wait") == ("Progressing", "told to wait")
    assert health_after(main="", backup="terminal") == ("Degraded", "BackupReady: told to terminal")
    assert argo_health(checks, edited(kube, backup="fail")) == ("Progressing", "told to fail")
    assert health_after(backup="", paused=True) == unreported
    assert shown(kube.get(App, "a")) == {
        "Reconciling": "Ready: its controller has not reported on the latest change"
    }
    assert health_after(paused=False)[0] == "Healthy"

    # The CRD lets through what the model refuses.
    loosen = {"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec"}
    loosen["value"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    kube.patch("CustomResourceDefinition", kind_of(App).resource, [loosen])
    eventually(lambda: kube.patch(App, "a", {"spec": {"main": 1}}))
    state, message = argo_health(checks, kube.wait(App, "a", lambda obj: "Stalled" in shown(obj)))
    assert state == "Degraded" and "does not fit its model" in message

    kube.patch(App, "a", {"metadata": {"finalizers": ["example.com/hold"]}})
    kube.delete(App, "a")
    assert argo_health(checks, kube.get(App, "a")) == ("Progressing", "Being deleted")
    kube.patch(App, "a", {"metadata": {"finalizers": None}})


@pytest.mark.servers
def test_argos_check_reads_a_kind_that_has_not_opted_in(kube, start_manager):
    checks = argocd.health_checks(
        Project("w", Path(), [Registration(kind_of(Widget), Widget, {"w": Mirror})])
    )
    assert argo_health(checks, kube.create(kind_of(Widget).new("w", spec={})))[0] == "Progressing"
    start_manager(Mirror)
    assert argo_health(checks, kube.wait(Widget, "w"))[0] == "Healthy"
    assert argo_health(checks, kube.patch(Widget, "w", {"spec": {"size": -1}}))[0] == "Progressing"
    assert (
        argo_health(checks, kube.wait(Widget, "w", lambda obj: condition(obj)["status"] == "False"))[0]
        == "Degraded"
    )


@pytest.mark.servers
def test_argos_check_reads_a_shipped_kind(kube, start_manager, sample):
    checks = yamlio.read_objects(ROOT / "config/argocd/health_patch.yaml")[0]["data"]
    obj = kube.create(sample("Memcached"))
    name = obj["metadata"]["name"]
    assert argo_health(checks, obj)[0] == "Progressing"
    start_manager("memcached")
    obj = kube.wait("Memcached", name)
    assert argo_health(checks, obj) == ("Healthy", "Setup complete")
    kube.patch("Memcached", name, {"spec": {"tls": {"secretName": "absent"}}})
    obj = kube.wait("Memcached", name, lambda obj: condition(obj)["status"] == "False")
    assert argo_health(checks, obj) == ("Progressing", condition(obj)["message"])
    assert shown(obj) == {}


def test_each_shipped_kind_with_conditions_has_a_check_which_kustomize_adds(cluster, project, tmp_path):
    with_conditions = {
        f"resource.customizations.health.{crd['spec']['group']}_{crd['spec']['names']['kind']}"
        for crd in build_crds(project, lambda path: {})
        for version in crd["spec"]["versions"]
        if "conditions"
        in version["schema"]["openAPIV3Schema"]["properties"].get("status", {}).get("properties", ())
    }
    assert len(with_conditions) > 10
    metadata = {"name": "argocd-cm", "namespace": "argocd"}
    theirs = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"url": "kept"}}
    overlay = {"resources": ["cm.yaml"], "components": [os.path.relpath(ROOT / "config/argocd", tmp_path)]}
    (tmp_path / "cm.yaml").write_text(yamlio.dump(theirs))
    (tmp_path / "kustomization.yaml").write_text(yamlio.dump(overlay))
    done = cluster.kubectl("kustomize", tmp_path)
    assert done.returncode == 0, done.stderr
    (built,) = (document.value for document in yamlio.load_documents(done.stdout, "kustomize"))
    assert built["metadata"] == metadata
    assert built["data"].keys() == with_conditions | {"url"}
    assert argocd.files(project_with()) == {}
