"""Faults in what a person wrote: in an object's fields, or in a file."""

from dataclasses import dataclass

from pydantic import ValidationError


class KubewrightError(Exception):
    """The base of every exception that the framework defines for an author to catch or raise."""


class InputError(KubewrightError):
    """A file, flag or project is wrong. The message says where and why, and needs no traceback."""


_TITLES = {
    "FieldValueInvalid": "Invalid value",
    "FieldValueRequired": "Required value",
    "FieldValueForbidden": "Forbidden",
    "FieldValueDuplicate": "Duplicate value",
    "FieldValueNotSupported": "Unsupported value",
}


@dataclass(frozen=True)
class Cause:
    field: str
    reason: str
    detail: str

    @property
    def message(self) -> str:
        return f"{_TITLES[self.reason]}: {self.detail}"

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


class FieldErrors:
    """Collects an object's faults, so that all are reported at once."""

    def __init__(self) -> None:
        self.causes: list[Cause] = []

    def invalid(self, field: str, detail: str | None) -> None:
        """Record a bad value. None records nothing, so that the result of a `check_*` can be passed."""
        if detail is not None:
            self.causes.append(Cause(field, "FieldValueInvalid", detail))

    def required(self, field: str, detail: str = "must be set") -> None:
        self.causes.append(Cause(field, "FieldValueRequired", detail))

    def forbidden(self, field: str, detail: str) -> None:
        self.causes.append(Cause(field, "FieldValueForbidden", detail))

    def duplicate(self, field: str, detail: str) -> None:
        self.causes.append(Cause(field, "FieldValueDuplicate", detail))

    def unsupported(self, field: str, detail: str) -> None:
        self.causes.append(Cause(field, "FieldValueNotSupported", detail))

    def __str__(self) -> str:
        return "; ".join(map(str, self.causes))


def field_errors(error: ValidationError) -> FieldErrors:
    """Pydantic's findings by wire path. The values are left out, since they may be secret."""
    errors = FieldErrors()
    for found in error.errors(include_input=False, include_url=False):
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in found["loc"])[1:]
        if found["type"] == "missing":
            errors.required(path)
        else:
            errors.invalid(path, found["msg"].removeprefix("Value error, "))
    return errors
