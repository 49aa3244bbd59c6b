"""Recognises the built-in types that a CRD embeds.

controller-gen copies a type's schema into each CRD that uses it, without its name, and as the Kubernetes
release of the day had it. So a schema is matched by its shape, and what differs from today's model becomes
an `Overrides` marker, which keeps the round trip exact.
"""

import importlib
import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

from kubewright.codegen.built_in import LEAF_SCHEMAS, PRESERVE, built_in_schema
from kubewright.codegen.source import snake_case
from kubewright.model.base import Json
from kubewright.model.built_in.fields import BuiltInField, fields_of
from kubewright.model.merge import merge_patch_between

BuiltIn = type[BaseModel]

# Operators embed these and their parts. The other models would add little but false matches.
_ROOTS = """
    V1CronJob V1DaemonSet V1Deployment V1Ingress V1LimitRange V1NetworkPolicy V1PersistentVolume V1Pod
    V1PodDisruptionBudget V1ResourceQuota V1Role V1RoleBinding V1Service V1StatefulSet
    V2HorizontalPodAutoscaler
"""
# The first is like many a project's own type, and the second like V1ResourceRequirements in older releases.
_NEVER_GUESSED = ("Condition", "VolumeResourceRequirements")
_EMBEDDED_METADATA = {"name", "namespace", "labels", "annotations", "finalizers"}
"""All of V1ObjectMeta that controller-gen writes."""
_CONSTRAINTS = {"enum", "pattern", "minimum", "maximum", "minLength", "maxLength"}
_LEAST_SHARE_OF_FIELDS = 0.6
_SHARED_FOR_EACH_ODDITY = 20
_MANY_FIELDS, _SEVERAL_FIELDS = 12, 4


@dataclass(frozen=True)
class Match:
    model: BuiltIn
    patches: dict[str, Json]
    """The arguments of the `Overrides` that make the model compile to the schema."""


def recognise(schema: Json, name: str, expected: BuiltIn | None = None) -> Match | None:
    """The built-in model that this is the schema of. `name` is its field's, and decides between look-alikes.

    An `expected` model is taken if it fits, however little sets it apart.
    """
    model = expected if expected and _Comparison.of(expected, schema).is_close else _guess(schema, name)
    if model is None:
        return None
    wanted, patches = _without_prose(schema), dict[str, Json]()
    _learn(model, wanted, patches)
    patches = {model_name: patch for model_name, patch in sorted(patches.items()) if patch}
    compiled = _without_prose(built_in_schema(model, patches))
    is_exact = json.dumps(compiled, sort_keys=True) == json.dumps(wanted, sort_keys=True)
    return Match(model, patches) if is_exact else None


def expected_in(properties: Json) -> dict[str, BuiltIn]:
    """For a project's own type that extends a built-in one: the models of the fields that it inherits."""
    nearest = max(candidates(), key=lambda model: len(fields_of(model).keys() & properties.keys()))
    fields = fields_of(nearest)
    if len(fields.keys() & properties.keys()) < _MANY_FIELDS:
        return {}
    return {wire: field.leaf for wire, field in fields.items() if isinstance(field.leaf, type)}


@cache
def candidates() -> list[BuiltIn]:
    package = importlib.import_module("kubernetes.client")
    found = [getattr(package, name) for name in _ROOTS.split()]
    for model in found:  # it grows meanwhile
        parts = [field.leaf for field in fields_of(model).values() if isinstance(field.leaf, type)]
        found += [part for part in dict.fromkeys(parts) if part not in found]
    return [model for model in found if not model.__name__.endswith(_NEVER_GUESSED)]


def _guess(schema: Json, name: str) -> BuiltIn | None:
    given = schema["properties"].keys()
    described = " ".join(part.get("description", "") for part in (schema, *schema["properties"].values()))
    ranked = []
    for model in candidates():
        fields = fields_of(model).keys()
        if given == _EMBEDDED_METADATA and model.__name__ == "V1ObjectMeta":
            fields = given
        if not given <= fields or len(given) < _LEAST_SHARE_OF_FIELDS * len(fields):
            continue
        comparison = _Comparison.of(model, schema)
        is_distinctive = (
            comparison.has_telltale
            or comparison.shared >= _MANY_FIELDS
            or (comparison.shared >= _SEVERAL_FIELDS and given == fields)
        )
        if comparison.is_close and is_distinctive:
            likeness = _likeness(model, name), _likeness(model, described)
            ranked.append(((len(given) - len(fields), *likeness), model))
    ranked.sort(key=lambda entry: entry[0], reverse=True)
    is_tie = len(ranked) > 1 and ranked[0][0] == ranked[1][0]
    return ranked[0][1] if ranked and not is_tie else None


