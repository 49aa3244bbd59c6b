"""Adopting a child that another operator made."""

import orjson

from kubewright.client.client import FIELD_MANAGER
from kubewright.controller.children.child import KINDS_WITH_DATA
from kubewright.model.base import Json
from kubewright.model.kinds import Kind

GO_DEFAULT_MANAGER = "manager"
_IMMUTABLE = {
    "Deployment": ("selector",),
    "DaemonSet": ("selector",),
    "StatefulSet": ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"),
}


def migrated_fields(kind: Kind, live: Json) -> list[Json] | None:
    """`managedFields` with the former operator's fields made ours, or None if there are none to move.

    Without this, whatever it set and we do not would stay for ever. The former operator is whoever set
    the owner reference, or goes by the name that kubebuilder's managers have. Objects that hold data
    are left alone, so that no key is ever removed from them.
    """
    if kind.name in KINDS_WITH_DATA:
        return None
    entries = live["metadata"].get("managedFields", ())
    former = [entry for entry in entries if _is_former(entry)]
    if all(entry["manager"] == FIELD_MANAGER for entry in former):
        return None
    fields: Json = {}
    for entry in former:
        _unite(fields, orjson.loads(orjson.dumps(entry["fieldsV1"])))
    # These may be what protects the object, or hold other programs' state.
    for kept in ("f:finalizers", "f:annotations"):
        fields.get("f:metadata", {}).pop(kept, None)
    ours = former[0] | {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
    return [ours, *(entry for entry in entries if entry not in former)]


def _is_former(entry: Json) -> bool:
    if "subresource" in entry or "fieldsV1" not in entry:
        return False
    if entry["manager"] == FIELD_MANAGER:
        return bool(entry["operation"] == "Apply")
    set_owner = "f:ownerReferences" in entry["fieldsV1"].get("f:metadata", ())
    return set_owner or entry["manager"] == GO_DEFAULT_MANAGER


def _unite(fields: Json, more: Json) -> None:
    for key, below in more.items():
        _unite(fields.setdefault(key, {}), below)


def keep_immutable(kind: Kind, desired: Json, live: Json) -> None:
    """Give `desired` the fields that an adopted workload could change only by being made anew.

    A Service keeps its cluster IP by itself, but a headless one would fall back to the default IP family.
    """
    if (kind.group, kind.name) == ("", "Service"):
        spec, families = desired["spec"], ("ipFamilies", "ipFamilyPolicy")
        if spec.get("type") != "ExternalName" and not spec.keys() & families:
            spec |= {field: live["spec"][field] for field in families if field in live["spec"]}
    if kind.group != "apps" or kind.name not in _IMMUTABLE:
        return
    spec = desired["spec"]
    for field in _IMMUTABLE[kind.name]:
        spec.pop(field, None)
        if field in live["spec"]:
            spec[field] = live["spec"][field]
    labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
    labels.update(spec["selector"].get("matchLabels", {}))
