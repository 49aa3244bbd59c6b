"""The source of one module: a class for each distinct object in a schema, and the Resource."""

import ast
import json
import keyword
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from typing import Any

import kubewright
from kubewright.codegen.built_in import PRESERVE
from kubewright.codegen.importer.annotations import Annotation, call, markers, scalar, sizes
from kubewright.codegen.importer.built_ins import BuiltIn, candidates, expected_in, recognise
from kubewright.codegen.schema import compile_part
from kubewright.codegen.source import RESERVED_CLASSES, class_name, docstring, pascal_case, snake_case
from kubewright.model.base import Json, Model, camel_case
from kubewright.model.meta import Condition

_SPELLINGS: dict[str, Callable[[str], str]] = {
    "Model": camel_case,
    "SnakeModel": lambda name: name.rstrip("_"),
    "KebabModel": lambda name: name.rstrip("_").replace("_", "-"),
}
# A field named like something that an annotation uses would hide it for the rest of the class.
_RESERVED_FIELDS = {
    *keyword.kwlist,
    *dir(Model),
    "str",
    "int",
    "float",
    "bool",
    "list",
    "dict",
    "datetime",
    "omitempty",
}
_IMPORTS = {
    "datetime": ["datetime"],
    "typing": ["Annotated", "Any", "Literal"],
    "pydantic": ["Field"],
    "kubewright": kubewright.__all__,
}
_ENVELOPE = ("apiVersion", "kind", "metadata")
_OF_THE_USE = ("default", "nullable")
_LONGEST_INLINE = 60
_OVERRIDES_HEAD = '''\
"""How the imported CRD differs from the built-in models of today's `kubernetes` package.

Each entry is a merge patch for one model's schema, in which None removes a field or a keyword. Delete an
entry to follow the package. Where V1ObjectMeta has no properties, the server drops a template's labels.
"""

from kubewright import Overrides
'''


