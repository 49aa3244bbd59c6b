"""Quantities, durations and times, read and written as Go's API machinery does."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from decimal import Decimal, Overflow
from functools import cache, total_ordering
from typing import Annotated, Any

from pydantic import BeforeValidator, GetCoreSchemaHandler, PlainSerializer, TypeAdapter
from pydantic_core import core_schema

from kubewright.model.markers import Schema

QUANTITY_PATTERN = (
    r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
    r"(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$"
)
_QUANTITY = re.compile(
    r"([+-]?(?:\d++\.?\d*+|\.\d++))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?)0*(\d{1,4}))?", re.ASCII
)
_FACTORS = {
    **{suffix: Decimal(10) ** (3 * power) for power, suffix in enumerate("num kMGTPE", -3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


@total_ordering
class Quantity:
    """An amount such as `500m` or `10Gi`. It compares by value and is written back as it was given."""

    __slots__ = ("_wire", "value")

    def __init__(self, amount: "str | int | Quantity") -> None:
        self._wire: str | int = amount._wire if isinstance(amount, Quantity) else amount
        match = _QUANTITY.fullmatch(str(self._wire))
        if not match:
            raise ValueError("must be a quantity, such as 500m or 10Gi")
        number, suffix, sign, digits = match.groups()
        exponent = int(sign + digits) if digits else 0
        try:
            self.value: Decimal = Decimal(number).scaleb(exponent) * _FACTORS[suffix or " "]
        except Overflow:
            raise ValueError("must be a quantity of fewer digits") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.value == other.value

    def __lt__(self, other: "Quantity") -> bool:
        return self.value < other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self._wire)

    def __repr__(self) -> str:
        return f"Quantity({self._wire!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        dump = core_schema.plain_serializer_function_ser_schema(lambda value: getattr(value, "_wire", value))
        return core_schema.no_info_plain_validator_function(cls, serialization=dump)


_TERM = r"(\d++\.?\d*+|\.\d++)(ns|us|\u00b5s|\u03bcs|ms|s|m|h)"
_MICROSECONDS: dict[str, Decimal | int] = {
    "ns": Decimal("0.001"),
    "ms": 10**3,
    "s": 10**6,
    "m": 60 * 10**6,
    "h": 3600 * 10**6,
}
_LONGEST = Decimal(2**63) / 1000


def parse_duration(text: str) -> timedelta:
    """Read Go's form, such as `1h30m` or `250ms`."""
    match = re.fullmatch(rf"([+-]?)(0|(?:{_TERM})+)", text, re.ASCII)
    if not match:
        raise ValueError("must be a duration, such as 90s or 1h30m")
    terms = [(min(Decimal(number), _LONGEST * 1000), unit) for number, unit in re.findall(_TERM, text)]
    total = sum(number * _MICROSECONDS.get(unit, 1) for number, unit in terms)
    if total >= _LONGEST:
        raise ValueError("must be a duration under 292 years")
    return timedelta(microseconds=int(-total if match[1] == "-" else total))


def format_duration(duration: timedelta) -> str:
    """Write Go's form."""
    minutes, microseconds = divmod(abs(duration) // timedelta(microseconds=1), 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{Decimal(microseconds).scaleb(-6).normalize():f}s"
    text = (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + seconds
    return "-" + text if duration < timedelta(0) else text


_LOOSE_TERM = re.compile(r"(?<!\d)(\d*+\.\d++|\d++)\s*+([A-Za-z\u00b5]++)", re.ASCII)
_LOOSE_UNITS = {
    "ns|nano.*": 0.001,
    "us|\u00b5s|micro.*": 1,
    "ms|milli.*": 10**3,
    "s|sec.*": 10**6,
    "m|min.*": 60 * 10**6,
    "h|hrs?|hour.*": 3600 * 10**6,
    "d|day.*": 86400 * 10**6,
    "w|wks?|week.*": 7 * 86400 * 10**6,
}
"""In microseconds."""


def _parse_loose_duration(text: str) -> timedelta:
    """Read the rest of what `format: duration` admits: any text with a number and a unit in it.

    Like the API server, this adds up such terms and passes over everything else. Unlike it, this keeps a
    decimal point and a leading minus, and stops at the longest duration rather than wrap around.
    """
    amounts = [
        float(number) * microseconds
        for number, unit in _LOOSE_TERM.findall(text)
        for spellings, microseconds in _LOOSE_UNITS.items()
        if re.fullmatch(spellings, unit.lower())
    ]
    if not amounts:
        raise ValueError("must be a duration, such as 90s or 1h30m")
    total = timedelta(microseconds=min(sum(amounts), int(_LONGEST)))
    return -total if text.lstrip().startswith("-") else total


@cache
def _iso_durations() -> TypeAdapter[timedelta]:
    return TypeAdapter(timedelta)


def _read_duration(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if value.startswith(("P", "-P")):
            return _iso_durations().validate_python(value)
        return parse_duration(value)
    return _parse_loose_duration(value)


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


_FIXED_TIME: ContextVar[datetime | None] = ContextVar("fixed_time", default=None)
TEST_CLOCKS: list[Callable[[], datetime]] = []
"""The clocks that tests have put in place of the real one, for every thread. The last one counts."""


def now() -> datetime:
    """The present, to the second, which is as fine as Kubernetes stores times."""
    moment = _FIXED_TIME.get()
    if moment is None:
        clocks = TEST_CLOCKS.copy()  # another thread may be leaving one
        moment = clocks[-1]() if clocks else datetime.now(UTC)
    return moment.replace(microsecond=0)


@contextmanager
def fixed_time(moment: datetime | None) -> Iterator[None]:
    """Within this block, and the tasks that it starts, `now()` is `moment`. None fixes nothing."""
    if moment and moment.tzinfo is None:
        raise ValueError(f"now={moment} needs a time zone, such as tzinfo=UTC")
    token = _FIXED_TIME.set(moment and moment.astimezone(UTC))
    try:
        yield
    finally:
        _FIXED_TIME.reset(token)


Duration = Annotated[
    timedelta, BeforeValidator(_read_duration), PlainSerializer(format_duration), Schema(format="duration")
]
