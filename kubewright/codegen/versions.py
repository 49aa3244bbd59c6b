"""Where two versions of a kind differ so much that a conversion must be written by hand."""

from collections.abc import Iterator

from kubewright.model.base import Json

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
