"""Reading an object that may not be valid, as a defaulter must."""

from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from kubewright.model.base import Json, Model
from kubewright.model.built_in.fields import is_built_in
from kubewright.model.built_in.reading import read, read_leniently
from kubewright.model.objects import KindLike, parse


def parse_leniently(form: KindLike, data: Json) -> Any:
    """Like `parse`, but a missing required field reads as None, and a bad value stays as it is."""
    if is_built_in(form):
        try:
            return form.model_validate(data, extra="ignore")
        except ValidationError:
            return read_leniently(form, data)
    try:
        return parse(form, data)
    except ValidationError:
        assert isinstance(form, type)
        return _construct(form, data)


def is_valid(form: KindLike, data: Json) -> bool:
    """Whether `parse_leniently` had nothing to pass over."""
    try:
        if is_built_in(form):
            read(form, data)
        else:
            parse(form, data)
    except ValidationError:
        return False
    return True


def _construct(model: type[BaseModel], data: Json) -> BaseModel:
    values, rest = {}, dict(data)
    for name, field in model.model_fields.items():
        if (wire := field.serialization_alias or name) in rest:
            values[name] = _read(field.annotation, rest.pop(wire))
        elif field.is_required():
            values[name] = None
        else:
            default = field.get_default(call_default_factory=True)
            values[name] = _read(field.annotation, default) if field.validate_default else default
    obj = model.model_construct()
    vars(obj).update(values)
    if issubclass(model, Model):
        obj.__pydantic_extra__ = rest
    return obj


def _read(annotation: Any, value: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_built_in(annotation):
        return read_leniently(annotation, value)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return parse_leniently(annotation, value) if isinstance(value, dict) else value
    if isinstance(value, dict | list):
        if origin in (Annotated, Union, UnionType):
            return _read(arguments[0], value)
        if origin is list and isinstance(value, list):
            return [_read(arguments[0], item) for item in value]
        if origin is dict and isinstance(value, dict):
            return {key: _read(arguments[1], item) for key, item in value.items()}
    if annotation in (str, int, bool):
        return value
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError:
        return value


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    """Building one costs far more than using it, and a long list needs the same for each item."""
    try:
        return _cached_adapter(annotation)
    except TypeError:  # one of its markers is not hashable
        return TypeAdapter(annotation)


@lru_cache(256)
def _cached_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
