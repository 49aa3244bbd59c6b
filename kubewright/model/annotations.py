"""Changes the types within an annotation."""

from collections.abc import Callable
from types import UnionType
from typing import Any, Union, get_args, get_origin


def with_arguments(annotation: Any, arguments: list[Any]) -> Any:
    """The same generic type with other arguments. If they are equal, it is `annotation` itself."""
    if arguments == list(get_args(annotation)):
        return annotation
    origin = get_origin(annotation)
    generic: Any = Union if origin is UnionType else origin
    return generic[tuple(arguments)]


def map_members(annotation: Any, change: Callable[[Any], Any]) -> Any:
    """A union, list or dict with `change` applied to each type in it. Anything else stays as it is."""
    if get_origin(annotation) not in (Union, UnionType, list, dict):
        return annotation
    return with_arguments(annotation, [change(argument) for argument in get_args(annotation)])
