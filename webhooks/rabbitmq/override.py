"""Strict decoding of `override.statefulSet`, which the CRD leaves open."""

from collections.abc import Iterator

from pydantic import ValidationError

from kubewright import Json

_FIELDS = {
    "metadata": {"labels", "annotations"},
    "spec": {
        "replicas",
        "selector",
        "template",
        "volumeClaimTemplates",
        "serviceName",
        "podManagementPolicy",
        "updateStrategy",
        "minReadySeconds",
        "persistentVolumeClaimRetentionPolicy",
    },
}
_MAPS = {"labels", "annotations", "matchLabels", "nodeSelector", "limits", "requests", "overhead"}
_MAPS |= {"options", "volumeAttributes"}


def _python_names(value: object) -> Iterator[str]:
    """The models take snake_case names too, which the wire does not have."""
    if isinstance(value, list):
        for item in value:
            yield from _python_names(item)
    elif isinstance(value, dict):
        for key in value.keys() - _MAPS:
            yield from [key] if "_" in key else _python_names(value[key])


def check_stateful_set_override(override: Json) -> str | None:
    """What is wrong with it, or None. The first call imports the built-in models, which takes a second."""
    from kubernetes.client import V1StatefulSet

    for section, content in override.items():
        if section not in _FIELDS:
            return f"unknown field {section}"
        if isinstance(content, dict) and (unknown := content.keys() - _FIELDS[section]):
            return f"unknown field {section}.{min(unknown)}"
    if name := next(_python_names(override), None):
        return f"unknown field {name}"
    try:
        V1StatefulSet.model_validate(override)
    except ValidationError as error:
        for fault in error.errors():
            # An override is partial, and the models take a quantity only as text.
            quantity = {"limits", "requests", "sizeLimit"} & {*fault["loc"][-2:]}
            if fault["type"] != "missing" and not (quantity and isinstance(fault["input"], int | float)):
                return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    return None
