"""The smallest value that a schema is likely to admit, for a scaffolded sample."""

import re
from contextlib import suppress
from typing import Any

from kubewright.model.base import Json

_TEXTS = (
    "example",
    "example.com",
    "example.com/name",
    "Example",
    "1",
    "1s",
    "/",
    "192.0.2.1",
    "https://example.com",
)
_FORMATTED = {
    "date-time": "2000-01-01T00:00:00Z",
    "date": "2000-01-01",
    "duration": "1m",
    "byte": "ZXhhbXBsZQ==",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "cidr": "192.0.2.0/24",
    "uri": "https://example.com",
}
_TOWARDS_A_POD = ("spec", "template")


def example(schema: Json) -> Any:
    """Required fields, and those with a plain default. CEL rules are not consulted."""
    if "default" in schema or schema.get("enum"):
        return schema.get("default", schema.get("enum", [None])[0])
    match schema.get("type", "string" if schema.get("x-kubernetes-int-or-string") else "object"):
        case "string":
            return _FORMATTED.get(schema.get("format", "")) or _text(schema)
        case "integer" | "number":
            least = schema.get("minimum", 0) + bool(schema.get("exclusiveMinimum"))
            return min(max(least, 1), schema.get("maximum", float("inf")))
        case "boolean":
            return False
        case "array":
            return [example(schema["items"])] * schema.get("minItems", 0)
    return _object(schema)


def _object(schema: Json) -> Json:
    fields = schema.get("properties", {})
    value = {
        name: example(field)
        for name, field in fields.items()
        if name in schema.get("required", ())
        or (isinstance(field.get("default"), str | int) and field["default"] != "")
        or (name in _TOWARDS_A_POD and _leads_to_a_pod(field))
    }
    # The schema admits a template without a container, but no child could be made from it.
    if _is_pod_spec(schema):
        value["containers"] = [{"name": "main", "image": "busybox:1.37"}]
    if "backoffLimit" in fields and _leads_to_a_pod(fields.get("template", {})):
        value["template"].get("spec", {})["restartPolicy"] = "Never"  # a Job refuses the default
    return value


def _is_pod_spec(schema: Json) -> bool:
    return {"containers", "restartPolicy", "volumes"}.issubset(schema.get("properties", ()))


def _leads_to_a_pod(schema: Json) -> bool:
    fields = schema.get("properties", {})
    return _is_pod_spec(schema) or any(
        _leads_to_a_pod(fields[name]) for name in _TOWARDS_A_POD if name in fields
    )


def _text(schema: Json) -> str:
    candidates = [text.ljust(schema.get("minLength", 0), "e")[: schema.get("maxLength")] for text in _TEXTS]
    with suppress(re.error, StopIteration):
        return next(text for text in candidates if re.search(schema.get("pattern", ""), text))
    return candidates[0]
