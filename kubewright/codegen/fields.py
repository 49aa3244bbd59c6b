"""A field reference for each kind, kept in `docs/fields/` if the project has that folder."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel

from kubewright.codegen.config import NOTICE
from kubewright.codegen.crd import build_crds
from kubewright.model.base import Json
from kubewright.model.built_in.fields import is_built_in
from kubewright.project.registry import Project

FOLDER = "docs/fields"
_LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "maxLength": "at most {} characters",
    "enum": "one of `{}`",
    "default": "default `{}`",
}
_MOST_UNDESCRIBED = 12
"""An object with more fields than this and no word on any is a Kubernetes type, and is not opened."""


def generate_field_pages(project: Project) -> dict[str, str]:
    if not (project.root / FOLDER).is_dir():
        return {}
    pages: dict[str, str] = {}
    models = {(each.kind.resource, each.kind.version): each.model for each in project.registrations}
    for crd in build_crds(project, lambda _: {}):
        spec, kind = crd["spec"], crd["spec"]["names"]["kind"]
        lines = [f"<!-- {NOTICE} -->", f"# {kind}"]
        for version in spec["versions"]:
            model = models[crd["metadata"]["name"], version["name"]]
            root = version["schema"]["openAPIV3Schema"]
            fields = {
                k: v for k, v in root["properties"].items() if k not in ("apiVersion", "kind", "metadata")
            }
            lines += ["", f"## {spec['group']}/{version['name']}", "", root.get("description", ""), ""]
            lines += ["| Field | Type | Limits | Meaning |", "|---|---|---|---|"]
            lines += [f"| {' | '.join(row)} |" for row in _rows("", root | {"properties": fields}, model)]
        name = f"{FOLDER}/{kind.lower()}.md"
        pages[f"{FOLDER}/{crd['metadata']['name']}.md" if name in pages else name] = "\n".join(lines) + "\n"
    return pages


def _inner(schema: Json) -> tuple[str, Json] | None:
    if "items" in schema:
        return "[]", schema["items"]
    values = schema.get("additionalProperties")
    return (".*", values) if isinstance(values, dict) else None


def _type(schema: Json, model: Any) -> str:
    if inner := _inner(schema):
        return f"{'list' if inner[0] == '[]' else 'map'} of {_type(inner[1], model)}"
    if is_built_in(model):
        return f"`{model.__name__}`"
    return "integer or string" if schema.get("x-kubernetes-int-or-string") else str(schema.get("type", "any"))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _rows(prefix: str, schema: Json, model: type[BaseModel] | None) -> Iterator[list[str]]:
    """A built-in model is named, and not opened: Kubernetes has its reference."""
    if is_built_in(model):
        return
    declared = model.model_fields if model else {}
    models = {info.serialization_alias or name: _model_in(info.annotation) for name, info in declared.items()}
    while inner := _inner(schema):
        prefix, schema = prefix + inner[0], inner[1]
    for name, field in schema.get("properties", {}).items():
        path = f"{prefix}.{name}".lstrip(".")
        limits = ["required"] * (name in schema.get("required", ()))
        limits += [text.format(json.dumps(field[key])) for key, text in _LIMITS.items() if key in field]
        cells = [f"`{path}`", _type(field, models.get(name)), ", ".join(limits), field.get("description", "")]
        yield [" ".join(cell.split()).replace("|", r"\|") for cell in cells]
        below = list(_rows(path, field, models.get(name)))
        if len(below) <= _MOST_UNDESCRIBED or any(row[3] for row in below):
            yield from below
