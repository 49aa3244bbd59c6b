"""What a controller or webhook has declared that it touches, and the rights that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubewright.model.kinds import Kind
from kubewright.model.objects import KindLike, kind_of

_READ = ("get", "list", "watch")


class Undeclared(Exception):
    """Code touched a kind that its class does not declare."""


@dataclass(frozen=True)
class Permission:
    """A right that the declarations do not imply, such as one that a child Role hands on."""

    group: str
    resources: Sequence[str]
    verbs: Sequence[str]
    names: Sequence[str] = ()


class Access:
    def __init__(
        self,
        holder: str,
        primary: KindLike,
        *,
        reads: Sequence[KindLike] = (),
        edits: Sequence[KindLike] = (),
        owns: Sequence[KindLike] = (),
    ) -> None:
        self._holder = holder
        self.primary = kind_of(primary)
        self.forms = (primary, *reads, *edits, *owns)
        # Each kind maps to itself as declared, which is where its plural and scope are known.
        self.owned = {kind: kind for kind in map(kind_of, owns)}
        self.edited = {kind: kind for kind in map(kind_of, edits)}
        self.read = {kind: kind for kind in map(kind_of, reads)}
        self._editable = {self.primary: self.primary} | self.edited | self.owned
        self._readable = self.read | self._editable

    def for_reading(self, form: KindLike) -> Kind:
        return self._find(self._readable, form, "reads")

    def for_editing(self, form: KindLike) -> Kind:
        return self._find(self._editable, form, "edits")

    def for_owning(self, form: KindLike) -> Kind:
        return self._find(self.owned, form, "owns")

    def _find(self, declared: dict[Kind, Kind], form: KindLike, attribute: str) -> Kind:
        kind = kind_of(form)
        if kind in declared:
            return declared[kind]
        name = form.__name__ if isinstance(form, type) else f'Kind("{kind.api_version}", "{kind.name}")'
        raise Undeclared(f"{kind.name} is not declared: add `{attribute} = ({name},)` to {self._holder}")

    def permissions(self) -> Iterator[Permission]:
        for kinds, verbs in (
            (self._readable, _READ),
            (self.edited, ("patch",)),
            (self.owned, ("create", "patch", "delete")),
        ):
            for kind in kinds:
                yield Permission(kind.group, [kind.plural], verbs)
