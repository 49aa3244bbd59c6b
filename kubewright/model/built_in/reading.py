"""Reads built-in models from JSON.

The package's own parsing refuses much that is valid: a quantity that is a number, a null for a required list,
a field from a newer server. This makes instances of the same classes, without those refusals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from kubewright.model.built_in.fields import BuiltInField, Leaf, fields_of
from kubewright.model.built_in.writing import REMAINDER, Remainder, write_field

ModelT = TypeVar("ModelT", bound=BaseModel)
Path = tuple[str | int, ...]

_ACCEPTED: dict[Leaf, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "bytes": ((str, bytes), "text in base64"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "int-or-string": ((int, str), "a whole number or text"),
    "quantity": ((int, str), "a whole number, or text such as 500m or 10Gi"),
    "object": ((dict,), "an object"),
}
_ZEROS: dict[Any, Any] = {
    "string": "",
    "bytes": "",
    "integer": 0,
    "number": 0,
    "boolean": False,
    "int-or-string": 0,
    "quantity": "0",
}


def read(model: type[ModelT], data: Any) -> ModelT:
    """A part of a custom resource. What is not edited is written back as it was, unknown fields too."""
    return _Reader().checked(model, data)


def read_stored(model: type[ModelT], data: Any) -> ModelT:
    """An object from the API server. As in Go, a required field that is null or absent has its zero value."""
    return _Reader(stored=True).checked(model, data)


def read_leniently(model: type[BaseModel], data: Any) -> Any:
    """Like `read`, but a missing required field is None, and a bad value stays as it is."""
    return _Reader().model(model, data, ())


@dataclass
class _Reader:
    """Goes on after a fault, so that all are found."""

    stored: bool = False
    faults: list[InitErrorDetails] = field(default_factory=list)

    def checked(self, model: type[ModelT], data: Any) -> ModelT:
        obj: ModelT = self.model(model, data, ())
        if self.faults:
            raise ValidationError.from_exception_data(model.__name__, self.faults, hide_input=True)
        return obj

    def model(self, model: type[BaseModel], data: Any, path: Path) -> Any:
        if isinstance(data, model):
            return data
        if not isinstance(data, Mapping):
            return self._refuse(
                data, path, f"a {model.__name__}" if isinstance(data, BaseModel) else "an object"
            )
        fields, names = fields_of(model), _names(model)
        values, remainder = {}, Remainder()
        for key, given in data.items():
            known = names.get(key)
            if known is None or (key != known.wire and known.wire in data):
                remainder.unknown[key] = given
            elif given is not None:
                values[known.name] = value = self._value(known.containers, known, given, (*path, key))
                if known.leaf in ("quantity", "time", "microtime"):
                    remainder.note_spelling(known.wire, given, write_field(known, value))
        for known in fields.values():
            if known.required and known.name not in values:
                values[known.name] = self._missing(known, data, (*path, known.wire))

        obj = model.__new__(model)
        keep = not self.stored and (remainder.unknown or remainder.spellings)
        obj.__setstate__(
            {
                "__dict__": _blank(model) | values,
                "__pydantic_fields_set__": set(values),
                "__pydantic_extra__": None,
                "__pydantic_private__": {REMAINDER: remainder} if keep else None,
            }
        )
        return obj

    def _missing(self, known: BuiltInField, data: Any, path: Path) -> Any:
        if self.stored:
            return self._zero(known.containers, known, path)
        self.faults.append({"type": "missing", "loc": path, "input": data})
        return None

    def _zero(self, containers: tuple[type, ...], known: BuiltInField, path: Path) -> Any:
        if containers:
            return containers[0]()
        if isinstance(known.leaf, type):
            return self.model(known.leaf, {}, path)
        return _ZEROS.get(known.leaf)

    def _value(self, containers: tuple[type, ...], known: BuiltInField, given: Any, path: Path) -> Any:
        if given is None and self.stored:
            return self._zero(containers, known, path)
        if not containers:
            return self._leaf(known.leaf, given, path)
        inner = containers[1:]
        if containers[0] is list:
            if not isinstance(given, list | tuple):
                return self._refuse(given, path, "a list")
            return [self._value(inner, known, item, (*path, index)) for index, item in enumerate(given)]
        if not isinstance(given, Mapping):
            return self._refuse(given, path, "an object")
        return {key: self._value(inner, known, item, (*path, key)) for key, item in given.items()}

    def _leaf(self, leaf: Leaf | type[BaseModel], given: Any, path: Path) -> Any:
        if isinstance(leaf, type):
            return self.model(leaf, given, path)
        if leaf == "any":
            return given
        if leaf in ("time", "microtime"):
            return self._time(given, path)
        types, wanted = _ACCEPTED[leaf]
        if not isinstance(given, types) or (isinstance(given, bool) and leaf != "boolean"):
            return self._refuse(given, path, wanted)
        return str(given) if leaf == "quantity" else given  # the package declares quantities as text

    def _time(self, given: Any, path: Path) -> Any:
        if isinstance(given, str) and given.startswith("0000-"):  # Go has a year 0, and Python has none
            given = "0001-01-01T00:00:00Z"
        try:
            return _times().validate_python(given)
        except ValidationError:
            return self._refuse(given, path, "a time, such as 2030-01-31T12:00:00Z")

    def _refuse(self, given: Any, path: Path, wanted: str) -> Any:
        error = PydanticCustomError("built_in_type", "must be {wanted}", {"wanted": wanted})
        self.faults.append({"type": error, "loc": path, "input": given})
        return given


@cache
def _names(model: type[BaseModel]) -> dict[str, BuiltInField]:
    """Like the package, this also takes a field's Python name, such as `image_pull_policy` or `_exec`."""
    names = {}
    for known in fields_of(model).values():
        names[model.model_fields[known.name].alias or known.name] = known
        names[known.name] = known
    return names | fields_of(model)


@cache
def _blank(model: type[BaseModel]) -> dict[str, Any]:
    return dict.fromkeys(model.model_fields)


@cache
def _times() -> TypeAdapter[datetime]:
    return TypeAdapter(datetime)
