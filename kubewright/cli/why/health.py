"""Whether an object works, going by its status. Nothing else of it is quoted."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from kubewright.model.base import Json
from kubewright.model.objects import kind_of

_STARTING = ("ContainerCreating", "PodInitializing")
_SUMMARIES = ("Ready", "Available", "Established", "Succeeded")
_BAD_WHEN_TRUE = ("Failed", "Degraded", "Stalled")
_WORDS_OF_FAILURE = ("error", "fail", "invalid", "conflict", "contested")
_WORDS_OF_HEALTH = ("active", "available", "bound", "completed", "ready", "running", "succeeded")


class Health(NamedTuple):
    state: Literal["ok", "waiting", "failed", "paused", "unknown"]
    summary: str


def health_of(obj: Json) -> Health:
    metadata = obj["metadata"]
    if "deletionTimestamp" in metadata:
        finalizers = ", ".join(metadata.get("finalizers") or ())
        return Health("waiting", "being deleted" + (f", held by {finalizers}" if finalizers else ""))
    kind = kind_of(obj)
    return _RULES.get((kind.group, kind.name), _by_conditions)(obj)


def other_controllers_trouble(obj: Json, health: Health) -> Health:
    """`health`, unless a condition says worse. `Ready` is one controller's, and a kind may have several."""
    if health.state == "failed" or kind_of(obj).group == "" or "deletionTimestamp" in obj["metadata"]:
        return health
    for each in conditions_of(obj):
        is_a_controllers = each["type"].endswith("Ready") or each["reason"] in ("Error", "Waiting")
        if is_a_controllers and each["status"] == "False" and not each["outdated"]:
            text = f"{each['type']} is False: {each['message'] or each['reason']}"
            if _sounds_like_failure(each["reason"]):
                return Health("failed", text)
            if health.state != "waiting":
                health = Health("waiting", text)
    return health


def conditions_of(obj: Json) -> list[Json]:
    """A custom resource may have anything under that name."""
    found = _status(obj).get("conditions")
    if not isinstance(found, list):
        return []
    generation = obj["metadata"].get("generation")
    return [
        {name: str(each.get(name) or "") for name in ("type", "status", "reason", "message")}
        | {"outdated": _is_behind(each, generation)}
        for each in found
        if isinstance(each, dict) and "type" in each
    ]


def _status(obj: Json) -> Json:
    status = obj.get("status")
    return status if isinstance(status, dict) else {}


def _is_behind(report: Json, generation: int | None) -> bool:
    observed = report.get("observedGeneration")
    return isinstance(observed, int) and 0 < observed < (generation or 0)


def _condition(obj: Json, name: str, status: str) -> Json | None:
    return next(
        (each for each in conditions_of(obj) if (each["type"], each["status"]) == (name, status)), None
    )


def _says(report: Json) -> str:
    return ": ".join(filter(None, [report.get("reason"), report.get("message")]))


def _sounds_like_failure(text: str) -> bool:
    return any(word in text.lower() for word in _WORDS_OF_FAILURE)


def _by_conditions(obj: Json) -> Health:
    by_type, status = {each["type"]: each for each in conditions_of(obj)}, _status(obj)
    summary = next((by_type[name] for name in _SUMMARIES if name in by_type), None)
    if _is_behind(status, obj["metadata"].get("generation")) or (summary and summary["outdated"]):
        return Health("waiting", "its controller has not reported on the latest change")
    for name in _BAD_WHEN_TRUE:
        bad = _condition(obj, name, "True")
        if bad:
            return Health("failed", _says(bad) or name)
    if summary and summary["status"] == "True":
        return Health("ok", summary["type"])
    if summary:
        is_failure = _sounds_like_failure(summary["reason"])
        return Health("failed" if is_failure else "waiting", summary["message"] or f"not {summary['type']}")
    phase = status.get("phase") or status.get("state")
    if phase and isinstance(phase, str):
        if _sounds_like_failure(phase):
            return Health("failed", phase)
        return Health("ok" if phase.lower() in _WORDS_OF_HEALTH else "unknown", phase)
    if "." in kind_of(obj).group and not kind_of(obj).group.endswith(".k8s.io"):
        return Health("unknown", "exists, and has no Ready condition")
    return Health("ok", "exists")


