"""The steps and checks that the life-cycle sweep's scenarios are made of."""

import secrets
from collections.abc import Collection

from kubewright.local.kube import Kube
from kubewright.local.waiting import eventually
from kubewright.model.base import Json
from kubewright.model.objects import uid_of
from kubewright.testing.backup import is_backed_up
from kubewright.testing.harness import RunningManager
from kubewright.testing.inventory import Comparison, Inventory, title_of
from kubewright.testing.scenario import Scenario, Site


class LifeRun:
    """One scenario's object, from its creation to its deletion. Each check raises AssertionError."""

    manifest: Json
    """The object as the author gave it."""
    obj: Json
    """The object as it was first created."""
    before: Inventory
    """What there was once it had settled."""

    def __init__(
        self, scenario: Scenario, derived: Collection[str], manager: RunningManager, kube: Kube
    ) -> None:
        self.scenario = scenario
        self.manager = manager
        self.site = Site(manager, kube)
        self.phase = "while setting up"
        """Where the run is, for a failure's message."""
        self._derived = derived
        self._sites = [self.site]

    def set_up(self) -> None:
        self.manifest = self.site.prepare(self.scenario)
        self.obj = self.site.create(self.manifest)
        self.before = self.settle(self.site, self.obj)
        reconciled = self.site.kube.kind(self.obj) in self.manager.kinds()
        assert reconciled, f"no running controller handles {title_of(self.obj)}, so there is nothing to sweep"

    def site_for_a_copy(self) -> Site:
        copy = Site(self.manager, self.manager.cluster.new_namespace())
        self.site.copies.append(copy.namespace)
        self._sites.append(copy)
        return copy

    def clean_up(self) -> None:
        for site in self._sites:
            site.clean_up()

    def inventory(self, site: Site) -> Inventory:
        objects = [obj for obj in site.everything() if is_backed_up(obj)]
        outside = self.scenario.outside(site.namespace) if self.scenario.outside else None
        return Inventory(site.namespace, objects, outside)

    def settle(self, site: Site, obj: Json | None) -> Inventory:
        """Wait until the object, if any, is settled, and the manager has nothing to do."""

        def is_settled() -> bool:
            if obj is None:
                return True
            found = site.find(obj)
            assert found, "it does not exist"
            return bool(self.scenario.settled(found))

        def at_rest() -> bool:
            if not is_settled():
                return False
            self.manager.settle(self.scenario.timeout)
            return is_settled()  # what it showed at first may have been from before the event

        what = f"{title_of(obj)} settles" if obj else "the manager goes quiet"
        eventually(at_rest, self.scenario.timeout, what)
        return self.inventory(site)

    def recover(self, site: Site, obj: Json | None) -> Inventory:
        """The same, and a restarted manager must find nothing to do either."""
        self.settle(site, obj)
        self.manager.assert_quiet()
        return self.settle(site, obj)

    def cause_a_pass(self) -> None:
        self.site.patch(self.obj, {"metadata": {"annotations": {"example.com/poke": secrets.token_hex(4)}}})
        self.manager.settle(self.scenario.timeout)

    def compare(self, before: Inventory, after: Inventory) -> Comparison:
        return Comparison(before, after, self._derived)

    def require(self, faults: list[str]) -> None:
        if faults:
            raise AssertionError("\n  ".join(["something was lost or redrawn:", *faults[:12]]))

    def require_whole(self, before: Inventory, after: Inventory) -> None:
        """Fail unless each object, each Secret's values and the outside system are as they were."""
        comparison = self.compare(before, after)
        self.require(comparison.deleted(before.objects) + comparison.redrawn() + comparison.changed_outside())

    def delete(self, site: Site, obj: Json, propagation: str = "Background") -> None:
        """Delete the object, and wait for its deletion and that of its dependents to end."""
        site.delete(obj, propagationPolicy=propagation)

        def ended() -> bool:
            self.require_gone(site, [obj])
            self.require_gone(
                site, [each for each in site.objects() if "deletionTimestamp" in each["metadata"]]
            )
            return site.is_collected()

        eventually(ended, self.scenario.timeout, f"the deletion of {title_of(obj)} ends")
        self.manager.settle(self.scenario.timeout)

    def require_gone(self, site: Site, objects: list[Json]) -> None:
        for obj in objects:
            found = site.find(obj)
            if found and uid_of(found) == uid_of(obj):
                finalizers = found["metadata"].get("finalizers", [])
                raise AssertionError(f"{title_of(obj)} is still there, with the finalizers {finalizers}")

    def finish(self, site: Site, obj: Json) -> None:
        self.phase = "on the final deletion"
        self.delete(site, obj)
