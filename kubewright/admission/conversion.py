"""Hub-and-spoke conversion that loses nothing on a round trip.

Whatever converting back would not restore travels in an annotation, and is put back on the way home
wherever the object has not been edited meanwhile.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeVar

import orjson
import structlog
from pydantic import ValidationError

from kubewright.admission.spans import show_conversion, show_failure, span_in_hand
from kubewright.guard import describe_error, guarded, text_of
from kubewright.model.base import Json
from kubewright.model.errors import InputError, field_errors
from kubewright.model.lenient import parse_leniently
from kubewright.model.merge import MISSING, fit
from kubewright.model.objects import kind_of, parse, type_argument
from kubewright.model.pruning import prune
from kubewright.model.resource import Resource
from kubewright.text.redaction import LOG_SCOPE, Redactor

log = structlog.get_logger()
REMAINDER = "kubewright.io/conversion"
_ENVELOPE = ("apiVersion", "kind", "metadata")

SpokeT = TypeVar("SpokeT", bound=Resource[Any, Any])
HubT = TypeVar("HubT", bound=Resource[Any, Any])


class Conversion(Generic[SpokeT, HubT]):
    """Converts one version to and from the hub. By default, fields of the same name carry over."""

    spoke: ClassVar[type[Resource[Any, Any]]]
    hub: ClassVar[type[Resource[Any, Any]]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for position, side in enumerate(("spoke", "hub")):
            if model := type_argument(cls, position):
                setattr(cls, side, model)

    def to_hub(self, spoke: SpokeT, hub: HubT, /) -> None:
        """Fill in `hub`, which already has the fields that both versions spell alike."""

    def from_hub(self, hub: HubT, spoke: SpokeT, /) -> None:
        """Fill in `spoke`, which already has the fields that both versions spell alike."""


class Converter:
    """Answers ConversionReviews. Whatever a conversion raises or hands back, the answer is well-formed."""

    def __init__(self, conversions: Iterable[Conversion[Any, Any]]) -> None:
        self._by_spoke = {
            (kind_of(each.spoke).api_version, kind_of(each.spoke).name): each for each in conversions
        }

    async def review(self, envelope: Json) -> Json:
        request = envelope["request"]
        response: Json = {"uid": request["uid"], "result": {"status": "Success"}}
        objects, wanted = request["objects"], request["desiredAPIVersion"]
        try:
            with guarded():
                show_conversion(request)
                response["convertedObjects"] = [self._convert_in_scope(obj, wanted) for obj in objects]
        except InputError as error:
            log.warning("conversion failed", error=text_of(error))
            response["result"] = {"status": "Failure", "message": text_of(error)}
            span_in_hand().fail("InvalidObject")
        except Exception as error:
            log.exception("conversion failed")
            response["result"] = {"status": "Failure", "message": describe_error(error)}
            show_failure(error, describe_error(error))
        return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response}

    def _convert_in_scope(self, obj: Json, wanted: str) -> Json:
        namespace, name = obj["metadata"].get("namespace", ""), obj["metadata"].get("name", "")
        LOG_SCOPE.set(({"conversion": obj["kind"], "namespace": namespace, "name": name}, Redactor()))
        return self.convert(obj, wanted)

    def convert(self, obj: Json, wanted: str) -> Json:
        if obj["apiVersion"] != wanted and (up := self._by_spoke.get((obj["apiVersion"], obj["kind"]))):
            obj = _losslessly(obj, up, to_hub=True)
        if obj["apiVersion"] != wanted and (down := self._by_spoke.get((wanted, obj["kind"]))):
            obj = _losslessly(obj, down, to_hub=False)
        if obj["apiVersion"] != wanted:
            raise LookupError(f"no conversion of {obj['kind']} from {obj['apiVersion']} to {wanted}")
        return obj


def _once(obj: Json, conversion: Conversion[Any, Any], to_hub: bool) -> Json:
    source, target = (conversion.spoke, conversion.hub) if to_hub else (conversion.hub, conversion.spoke)
    given, result = (parse_leniently(model, orjson.loads(orjson.dumps(obj))) for model in (source, target))
    (conversion.to_hub if to_hub else conversion.from_hub)(given, result)
    prune(result)  # so that what the server would drop counts as lost
    converted: Json = result.to_json()
    marks = {key: converted["metadata"].get(key) for key in ("labels", "annotations")}
    metadata = {key: value for key, value in (obj["metadata"] | marks).items() if value is not None}
    return {key: value for key, value in converted.items() if value != {} or key in obj} | {
        "metadata": metadata
    }


@contextmanager
def _blaming_faults(obj: Json, model: type[Resource[Any, Any]]) -> Iterator[None]:
    """The API server converts before it checks the schema, so a conversion may trip over a bad object."""
    try:
        yield
    except Exception:
        try:
            parse(model, obj)
        except ValidationError as error:
            name = obj["metadata"].get("name", "")
            raise InputError(f'{obj["kind"]} "{name}" is invalid: {field_errors(error)}') from None
        raise


def _losslessly(obj: Json, conversion: Conversion[Any, Any], *, to_hub: bool) -> Json:
    remainders = _remainders(obj)
    source = conversion.spoke if to_hub else conversion.hub
    with _blaming_faults(obj, source):
        result = _once(obj, conversion, to_hub)
        origin, destination = (side["apiVersion"].rpartition("/")[2] for side in (obj, result))
        for loss in remainders.pop(f"{destination}<{origin}", ()):
            _restore(result, loss)
        back = _once(result, conversion, not to_hub)
    content = [{key: value for key, value in side.items() if key not in _ENVELOPE} for side in (obj, back)]
    remainders[f"{origin}<{destination}"] = list(_losses([], *content))
    _mark_spellings(remainders[f"{origin}<{destination}"], obj, source)
    annotations = {k: v for k, v in result["metadata"].pop("annotations", {}).items() if k != REMAINDER}
    if remainders := {route: losses for route, losses in remainders.items() if losses}:
        annotations[REMAINDER] = orjson.dumps(remainders, option=orjson.OPT_SORT_KEYS).decode()
    if annotations:
        result["metadata"]["annotations"] = annotations
    return result


def _mark_spellings(losses: list[Json], obj: Json, model: type[Resource[Any, Any]]) -> None:
    """Marks what the model itself writes differently, such as `90m` or an empty list. Its value is kept."""
    if not losses:
        return
    usual = parse_leniently(model, orjson.loads(orjson.dumps(obj))).to_json()
    for loss in losses:
        if "was" in loss and _value_at(usual, loss["path"]) == loss.get("became", MISSING):
            loss["spelling"] = True


def _value_at(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key, MISSING) if isinstance(value, dict) else MISSING
    return value


def _remainders(obj: Json) -> dict[str, list[Json]]:
    """The annotation's content. Anyone can edit it, and nonsense there must not make a kind unreadable."""
    try:
        stored = orjson.loads((obj["metadata"].get("annotations") or {}).get(REMAINDER, "{}"))
        return {
            route: [loss for loss in losses if _is_sound(loss["path"])] for route, losses in stored.items()
        }
    except (ValueError, AttributeError, KeyError, TypeError):
        return {}


