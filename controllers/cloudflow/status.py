"""The status, worked out anew from the live pods."""

from collections import defaultdict

from apis.cloudflow.v1alpha1.cloudflowapplication import (
    AKKA,
    CloudflowApplication,
    Deployment,
    PodStatus,
    StreamletStatus,
)
from controllers.cloudflow.objects import STREAMLET
from kubewright import Json, Report

_EXTERNAL = "<external>"
_LONGEST_MESSAGE = 4096


def observe(app: CloudflowApplication, pods: list[Json]) -> None:
    status = app.status
    status.app_id, status.app_version, status.endpoint_statuses = app.spec.app_id, app.spec.app_version, []
    pods_of: dict[str | None, list[Json]] = defaultdict(list)
    for pod in pods:
        pods_of[pod["metadata"]["labels"].get(STREAMLET)].append(pod)
    status.streamlet_statuses = [_streamlet(each, pods_of[each.streamlet]) for each in app.spec.deployments]


def _streamlet(streamlet: Deployment, pods: list[Json]) -> StreamletStatus:
    own = [_pod(pod) for pod in pods]
    if streamlet.runtime != AKKA:
        own.insert(
            0, PodStatus(name=_EXTERNAL, ready="True", status="Unknown", restarts=0, nr_of_containers_ready=0)
        )
    return StreamletStatus(
        streamlet_name=streamlet.streamlet, expected_pod_count=streamlet.pod_count, pod_statuses=own
    )


def _pod(pod: Json) -> PodStatus:
    containers = pod.get("status", {}).get("containerStatuses", [])
    ready = sum(container["ready"] for container in containers)
    return PodStatus(
        name=pod["metadata"]["name"],
        status=pod_state(pod),
        ready=str(0 < ready == len(containers)),
        restarts=sum(container["restartCount"] for container in containers),
        nr_of_containers_ready=ready,
    )


def pod_state(pod: Json) -> str:
    status = pod.get("status", {})
    states = [container.get("state", {}) for container in status.get("containerStatuses", ())]
    if "deletionTimestamp" in pod["metadata"]:
        return "Terminating"
    if status.get("phase") in ("Succeeded", "Failed", "Unknown"):
        return str(status["phase"])
    for state, word in (("running", "Running"), ("terminated", "Terminated")):
        if states and all(state in each for each in states):
            return word
    return next(filter(None, (each.get("waiting", {}).get("reason") for each in states)), "Pending")


def _runs(streamlet: StreamletStatus) -> bool:
    listed = streamlet.pod_statuses or ()
    pods = [pod for pod in listed if pod.name != _EXTERNAL and pod.status not in ("Succeeded", "Failed")]
    healthy = all((pod.status, pod.ready) == ("Running", "True") for pod in pods)
    return healthy and streamlet.expected_pod_count in (0, len(pods))


def report(app: CloudflowApplication, report: Report) -> None:
    status, outcome = app.status, report.outcome
    streamlets = status.streamlet_statuses or ()
    alike = [part for part in report.parts.values() if part.state == outcome.state]
    causes = [part.message for part in alike] or [outcome.message]
    status.app_message = "; ".join(dict.fromkeys(filter(None, causes)))[:_LONGEST_MESSAGE]
    if not outcome.done:
        status.app_status = "Error" if outcome.state == "failed" else "Pending"
    elif all(map(_runs, streamlets)):
        status.app_status = "Running"
    elif any(pod.status == "CrashLoopBackOff" for each in streamlets for pod in each.pod_statuses or ()):
        status.app_status = "CrashLoopBackOff"
    else:
        status.app_status = "Pending"