def _rollout(obj: Json, wanted: int, present: int, ready: int, updated: int) -> Health:
    text = f"{ready}/{wanted} ready"
    stuck = _condition(obj, "ReplicaFailure", "True") or _condition(obj, "Progressing", "False")
    if _status(obj).get("observedGeneration", 0) < obj["metadata"].get("generation", 0):
        return Health("waiting", f"{text}, the latest change has not begun to roll out")
    if updated < min(wanted, present):
        text += f", {updated} up to date"
        if obj["spec"].get("updateStrategy", {}).get("type") == "OnDelete":
            text += " until somebody deletes the old pods (OnDelete)"
    if present > wanted:
        text += f", {present - wanted} to stop"
    if ready >= wanted and updated >= wanted and present <= wanted:
        return Health("ok", text)
    return Health("failed", f"{text}; {_says(stuck)}") if stuck else Health("waiting", text)


def _replicated(obj: Json) -> Health:
    spec, status = obj["spec"], _status(obj)
    wanted, updated = spec.get("replicas", 1), status.get("updatedReplicas", 0)
    if obj["kind"] == "ReplicaSet":
        updated = wanted
    # The pods below a partition are meant to stay as they are.
    updated += spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition", 0)
    return _rollout(obj, wanted, status.get("replicas", 0), status.get("readyReplicas", 0), updated)


def _daemon_set(obj: Json) -> Health:
    names = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady", "updatedNumberScheduled")
    return _rollout(obj, *(_status(obj).get(name, 0) for name in names))


def _job(obj: Json) -> Health:
    failure = _condition(obj, "Failed", "True") or _condition(obj, "FailureTarget", "True")
    if failure:
        return Health("failed", _says(failure))
    if _condition(obj, "Complete", "True"):
        return Health("ok", "complete")
    if obj["spec"].get("suspend"):
        return Health("waiting", "suspended")
    counts = [
        f"{_status(obj)[name]} {name}" for name in ("active", "succeeded", "failed") if _status(obj).get(name)
    ]
    return Health("waiting", ", ".join(counts) or "not started")


def _claim(obj: Json) -> Health:
    phase = _status(obj).get("phase", "Pending")
    if phase != "Bound":
        return Health("failed" if phase == "Lost" else "waiting", phase)
    resizing = _condition(obj, "Resizing", "True") or _condition(obj, "FileSystemResizePending", "True")
    return Health("waiting", f"Bound, {resizing['type']}") if resizing else Health("ok", "Bound")


def _pod(obj: Json) -> Health:
    status = _status(obj)
    phase = status.get("phase", "Pending")
    if phase == "Succeeded":
        return Health("ok", "completed")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        state = container.get("state", {})
        if state.get("waiting", {}).get("reason", _STARTING[0]) not in _STARTING:
            return Health("failed", f"{_says(state['waiting'])} (container {container['name']})")
        ended = state.get("terminated", {})
        if ended.get("exitCode"):  # its message is the program's own, and may hold anything
            what = f"container {container['name']} exited with status {ended['exitCode']}"
            return Health("failed", _says({"reason": ended.get("reason"), "message": what}))
    if phase == "Failed":
        return Health("failed", _says(status) or phase)
    if _condition(obj, "Ready", "True"):
        return Health("ok", "ready")
    unscheduled = _condition(obj, "PodScheduled", "False")
    return Health("waiting", _says(unscheduled) if unscheduled else f"{phase}, not ready")


def _service(obj: Json) -> Health:
    if obj["spec"].get("type") == "LoadBalancer" and not _status(obj).get("loadBalancer", {}).get("ingress"):
        return Health("waiting", "the load balancer has no address yet")
    return Health("ok", "exists")


def _budget(obj: Json) -> Health:
    healthy, needed = (_status(obj).get(name, 0) for name in ("currentHealthy", "desiredHealthy"))
    return Health("ok" if healthy >= needed else "waiting", f"{healthy} pods healthy, {needed} needed")


_RULES: dict[tuple[str, str], Callable[[Json], Health]] = {
    ("apps", "Deployment"): _replicated,
    ("apps", "StatefulSet"): _replicated,
    ("apps", "ReplicaSet"): _replicated,
    ("apps", "DaemonSet"): _daemon_set,
    ("batch", "Job"): _job,
    ("policy", "PodDisruptionBudget"): _budget,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): _pod,
    ("", "Service"): _service,
}
