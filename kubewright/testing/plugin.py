"""The pytest plugin. Each test process gets one control plane, on first use."""

import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from kubewright.admission.webhook import Webhook
from kubewright.cache.entry import MANAGED_LABEL
from kubewright.codegen.config import sample_files
from kubewright.controller.base import Controller, name_of
from kubewright.local.audit import AuditLog
from kubewright.local.cluster import LocalCluster
from kubewright.local.kube import Kube
from kubewright.local.node import SimulatedNode
from kubewright.manager.logs import configure_logging
from kubewright.manager.options import Options
from kubewright.metrics import publish_metrics
from kubewright.model.base import Json
from kubewright.model.objects import kind_of
from kubewright.project.loader import forget_modules, load_project
from kubewright.project.locate import locate_project
from kubewright.project.registry import Hook, Project, Registration
from kubewright.testing.harness import RunningManager
from kubewright.testing.isolation import LocalKubeconfig, is_in_project
from kubewright.testing.life_cycle import LifeCycle
from kubewright.testing.sweep import Sweep
from kubewright.text.yamlio import read_objects

Part = str | type[Controller[Any]] | type[Webhook[Any]]
_KUBECONFIG = pytest.StashKey[LocalKubeconfig]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sweep", choices=["sample", "all"], default="sample", help="how much the sweeps try")
    parser.addoption("--sweep-seed", type=int, default=1, help="chooses the sample of crash points")
    parser.addini("keep_kubeconfig", "leave KUBECONFIG as it is in a kubewright project", "bool", False)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any of the project's code is imported, hide the developer's own cluster from it."""
    if is_in_project(early_config.rootpath) and not early_config.getini("keep_kubeconfig"):
        stack = ExitStack()
        early_config.add_cleanup(stack.close)
        early_config.stash[_KUBECONFIG] = stack.enter_context(LocalKubeconfig.in_force())


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "controllers(*names): the controllers that `manager` and the sweeps run"
    )
    config.addinivalue_line("markers", "sweep: set on each test that uses `sweep` or `life_cycle`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if {"sweep", "life_cycle"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("sweep")


class _CapturedStderr:
    """Follows pytest's replacements of sys.stderr, and keeps out of its report between tests."""

    def __init__(self, capturing: bool) -> None:
        self._capturing = capturing

    def write(self, text: str) -> None:
        if not (self._capturing and sys.stderr is sys.__stderr__):
            sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()

    def isatty(self) -> bool:
        return False


@pytest.fixture(scope="session")
def project(pytestconfig: pytest.Config) -> Project:
    """The project whose PROJECT is in pytest's root folder."""
    publish_metrics()
    return load_project(locate_project(pytestconfig.rootpath))


@pytest.fixture(scope="session")
def extra_crds() -> list[Json]:
    """Override this to install other CRDs along with the project's."""
    return []


@pytest.fixture(scope="session")
def cluster(
    project: Project,
    extra_crds: list[Json],
    tmp_path_factory: pytest.TempPathFactory,
    pytestconfig: pytest.Config,
) -> Iterator[LocalCluster]:
    """A real control plane with the project's CRDs, its webhooks in force, and a simulated node."""
    configure_logging(
        Options(zap_encoder="console"), _CapturedStderr(pytestconfig.getoption("capture") != "no")
    )
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster, ExitStack() as stack:
        if kubeconfig := pytestconfig.stash.get(_KUBECONFIG, None):
            stack.enter_context(kubeconfig.leading_to(cluster.kubeconfig))
        cluster.install(project, extra_crds)
        only_webhooks = {"controllers": (), "enable_webhooks": True, "webhook_port": cluster.webhook_port}
        with RunningManager(cluster, lambda _: project, **only_webhooks):
            yield cluster


@pytest.fixture
def node(cluster: LocalCluster) -> SimulatedNode:
    return cluster.node


@pytest.fixture(scope="session")
def _audit_log(cluster: LocalCluster) -> AuditLog:
    return AuditLog(cluster.folder / "audit.log")


@pytest.fixture
def kube(
    cluster: LocalCluster, project: Project, extra_crds: list[Json], _audit_log: AuditLog
) -> Iterator[Kube]:
    """A client in a fresh namespace. Afterwards every object of the project's kinds is deleted."""
    yield cluster.new_namespace()
    kinds = {each.kind.resource: each.kind for each in project.registrations if each.model}
    for crd in extra_crds:
        name = f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"
        kinds[crd["metadata"]["name"]] = cluster.kube.kind(name)
    written = _audit_log.recently_written()
    touched = [kind for resource, kind in kinds.items() if resource in written]
    cluster.purge(obj for kind in touched for obj in cluster.kube.list_if_served(kind))


