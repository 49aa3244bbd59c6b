"""The objects that an application gets."""

from collections.abc import Sequence

from apis.cloudflow.names import label_value, pod_name, topic_map_name
from apis.cloudflow.settings import CloudflowSettings
from apis.cloudflow.v1alpha1.cloudflowapplication import (
    METRICS_PORT,
    CloudflowApplication,
    Deployment,
    VolumeMount,
)
from controllers.cloudflow import podconfig
from controllers.cloudflow.topics import Topic
from controllers.common import kinds
from controllers.common.rbac import granting, policy_rules
from kubewright import Json, Permission, digest, secret_data

NAME, MANAGED_BY = "app.kubernetes.io/name", "app.kubernetes.io/managed-by"
APP_ID, STREAMLET = "com.lightbend.cloudflow/app-id", "com.lightbend.cloudflow/streamlet-name"
CONFIG_UPDATE = "com.lightbend.cloudflow/config-update"
CO_OWNED = "kubewright.io/cloudflow-account"
"""On an account that goes with its applications. Unlike their references, it outlasts a restore."""
ACCOUNT, ROLE, BINDING = (
    "cloudflow-app-serviceaccount",
    "cloudflow-app-akka-role",
    "cloudflow-app-akka-rolebinding",
)
POD_RIGHTS = (
    Permission("", ["pods"], ["get", "list", "watch"]),
    Permission("", ["events"], ["get", "create", "update"]),
)
_JAVA_OPTS = "-XX:MaxRAMPercentage=50.0 -Djdk.nio.maxCachedBufferSize=1048576"
_DOWNWARD_API = "downward-api-volume"


def protocol_version(namespace: str) -> Json:
    """The CLI deploys only where it finds this."""
    name = "cloudflow-protocol-version"
    return kinds.SECRET.new(
        name, namespace=namespace, labels={name: name}, data={"protocol-version": "Nw=="}
    )  # 7


def labels(app: CloudflowApplication, name: str) -> dict[str, str]:
    values = {"app.kubernetes.io/part-of": app.spec.app_id, "app.kubernetes.io/version": app.spec.app_version}
    values |= {MANAGED_BY: "cloudflow", NAME: name}
    return {key: label_value(value) for key, value in values.items() if label_value(value)}


def account(app: CloudflowApplication) -> Json:
    return kinds.SERVICE_ACCOUNT.new(
        ACCOUNT,
        labels=labels(app, ACCOUNT),
        annotations={CO_OWNED: "true"},
        imagePullSecrets=[{"name": "cloudflow-image-pull-secret"}],
        automountServiceAccountToken=True,
    )


def role(app: CloudflowApplication) -> Json:
    return kinds.ROLE.new(ROLE, labels=labels(app, ROLE), rules=policy_rules(POD_RIGHTS))


def binding(app: CloudflowApplication) -> Json:
    grant = granting(ROLE, ACCOUNT, app.namespace)
    return kinds.ROLE_BINDING.new(BINDING, labels=labels(app, "cloudflow-app-rolebinding"), **grant)


def topic_map(app: CloudflowApplication, topic: Topic) -> Json:
    data = {"id": topic.id, "name": topic.name, "bootstrap.servers": topic.connection.servers}
    data |= {"partitions": str(topic.partitions), "replicationFactor": str(topic.replicas)}
    return kinds.CONFIG_MAP.new(
        topic_map_name(topic.id), labels=labels(app, topic.id), data=topic.settings | data
    )


def service(app: CloudflowApplication, streamlet: Deployment, port: int) -> Json:
    name, port_name = app.spec.service_of(streamlet), f"c-port-{port}"
    spec = {
        "type": "ClusterIP",
        "selector": {NAME: app.spec.served_pod(streamlet)},
        "ports": [{"name": port_name, "protocol": "TCP", "port": port, "targetPort": port_name}],
    }
    return kinds.SERVICE.new(name, labels=labels(app, name), spec=spec)


