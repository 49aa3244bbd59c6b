"""Objects that cannot both have their way. Two that are submitted at once can both pass admission."""

from typing import Any

from kubewright import Resource


def seniority(obj: Resource[Any, Any]) -> tuple[str, str, str]:
    """Sorts the oldest first, in an order on which every pass and every manager agrees."""
    return str(obj.metadata.creation_timestamp), obj.namespace, obj.name