def _likeness(model: BuiltIn, text: str) -> float:
    """How many words the model's name and the text have in common, as a share of all their words."""
    ours, theirs = (
        {word.removesuffix("s") for word in snake_case(each).split("_")} for each in (model.__name__, text)
    )
    return len(ours & theirs) / len(ours | theirs)


@dataclass
class _Comparison:
    """Of a model with a schema, to any depth."""

    parses: bool = True
    """Whether the model reads whatever the schema admits."""
    shared: int = 0
    """Fields that both have."""
    oddities: int = 0
    """Fields and constraints that only the schema has."""
    has_telltale: bool = False
    """Whether it has what a project's own small types seldom do: a quantity, or an atomic reference."""

    @classmethod
    def of(cls, model: BuiltIn, schema: Json) -> "_Comparison":
        comparison = cls(has_telltale=schema.get("x-kubernetes-map-type") == "atomic")
        comparison._object(model, schema)
        return comparison

    @property
    def is_close(self) -> bool:
        return self.parses and self.oddities * _SHARED_FOR_EACH_ODDITY <= self.shared

    def _object(self, model: BuiltIn, schema: Json) -> None:
        fields, given = fields_of(model), schema.get("properties", {})
        is_open = "additionalProperties" in schema or (
            PRESERVE in schema and model.__name__ != "V1ObjectMeta"
        )
        present = {*schema.get("required", ()), *(wire for wire in given if "default" in given[wire])}
        required = {wire for wire, field in fields.items() if field.required}
        if schema.get("type") != "object" or is_open or not required <= present:
            self.parses = False
        for wire, below in given.items():
            if wire in fields:
                self._field(fields[wire], below)
            else:
                self.oddities += 1

    def _field(self, field: BuiltInField, schema: Json) -> None:
        self.shared += 1
        levels = _levels(field, schema)
        if not levels or any(level.get("nullable") for level in levels):
            self.parses = False
        elif isinstance(field.leaf, type):
            self._object(field.leaf, levels[-1])
        else:
            ours, theirs = LEAF_SCHEMAS[field.leaf], levels[-1]
            deciding = ["type", "x-kubernetes-int-or-string"]
            if field.leaf in ("time", "microtime"):
                deciding.append("format")
            self.parses &= all(ours.get(keyword) == theirs.get(keyword) for keyword in deciding)
            self.oddities += any(ours.get(keyword) != theirs.get(keyword) for keyword in _CONSTRAINTS)
            self.has_telltale |= field.leaf == "quantity"


def _levels(field: BuiltInField, schema: Json) -> list[Json]:
    """The field's schema, then that of each container's items. Empty if it has other containers."""
    levels = [schema]
    for container in field.containers:
        inner = levels[-1].get("items" if container is list else "additionalProperties")
        if not isinstance(inner, dict):
            return []
        levels.append(inner)
    return levels


def _learn(model: BuiltIn, wanted: Json, patches: dict[str, Json]) -> None:
    """A model's first use gives its patch. Where a later one differs, its parent's patch makes up for it."""
    if model.__name__ in patches:
        return
    for wire, field in fields_of(model).items():
        if isinstance(field.leaf, type) and wire in wanted.get("properties", {}):
            part = _levels(field, wanted["properties"][wire])[-1]
            _learn(field.leaf, {key: value for key, value in part.items() if key != "default"}, patches)
    patches[model.__name__] = merge_patch_between(_without_prose(built_in_schema(model, patches)), wanted)


def _without_prose(schema: Any) -> Any:
    """A copy without descriptions, and with what is required in order."""
    if not isinstance(schema, dict):
        return schema
    bare = {key: value for key, value in schema.items() if key != "description"}
    for key in bare.keys() & {"items", "additionalProperties"}:
        bare[key] = _without_prose(bare[key])
    if "properties" in bare:
        bare["properties"] = {name: _without_prose(field) for name, field in bare["properties"].items()}
    if "required" in bare:
        bare["required"] = sorted(bare["required"])
    return bare
