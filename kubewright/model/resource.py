"""A custom resource: identity, metadata, spec and status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal

from pydantic import Field
from typing_extensions import TypeVar

from kubewright.model.base import Json, Model
from kubewright.model.kinds import Kind
from kubewright.model.markers import Rule, Schema
from kubewright.model.meta import ObjectMeta


class Absent(Model):
    """Stands for the spec or status of a kind that has none."""


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    description: str | None = None
    priority: int | None = None
    format: str | None = None


@dataclass(frozen=True)
class Scale:
    """The JSON paths behind the scale subresource."""

    spec_replicas: str = ".spec.replicas"
    status_replicas: str = ".status.replicas"
    label_selector: str | None = None


@dataclass(frozen=True)
class Definition:
    """The class arguments of a Resource: everything in its CRD besides the schema."""

    api_version: str
    kind: str
    plural: str | None = None
    singular: str | None = None
    namespaced: bool | None = None
    short_names: Sequence[str] = ()
    categories: Sequence[str] = ()
    columns: Sequence[Column] = ()
    selectable_fields: Sequence[str] = ()
    status_subresource: bool | None = None
    scale: Scale | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    served: bool = True
    storage: bool | None = None
    deprecated: bool | str = False
    kstatus: bool = False


SpecT = TypeVar("SpecT", default=Absent)
StatusT = TypeVar("StatusT", default=Absent)


def unset_section() -> Any:
    return {}


class Resource(Model, Generic[SpecT, StatusT]):
    """A kind: `class Cache(Resource[CacheSpec, CacheStatus], api_version="example.com/v1")`.

    The other class arguments are the fields of `Definition`. An absent spec or status reads as an
    empty one; redeclare the field to make it required, or None when absent.
    """

    __definition__: ClassVar[Definition]
    __kind__: ClassVar[Kind]

    metadata: ObjectMeta = Field(default_factory=ObjectMeta)
    spec: SpecT = Field(default_factory=unset_section, validate_default=True)
    status: StatusT = Field(default_factory=unset_section, validate_default=True)

    def __init_subclass__(cls, markers: Sequence[Schema | Rule] = (), **definition: Any) -> None:
        super().__init_subclass__(markers=markers)
        if not definition:
            return
        try:
            cls.__definition__ = given = Definition(**{"kind": cls.__name__, **definition})
        except TypeError as error:
            raise TypeError(f"class {cls.__name__}: {str(error).partition('() ')[2]}") from None
        cls.__kind__ = Kind(given.api_version, given.kind, given.plural or "", given.namespaced is not False)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    def to_json(self) -> Json:
        data = super().to_json()
        data["apiVersion"], data["kind"] = self.__kind__.api_version, self.__kind__.name
        for section in ("spec", "status"):
            if isinstance(getattr(self, section), Absent) and not data.get(section):
                data.pop(section, None)
        return data
