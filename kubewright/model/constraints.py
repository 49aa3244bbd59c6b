"""Makes a model's constraints pass what the API server passes, where pydantic alone would not.

- On an `IntOrString`, the server applies bounds only to numbers, and lengths and patterns only to text.
- In the server's patterns, `\\s`, `\\w` and `\\d` are ASCII, so their opposites match more than pydantic's.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import annotated_types
from pydantic import Field, GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import core_schema

from kubewright.model.annotations import map_members, with_arguments

_ON_NUMBERS = (
    annotated_types.Ge,
    annotated_types.Gt,
    annotated_types.Le,
    annotated_types.Lt,
    annotated_types.MultipleOf,
)
_ON_TEXT = (annotated_types.MinLen, annotated_types.MaxLen)
_NEGATED_CLASS = re.compile(r"\\[SWDbB]|\[\^.*\\[swd]")
_IN_ASCII = {
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\w": "[0-9A-Za-z_]",
    r"\W": "[^0-9A-Za-z_]",
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\b": r"(?-u:\b)",
    r"\B": r"(?-u:\B)",
}


class ServerConstraint:
    """Stands in for one constraint of a field, and checks it only on values of the type that it is for."""

    def __init__(self, constraint: Any) -> None:
        self.constraint = constraint
        self._type = int if isinstance(constraint, _ON_NUMBERS) else str

    @cached_property
    def _as_written(self) -> TypeAdapter[Any]:
        annotation: Any = Annotated[self._type, self.constraint]
        return TypeAdapter(annotation)

    @cached_property
    def _in_ascii(self) -> TypeAdapter[str]:
        pattern = re.sub(r"\\.", lambda escape: _IN_ASCII.get(escape[0], escape[0]), self.constraint.pattern)
        return TypeAdapter(Annotated[str, Field(pattern=pattern)])

    def _check(self, value: Any) -> Any:
        if not isinstance(value, self._type):
            return value
        if _has_negated_class(self.constraint):
            with suppress(ValidationError):
                return self._in_ascii.validate_python(value)
        return self._as_written.validate_python(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return core_schema.no_info_after_validator_function(self._check, handler(source))


def flatten(markers: Iterable[Any]) -> Iterator[Any]:
    """Each marker and constraint by itself, as its author wrote it."""
    for marker in markers:
        if isinstance(marker, FieldInfo):
            yield from flatten(marker.metadata)
        elif isinstance(marker, annotated_types.GroupedMetadata):
            yield from marker
        elif isinstance(marker, ServerConstraint):
            yield marker.constraint
        else:
            yield marker


def match_the_server(field: FieldInfo) -> None:
    """Change the field, if it has a constraint that pydantic would check more strictly than the server."""
    field.metadata = _markers(field.annotation, field.metadata)
    field.annotation = _annotation(field.annotation)


def _annotation(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        inner, *markers = get_args(annotation)
        return with_arguments(annotation, [_annotation(inner), *_markers(inner, markers)])
    return map_members(annotation, _annotation)


def _markers(annotation: Any, markers: list[Any]) -> list[Any]:
    if not markers:
        return markers
    types = {int, str, NoneType}
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if str not in members or not all(isinstance(member, type) and member in types for member in members):
        return markers

    def differs(marker: Any) -> bool:
        if int in members:
            return isinstance(marker, _ON_NUMBERS + _ON_TEXT) or bool(_pattern_of(marker))
        return _has_negated_class(marker)

    flat = list(flatten(markers))
    if not any(differs(marker) for marker in flat):
        return markers
    return [ServerConstraint(marker) if differs(marker) else marker for marker in flat]


def _pattern_of(marker: Any) -> str:
    """Empty unless it is a pattern and nothing else. One marker can also trim text, or change its case."""
    settings = {name: value for name, value in getattr(marker, "__dict__", {}).items() if value is not None}
    pattern = settings.pop("pattern", None)
    return pattern if isinstance(pattern, str) and not settings else ""


def _has_negated_class(marker: Any) -> bool:
    return bool(_NEGATED_CLASS.search(_pattern_of(marker)))
