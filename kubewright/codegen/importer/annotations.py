"""The part of a schema that a type and its markers can say.

Each function removes from the schema what it has expressed. Whatever is left becomes a `Schema(...)`
marker, which is why any structural schema survives the round trip.
"""

import keyword
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from kubewright.codegen.built_in import INT_OR_STRING, PRESERVE
from kubewright.codegen.schema import SIZES
from kubewright.codegen.source import snake_case
from kubewright.model.base import Json
from kubewright.model.scalars import QUANTITY_PATTERN

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_FORMATS = {("integer", "int32"): "Int32", ("integer", "int64"): "Int64", ("string", "date-time"): "datetime"}
_NAMED_MARKERS = (
    ("x-kubernetes-list-type", "set", "ListSet"),
    ("x-kubernetes-list-type", "atomic", "AtomicList"),
    ("x-kubernetes-map-type", "atomic", "AtomicMap"),
    (PRESERVE, True, "PreserveUnknown"),
    ("nullable", True, "Nullable"),
)
_RULE_FIELDS = {"rule", "message", "messageExpression", "reason", "fieldPath", "optionalOldSelf"}


@dataclass
class Annotation:
    type: str
    constraints: Json = field(default_factory=dict)
    """Arguments of pydantic's Field."""
    markers: list[str] = field(default_factory=list)

    def around(self, *more: str, optional: bool = False) -> str:
        bare = self.type + " | None" * (optional and self.type != "Any")
        return f"Annotated[{', '.join([bare, *more, *self.markers])}]" if more or self.markers else bare

    def __str__(self) -> str:
        """As the item of a list or map."""
        bounds = [call("Field", **self.constraints)] * bool(self.constraints)
        return self.around(*bounds, optional="Nullable" in self.markers)


def call(name: str, /, *arguments: Any, **keywords: Any) -> str:
    parts = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items())]
    return f"{name}({', '.join(parts)})"


def scalar(schema: Json) -> Annotation | None:
    if schema.get("x-kubernetes-int-or-string") and "type" not in schema:
        del schema["x-kubernetes-int-or-string"]
        if schema.setdefault("anyOf") == INT_OR_STRING["anyOf"]:
            del schema["anyOf"]
        return Annotation("Quantity" if _take(schema, "pattern", QUANTITY_PATTERN) else "IntOrString")
    if (name := schema.get("type")) not in _SCALARS:
        return None
    del schema["type"]
    values = schema.get("enum")
    if values and name != "number" and {type(value).__name__ for value in values} == {_SCALARS[name]}:
        return Annotation(f"Literal[{', '.join(map(repr, schema.pop('enum')))}]")
    formatted = _FORMATS.get((name, schema.get("format", "")))
    if formatted:
        del schema["format"]
    if formatted == "datetime" or name == "boolean":
        return Annotation(formatted or "bool")
    limits = sizes(schema, name) | _pattern(schema) if name == "string" else _bounds(schema)
    return Annotation(formatted or _SCALARS[name], limits)


def sizes(schema: Json, type: str) -> Json:
    keys = {f"{side}_length": side + SIZES[type] for side in ("min", "max")}
    return {name: schema.pop(key) for name, key in keys.items() if key in schema}


def _bounds(schema: Json) -> Json:
    bounds = {}
    for key, loose, strict in (("minimum", "ge", "gt"), ("maximum", "le", "lt")):
        if isinstance(schema.get(key), int):
            bounds[strict if schema.pop(f"exclusive{key.title()}", False) else loose] = schema.pop(key)
    return bounds


def _pattern(schema: Json) -> Json:
    """Only where pydantic's engine reads it as the API server's does."""
    pattern = schema.get("pattern")
    if not pattern or any(operator in pattern for operator in ("&&", "--", "~~", r"\<", r"\>")):
        return {}
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return {}
    return {"pattern": schema.pop("pattern")}


def _take(schema: Json, key: str, value: Any) -> bool:
    return bool(schema.get(key) == value and schema.pop(key))


def markers(schema: Json) -> list[str]:
    """Everything that is left."""
    found = [name for key, value, name in _NAMED_MARKERS if _take(schema, key, value)]
    if "x-kubernetes-list-map-keys" in schema and _take(schema, "x-kubernetes-list-type", "map"):
        found.append(call("ListMap", *schema.pop("x-kubernetes-list-map-keys")))
    rules = schema.get("x-kubernetes-validations", ())
    if rules and all("rule" in rule and rule.keys() <= _RULE_FIELDS for rule in rules):
        for rule in schema.pop("x-kubernetes-validations"):
            found.append(
                call("Rule", rule["rule"], **{snake_case(k): v for k, v in rule.items() if k != "rule"})
            )
    if all(key.isascii() and key.isidentifier() and not keyword.iskeyword(key) for key in schema):
        return found + [call("Schema", **schema)] * bool(schema)
    return [*found, call("Schema", schema)]