@pytest.fixture
def namespace(kube: Kube) -> str:
    return kube.namespace


@pytest.fixture
def sample(project: Project) -> Callable[[str], Json]:
    """Gives the first object of that kind in config/samples."""

    def find(kind: str) -> Json:
        for file in sample_files(project.root):
            for obj in read_objects(file):
                if kind in (obj["kind"], f"{obj['kind']}.{obj['apiVersion']}"):
                    return obj
        raise LookupError(f"config/samples has no {kind}")

    return find


def _loader(project: Project, parts: tuple[Part, ...]) -> Callable[[bool], Project]:
    def load(fresh: bool) -> Project:
        if not fresh:
            return project
        kept = {
            name: module for name, module in sys.modules.items() if name.partition(".")[0] == "controllers"
        }
        forget_modules("controllers")
        try:
            return load_project(project.root)
        finally:
            sys.modules.update(kept)  # what tests have imported stays the module that they can patch

    registrations = []
    for cls in (part for part in parts if isinstance(part, type)):
        each = Registration(kind_of(cls.kind))
        registrations.append(each)
        if issubclass(cls, Controller):
            each.controllers[name_of(cls)] = cls
        else:
            each.hooks += [Hook(cls, True), Hook(cls, False)]
    name = f"test-{secrets.token_hex(4)}" if any(each.hooks for each in registrations) else "test"
    return (
        (lambda _: Project(name, project.root, registrations, settings=project.settings))
        if registrations
        else load
    )


@pytest.fixture
def new_manager(
    cluster: LocalCluster, project: Project, kube: Kube, request: pytest.FixtureRequest
) -> Callable[..., RunningManager]:
    """Like `start_manager`, but the caller enters the manager in a `with` block."""

    def make(*parts: Part, **options: Any) -> RunningManager:
        marker = request.node.get_closest_marker("controllers")
        parts = parts or (marker.args if marker else ())
        options.setdefault("controllers", tuple(part for part in parts if isinstance(part, str)) or ("*",))
        options.setdefault(
            "enable_webhooks", any(isinstance(p, type) and issubclass(p, Webhook) for p in parts)
        )
        return RunningManager(cluster, _loader(project, parts), **options)

    return make


@pytest.fixture
def start_manager(
    cluster: LocalCluster, kube: Kube, new_manager: Callable[..., RunningManager]
) -> Iterator[Callable[..., RunningManager]]:
    """Starts a manager for the project's controllers by name, or for Controller and Webhook classes.

    Keyword arguments are the manager's flags, in snake_case.
    """

    def tidy(manager: RunningManager) -> None:
        managed = manager.objects(labels=f"{MANAGED_LABEL}={manager.project.name}")
        cluster.purge(obj for obj in managed if "namespace" not in obj["metadata"])

    def start(*parts: Part, **options: Any) -> RunningManager:
        manager = new_manager(*parts, **options)
        running.enter_context(manager)
        afterwards.callback(tidy, manager)
        if manager.options.enable_webhooks and any(isinstance(part, type) for part in parts):
            afterwards.callback(cluster.install_webhooks, Project(manager.project.name, Path(), []))
            cluster.install_webhooks(manager.project, manager.options.webhook_port, kube.namespace)
        return manager

    with ExitStack() as afterwards, ExitStack() as running:
        yield start


@pytest.fixture
def manager(start_manager: Callable[..., RunningManager]) -> RunningManager:
    """The project's controllers, or those that the test's `controllers` marker names."""
    return start_manager()


@pytest.fixture
def sweep(
    cluster: LocalCluster, new_manager: Callable[..., RunningManager], pytestconfig: pytest.Config
) -> Sweep:
    """`sweep(obj, edit={...})` runs the crash sweep. Do not use `manager` in the same test."""
    full, seed = pytestconfig.getoption("sweep") == "all", pytestconfig.getoption("sweep_seed")
    return Sweep(cluster, new_manager, full=full, seed=seed)


@pytest.fixture
def life_cycle(
    cluster: LocalCluster, new_manager: Callable[..., RunningManager], pytestconfig: pytest.Config
) -> LifeCycle:
    """`life_cycle(obj)` runs the life-cycle sweep. Do not use `manager` in the same test."""
    return LifeCycle(cluster, new_manager, full=pytestconfig.getoption("sweep") == "all")