class Module:
    def __init__(self, kind: str, overrides_module: str = "") -> None:
        """Long `Overrides` are kept apart in `overrides_module`, if there is one."""
        self._kind = kind
        self._overrides_module = overrides_module
        self._overrides: dict[str, str] = {}
        """The name of each long one, by its source."""
        self._classes: dict[str, str] = {}
        self._by_shape: dict[str, str] = {}
        self._taken = {*RESERVED_CLASSES, *keyword.kwlist, class_name(kind)}
        self._taken |= {model.__name__ for model in candidates()}
        self._built_ins: set[str] = set()

    def source(self, schema: Json, arguments: list[str]) -> str:
        """`arguments` are the Resource's class arguments."""
        resource = self._resource(dict(schema), arguments)
        body = "\n\n\n".join([*self._classes.values(), resource]) + "\n"
        used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
        imports = {module: [name for name in names if name in used] for module, names in _IMPORTS.items()}
        imports["kubernetes.client"] = sorted(self._built_ins)
        imports[self._overrides_module] = list(self._overrides.values())
        lines = [f"from {module} import {', '.join(names)}" for module, names in imports.items() if names]
        return "\n".join(lines) + "\n\n\n" + body

    def overrides_source(self) -> str:
        """That of `overrides_module`, once `source` has run. Empty if it is not needed."""
        constants = [f"{name} = {text}\n" for text, name in self._overrides.items()]
        return "\n".join([_OVERRIDES_HEAD, *constants]) if constants else ""

    def _resource(self, schema: Json, arguments: list[str]) -> str:
        given, required = schema.pop("properties", {}), schema.get("required", [])
        fields = {wire: field for wire, field in given.items() if wire not in _ENVELOPE}
        if set(required) <= fields.keys():
            schema.pop("required", None)
        schema.pop("type", None)
        lines = [docstring(schema.pop("description", "") or f"A {self._kind}.")]
        if limits := given.get("metadata", {}).get("properties"):
            annotation = f"Annotated[ObjectMeta, {call('Schema', properties=limits)}]"
            lines.append(f"    metadata: {annotation} = Field(default_factory=ObjectMeta)")
        sections = []
        for wire in ("spec", "status"):
            if (field := fields.pop(wire, None)) is None:
                sections.append("Absent")
                continue
            annotation_of = self._annotation(field, self._kind + wire.title(), "")
            plain = annotation_of.type in self._classes and not field.keys() & {"required", *_OF_THE_USE}
            present = wire in required or "default" in field
            sections.append(
                annotation_of.type + " | None" * (not (plain or present) or bool(field.get("nullable")))
            )
            if wire in required or not plain:
                lines.append(self._field(wire, None, field, annotation_of, wire in required))
        lines += self._fields(
            fields, required, self._kind, "Model", {"name", "namespace", "spec", "status", "metadata"}
        )
        arguments = [f"Resource[{', '.join(sections)}]", *arguments, *_listed(markers(schema))]
        return f"class {class_name(self._kind)}({', '.join(arguments)}):\n" + "\n".join(lines)

    def _annotation(
        self, given: Json, hint: str, parent: str, about: str = "", expected: BuiltIn | None = None
    ) -> Annotation:
        """`hint` names a class, should one be needed, and `about` describes it. A spec has no `parent`."""
        schema = {key: value for key, value in given.items() if key not in ("default", "description")}
        if schema.get("type") == "object" and schema.get("properties"):
            nullable = ["Nullable"] * bool(schema.pop("nullable", False))
            if parent and (built_in := self._built_in(schema, hint, given, expected)):
                return replace(built_in, markers=built_in.markers + nullable)
            return Annotation(self._class(schema | {"description": about}, hint, parent), markers=nullable)
        annotation = scalar(schema) or self._container(schema, hint, parent, expected)
        annotation.markers = markers(schema)
        if annotation.type == "list[Condition]" and "ListMap('type')" in annotation.markers:
            annotation.type = "Conditions"
            annotation.markers.remove("ListMap('type')")
        return annotation

    def _built_in(self, schema: Json, hint: str, given: Json, expected: BuiltIn | None) -> Annotation | None:
        own = {key: schema[key] for key in schema.keys() & {"x-kubernetes-validations"}}
        rest = {key: value for key, value in schema.items() if key not in own}
        match = recognise(rest | {"description": given.get("description", "")}, hint, expected)
        if not match:
            return None
        self._built_ins.add(match.model.__name__)
        overrides = [self._overrides_for(match.patches, hint)] if match.patches else []
        return Annotation(match.model.__name__, markers=overrides + markers(own))

    def _overrides_for(self, patches: dict[str, Json], hint: str) -> str:
        text = call("Overrides", **patches)
        if len(text) <= _LONGEST_INLINE or not self._overrides_module:
            return text
        if text not in self._overrides:
            name = _first_free([f"{snake_case(hint).upper()}_OVERRIDES"], self._taken, "_")
            self._taken.add(name)
            self._overrides[text] = name
        return self._overrides[text]

    def _container(self, schema: Json, hint: str, parent: str, expected: BuiltIn | None) -> Annotation:
        kind = schema.pop("type", None)
        if kind == "array":
            item = self._item(schema.pop("items"), hint, parent, expected)
            return Annotation(f"list[{item}]", sizes(schema, kind))
        if kind == "object" and isinstance(schema.get("additionalProperties"), dict):
            item = self._item(schema.pop("additionalProperties"), hint, parent, expected)
            item = "Annotated[Any, PreserveUnknown]" if item == "Any" else item
            return Annotation(f"dict[str, {item}]", sizes(schema, kind))
        if not schema.pop(PRESERVE, False):
            schema[PRESERVE] = None
        return Annotation("Json" if kind == "object" else "Any")

    def _item(self, schema: Json, hint: str, parent: str, expected: BuiltIn | None) -> str:
        annotation = self._annotation(
            schema, _singular(hint), parent, schema.get("description", ""), expected
        )
        default = [call("Schema", default=schema["default"])] if "default" in schema else []
        return str(replace(annotation, markers=annotation.markers + default))

    def _class(self, schema: Json, hint: str, parent: str) -> str:
        if _shape(schema, prose=False) == _standard_condition():
            return "Condition"
        if (shape := _shape(schema, prose=True)) not in self._by_shape:
            name = self._by_shape[shape] = _first_free([hint, parent + hint], self._taken, "")
            self._taken.add(name)
            properties, required = schema.pop("properties"), schema.get("required", [])
            if set(required) <= properties.keys():
                schema.pop("required", None)
            del schema["type"]
            base = max(_SPELLINGS, key=lambda b: sum(_SPELLINGS[b](snake_case(w)) == w for w in properties))
            lines = [docstring(about) + "\n"] if (about := schema.pop("description").strip()) else []
            lines += self._fields(properties, required, name, base, set())
            self._classes[name] = (
                f"class {name}({', '.join([base, *_listed(markers(schema))])}):\n" + "\n".join(lines)
            )
        return self._by_shape[shape]

    def _fields(self, fields: Json, required: list[str], owner: str, base: str, taken: set[str]) -> list[str]:
        lines, taken = [], taken | _RESERVED_FIELDS
        expected = expected_in(fields)
        for wire, schema in fields.items():
            stem, hint = snake_case(wire), pascal_case(wire)
            if not hint[:1].isalpha():
                stem, hint = f"field_{stem}".rstrip("_"), f"Field{hint}"
            name = _first_free([stem, f"{stem}_"] if stem in _RESERVED_FIELDS else [stem], taken, "_")
            taken.add(name)
            alias = None if _SPELLINGS[base](name) == wire else wire
            annotation = self._annotation(schema, hint, owner, expected=expected.get(wire))
            lines.append(self._field(name, alias, schema, annotation, wire in required))
        return lines

    def _field(
        self, name: str, alias: str | None, schema: Json, annotation: Annotation, required: bool
    ) -> str:
        default, keywords = (
            schema.get("default"),
            ({"alias": alias} if alias else {}) | annotation.constraints,
        )
        optional = not required and default is None
        if default is not None and (
            isinstance(default, dict | list) or annotation.type in ("Quantity", "datetime")
        ):
            keywords["validate_default"] = True
        given = {"default": default} if optional or default is not None else {}
        value = call("Field", **given, **keywords) if keywords else repr(default) if given else ""
        if optional and annotation.type in ("Conditions", "list[Condition]"):
            optional, value = (
                False,
                call("omitempty", **keywords).replace("(", "(list, ", 1).replace(", )", ")"),
            )
        more = ["Required"] * (required and default is not None)
        line = (
            f"    {name}: {annotation.around(*more, optional=optional or 'Nullable' in annotation.markers)}"
        )
        text = schema.get("description", "").strip()
        return line + f" = {value}" * bool(value) + (f"\n{docstring(text)}" if text else "")


def _listed(found: list[str]) -> list[str]:
    return [f"markers=[{', '.join(found)}]"] * bool(found)


def _first_free(names: list[str], taken: Collection[str], separator: str) -> str:
    numbered = (f"{names[-1].rstrip('_')}{separator}{number}" for number in range(2, len(taken) + 3))
    return next(name for choices in (names, numbered) for name in choices if name not in taken)


def _singular(name: str) -> str:
    for pattern, ending in ((r"ies$", "y"), (r"(?<=ss|ch|sh|us)es$", ""), (r"(?<=[^su])s$", "")):
        if re.search(pattern, name):
            return re.sub(pattern, ending, name)
    return name


def _shape(schema: Json, *, prose: bool) -> str:
    def bare(node: Json) -> dict[str, Any]:
        inner = {"properties": {k: bare(v) for k, v in node.get("properties", {}).items()}}
        kept = {key: value for key, value in node.items() if key != "description"}
        return kept | inner | {"required": sorted(node.get("required", ()))}

    return json.dumps(schema if prose else bare(schema), sort_keys=True)


@cache
def _standard_condition() -> str:
    return _shape(compile_part(Condition), prose=False)
