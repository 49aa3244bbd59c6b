"""The scenarios of the life-cycle sweep. Each starts from a settled object, and ends with its deletion."""

import contextlib
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

from kubewright.client.errors import ApiError, NotFound
from kubewright.controller.base import access_of
from kubewright.controller.marks import Keep, lifetime_of, owners_of
from kubewright.local.kube import condition
from kubewright.local.waiting import eventually
from kubewright.model.base import Json
from kubewright.model.merge import merge_patch
from kubewright.model.objects import key_of, uid_of
from kubewright.model.scalars import format_time, now
from kubewright.testing.backup import in_stages, is_backed_up, owner_uids, restore
from kubewright.testing.harness import working_informers
from kubewright.testing.inventory import Inventory, title_of
from kubewright.testing.life_run import LifeRun
from kubewright.testing.proxy import Request
from kubewright.testing.scenario import Site

_OTHER_WRITER = "somebody-else"
_FOREIGN = "example.com/foreign"
_FOREIGN_CONDITION = "SomebodyElse"


class LifeEvent:
    """Something that happens to a settled object, and the checks that it did no harm."""

    name: ClassVar[str]
    """What `skip` calls it."""

    def play(self, run: LifeRun) -> None:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"`{self.name}`"


@dataclass
class _Restore(LifeEvent):
    managed_fields: bool
    owners_first: bool
    manager_up: bool

    def __str__(self) -> str:
        fields = "with" if self.managed_fields else "without"
        first = "owners" if self.owners_first else "children"
        manager = "up" if self.manager_up else "down"
        return f"`{self.name}` ({fields} managedFields, {first} first, manager {manager})"

    def restore(self, run: LifeRun, backup: list[Json], target: Site) -> list[Json]:
        """A running manager gets to see each stage by itself, as it does when a restore is slow."""
        run.phase = "during the restore"
        if not self.manager_up:
            run.manager.kill()
        restored = []
        for stage in in_stages(backup, run.site.made, owners_first=self.owners_first):
            namespaces = {run.site.namespace: target.namespace}
            created = restore(target.kube, stage, namespaces=namespaces, managed_fields=self.managed_fields)
            restored += created
            target.made += created
            self._await_pods(run, stage, target)
            if self.manager_up:
                run.manager.settle(run.scenario.timeout)
        if not self.manager_up:
            run.manager.start()
        run.phase = "after the restore"
        return restored

    def _await_pods(self, run: LifeRun, stage: list[Json], target: Site) -> None:
        """A pod comes back with no status. What a controller makes of it must not depend on a race."""
        names = [key_of(obj)[1] for obj in stage if _is_running_pod(obj, run.site.namespace)]
        for name in names:
            target.kube.wait(
                "Pod", name, lambda pod: _is_running_pod(pod, target.namespace), run.scenario.timeout
            )


def _is_running_pod(obj: Json, namespace: str) -> bool:
    is_pod = obj["kind"] == "Pod" and key_of(obj)[0] == namespace
    return is_pod and obj.get("status", {}).get("phase") == "Running"


class RestoreInPlace(_Restore):
    """Everything is lost, with no finalizer run, and comes back from a backup. Outside systems stay."""

    name = "restore in place"

    def play(self, run: LifeRun) -> None:
        site = run.site
        self._lose_everything(run)
        if self.manager_up:
            run.manager.start()
        restored = self.restore(run, run.before.objects, site)
        owner = site.find(run.obj)
        assert owner, f"the restored {title_of(run.obj)} was deleted"
        comparison = run.compare(run.before, run.recover(site, owner))
        run.require(
            comparison.deleted(restored)
            + comparison.empty_claims(restored)
            + comparison.redrawn()
            + comparison.not_taken_up(run.obj, owner)
            + comparison.changed_outside()
        )
        run.finish(site, owner)

    def _lose_everything(self, run: LifeRun) -> None:
        run.manager.kill()
        site = run.site

        def is_empty() -> bool:
            remaining = [obj for obj in site.everything() if is_backed_up(obj)]
            remaining += [obj for obj in map(site.find, run.before.objects) if obj and obj not in remaining]
            run.manager.cluster.purge(remaining)
            return not remaining and not site.kube.list("Pod")

        eventually(is_empty, run.scenario.timeout, "the original is gone")


