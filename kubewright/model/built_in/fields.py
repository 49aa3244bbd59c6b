"""What each field of a built-in model holds: what the package says, and the facts that it lacks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeGuard, Union, get_args, get_origin

from pydantic import BaseModel

FACTS = Path(__file__).with_name("facts.txt")

Leaf = Literal[
    "string", "bytes", "integer", "number", "boolean", "int-or-string", "quantity", "time", "microtime",
    "object", "any",
]  # fmt: skip
_LEAVES: dict[frozenset[Any], Leaf] = {
    frozenset([str]): "string",
    frozenset([bytes, str]): "bytes",
    frozenset([int]): "integer",
    frozenset([float]): "number",
    frozenset([float, int]): "number",
    frozenset([bool]): "boolean",
    frozenset([int, str]): "int-or-string",
    frozenset([datetime]): "time",
}


@dataclass(frozen=True, slots=True)
class BuiltInField:
    """`dict[str, list[V1Thing]]` has the containers `(dict, list)` and the leaf `V1Thing`."""

    name: str
    wire: str
    required: bool
    containers: tuple[type, ...]
    leaf: Leaf | type[BaseModel]
    facts: dict[str, Any]
    """See the head of facts.txt."""


def is_built_in(annotation: Any) -> TypeGuard[type[BaseModel]]:
    """An author's subclass of a built-in model is not one."""
    return (
        isinstance(annotation, type)
        and annotation.__module__.startswith("kubernetes.")
        and issubclass(annotation, BaseModel)
    )


@cache
def fields_of(model: type[BaseModel]) -> dict[str, BuiltInField]:
    """By wire name."""
    model.model_rebuild()
    fields = {}
    for name, info in model.model_fields.items():
        wire = info.serialization_alias or name
        facts = facts_of(model, wire)
        containers, leaf = _shape(info.annotation)
        leaf = facts.get("type", leaf)
        fields[wire] = BuiltInField(name, wire, info.is_required(), containers, leaf, facts)
    return fields


def facts_of(model: type[BaseModel], wire: str = "") -> dict[str, Any]:
    """Those of one field, or of the model as a whole."""
    facts = {}
    for word in _table().get(model.__name__, "").split():
        field, _, fact = word.partition(":")
        if field == wire:
            key, _, value = fact.partition("=")
            facts[key] = json.loads(value) if key == "default" else value
    return facts


@cache
def _table() -> dict[str, str]:
    lines = FACTS.read_text(encoding="utf-8").splitlines()
    return dict(line.split(" ", 1) for line in lines if not line.startswith("#"))


def _shape(annotation: Any) -> tuple[tuple[type, ...], Leaf | type[BaseModel]]:
    members = list(_members(annotation))
    first, origin = members[0], get_origin(members[0])
    if len(members) == 1 and is_built_in(first):
        return (), first
    if len(members) == 1 and origin in (list, dict):
        item = get_args(first)[-1]
        if origin is dict and item is Any:
            return (), "object"
        containers, leaf = _shape(item)
        return (origin, *containers), leaf
    return (), _LEAVES.get(frozenset(members), "any")


def _members(annotation: Any) -> Iterator[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _members(arguments[0])
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _members(argument)
    elif annotation is not NoneType:
        yield annotation
