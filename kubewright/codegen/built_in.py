"""The schema of a built-in model, as it goes into a CRD.

It is the one that the API server publishes, changed as controller-gen changes it: a quantity is a whole
number or text of the right pattern, and a raw extension keeps its content. It has no enumerations, which
differ between releases, and no descriptions, which would make a CRD too large for `kubectl apply`.
"""

import copy
from collections.abc import Mapping

from pydantic import BaseModel

from kubewright.model.base import Json
from kubewright.model.built_in.fields import BuiltInField, Leaf, facts_of, fields_of
from kubewright.model.merge import merge_patch
from kubewright.model.scalars import QUANTITY_PATTERN

PRESERVE = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING: Json = {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
LEAF_SCHEMAS: dict[Leaf, Json] = {
    "string": {"type": "string"},
    "bytes": {"type": "string", "format": "byte"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "int-or-string": INT_OR_STRING,
    "quantity": INT_OR_STRING | {"pattern": QUANTITY_PATTERN},
    "time": {"type": "string", "format": "date-time"},
    "microtime": {"type": "string", "format": "date-time"},
    "object": {"type": "object", PRESERVE: True},
    "any": {PRESERVE: True},
}
_KEYWORDS = {"list": "x-kubernetes-list-type", "map": "x-kubernetes-map-type", "default": "default"}


def built_in_schema(
    model: type[BaseModel], patches: Mapping[str, Json], within: tuple[type, ...] = ()
) -> Json:
    """`patches` are those of an `Overrides`. Where a model contains itself, the inner one is any object."""
    if model in within:
        return dict(LEAF_SCHEMAS["object"])
    fields = fields_of(model)
    schema: Json = {"type": "object"} | _keywords(facts_of(model))
    required = [wire for wire, field in fields.items() if field.required]
    if required:
        schema["required"] = required
    schema["properties"] = {wire: _field(field, patches, (*within, model)) for wire, field in fields.items()}
    patched: Json = merge_patch(schema, copy.deepcopy(patches.get(model.__name__, {})))
    return patched


def _field(field: BuiltInField, patches: Mapping[str, Json], within: tuple[type, ...]) -> Json:
    if isinstance(field.leaf, type):
        schema = built_in_schema(field.leaf, patches, within)
    else:
        schema = copy.deepcopy(LEAF_SCHEMAS[field.leaf])
    if "format" in field.facts:
        schema["format"] = field.facts["format"]
    for container in reversed(field.containers):
        if container is list:
            schema = {"type": "array", "items": schema}
        else:
            schema = {"type": "object", "additionalProperties": schema}
    schema |= _keywords(field.facts)
    if "keys" in field.facts:
        _key_list(schema, field.facts["keys"].split(","))
    return schema


def _keywords(facts: Json) -> Json:
    return {keyword: facts[fact] for fact, keyword in _KEYWORDS.items() if fact in facts}


def _key_list(schema: Json, keys: list[str]) -> None:
    """In a CRD, though not in a built-in kind, each key must be required or have a default."""
    items = schema["items"]
    if not set(keys) <= set(items.get("properties", ())):
        return  # StorageVersionMigrationList is published so
    schema |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}
    for key in keys:
        if "default" not in items["properties"][key] and key not in items.get("required", ()):
            items["required"] = [*items.get("required", ()), key]
