"""Writes built-in models as JSON, with whatever their JSON had that the classes cannot hold."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from kubewright.model.built_in.fields import BuiltInField, fields_of, is_built_in
from kubewright.model.scalars import Quantity

REMAINDER = "kubewright"
"""The key of the `Remainder` among an instance's private values, which follow it into a copy."""


@dataclass
class Remainder:
    """What one instance was read from, and has no field or no type for."""

    unknown: dict[str, Any] = field(default_factory=dict)
    spellings: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By wire name: the value as it was given, such as `1`, and as it would be written, such as `"1"`."""

    def note_spelling(self, wire: str, given: Any, written: Any) -> None:
        if given != written:
            self.spellings[wire] = _plain(given), written

    def respell(self, wire: str, value: Any) -> Any:
        """`value` as it was given, as far as it is still the same."""
        given, written = self.spellings.get(wire, (value, value))
        if isinstance(value, dict) and isinstance(written, dict):
            return {
                key: given[key] if (key, item) in written.items() else item for key, item in value.items()
            }
        return given if value == written else value


def remainder_of(obj: BaseModel) -> Remainder | None:
    private = obj.__pydantic_private__
    return private.get(REMAINDER) if private else None


def write(obj: BaseModel, *, defaults: bool = False) -> dict[str, Any]:
    """The wire form, without None. With `defaults`, it has those that a CRD would fill in."""
    data, values, remainder = {}, vars(obj), remainder_of(obj)
    for wire, known in fields_of(declared_class(type(obj))).items():
        value = values.get(known.name)
        if value is not None:
            written = value if type(value) is str else write_field(known, value, defaults)
            data[wire] = remainder.respell(wire, written) if remainder else written
        elif defaults and "default" in known.facts:
            data[wire] = known.facts["default"]
    return _plain(remainder.unknown) | data if remainder else data


@cache
def declared_class(cls: type[BaseModel]) -> type[BaseModel]:
    """The built-in model that `cls` is, or is derived from."""
    return next(parent for parent in cls.__mro__ if is_built_in(parent))


def write_field(known: BuiltInField, value: Any, defaults: bool = False) -> Any:
    if type(value) in (str, int, bool):
        return value
    if isinstance(known.leaf, type) and isinstance(value, known.leaf):
        return write(value, defaults=defaults)
    if isinstance(value, list):
        return [write_field(known, item, defaults) for item in value]
    if isinstance(value, dict):
        return {str(key): write_field(known, item, defaults) for key, item in value.items()}
    if known.leaf == "microtime" and isinstance(value, datetime):
        # The API server refuses such a time unless it has all six digits.
        return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    return str(value) if isinstance(value, Quantity) else _plain(value)


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=True, exclude_none=True)
