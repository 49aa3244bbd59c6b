"""Which changes restart pods. No I/O."""

from kubewright.controller.marks import references_of
from kubewright.model.base import Json

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
_KEEPERS = (*_WORKLOADS, "ReplicaSet", "ReplicationController", "Job", "Service")
_BY_PRODUCTS = ("Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice")


def is_by_product(obj: Json) -> bool:
    """Whether Kubernetes made it for a workload or a Service, and would make it again."""
    return obj["kind"] in _BY_PRODUCTS and any(each["kind"] in _KEEPERS for each in references_of(obj))


def is_pod(obj: Json) -> bool:
    return (obj["apiVersion"], obj["kind"]) == ("v1", "Pod")


def has_pods(obj: Json) -> bool:
    if obj["apiVersion"] == "apps/v1" and obj["kind"] in _WORKLOADS:
        return bool(obj["spec"].get("replicas", 1))
    return is_pod(obj)


def stops_pods(before: Json, after: Json) -> bool:
    """Whether an update ends the pods that run, or their containers."""
    if not has_pods(before):
        return False
    if is_pod(before):
        return _images(before) != _images(after)
    if not has_pods(after):
        return True
    held, is_changed = _held_back(after), before["spec"]["template"] != after["spec"]["template"]
    if is_changed:
        return held < min(_wanted(before), _wanted(after))
    return held < min(_held_back(before), _outdated(before))


def restarts_on_delete(before: Json, after: Json) -> bool:
    """Whether pods that run get a new template only once somebody deletes them."""
    if is_pod(before) or not (has_pods(before) and has_pods(after)):
        return False
    is_on_delete = after["spec"].get("updateStrategy", {}).get("type") == "OnDelete"
    return bool(is_on_delete and before["spec"]["template"] != after["spec"]["template"])


def _images(pod: Json) -> list[str]:
    return [
        each["image"] for field in ("containers", "initContainers") for each in pod["spec"].get(field, ())
    ]


def _wanted(workload: Json) -> int:
    nodes = workload.get("status", {}).get("desiredNumberScheduled") or 1
    return int(workload["spec"].get("replicas", nodes))


def _held_back(workload: Json) -> int:
    """How many pods a new template does not reach."""
    spec = workload["spec"]
    strategy = spec.get("updateStrategy", {})
    if spec.get("paused") or strategy.get("type") == "OnDelete":
        return _wanted(workload)
    return int(strategy.get("rollingUpdate", {}).get("partition", 0))


def _outdated(workload: Json) -> int:
    """How many pods run an earlier template."""
    status = workload.get("status", {})
    if workload["kind"] == "DaemonSet":
        return int(status.get("currentNumberScheduled", 0) - status.get("updatedNumberScheduled", 0))
    return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))
