"""Carrying a change made on a model over to the JSON that the model was read from."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from kubewright.model.base import Json

MISSING: Any = object()
_IDENTIFIERS = ("name", "type")


def fit(raw: Any, before: Any, after: Any) -> Any:
    """`raw`, changed as `before` was changed into `after`. No argument is modified.

    `before` is a lossy view of `raw`: it may lack fields, add defaults or spell values differently.
    Whatever the change did not touch stays as `raw` has it.
    """
    if before == after and type(before) is type(after):
        return raw
    if isinstance(before, dict) and isinstance(after, dict):
        result = dict(raw) if isinstance(raw, dict) else {}
        for key in before.keys() - after.keys():
            result.pop(key, None)
        for key, value in after.items():
            fitted = fit(result.get(key, MISSING), before.get(key, MISSING), value)
            if fitted is not MISSING:
                result[key] = fitted
        return result
    if all(isinstance(side, list) for side in (raw, before, after)) and len(raw) == len(before):
        origins = _origins(before, after)
        return [
            new if i is None else fit(raw[i], before[i], new) for i, new in zip(origins, after, strict=True)
        ]
    if before is MISSING and isinstance(raw, dict) and isinstance(after, dict):
        return fit(raw, {}, after)
    return after


def _identity(item: Any) -> Any:
    return next((item[key] for key in _IDENTIFIERS if key in item), None) if isinstance(item, dict) else None


def _hashable(value: Any) -> Hashable:
    """Equal for JSON values that are equal."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_hashable(item) for item in value)
    return value if isinstance(value, Hashable) else id(value)


def _origins(before: list[Any], after: list[Any]) -> list[int | None]:
    """For each item of `after`, the item of `before` that it came from: equal, same name, or same place."""
    free = dict(enumerate(before))
    origins: list[int | None] = [None] * len(after)

    def pair_by(key: Callable[[Any], Any], wanted: Iterable[int]) -> None:
        alike: dict[Hashable, deque[int]] = defaultdict(deque)
        for i, item in free.items():
            alike[_hashable(key(item))].append(i)
        for j in wanted:
            candidates = alike.get(_hashable(key(after[j])))
            if candidates and origins[j] is None:
                origins[j] = i = candidates.popleft()
                del free[i]

    pair_by(lambda item: item, range(len(after)))
    pair_by(_identity, [j for j, item in enumerate(after) if _identity(item) is not None])
    if len(before) == len(after):
        for j in free:
            if origins[j] is None and _identity(after[j]) is None:
                origins[j] = j
    return origins


def merge_patch(target: Any, patch: Any) -> Any:
    """`target` after a JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge_patch(result.get(key), value)
    return result


def merge_patch_between(old: Json, new: Json) -> Json:
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            below = merge_patch_between(before, value)
            if below:
                patch[key] = below
        elif value != before:
            patch[key] = value
    return patch