def fields_without_a_place(obj: Json, version: str) -> list[str]:
    """The paths of values that the object has in that version, and in its own only in the annotation."""
    paths = []
    for route, losses in _remainders(obj).items():
        if route.startswith(f"{version}<"):  # to the hub of that time, which need not be its own version
            paths += [".".join(each["path"]) for each in losses if "was" in each and "spelling" not in each]
    return paths


def _is_sound(path: Any) -> bool:
    texts = isinstance(path, list) and all(isinstance(step, str) for step in path)
    return texts and bool(path) and path[0] not in _ENVELOPE


def _losses(path: list[str], original: Any, returned: Any) -> Iterator[Json]:
    if isinstance(original, dict) and isinstance(returned, dict):
        for key in sorted(original.keys() | returned.keys()):
            yield from _losses([*path, key], original.get(key, MISSING), returned.get(key, MISSING))
    elif original != returned:
        sides = {"was": original, "became": returned}
        yield {"path": path} | {side: value for side, value in sides.items() if value is not MISSING}


def _restore(obj: Json, loss: Json) -> None:
    *parents, key = loss["path"]
    for parent in parents:
        if not isinstance(below := obj.get(parent), dict):
            return
        obj = below
    value = fit(loss.get("was", MISSING), loss.get("became", MISSING), obj.pop(key, MISSING))
    if value is not MISSING:
        obj[key] = value
