"""A Database's children."""

import secrets

from kubernetes import client as k8s
from kubewright import Terminal

from apis.db.v1.database import Database
from controllers.db import scripts
from controllers.db.members import CONTAINER

PORT = 5432
_SOCKETS, _VOLUME = "/run/postgresql", "/var/lib/postgresql/data"


def _labels(database: Database) -> dict[str, str]:
    return {"db.example.com/database": database.name}


def _members_service(database: Database) -> str:
    return f"{database.name}-members"


def address_of(database: Database, pod: str) -> str:
    return f"{pod}.{_members_service(database)}"


def password(database: Database) -> k8s.V1Secret:
    return k8s.V1Secret(
        metadata=k8s.V1ObjectMeta(name=database.name), string_data={"password": secrets.token_urlsafe(24)}
    )


def members_service(database: Database) -> k8s.V1Service:
    return k8s.V1Service(
        metadata=k8s.V1ObjectMeta(name=_members_service(database)),
        spec=k8s.V1ServiceSpec(
            cluster_ip="None", selector=_labels(database), publish_not_ready_addresses=True
        ),
    )


def primary_service(database: Database) -> k8s.V1Service:
    selector = _labels(database) | {"statefulset.kubernetes.io/pod-name": database.status.primary}
    return k8s.V1Service(
        metadata=k8s.V1ObjectMeta(name=database.name),
        spec=k8s.V1ServiceSpec(selector=selector, ports=[k8s.V1ServicePort(name="sql", port=PORT)]),
    )


def budget(database: Database) -> k8s.V1PodDisruptionBudget:
    return k8s.V1PodDisruptionBudget(
        metadata=k8s.V1ObjectMeta(name=database.name),
        spec=k8s.V1PodDisruptionBudgetSpec(
            selector=k8s.V1LabelSelector(match_labels=_labels(database)),
            min_available=1,
            unhealthy_pod_eviction_policy="AlwaysAllow",
        ),
    )


def stateful_set(database: Database) -> k8s.V1StatefulSet:
    claim = k8s.V1PersistentVolumeClaim(
        metadata=k8s.V1ObjectMeta(name="data"),
        spec=k8s.V1PersistentVolumeClaimSpec(
            access_modes=["ReadWriteOnce"],
            resources=k8s.V1VolumeResourceRequirements(requests={"storage": str(database.spec.storage)}),
        ),
    )
    return k8s.V1StatefulSet(
        metadata=k8s.V1ObjectMeta(name=database.name),
        spec=k8s.V1StatefulSetSpec(
            replicas=2,
            service_name=_members_service(database),
            selector=k8s.V1LabelSelector(match_labels=_labels(database)),
            pod_management_policy="Parallel",
            update_strategy=k8s.V1StatefulSetUpdateStrategy(type="OnDelete"),  # the controller sets the order
            template=_template(database),
            volume_claim_templates=[claim],
        ),
    )


def _template(database: Database) -> k8s.V1PodTemplateSpec:
    """The user's, with what the controller needs added."""
    template = database.spec.template.model_copy(deep=True)
    pod = template.spec
    containers = [each for each in pod.containers if each.name == CONTAINER] if pod else []
    if not (pod and containers):
        raise Terminal(f"spec.template has no container named {CONTAINER}", reason="InvalidSpec")
    template.metadata = template.metadata or k8s.V1ObjectMeta()
    template.metadata.labels = (template.metadata.labels or {}) | _labels(database)
    sockets = k8s.V1Volume(name="sockets", empty_dir=k8s.V1EmptyDirVolumeSource())
    pod.volumes = [*(pod.volumes or []), sockets]
    _complete(containers[0], database)
    return template


def _complete(container: k8s.V1Container, database: Database) -> None:
    stored = k8s.V1EnvVarSource(secret_key_ref=k8s.V1SecretKeySelector(name=database.name, key="password"))
    container.command = ["sh", "-c", scripts.ENTRYPOINT]
    container.env = [
        *(container.env or []),
        k8s.V1EnvVar(name="PGDATA", value=f"{_VOLUME}/main"),
        k8s.V1EnvVar(name="PGHOST", value=_SOCKETS),
        k8s.V1EnvVar(name="PGUSER", value="postgres"),
        k8s.V1EnvVar(name="PGCONNECT_TIMEOUT", value="5"),
        k8s.V1EnvVar(name="PGPASSWORD", value_from=stored),
    ]
    container.volume_mounts = [
        *(container.volume_mounts or []),
        k8s.V1VolumeMount(name="data", mount_path=_VOLUME),
        k8s.V1VolumeMount(name="sockets", mount_path=_SOCKETS),
    ]
    container.readiness_probe = k8s.V1Probe(tcp_socket=k8s.V1TCPSocketAction(port=PORT), period_seconds=2)
    # On SIGTERM alone, PostgreSQL would wait for its clients to leave.
    stop = {"exec": {"command": ["sh", "-c", "pg_ctl stop --mode=fast --no-wait || true"]}}
    container.lifecycle = k8s.V1Lifecycle(pre_stop=k8s.V1LifecycleHandler.model_validate(stop))