def deployment(
    app: CloudflowApplication, streamlet: Deployment, secret: Json, claims: Sequence[VolumeMount] = ()
) -> Json:
    name, config = streamlet.pod_name, podconfig.read(secret)
    own = labels(app, name) | {"app.kubernetes.io/component": "streamlet"}
    identity = {
        APP_ID: app.spec.app_id,
        STREAMLET: streamlet.streamlet,
        CONFIG_UPDATE: digest(secret_data(secret)),
    }
    volumes, mounts = _storage(streamlet, claims)
    writes = any(mount.access_mode == "ReadWriteMany" for mount in claims)
    pod = {
        "serviceAccountName": app.spec.service_account or ACCOUNT,
        "securityContext": {"fsGroup": 185} if writes else None,
        "containers": [_container(app, streamlet, config) | {"volumeMounts": mounts + config.mounts}],
        "volumes": volumes + config.volumes,
    }
    metadata = {
        "labels": config.labels | own | identity,
        "annotations": {"prometheus.io/scrape": "true"} | config.annotations,
    }
    # The defaults are spelled out so that they are ours to remove: Recreate is refused beside them.
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
    spec = {
        "replicas": streamlet.pod_count,
        "selector": {"matchLabels": {NAME: name}},
        "strategy": rolling if streamlet.endpoint else {"type": "Recreate"},
        "template": {"metadata": metadata, "spec": pod},
    }
    return kinds.DEPLOYMENT.new(name, labels=own, spec=spec)


def _storage(streamlet: Deployment, claims: Sequence[VolumeMount]) -> tuple[list[Json], list[Json]]:
    config = pod_name(streamlet.secret)
    fields = [f"metadata.{name}" for name in ("uid", "name", "namespace")]
    items = [{"path": each, "fieldRef": {"apiVersion": "v1", "fieldPath": each}} for each in fields]
    volumes: list[Json] = [
        {"name": config, "secret": {"secretName": streamlet.secret}},
        {"name": _DOWNWARD_API, "downwardAPI": {"items": items}},
    ]
    mounts: list[Json] = [
        {"name": config, "mountPath": "/etc/cloudflow-runner-secret", "readOnly": True},
        {"name": _DOWNWARD_API, "mountPath": "/mnt/downward-api-volume/"},
    ]
    for mount in claims:
        read_only = {"readOnly": True} if mount.access_mode == "ReadOnlyMany" else {}
        volumes.append(
            {"name": mount.name, "persistentVolumeClaim": {"claimName": mount.pvc_name} | read_only}
        )
        mounts.append({"name": mount.name, "mountPath": mount.path} | read_only)
    return volumes, mounts


def _amounts(cpu: str, memory: str) -> dict[str, str]:
    return {name: amount for name, amount in (("cpu", cpu), ("memory", memory)) if amount}


def _probe(streamlet: Deployment, state: str) -> Json:
    command = ["/bin/sh", "-c", f"cat /tmp/{streamlet.streamlet}-{state}.txt > /dev/null"]
    return {"exec": {"command": command}, "initialDelaySeconds": 10, "periodSeconds": 10, "timeoutSeconds": 1}


def _container(app: CloudflowApplication, streamlet: Deployment, config: podconfig.PodConfig) -> Json:
    settings = CloudflowSettings.current()
    requests = _amounts(settings.akka_runner_requests_cpu, settings.akka_runner_requests_memory)
    limits = _amounts(settings.akka_runner_limits_cpu, settings.akka_runner_limits_memory)
    env = {"JAVA_OPTS": settings.akka_runner_java_opts or _JAVA_OPTS}
    if "prometheus" in app.spec.agent_paths:
        env["PROMETHEUS_JMX_AGENT_PORT"] = str(METRICS_PORT)
    served = [streamlet.endpoint.port] if streamlet.endpoint else []
    ports: list[Json] = [
        {"name": f"c-port-{port}", "containerPort": port, "protocol": "TCP"} for port in served
    ]
    metrics = {"name": "prom-metrics", "containerPort": METRICS_PORT, "protocol": "TCP"}
    return {
        "name": streamlet.pod_name,
        "image": streamlet.image,
        "imagePullPolicy": "Always",
        "ports": [*ports, *config.ports, metrics],
        "env": [{"name": name, "value": value or None} for name, value in (env | config.env).items()],
        "resources": {
            "requests": requests | config.requests,
            "limits": limits | config.limits or None,
        },
        "livenessProbe": _probe(streamlet, "live"),
        "readinessProbe": _probe(streamlet, "ready"),
    }
