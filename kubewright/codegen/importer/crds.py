"""Reads CRDs, and writes a model and a PROJECT entry for each of their versions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt, ValidationError

from kubewright.codegen.entries import Entries, Identity, quoted
from kubewright.codegen.importer.annotations import call
from kubewright.codegen.importer.module import Module
from kubewright.codegen.plurals import is_regular
from kubewright.codegen.source import class_name, create_module, module_file
from kubewright.codegen.tree import Tree
from kubewright.codegen.versions import clashes
from kubewright.model.base import Json, Model
from kubewright.model.errors import InputError, field_errors
from kubewright.model.kinds import pluralize
from kubewright.project.file import Entry
from kubewright.project.loader import model_module, module_path
from kubewright.text.yamlio import read_objects

_OF_OTHER_TOOLS = (
    "kubewright.io/",
    "kubectl.kubernetes.io/",
    "controller-gen.kubebuilder.io/",
    "meta.helm.sh/",
    "cert-manager.io/",
)


class _Rule(Model):
    rule: str


class _Schema(Model):
    """Checks the keywords that the importer looks into. The others pass through as they are."""

    type: Literal["string", "integer", "number", "boolean", "array", "object"] | None = None
    description: str = ""
    format: str = ""
    pattern: str = ""
    enum: list[Any] = []
    minimum: StrictInt | StrictFloat = 0
    maximum: StrictInt | StrictFloat = 0
    min_length: StrictInt = 0
    max_length: StrictInt = 0
    min_items: StrictInt = 0
    max_items: StrictInt = 0
    min_properties: StrictInt = 0
    max_properties: StrictInt = 0
    nullable: StrictBool = False
    required: list[str] = []
    properties: "dict[str, _Schema]" = {}
    items: "_Schema | None" = None
    additional_properties: "bool | _Schema" = False
    rules: list[_Rule] = Field(default=[], alias="x-kubernetes-validations")
    keys: list[str] = Field(default=[], alias="x-kubernetes-list-map-keys")

    def model_post_init(self, _: Any) -> None:
        if self.type == "array" and not self.items:
            raise ValueError("an array needs `items`")
        if "" in self.properties:
            raise ValueError("a property has an empty name")


class _Column(Model):
    name: str
    type: str
    json_path: str
    description: str | None = None
    priority: int | None = None
    format: str | None = None


class _Scale(Model):
    spec_replicas_path: str
    status_replicas_path: str
    label_selector_path: str | None = None


class _Subresources(Model):
    status: Json | None = None
    scale: _Scale | None = None


class _Validation(Model):
    root: _Schema = Field(alias="openAPIV3Schema")


class _Selectable(Model):
    json_path: str


class _Version(Model):
    name: str
    served: bool = True
    storage: bool = False
    deprecated: bool = False
    deprecation_warning: str = ""
    validation: _Validation = Field(alias="schema")
    subresources: _Subresources = _Subresources()
    additional_printer_columns: list[_Column] = []
    selectable_fields: list[_Selectable] = []


class _Names(Model):
    kind: str
    plural: str
    singular: str = ""
    short_names: list[str] = []
    categories: list[str] = []


class _Spec(Model):
    group: str
    names: _Names
    scope: Literal["Namespaced", "Cluster"]
    versions: list[_Version] = Field(min_length=1)
    conversion: Json = {}


class _Metadata(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Crd(Model):
    api_version: Literal["apiextensions.k8s.io/v1"]
    metadata: _Metadata = _Metadata()
    spec: _Spec


def import_crds(tree: Tree, entries: Entries, files: Sequence[Path], *, controller: bool) -> None:
    found = [(file, raw) for file in files for raw in _read(file)]
    for index, (file, raw) in enumerate(found):
        if any(raw == earlier for _, earlier in found[:index]):
            continue
        try:
            _import(tree, entries, _Crd.from_json(raw), raw["spec"]["versions"], controller)
        except ValidationError as error:
            raise InputError("\n".join(f"{file}: {cause}" for cause in field_errors(error).causes)) from None
        except InputError as error:
            raise InputError(f"{file}: {error}") from None


def _read(file: Path) -> list[Json]:
    if crds := [
        _without_nulls(obj) for obj in read_objects(file) if obj["kind"] == "CustomResourceDefinition"
    ]:
        return crds
    raise InputError(f"{file}: holds no CustomResourceDefinition")


def _without_nulls(value: Any) -> Any:
    """The API server reads a keyword that is null as absent. Within a default, null is data."""
    if isinstance(value, dict):
        present = {key: item for key, item in value.items() if item is not None}
        return {k: v if k in ("default", "enum") else _without_nulls(v) for k, v in present.items()}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _import(tree: Tree, entries: Entries, crd: _Crd, raw_versions: list[Json], controller: bool) -> None:
    spec, names, own = crd.spec, crd.spec.names, entries.file.header.domain
    inside = own and spec.group.endswith(f".{own}")
    group, domain = (spec.group.removesuffix(f".{own}"), own) if inside else spec.group.partition(".")[::2]
    plural = "" if is_regular(names.kind, names.plural) else names.plural
    for version, raw in zip(spec.versions, raw_versions, strict=True):
        identity = Identity(group, version.name, names.kind, domain, plural)
        api = {"crdVersion": "v1", "namespaced": spec.scope == "Namespaced"}
        item = entries.find(identity) or entries.add(identity, api=api)
        item.pop("external", None)
        item.setdefault("api", api)
        if plural:
            item.setdefault("plural", quoted(plural))
        spokes = [quoted(other.name) for other in spec.versions if other is not version]
        if version.storage and spokes and spec.conversion.get("strategy") == "Webhook":
            item.setdefault("webhooks", {"conversion": True, "spoke": spokes, "webhookVersion": "v1"})
        if version.storage and controller:
            item["controller"] = True
        key = f"{spec.group}/{version.name}", names.kind
        entry = next(e for e in entries.file.entries.values() if (e.api_version, e.kind) == key)
        if module_path(tree.root, module := model_module(entries.file, entry)):
            raise InputError(
                f"{module_file(module)} already exists; move it away to import {names.kind} again"
            )
        _write(tree, module, names.kind, raw["schema"]["openAPIV3Schema"], list(_arguments(crd, version)))
    _note_missing_conversion(tree, entries, entry, raw_versions)


def _note_missing_conversion(tree: Tree, entries: Entries, entry: Entry, raw_versions: list[Json]) -> None:
    first, *others = (raw["schema"]["openAPIV3Schema"] for raw in raw_versions)
    fields = sorted({field for other in others for field in clashes(first, other)})
    versions = [
        index for index, each in entries.file.entries.items() if each in entries.file.versions_of(entry)
    ]
    if fields and not any((entries.at(index).get("webhooks") or {}).get("conversion") for index in versions):
        tree.notes.append(
            f"the versions of {entry.kind} differ in {', '.join(fields)}, and nothing converts them; "
            "add that with `kubewright create webhook --conversion`"
        )


def _write(tree: Tree, name: str, kind: str, schema: Json, arguments: list[str]) -> None:
    overrides = f"{name.rstrip('_')}_overrides"
    module = Module(kind, overrides)
    create_module(tree, name, module.source(schema, arguments))
    if text := module.overrides_source():
        if module_path(tree.root, overrides):
            raise InputError(f"{module_file(overrides)} already exists; move it away to import {kind} again")
        create_module(tree, overrides, text)


def _arguments(crd: _Crd, version: _Version) -> Iterator[str]:
    names, scale = crd.spec.names, version.subresources.scale
    has_status = version.subresources.status is not None
    plain = {
        "api_version": f"{crd.spec.group}/{version.name}",
        "kind": names.kind != class_name(names.kind) and names.kind,
        "plural": names.plural != pluralize(names.kind) and names.plural,
        "singular": names.singular != names.kind.lower() and names.singular,
        "short_names": names.short_names,
        "categories": names.categories,
        "selectable_fields": [field.json_path for field in version.selectable_fields],
        "labels": crd.metadata.labels,
        "annotations": {
            k: v for k, v in crd.metadata.annotations.items() if not k.startswith(_OF_OTHER_TOOLS)
        },
        "storage": version.storage and len(crd.spec.versions) > 1,
        "deprecated": version.deprecated and (version.deprecation_warning or True),
    }
    yield from (f"{name}={value!r}" for name, value in plain.items() if value)
    if not version.served:
        yield "served=False"
    if has_status != ("status" in version.validation.root.properties):
        yield f"status_subresource={has_status}"
    if scale:
        yield "scale=" + call(
            "Scale", scale.spec_replicas_path, scale.status_replicas_path, scale.label_selector_path
        )
    if columns := version.additional_printer_columns:
        yield f"columns=[{', '.join(map(_column, columns))}]"


def _column(column: _Column) -> str:
    more = column.model_dump(include={"description", "priority", "format"}, exclude_none=True)
    return call("Column", column.name, column.json_path, *[column.type] * (column.type != "string"), **more)