class RestoreElsewhere(_Restore):
    """The namespace is copied while the original lives. Of a cluster-scoped owner, only children are."""

    name = "restore elsewhere"

    def play(self, run: LifeRun) -> None:
        backup = [obj for obj in run.before.objects if key_of(obj)[0] == run.site.namespace]
        copy = run.site_for_a_copy()
        restored = self.restore(run, backup, copy)
        owner = None
        if key_of(run.obj)[0] == run.site.namespace:
            owner = copy.kube.get(copy.kube.kind(run.obj), key_of(run.obj)[1])
        copied = run.recover(copy, owner)
        comparison = run.compare(Inventory(run.site.namespace, backup, None), copied)
        faults = comparison.deleted(restored) + comparison.empty_claims(restored) + comparison.redrawn()
        if owner:
            faults += comparison.not_taken_up(run.obj, owner)
        run.require(faults)

        run.phase = "in the original, after the restore"
        run.require_whole(run.before, run.settle(run.site, run.obj))
        run.phase = "on the deletion of the original"
        run.delete(run.site, run.obj)
        run.phase = "in the copy, after the deletion of the original"
        run.require_whole(copied, run.settle(copy, owner))
        if owner:
            run.finish(copy, owner)


class Orphan(LifeEvent):
    """`kubectl delete --cascade=orphan`, and then the same manifest again."""

    name = "orphan"

    def play(self, run: LifeRun) -> None:
        site = run.site
        others = [obj for obj in run.before.objects if uid_of(obj) != uid_of(run.obj)]
        run.phase = "after the deletion"
        run.delete(site, run.obj, "Orphan")
        comparison = run.compare(run.before, run.inventory(site))
        run.require(comparison.deleted(others) + comparison.redrawn())

        run.phase = "after the re-creation"
        owner = site.create(run.manifest)
        comparison = run.compare(run.before, run.recover(site, owner))
        run.require(
            comparison.deleted(others)
            + comparison.redrawn()
            + comparison.not_taken_up(run.obj, owner)
            + comparison.changed_outside()
        )
        run.finish(site, owner)


