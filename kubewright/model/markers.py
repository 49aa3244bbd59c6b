"""What a CRD can say about a field and a Python type cannot.

Markers go in `Annotated[...]`, or in a model's `markers=[...]` to hold wherever it is used.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any


class Schema:
    """Keywords copied as they are into the field's schema. A value of None removes the keyword."""

    def __init__(self, keywords: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        self.keywords = {**(keywords or {}), **more}

    def __repr__(self) -> str:
        return f"Schema({self.keywords!r})"


class ListMap(Schema):
    """A list whose items are identified, and merged, by the given wire fields."""

    def __init__(self, *keys: str) -> None:
        super().__init__({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)})


class Overrides:
    """Changes the schemas of the built-in models in a field: a JSON merge patch for each, by class name."""

    def __init__(self, **patches: dict[str, Any]) -> None:
        self.patches = patches

    def __repr__(self) -> str:
        return f"Overrides(**{self.patches!r})"


@dataclass(frozen=True)
class Rule:
    """A CEL rule that the API server enforces."""

    rule: str
    message: str | None = None
    message_expression: str | None = None
    reason: str | None = None
    field_path: str | None = None
    optional_old_self: bool | None = None


ListSet = Schema({"x-kubernetes-list-type": "set"})
"""A list without duplicates, merged by value."""

AtomicList = Schema({"x-kubernetes-list-type": "atomic"})
"""A list that one writer replaces whole."""

AtomicMap = Schema({"x-kubernetes-map-type": "atomic"})
"""An object or map that one writer replaces whole."""

PreserveUnknown = Schema({"x-kubernetes-preserve-unknown-fields": True})
"""The server keeps fields that the schema lacks."""

Nullable = Schema(nullable=True)
"""An explicit None is written as null, where it would otherwise be left out."""

Required = Schema()
"""Listed under `required` although the field has a default."""

Int32 = Annotated[int, Schema(format="int32")]
Int64 = Annotated[int, Schema(format="int64")]
IntOrString = int | str
