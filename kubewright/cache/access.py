"""What a controller or webhook has declared that it touches, and the rights that follow from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kubewright.model.errors import InputError, KubewrightError
from kubewright.model.kinds import Kind
from kubewright.model.objects import KindLike, kind_of

_READ = ("get", "list", "watch")
_SUBRESOURCE_VERBS = {
    # A WebSocket opens with a GET, which newer servers also authorise as a creation.
    "exec": ("get", "create"),
    "portforward": ("get", "create"),
    "log": ("get",),
    "eviction": ("create",),
    "scale": ("get", "patch"),
}
"""Any other subresource is for `ctx.patch`."""
_OF_PODS = ("exec", "portforward", "log", "eviction")
_MISTAKEN = {"logs": "log", "port-forward": "portforward", "port_forward": "portforward", "evict": "eviction"}


class Undeclared(KubewrightError):
    """Code touched a kind that its class does not declare."""


@dataclass(frozen=True)
class Permission:
    """A right that the declarations do not imply, such as one that a child Role hands on.

    A resource that starts with a slash is a path, such as `/metrics`.
    """

    group: str
    resources: Sequence[str]
    verbs: Sequence[str]
    names: Sequence[str] = ()


class Access:
    """Finds each kind as its holder declared it, and refuses a use that was not declared."""

    def __init__(
        self,
        holder: str,
        primary: KindLike,
        *,
        reads: Sequence[KindLike] = (),
        edits: Sequence[KindLike] = (),
        owns: Sequence[KindLike] = (),
        deletes: Sequence[KindLike] = (),
        subresources: Mapping[KindLike, Sequence[str]] | None = None,
    ) -> None:
        self._holder = holder
        subresources = subresources or {}
        self.primary = kind_of(primary)
        self.forms = (primary, *reads, *edits, *owns, *deletes, *subresources)
        # Each kind maps to itself as declared, which is where its plural and scope are known.
        self.owned = {kind: kind for kind in map(kind_of, owns)}
        self.edited = {kind: kind for kind in map(kind_of, edits)}
        self.deleted = {kind: kind for kind in map(kind_of, deletes)}
        self.read = {kind: kind for kind in map(kind_of, (*reads, *deletes, *subresources))}
        self.subresources: dict[tuple[Kind, str], Kind] = {}
        for form, names in subresources.items():
            for name in [names] if isinstance(names, str) else names:
                self._check_subresource(kind_of(form), name)
                self.subresources[kind_of(form), name] = kind_of(form)
        self._editable = {self.primary: self.primary} | self.edited | self.owned
        self._readable = self.read | self._editable

    def for_reading(self, form: KindLike) -> Kind:
        return self._find(self._readable, form, "reads")

    def for_editing(self, form: KindLike) -> Kind:
        return self._find(self._editable, form, "edits")

    def for_owning(self, form: KindLike) -> Kind:
        return self._find(self.owned, form, "owns")

    def for_deleting(self, form: KindLike) -> Kind:
        return self._find(self.deleted | self.owned, form, "deletes")

    def for_subresource(self, form: KindLike, name: str) -> Kind:
        kind = kind_of(form)
        if (kind, name) in self.subresources:
            return self.subresources[kind, name]
        line = f'subresources = {{{_source_of(form)}: ["{name}"]}}'
        raise Undeclared(f"{kind.plural}/{name} is not declared: add `{line}` to {self._holder}")

    def _find(self, declared: dict[Kind, Kind], form: KindLike, attribute: str) -> Kind:
        kind = kind_of(form)
        if kind in declared:
            return declared[kind]
        line = f"{attribute} = ({_source_of(form)},)"
        raise Undeclared(f"{kind.name} is not declared: add `{line}` to {self._holder}")

    def _check_subresource(self, kind: Kind, name: str) -> None:
        where = f"{self._holder}.subresources"
        if name in _MISTAKEN:
            raise InputError(f"{where}: Kubernetes calls it {_MISTAKEN[name]!r}, not {name!r}")
        if not isinstance(name, str) or not name.isalnum():
            raise InputError(f"{where}: {name!r} is not the name of a subresource, as 'status' is")
        if name in _OF_PODS and (kind.group, kind.name) != ("", "Pod"):
            raise InputError(f"{where}: a {kind.name} has no {name}; only a Pod has")

    def permissions(self) -> Iterator[Permission]:
        for kinds, verbs in (
            (self._readable, _READ),
            (self.edited, ("patch",)),
            (self.owned, ("create", "patch", "delete")),
            (self.deleted, ("delete",)),
        ):
            for kind in kinds:
                yield Permission(kind.group, [kind.plural], verbs)
        for (_, name), kind in self.subresources.items():
            yield Permission(kind.group, [f"{kind.plural}/{name}"], _SUBRESOURCE_VERBS.get(name, ("patch",)))


def _source_of(form: KindLike) -> str:
    """How an author would write it."""
    return form.__name__ if isinstance(form, type) else f'Kind("{form.api_version}", "{form.name}")'
