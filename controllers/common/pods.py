"""Labels and pod settings that several kinds share."""

from collections.abc import Mapping
from typing import Any

from apis.settings import CommonSettings
from kubewright import Json, Resource

CONTAINER_SECURITY = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def owner_labels(owner: Resource[Any, Any], prefix: str) -> dict[str, str]:
    return {
        f"{prefix}/uid": owner.metadata.uid,
        f"{prefix}/namespace": owner.namespace,
        f"{prefix}/name": owner.name,
    }


def service_host(service: str, namespace: str) -> str:
    return f"{service}.{namespace}.svc.{CommonSettings.current().cluster_domain}"


def pod_settings(account: str, user: int | None, nodes: Mapping[str, str] | None, placement: Json) -> Json:
    """What a pod's spec holds besides containers and volumes. OpenShift assigns the user if given None."""
    identity = {"runAsUser": user, "runAsGroup": user, "fsGroup": user}
    return {
        "serviceAccountName": account,
        "automountServiceAccountToken": False,
        "securityContext": {**identity, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": nodes or None,
        **placement,
    }


def spread_over_nodes(label: str, value: str) -> Json:
    """An affinity that prefers nodes with no other pod of that label."""
    selector = {"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}
    term = {
        "weight": 100,
        "podAffinityTerm": {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"},
    }
    return {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


def env_vars(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]


def field_env(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


def tcp_probe(port: int, *, period: int, delay: int | None = None) -> Json:
    return {
        "tcpSocket": {"port": port},
        "periodSeconds": period,
        "initialDelaySeconds": delay,
        "timeoutSeconds": 5,
    }
