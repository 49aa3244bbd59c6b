"""Field selectors, which the cache answers as the API server would."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.selector import Selector

Fields = Mapping[str, str | int | bool] | None

# The built-in selectors that are not the path of the field which they compare. The first that is set counts.
_PATHS = {
    ("Job", "status.successful"): ("status.succeeded",),
    ("Event", "source"): ("source.component", "reportingComponent"),
    ("Pod", "spec.host"): ("spec.nodeName",),
}
# What the built-in selectors on switches and counts see in a field that is left out.
_WHEN_ABSENT = {
    "spec.hostNetwork": "false",
    "spec.unschedulable": "false",
    "status.replicas": "0",
    "status.successful": "0",
}


@dataclass(frozen=True)
class FieldSelector:
    """Fields that must each have a value, among the objects that `labels` selects."""

    kind: Kind
    values: tuple[tuple[str, str], ...]
    labels: Selector

    @classmethod
    def of(cls, kind: Kind, fields: Fields, labels: Selector) -> Self:
        if not isinstance(fields, Mapping) or not all(isinstance(v, str | int) for v in fields.values()):
            raise TypeError(f'fields takes a dict such as {{"spec.nodeName": "a"}}, not {fields!r}')
        for path in fields:
            if not re.fullmatch(r"[\w.-]+", path):
                raise ValueError(
                    f"{path!r} is not the path of a field; fields are compared only for equality"
                )
        return cls(kind, tuple(sorted((path, _text(value)) for path, value in fields.items())), labels)

    @classmethod
    def parse(cls, kind: Kind, text: str, labels: Selector) -> Self:
        """The reverse of `str`."""
        pairs = re.findall(r"([^=,]+)=((?:\\.|[^,\\])*)", text)
        return cls(kind, tuple((path, re.sub(r"\\(.)", r"\1", value)) for path, value in pairs), labels)

    def __str__(self) -> str:
        """The `fieldSelector` of a request."""
        return ",".join(f"{path}={_escaped(value)}" for path, value in self.values)

    def may_match(self, body: bytes) -> bool:
        """A quick look at an object's JSON, which spares parsing most of those that do not match."""
        for path, value in self.values:
            is_written_as_it_is = value.replace("-", "").replace(".", "").isalnum()
            if is_written_as_it_is and path not in _WHEN_ABSENT and value.encode() not in body:
                return False
        return True

    def matches(self, obj: Json) -> bool:
        if not self.labels.matches(obj["metadata"].get("labels") or {}):
            return False
        return all(self._value(obj, path) == value for path, value in self.values)

    def _value(self, obj: Json, selector: str) -> str:
        is_built_in = "." not in self.kind.group
        paths = _PATHS.get((self.kind.name, selector), (selector,)) if is_built_in else (selector,)
        for path in paths:
            found: Any = obj
            for name in path.split("."):
                found = found.get(name) if isinstance(found, dict) else None
            if found is not None:
                return _text(found)
        return _WHEN_ABSENT.get(selector, "") if is_built_in else ""


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
