"""Whether a schema refuses a value that its predecessor took, by the keywords that judge one value."""

import json
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from kubewright.model.base import Json

_INT32 = 2**31
_SIZES = ("Length", "Items", "Properties")
_FORMATS_THAT_REFUSE_NOTHING = (None, "", "int64", "double", "password")
_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]


def shown(value: Any) -> str:
    """One line of JSON, which is the same for equal values."""
    return json.dumps(_plain(value), sort_keys=True, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)  # as the API server gives it back
    return value


def narrowings(old: Json, new: Json) -> Iterator[str]:
    """Each way in which `new` takes fewer values than `old`. Both are of one type."""
    if old.get("nullable") and not new.get("nullable"):
        yield "null is no longer allowed"
    yield from _enumeration(old, new)
    yield from _bounds(old, new)
    yield from _sizes(old, new)
    if not _takes_every_multiple(old, new):
        yield _changed("multipleOf", old, new)
    if not _takes_every_text(old, new):
        yield _changed("pattern", old, new)
    if not _takes_the_format(old, new):
        yield _changed("format", old, new)
    yield from _alternatives(old, new)


def _changed(keyword: str, old: Json, new: Json) -> str:
    if keyword in old:
        return f"{keyword} changed from {shown(old[keyword])} to {shown(new[keyword])}"
    return f"{keyword} {shown(new[keyword])} added"


def _listed(schema: Json, *types: type) -> list[Any]:
    """The values of an enumeration that have one of these types."""
    return [value for value in schema.get("enum") or () if isinstance(value, types)]


def _enumeration(old: Json, new: Json) -> Iterator[str]:
    if not new.get("enum"):
        return
    if not old.get("enum"):
        yield f"enum {shown(new['enum'])} added"
        return
    kept = {shown(value) for value in new["enum"]}
    for value in old["enum"]:
        if shown(value) not in kept:
            yield f"enum lost {shown(value)}"


def _reach(schema: Json, keyword: str) -> tuple[float, bool]:
    """How far values may go in the keyword's direction, and whether that end is included.

    A minimum is negated, so that for both keywords the greater result allows more.
    """
    sign = 1 if keyword == "maximum" else -1
    if numbers := _listed(schema, int, float):
        return max(sign * number for number in numbers), True
    if keyword not in schema:
        return math.inf, True
    end = sign * float(schema[keyword])  # the API server keeps a bound as a float
    is_included = not schema.get(f"exclusive{keyword.title()}")
    if schema.get("type") == "number":
        return end, is_included
    return (math.floor(end) if is_included else math.ceil(end) - 1), True


def _bound(schema: Json, keyword: str) -> str:
    return shown(schema[keyword]) + (" (exclusive)" if schema.get(f"exclusive{keyword.title()}") else "")


def _bounds(old: Json, new: Json) -> Iterator[str]:
    bounds_alone = {key: value for key, value in new.items() if key != "enum"}
    for keyword in ("minimum", "maximum"):
        if _reach(bounds_alone, keyword) >= _reach(old, keyword):
            continue
        if keyword in old:
            yield f"{keyword} changed from {_bound(old, keyword)} to {_bound(new, keyword)}"
        else:
            yield f"{keyword} {_bound(new, keyword)} added"


def _sizes(old: Json, new: Json) -> Iterator[str]:
    lengths = [len(value) for value in _listed(old, str, list, dict)]
    for size in _SIZES:
        least, most = f"min{size}", f"max{size}"
        if new.get(least, 0) > min(lengths, default=old.get(least, 0)):
            yield _changed(least, old, new)
        if new.get(most, math.inf) < max(lengths, default=old.get(most, math.inf)):
            yield _changed(most, old, new)


def _takes_every_multiple(old: Json, new: Json) -> bool:
    if not new.get("multipleOf"):
        return True
    numbers = _listed(old, int, float) or [old.get("multipleOf")]
    if numbers == [None]:
        if old.get("type") == "number":
            return False
        numbers = [1]
    return all(Fraction(str(number)) % Fraction(str(new["multipleOf"])) == 0 for number in numbers)


def _takes_every_text(old: Json, new: Json) -> bool:
    """Two patterns cannot be compared, but the values of an enumeration can be tried."""
    if not new.get("pattern") or new["pattern"] == old.get("pattern"):
        return True
    texts = _listed(old, str)
    try:
        return bool(texts) and all(re.search(new["pattern"], text, re.ASCII) for text in texts)
    except re.error:  # RE2 has syntax of its own
        return False


def _takes_the_format(old: Json, new: Json) -> bool:
    if new.get("format") in (old.get("format"), *_FORMATS_THAT_REFUSE_NOTHING):
        return True
    fits = _reach(old, "minimum")[0] <= _INT32 and _reach(old, "maximum")[0] < _INT32
    return new["format"] == "int32" and fits


def _members(schema: Json, keyword: str) -> set[str]:
    members = schema.get(keyword) or []
    if schema.get("x-kubernetes-int-or-string"):  # which may be spelled out in either of two ways
        if members == _INT_OR_STRING:
            return set()
        members = [member for member in members if member != {"anyOf": _INT_OR_STRING}]
    return {shown(member) for member in members}


def _alternatives(old: Json, new: Json) -> Iterator[str]:
    if not _members(new, "allOf") <= _members(old, "allOf"):
        yield _changed("allOf", old, new)
    before, after = _members(old, "anyOf"), _members(new, "anyOf")
    if after and not (before and before <= after):
        yield _changed("anyOf", old, new)
    if _members(new, "oneOf") not in (set(), _members(old, "oneOf")):
        yield _changed("oneOf", old, new)
    if "not" in new and new["not"] != old.get("not"):
        yield _changed("not", old, new)
