"""The phase and conditions of an NFSProvisioner."""

from typing import Literal, NamedTuple

from apis.nfsprovisioner.v1alpha1.nfsprovisioner import NFSProvisioner
from kubewright import Failure, Json, Outcome, OwnershipConflict, Waiting, set_condition

INVALID, REFUSED, UNAVAILABLE = "ValidationError", "ResourceError", "DeploymentUnavailable"
_FINE = "ReconciliationSucceeded"


class Stalled(Waiting):
    """The Deployment says that it cannot make progress."""


class _Row(NamedTuple):
    phase: Literal["Pending", "Progressing", "Ready", "Failed"]
    ready_reason: str
    degraded_reason: str


def _row(outcome: Outcome) -> _Row:
    if outcome.done:
        return _Row("Ready", _FINE, _FINE)
    if outcome.reason in (INVALID, "InvalidObject"):
        return _Row("Failed", INVALID, INVALID)
    if outcome.reason == UNAVAILABLE:
        return _Row("Progressing", UNAVAILABLE, REFUSED if isinstance(outcome.error, Stalled) else _FINE)
    if outcome.state == "waiting":
        return _Row("Pending", REFUSED, _FINE)
    if isinstance(outcome.error, OwnershipConflict) or (
        isinstance(outcome.error, Failure) and outcome.reason == REFUSED
    ):
        return _Row("Failed", REFUSED, REFUSED)
    return _Row("Progressing", REFUSED, "TransientError")


def report(nfs: NFSProvisioner, outcome: Outcome) -> None:
    row, status = _row(outcome), nfs.status
    moving, degraded = row.phase in ("Pending", "Progressing"), row.degraded_reason != _FINE
    status.phase, status.error = row.phase, outcome.message if row.phase == "Failed" else ""
    _set(nfs, "Ready", outcome.done, row.ready_reason, outcome.message or "The server is available")
    _set(nfs, "Progressing", moving, "Reconciling" if moving else "ReconcileIdle", outcome.message * moving)
    _set(nfs, "Degraded", degraded, row.degraded_reason, outcome.message * degraded)


def observe_server(nfs: NFSProvisioner, server: Json | None, pods: list[Json]) -> None:
    available = bool(server and server.get("status", {}).get("availableReplicas"))
    reason = "DeploymentAvailable" if available else UNAVAILABLE if server else "DeploymentNotFound"
    _set(nfs, "Available", available, reason, "")
    nfs.status.nodes = sorted(
        {pod["spec"]["nodeName"] for pod in pods if pod.get("status", {}).get("phase") == "Running"}
    )


def stall_of(server: Json) -> str | None:
    for each in server.get("status", {}).get("conditions", ()):
        if (each["type"], each["status"]) == ("ReplicaFailure", "True") or each.get(
            "reason"
        ) == "ProgressDeadlineExceeded":
            return str(each.get("message", each["type"]))
    return None


def _set(nfs: NFSProvisioner, type: str, status: bool, reason: str, message: str) -> None:
    set_condition(nfs.status.conditions, type, status, reason, message, generation=nfs.metadata.generation)
