"""The finalizer by which a controller holds the objects that it reconciles."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from kubewright.controller.marks import annotations_of, note_key
from kubewright.controller.primary import Primary
from kubewright.model.base import Json
from kubewright.model.resource import Resource
from kubewright.model.selector import Selector

if TYPE_CHECKING:
    from kubewright.controller.base import Controller

SELECTOR_ANNOTATION = "kubewright.io/selector"
"""The label selector of the manager that will finalize the object, should it no longer match any."""
_HOLDER = "finalizer"
"""The note that says which project holds `kubewright.io/<controller>`."""


def possible_finalizers(controller: "type[Controller[Any]]", name: str, project: str) -> set[str]:
    """Each finalizer by which the controller may hold an object."""
    names = {controller.finalizer or default_finalizer(name), *controller.former_finalizers}
    names.update(default_finalizer(former) for former in controller.former_names)
    names.update(_with_project(each, project) for each in (name, *controller.former_names))
    return names


def default_finalizer(name: str) -> str:
    return f"kubewright.io/{name}"


def _with_project(controller: str, project: str) -> str:
    return f"{project}.kubewright.io/{controller}"


class Finalizer:
    """Adds and removes one controller's finalizer on one object, and never anybody else's.

    Two projects may have a controller of the same name, and so the same default finalizer. The first to
    need it notes on the object that it is the holder. The other then uses a name with its project in it.
    """

    def __init__(
        self, primary: Primary, controller: "Controller[Any]", project: str, selector: Selector
    ) -> None:
        """`selector` is the manager's `--label-selector`."""
        self._primary = primary
        self._controller = controller
        self._name = primary.names[0]
        self._project = project
        self._selector = selector

    @property
    def is_held(self) -> bool:
        return bool(self._ours())

    @property
    def is_unclaimed(self) -> bool:
        """Whether the object has our default finalizer with no note of its holder, as format 1 left it."""
        if self._controller.finalizer or default_finalizer(self._name) not in self._present():
            return False
        return self._holder(self._name) is None

    def abandoned(self, controllers: Collection[str]) -> list[str]:
        """The names of controllers that the project lacks, although it holds the object in their name."""
        names = [name.removeprefix(default_finalizer("")) for name in self._present()]
        unknown = [name for name in names if name not in controllers and name not in self._primary.names]
        return [name for name in unknown if self._holder(name) == self._project]

    async def claim_for_selector(self) -> bool:
        """Whether the object is this manager's to handle, where several split a kind by label.

        Of those managers, the last one whose selector matched the object finalizes it.
        """
        if not self._selector:
            return True
        labels = self._primary.raw["metadata"].get("labels", {})
        claimed_by = annotations_of(self._primary.raw).get(SELECTOR_ANNOTATION)
        if claimed_by == str(self._selector):
            return True
        if not self._selector.matches(labels):
            return False
        still_theirs = claimed_by and Selector.of(claimed_by).matches(labels)
        if (self.is_held or self.is_unclaimed) and not still_theirs:
            await self._primary.edit_metadata(
                lambda: {"annotations": {SELECTOR_ANNOTATION: str(self._selector)}}
            )
        return True

    async def add(self) -> None:
        """Call this before anything is made that the finalizer guards. It replaces one of a former name."""
        if self._primary.deleting:  # the server takes no new finalizer now
            return
        if self._ours() != [self._wanted()] or self.is_unclaimed:
            await self._primary.confirm_exists()
            await self._primary.edit_metadata(self._adding)

    async def claim(self) -> None:
        """Become the holder of an unclaimed finalizer, unless another project is quicker."""

        def claiming() -> Json:
            return {"annotations": {note_key(_HOLDER, self._name): self._holder(self._name) or self._project}}

        await self._primary.edit_metadata(claiming)

    async def remove(self) -> None:
        if self.is_held:
            await self._primary.edit_metadata(self._removing)

    def _adding(self) -> Json:
        wanted, was_held = self._wanted(), self.is_held or self.is_unclaimed
        replaced = set(self._ours()) - {wanted}
        finalizers = [name for name in self._present() if name not in replaced]
        if wanted not in finalizers:
            finalizers.append(wanted)
        annotations = self._dropping_notes()
        if wanted == default_finalizer(self._name):
            annotations[note_key(_HOLDER, self._name)] = self._project
        if self._selector and not was_held:
            annotations[SELECTOR_ANNOTATION] = str(self._selector)
        return _metadata(finalizers, annotations)

    def _removing(self) -> Json:
        ours = self._ours()
        others = [name for name in self._present() if name not in ours]
        # On an object that is going, the write touches the finalizers alone, which any webhook lets pass.
        return _metadata(others, {} if self._primary.deleting else self._dropping_notes())

    def _dropping_notes(self) -> Json:
        return {
            note_key(_HOLDER, name): None
            for name in self._primary.names
            if self._holder(name) == self._project
        }

    def _wanted(self) -> str:
        present, own = self._present(), _with_project(self._name, self._project)
        if self._controller.finalizer:
            return self._controller.finalizer
        is_taken = default_finalizer(self._name) in present and self._holder(self._name) not in (
            None,
            self._project,
        )
        return own if is_taken or own in present else default_finalizer(self._name)

    def _ours(self) -> list[str]:
        """Those of the object's finalizers that are known to be this controller's."""
        present = self._present()
        if not present:
            return []
        names = {self._controller.finalizer, *self._controller.former_finalizers}
        for name in self._primary.names:
            names.add(_with_project(name, self._project))
            holder = self._holder(name)
            if holder == self._project or (holder is None and self._is_ours_without_a_note(name)):
                names.add(default_finalizer(name))
        return [name for name in present if name in names]

    def _is_ours_without_a_note(self, name: str) -> bool:
        """A former name is ours by declaration. So is the present one, on a kind that the project models."""
        if name in self._controller.former_names:
            return True
        form = self._controller.kind
        return not self._controller.finalizer and isinstance(form, type) and issubclass(form, Resource)

    def _present(self) -> list[str]:
        return list(self._primary.raw["metadata"].get("finalizers", ()))

    def _holder(self, name: str) -> str | None:
        return annotations_of(self._primary.raw).get(note_key(_HOLDER, name))


def _metadata(finalizers: list[str], annotations: Json) -> Json:
    if annotations:
        return {"finalizers": finalizers, "annotations": annotations}
    return {"finalizers": finalizers}
