"""One overlay, with the cache and the controllers that work on it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog

from kubewright.cache.cache import Cache
from kubewright.cache.entry import can_be_held
from kubewright.codegen.webhooks import webhook_configurations
from kubewright.controller.declarations import supports_dry_run
from kubewright.manager.options import Options
from kubewright.model.base import Json
from kubewright.model.objects import uid_of
from kubewright.plan.client import DryRunClient
from kubewright.plan.collector import Collector
from kubewright.plan.ledger import Ref, Touched
from kubewright.plan.overlay import Overlay
from kubewright.plan.passes import Passes
from kubewright.plan.versions import Versions, resource_of
from kubewright.plan.webhooks import OwnWebhooks, hooks_to_run
from kubewright.project.registry import Project

log = structlog.get_logger()


@dataclass(frozen=True)
class Setup:
    """What all of one plan's worlds have in common."""

    project: Project
    options: Options
    client: DryRunClient
    namespaces: Sequence[str]
    """Those that the plan is about; none for all. Cluster-scoped objects always count."""
    user: Json
    on_pass: Callable[[int], None]
    """Told after each pass how many more are due."""

    def covers(self, namespace: str) -> bool:
        return not (namespace and self.namespaces) or namespace in self.namespaces


class World:
    """A manager in small: the real cache and passes, with an `Overlay` for their API server."""

    def __init__(self, setup: Setup, tasks: asyncio.TaskGroup) -> None:
        project, options = setup.project, setup.options
        selected = options.selected(project)
        self._setup = setup
        self._pending = 0
        self._included: set[Ref] = set()
        self.overlay = Overlay(setup.client, Versions(project), setup.namespaces, _webhook_names(project))
        self.ledger = self.overlay.ledger
        whole = project.kinds_held_whole(selected, by_label=bool(options.label_selector))
        self.cache = Cache(self.overlay, tasks, project.name, whole=whole, namespaces=options.namespaces)
        if options.enable_webhooks:
            self.overlay.webhooks = OwnWebhooks(project, self.cache, self.overlay.versions, setup.user)
        self.ledger.on_change.append(self._tell_the_cache)
        self.collector = Collector(setup.client, self.overlay, is_cluster_wide=not setup.namespaces)
        known = project.controllers
        self.controllers = [
            Passes(name, known[name], self.cache, self.ledger, options.label_selector, known)
            for name in selected
            if supports_dry_run(known[name])
        ]
        self.skipped = [name for name in selected if not supports_dry_run(known[name])]

    @classmethod
    @asynccontextmanager
    async def opened(cls, setup: Setup) -> AsyncIterator["World"]:
        try:
            async with asyncio.TaskGroup() as tasks:
                world = cls(setup, tasks)
                try:
                    for informer in world.cache.running():
                        await informer.attempted.wait()
                    yield world
                finally:
                    await world._close()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _close(self) -> None:
        self.cache.stop()
        for controller in self.controllers:
            try:
                await controller.close()
            except Exception:
                log.exception("close failed", controller=controller.name)

    def _tell_the_cache(self, touched: Touched, previous: Json | None) -> None:
        """As a watch would, in each version of the kind that is being read."""
        resource = resource_of(touched.kind)
        for kind in {each.kind for each in self.cache.running() if resource_of(each.kind) == resource}:
            if touched.planned and can_be_held(touched.planned):
                self.cache.saw(kind, self.overlay.versions.copy_as(kind, touched.planned))
            elif previous and "uid" in previous["metadata"]:
                self.cache.saw_deleted(kind, touched.key, uid_of(previous))

    def include(self, ref: Ref) -> None:
        """Have each controller of the object's kind give it a pass, unless it has had one."""
        self._included.add(ref)
        for controller in self.controllers:
            if resource_of(controller.kind) == resource_of(ref.kind) and ref.key not in controller.counts:
                controller.due[ref.key] = None

    def include_all(self) -> None:
        for controller in self.controllers:
            for key in controller.objects():
                if self._setup.covers(key[0]):
                    self.include(Ref(controller.kind, key))

    def is_included(self, ref: Ref) -> bool:
        """False for an object that had a pass only because a change woke it."""
        return ref in self._included

    async def deliver_changes(self) -> None:
        """Let the authors' watch handlers run."""
        while any(controller.has_handlers_due for controller in self.controllers):
            await asyncio.sleep(0)

    async def run_round(self) -> None:
        """One controller after another, so that a plan comes out the same each time."""
        for controller in self.controllers:
            self._pending = len(controller.due)
            await controller.run_due(self._count_pass)
            await self.deliver_changes()

    async def run_until_quiet(self) -> None:
        while True:
            await self.collector.run()
            await self.deliver_changes()
            if not any(controller.due for controller in self.controllers):
                return
            await self.run_round()

    def _count_pass(self) -> None:
        self._pending -= 1
        self._setup.on_pass(self._pending + sum(len(controller.due) for controller in self.controllers))


def _webhook_names(project: Project) -> set[str]:
    """Of those webhooks that a plan runs itself."""
    paths = {hook.path for hook in hooks_to_run(project)}
    configurations = webhook_configurations(project, lambda path: {"path": path}, "")
    hooks = [hook for configuration in configurations for hook in configuration["webhooks"]]
    return {hook["name"] for hook in hooks if hook["clientConfig"]["path"] in paths}
