"""What backup tools such as Velero do to the objects that they restore."""

import contextlib
import copy
from collections.abc import Iterable, Mapping

from kubewright.client.errors import Conflict, NotFound
from kubewright.local.kube import Kube
from kubewright.model.base import Json

FIELD_MANAGER = "restorer"
_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations", "finalizers")


def restore(
    kube: Kube, objects: Iterable[Json], *, namespaces: Mapping[str, str] | None = None, managed_fields: bool
) -> list[Json]:
    """Create the objects anew, in order, and return those that did not exist already.

    `namespaces` maps the backup's namespaces to the ones to restore into. With `managed_fields`, each
    object gets its original `managedFields` patched back right after its creation.
    """
    restored = []
    for original in objects:
        fresh = _without_identity(original, namespaces or {})
        there = kube.within(fresh["metadata"].get("namespace", ""))
        try:
            created = there.create(fresh, fieldManager=FIELD_MANAGER)
        except Conflict:
            continue
        managers = original["metadata"].get("managedFields")
        if managed_fields and managers:
            patch = {"metadata": {"managedFields": managers}}
            kind, name = kube.kind(fresh), fresh["metadata"]["name"]
            with contextlib.suppress(NotFound):  # somebody has deleted it already, which the caller will see
                created = there.patch(kind, name, patch, fieldManager=FIELD_MANAGER)
        restored.append(created)
    return restored


def _without_identity(original: Json, namespaces: Mapping[str, str]) -> Json:
    obj = copy.deepcopy(original)
    obj.pop("status", None)
    metadata = {key: value for key, value in obj["metadata"].items() if key in _KEPT_METADATA}
    if metadata.get("namespace") in namespaces:
        metadata["namespace"] = namespaces[metadata["namespace"]]
    obj["metadata"] = metadata
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Service"):
        _drop_addresses(obj["spec"])
    return obj


def _drop_addresses(spec: Json) -> None:
    """The server hands out a Service's addresses and node ports again. A headless one stays headless."""
    if spec.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    spec.pop("healthCheckNodePort", None)
    for port in spec.get("ports", ()):
        port.pop("nodePort", None)
