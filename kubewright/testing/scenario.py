"""What the sweeps share: the object under test, and the place where one run happens."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kubewright.cache.entry import MANAGED_LABEL
from kubewright.controller.marks import owners_of
from kubewright.local.kube import Kube
from kubewright.model.base import Json
from kubewright.model.objects import key_of, kind_of, uid_of
from kubewright.testing.backup import is_claim_of
from kubewright.testing.harness import RunningManager


@dataclass(frozen=True)
class Scenario:
    """What the author has passed to a sweep."""

    obj: Json | Callable[[str], Json]
    edit: Json | None
    given: Sequence[Json] | Callable[[str], Sequence[Json]]
    settled: Callable[[Json], Any]
    outside: Callable[[str], Any] | None
    timeout: float


class Site:
    """One run's namespace, and whatever belongs to the run outside it."""

    def __init__(self, manager: RunningManager, kube: Kube) -> None:
        self.manager = manager
        self.kube = kube
        self.namespace = kube.namespace
        self.made: list[Json] = []
        """What the test created itself, in order."""
        self.copies: list[str] = []
        """Namespaces that this one was restored into. What is there bears its marks, but is not its own."""

    def prepare(self, scenario: Scenario) -> Json:
        """Make the `given` objects, and return the manifest of the object under test."""
        given = scenario.given(self.namespace) if callable(scenario.given) else scenario.given
        obj = scenario.obj(self.namespace) if callable(scenario.obj) else scenario.obj
        for each in given:
            self.create(each)
        self.manager.settle(scenario.timeout)
        return obj

    def create(self, obj: Json) -> Json:
        self.made.append(self.kube.create(obj))
        return self.made[-1]

    def find(self, obj: Json) -> Json | None:
        """What has that object's kind, namespace and name now."""
        namespace, name = key_of(obj)
        return self.kube.within(namespace).find(self.kube.kind(obj), name)

    def patch(self, obj: Json, patch: Json | list[Json], **options: Any) -> Json:
        namespace, name = key_of(obj)
        return self.kube.within(namespace).patch(self.kube.kind(obj), name, patch, **options)

    def delete(self, obj: Json, **options: Any) -> None:
        namespace, name = key_of(obj)
        self.kube.within(namespace).delete(self.kube.kind(obj), name, **options)

    def objects(self) -> list[Json]:
        """The run's objects of the kinds that its controllers write."""
        scoped = [self.find(obj) for obj in self.made if not key_of(obj)[0]]
        return _distinct([*self.manager.objects(self.namespace), *self._children_elsewhere(), *scoped])

    def everything(self) -> list[Json]:
        """The same, with the `given` objects of other kinds and the claims of StatefulSets."""
        found = self.objects()
        listed = {(obj["kind"], key_of(obj)) for obj in found}
        given = [self.find(obj) for obj in self.made if (obj["kind"], key_of(obj)) not in listed]
        claims = self.kube.list("PersistentVolumeClaim")
        for obj in found:
            namespace = key_of(obj)[0]
            if obj["kind"] == "StatefulSet" and namespace != self.namespace:
                there = self.kube.within(namespace).list("PersistentVolumeClaim")
                claims += [claim for claim in there if is_claim_of(claim, obj)]
        return _distinct([*found, *given, *claims])

    def _children_elsewhere(self) -> list[Json]:
        """Children, and their children in turn, that are cluster-scoped or in another namespace."""
        managed = self.manager.objects(labels=f"{MANAGED_LABEL}={self.manager.project.name}")
        others = [obj for obj in managed if key_of(obj)[0] not in (self.namespace, *self.copies)]
        mine = {uid_of(obj) for obj in self.made}

        def is_mine(obj: Json) -> bool:
            return any(owner.namespace == self.namespace or owner.uid in mine for owner in owners_of(obj))

        while True:
            children = [obj for obj in others if is_mine(obj)]
            uids = {uid_of(obj) for obj in children}
            if uids <= mine:
                return children
            mine |= uids

    def is_collected(self) -> bool:
        """Whether the garbage collector has finished with what depended on a deleted object."""
        objects, kinds = self.objects(), {kind.name for kind in self.manager.kinds()}
        present = {uid_of(obj) for obj in objects}
        references = [ref for obj in objects for ref in obj["metadata"].get("ownerReferences", ())]
        orphaned = any(ref["kind"] in kinds and ref["uid"] not in present for ref in references)
        return not orphaned and not any("deletionTimestamp" in obj["metadata"] for obj in objects)

    def clean_up(self) -> None:
        """Stop the manager, and remove what a later run's manager or objects would meet."""
        self.manager.kill()
        ours = {each.kind for each in self.manager.project.registrations if each.model}
        made = {(obj["kind"], key_of(obj)) for obj in self.made}
        left = []
        for obj in self.everything():
            if kind_of(obj) in ours or key_of(obj)[0] != self.namespace or (obj["kind"], key_of(obj)) in made:
                left.append(obj)
        self.manager.cluster.purge(left)


def _distinct(objects: Iterable[Json | None]) -> list[Json]:
    return list({uid_of(obj): obj for obj in objects if obj}.values())