class DeleteNamespace(LifeEvent):
    """Kubernetes empties a deleted namespace after five seconds, in any order.

    We do it at once, and in the worst order: the object goes after all that it may need.
    """

    name = "delete namespace"

    def play(self, run: LifeRun) -> None:
        site = run.site
        run.phase = "during the deletion"
        site.kube.delete("Namespace", site.namespace)
        eventually(lambda: self._refuses_new_objects(site), what="the namespace is terminating")
        inside = [obj for obj in run.before.objects if key_of(obj)[0] == site.namespace]
        inside.sort(key=lambda obj: uid_of(obj) == uid_of(run.obj))

        def is_empty() -> bool:
            remaining = [obj for obj in run.inventory(site).objects if key_of(obj)[0] == site.namespace]
            self._delete(site, remaining)
            run.require_gone(site, [run.obj] if key_of(run.obj)[0] == site.namespace else [])
            run.require_gone(site, remaining)
            return True

        self._delete(site, inside)
        eventually(is_empty, run.scenario.timeout, "the namespace's deletion ends")
        if key_of(run.obj)[0] != site.namespace:
            run.finish(site, run.obj)
        run.manager.settle(run.scenario.timeout)
        leaked = [obj for obj in run.before.objects if self._goes_with(obj, run.obj)]
        eventually(lambda: self._are_gone(run, leaked), run.scenario.timeout, "its children elsewhere go")

    def _refuses_new_objects(self, site: Site) -> bool:
        try:
            site.kube.create(
                {"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "x"}}, dryRun="All"
            )
        except ApiError as error:
            return error.caused_by("NamespaceTerminating")
        return False

    def _delete(self, site: Site, objects: list[Json]) -> None:
        for obj in objects:
            if "deletionTimestamp" not in obj["metadata"]:
                with contextlib.suppress(ApiError):  # gone already, or refused by a webhook for now
                    site.delete(obj)

    def _goes_with(self, child: Json, owner: Json) -> bool:
        return owner_uids(child) == {uid_of(owner)} and lifetime_of(child) is not Keep.FOREVER

    def _are_gone(self, run: LifeRun, objects: list[Json]) -> bool:
        run.require_gone(run.site, objects)
        return True


@dataclass
class UnservedKind(LifeEvent):
    """The manager gets 404 for a kind, as when its CRD is removed or not served, and then has it back.

    The proxy does this. A real CRD's absence would stall the garbage collector for every other test.
    """

    name = "unserved kind"
    one_by_one: bool
    """If not, the owned kinds go together. Kinds that are read always go one by one."""

    def play(self, run: LifeRun) -> None:
        for resources in self._outages(run):
            self._take_away(run, resources)
        run.require_whole(run.before, run.recover(run.site, run.obj))
        run.finish(run.site, run.obj)

    def _outages(self, run: LifeRun) -> list[set[str]]:
        manager = run.manager
        used = {request.resource for request in manager.proxy.requests}
        used.discard(run.site.kube.kind(run.obj).plural)
        read: set[str] = set()
        owned: set[str] = set()
        for name in manager.options.selected(manager.project):
            access = access_of(manager.project.controllers[name])
            read |= used & {kind.plural for kind in (*access.read, *access.edited)}
            owned |= used & {kind.plural for kind in access.owned}
        if self.one_by_one:
            return [{resource} for resource in sorted(read | owned)]
        outages = [{resource} for resource in sorted(read)]
        if owned - read:
            outages.append(owned - read)
        return outages

    def _take_away(self, run: LifeRun, resources: set[str]) -> None:
        proxy, timeout = run.manager.proxy, run.scenario.timeout

        def is_affected(request: Request) -> bool:
            return request.resource in resources

        def are_missed() -> bool:
            proxy.drop_watches(when=is_affected)
            return all(informer.problem for informer in informers)

        run.phase = f"while {', '.join(sorted(resources))} answered 404"
        informers = [each for each in working_informers(run.manager) if each.kind.plural in resources]
        with proxy.fail(404, when=is_affected):
            eventually(are_missed, timeout, "the manager notices")
            run.cause_a_pass()
            run.require(run.compare(run.before, run.inventory(run.site)).deleted(run.before.objects))
        run.phase = f"after {', '.join(sorted(resources))} came back"
        eventually(lambda: not any(each.problem for each in informers), timeout, "the manager watches again")
        run.require_whole(run.before, run.settle(run.site, run.obj))


class ForeignFields(LifeEvent):
    """Another writer adds to the object and its children. What it wrote outlasts a pass and an edit."""

    name = "foreign fields"

    def play(self, run: LifeRun) -> None:
        site = run.site
        run.phase = "after a pass"
        touched = set()
        for obj in run.before.objects:
            if uid_of(obj) == uid_of(run.obj) or owners_of(obj):
                touched.add(uid_of(obj))
                patch = reduce(merge_patch, self._additions(obj).values())
                site.patch(obj, patch, fieldManager=_OTHER_WRITER)
        added = self._add_condition(run)
        run.cause_a_pass()
        after = run.recover(site, run.obj)
        run.require(self._missing(run, after, touched, added))
        run.require_whole(replace(run.before, outside=after.outside), after)  # labels may be mirrored there

        if run.scenario.edit:
            run.phase = "after the edit"
            site.patch(run.obj, run.scenario.edit)
            run.require(self._missing(run, run.settle(site, run.obj), touched, added))
        run.finish(site, run.obj)

    def _additions(self, obj: Json) -> dict[str, Json]:
        """Merge patches, by what they add."""
        additions: dict[str, Json] = {
            f"label `{_FOREIGN}`": {"metadata": {"labels": {_FOREIGN: "kept"}}},
            f"annotation `{_FOREIGN}`": {"metadata": {"annotations": {_FOREIGN: "kept"}}},
        }
        if obj["apiVersion"] == "v1" and obj["kind"] in ("ConfigMap", "Secret") and not obj.get("immutable"):
            additions["key `foreign`"] = {"data": {"foreign": ""}}  # empty, so that it means nothing
        return additions

    def _add_condition(self, run: LifeRun) -> Json:
        """Returns what the server has stored of it: nothing, if the kind has no room for it."""
        obj = run.site.find(run.obj) or {}
        if not isinstance(obj.get("status", {}).get("conditions"), list):
            return {}
        added = {
            "type": _FOREIGN_CONDITION,
            "status": "True",
            "reason": "Added",
            "message": "another writer set this",
            "lastTransitionTime": format_time(now()),
            "observedGeneration": obj["metadata"].get("generation", 1),
        }
        patch = [{"op": "add", "path": "/status/conditions/-", "value": added}]
        try:
            stored = run.site.patch(obj, patch, status=True, fieldManager=_OTHER_WRITER)
        except NotFound:  # the status is no subresource
            stored = run.site.patch(obj, patch, fieldManager=_OTHER_WRITER)
        except ApiError as error:
            if error.code != 422:
                raise
            return {}
        return condition(stored, _FOREIGN_CONDITION)

    def _missing(self, run: LifeRun, after: Inventory, touched: set[str], added: Json) -> list[str]:
        """An edit may remove or replace a child, so only those that are still there count."""
        faults = []
        for obj in after.objects:
            if uid_of(obj) not in touched:
                continue
            lost = [what for what, patch in self._additions(obj).items() if merge_patch(obj, patch) != obj]
            if uid_of(obj) == uid_of(run.obj) and added and condition(obj, _FOREIGN_CONDITION) != added:
                lost.append(f"condition `{_FOREIGN_CONDITION}`")
            faults += [f"{title_of(obj)} has lost another writer's {what}" for what in lost]
        return faults
