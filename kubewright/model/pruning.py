"""Takes out of a model what its CRD has no field for, as the API server would."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from kubewright.model.base import Json, Model
from kubewright.model.built_in.fields import fields_of, is_built_in
from kubewright.model.built_in.writing import remainder_of
from kubewright.model.markers import Overrides, PreserveUnknown


def prune(value: Any) -> None:
    _prune(value, {})


def _prune(value: Any, patches: Mapping[str, Json]) -> None:
    """`patches` are those of the `Overrides` on the fields that lead to `value`."""
    if isinstance(value, Model):
        if PreserveUnknown not in value.__markers__:
            value.__pydantic_extra__ = {}
        for name, field in type(value).model_fields.items():
            if PreserveUnknown not in field.metadata:
                own = dict(_patches_in([field.annotation, *field.metadata]))
                _prune(getattr(value, name), {**patches, **own})
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _prune(item, patches)
    elif is_built_in(type(value)):
        _prune_built_in(value, patches)


def _prune_built_in(obj: BaseModel, patches: Mapping[str, Json]) -> None:
    patch = patches.get(type(obj).__name__, {})
    if PreserveUnknown.keywords.items() <= patch.items():
        return
    changed = patch.get("properties", {})
    remainder = remainder_of(obj)
    if remainder:
        remainder.unknown = {
            key: item for key, item in remainder.unknown.items() if changed and key in changed
        }
    for wire, field in fields_of(type(obj)).items():
        is_removed = changed is None or (wire in changed and changed[wire] is None)
        if is_removed:
            vars(obj)[field.name] = None
        else:
            _prune(vars(obj)[field.name], patches)


def _patches_in(parts: list[Any]) -> Iterator[tuple[str, Json]]:
    for part in parts:
        if isinstance(part, Overrides):
            yield from part.patches.items()
        else:
            yield from _patches_in(list(get_args(part)))
