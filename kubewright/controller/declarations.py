"""Reads the declarations that controllers of format 1 did not have.

Such a controller may use one of these names for a purpose of its own, and must keep working. So a value
counts only if it has the declaration's type, and any other is ignored with a warning.
"""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from kubewright.guard import seconds_of
from kubewright.model.kinds import Kind
from kubewright.model.objects import KindLike


def _are_kinds(values: Any) -> bool:
    return all(
        isinstance(each, Kind) or (isinstance(each, type) and issubclass(each, BaseModel)) for each in values
    )


def _is_list_of_kinds(value: Any) -> bool:
    return isinstance(value, tuple | list | set) and _are_kinds(value)


def _is_dict_by_kind(value: Any) -> bool:
    return isinstance(value, Mapping) and _are_kinds(value)


def _is_time(value: Any) -> bool:
    return isinstance(value, int | timedelta) or (isinstance(value, float) and not math.isnan(value))


def deletes_of(controller: Any) -> Sequence[KindLike]:
    return tuple(controller.deletes) if _is_list_of_kinds(controller.deletes) else ()


def subresources_of(controller: Any) -> Mapping[KindLike, Sequence[str]]:
    return dict(controller.subresources) if _is_dict_by_kind(controller.subresources) else {}


def debounce_of(controller: Any) -> float:
    return seconds_of(controller.debounce, "debounce") if _is_time(controller.debounce) else 0


def supports_dry_run(controller: Any) -> bool:
    return controller.supports_dry_run is True


def has_start_hook(controller: Any) -> bool:
    method = controller.on_start
    return inspect.iscoroutinefunction(method) and len(inspect.signature(method).parameters) == 2


def ignored_declarations(controller: Any) -> Iterator[str]:
    if not _is_list_of_kinds(controller.deletes):
        yield "deletes takes a tuple of kinds, such as (V1Pod,)"
    if not _is_dict_by_kind(controller.subresources):
        yield 'subresources takes a dict, such as {V1Pod: ["exec"]}'
    if not _is_time(controller.debounce):
        yield "debounce takes a number of seconds or a timedelta"
    if not isinstance(controller.supports_dry_run, bool):
        yield "supports_dry_run takes True or False"
    if not has_start_hook(controller):
        yield "on_start is called only if it is an `async def on_start(self, ctx)`"
