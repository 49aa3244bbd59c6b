"""What an author must see to when a kind gains or retires a version."""

from collections.abc import Iterator

from kubewright.codegen.config import sample_files
from kubewright.model.base import Json
from kubewright.model.objects import kind_of
from kubewright.project.registry import Project
from kubewright.text.yamlio import read_objects

_SHAPE = ("type", "x-kubernetes-int-or-string")


def clashes(one: Json, other: Json) -> list[str]:
    """The fields that cannot just be copied between two schemas: of two types, or required and lacking."""
    return sorted({*_clashes(one, other, ""), *_clashes(other, one, "")})


def _clashes(source: Json, target: Json, path: str) -> Iterator[str]:
    is_typed = any(keyword in target for keyword in _SHAPE)
    if is_typed and any(source.get(keyword) != target.get(keyword) for keyword in _SHAPE):
        yield path
        return
    for keyword in ("items", "additionalProperties"):
        if isinstance(source.get(keyword), dict) and isinstance(target.get(keyword), dict):
            yield from _clashes(source[keyword], target[keyword], path)
    for name, field in target.get("properties", {}).items():
        below = f"{path}.{name}".lstrip(".")
        if name in source.get("properties", {}):
            yield from _clashes(source["properties"][name], field, below)
        elif name in target.get("required", ()) and "default" not in field:
            yield below


def uses_of_retired_versions(project: Project) -> Iterator[str]:
    """Controllers, webhooks and samples of a version that is not served. Nothing would reach them."""
    models = [each.model for each in project.registrations if each.model]
    own = {(model.__kind__.group, model.__kind__.name) for model in models}
    served = {model.__kind__ for model in models if model.__definition__.served}
    uses = [(cls.__name__, kind_of(cls.kind)) for cls in project.controllers.values()]
    uses += [(hook.webhook.__name__, hook.kind) for hook in project.hooks]
    for file in sample_files(project.root):
        uses += [(str(file.relative_to(project.root)), kind_of(obj)) for obj in read_objects(file)]
    for user, kind in uses:
        if (kind.group, kind.name) in own and kind not in served:
            yield f"{user} is for {kind.name} {kind.version}, which is not served; move it"
