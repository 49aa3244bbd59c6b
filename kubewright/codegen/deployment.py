"""The objects that run the manager."""

from dataclasses import dataclass

from kubewright.manager.names import CRD, MUTATING, WebhookNames
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import to_json
from kubewright.project.registry import Project
from kubewright.project.setting_fields import Setting

IMAGE = "controller:latest"
_SET_BY_THE_POD = ("POD_NAMESPACE", "HOSTNAME")
_ALIVE = {"httpGet": {"path": "/healthz", "port": "health"}, "timeoutSeconds": 5}
PROBES = {
    "startupProbe": _ALIVE | {"periodSeconds": 1, "failureThreshold": 120},
    "livenessProbe": _ALIVE | {"periodSeconds": 20},
    "readinessProbe": {
        "httpGet": {"path": "/readyz/serving", "port": "health"},
        "periodSeconds": 2,
        "timeoutSeconds": 3,
    },
}


def namespace_of(project: Project) -> str:
    return project.object_name("system")


def pod_labels(project: Project) -> dict[str, str]:
    return {"app.kubernetes.io/name": project.name, "control-plane": "controller-manager"}


def placed(project: Project, api_version: str, kind: str, role: str, **content: object) -> Json:
    """One of the manager's own objects, in its namespace."""
    name, namespace = project.object_name(role), namespace_of(project)
    obj: Json = to_json(
        Kind(api_version, kind).new(
            name, namespace=namespace, labels=pod_labels(project), annotations=None, **content
        )
    )
    return obj


def service(project: Project, role: str, port: int, target: str) -> Json:
    ports = [{"name": "https", "port": port, "targetPort": target}]
    return placed(project, "v1", "Service", role, spec={"selector": pod_labels(project), "ports": ports})


def service_client_config(project: Project, path: str) -> Json:
    return {
        "service": {
            "name": project.object_name("webhook-service"),
            "namespace": namespace_of(project),
            "path": path,
        }
    }


def certificate_secret(project: Project) -> Json:
    """The manager fills it. It is among the manifests so that it is renamed and removed with them."""
    return placed(project, "v1", "Secret", "webhook-certificate")


@dataclass(frozen=True)
class NameForThePod:
    """The name of an object that the manager must know.

    It goes from an annotation of the pod into a variable, since kustomize can be told to keep just that
    annotation in step with the object, which it cannot do for one flag or variable.
    """

    kind: str
    role: str
    name: str

    @property
    def annotation(self) -> str:
        return f"kubewright.io/{self.role}"

    @property
    def variable(self) -> str:
        return f"KUBEWRIGHT_{self.role.upper().replace('-', '_')}"


def names_for_the_pod(project: Project) -> list[NameForThePod]:
    if not project.serves_webhooks:
        return []
    names = WebhookNames.of(project)
    found = [
        NameForThePod("Secret", "webhook-secret", project.object_name("webhook-certificate")),
        NameForThePod("Service", "webhook-service", names.service),
    ]
    for kind, name in names.bundle_holders(project):
        if kind != CRD:
            role = "mutating-configuration" if kind == MUTATING else "validating-configuration"
            found.append(NameForThePod(kind.name, role, name))
    return found


def plain_settings(project: Project) -> list[Setting]:
    """Those whose values an installation gives in its manifests."""
    return [each for each in project.settings if not each.secret and each.variable not in _SET_BY_THE_POD]


def settings_config_map(project: Project) -> list[Json]:
    """Each setting that is no secret, at its default.

    The manager takes them by `envFrom`, so that whatever an installation puts in `env` wins.
    """
    data = {setting.variable: setting.default_text for setting in plain_settings(project)}
    return [placed(project, "v1", "ConfigMap", "settings", data=data)] if data else []


def _environment(project: Project) -> Json:
    name = project.object_name("settings")
    env: list[Json] = [
        {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    ]
    for setting in project.settings:
        if setting.secret:
            source = {"name": name, "key": setting.variable, "optional": not setting.required}
            env.append({"name": setting.variable, "valueFrom": {"secretKeyRef": source}})
    for each in names_for_the_pod(project):
        field = {"fieldPath": f"metadata.annotations['{each.annotation}']"}
        env.append({"name": each.variable, "valueFrom": {"fieldRef": field}})
    if settings_config_map(project):
        return {"envFrom": [{"configMapRef": {"name": name}}], "env": env}
    return {"env": env}


def _container(project: Project) -> Json:
    arguments = ["--leader-elect", "--health-probe-bind-address=:8081", "--metrics-bind-address=:8443"]
    ports = {"health": 8081, "metrics": 8443}
    if project.serves_webhooks:
        arguments += ["--webhook-cert-secret=$(KUBEWRIGHT_WEBHOOK_SECRET)", "--webhook-drain=5s"]
        ports["webhook"] = 9443
    return {
        "name": "manager",
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "args": arguments,
        **_environment(project),
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        **PROBES,
        # No CPU limit: throttling would delay admission and the Lease.
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def manager_objects(project: Project) -> list[Json]:
    selector = {"matchLabels": pod_labels(project)}
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    pod = {
        "serviceAccountName": project.object_name("controller-manager"),
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationGracePeriodSeconds": 20,
        "topologySpreadConstraints": [spread | {"labelSelector": selector}],
        "containers": [_container(project)],
        "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": "16Mi"}}],
    }
    metadata = {"labels": pod_labels(project)}
    if project.serves_webhooks:
        metadata["annotations"] = {each.annotation: each.name for each in names_for_the_pod(project)}
    deployment = {
        "replicas": 2,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "selector": selector,
        "template": {"metadata": metadata, "spec": pod},
    }
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector}
    return [
        Kind("v1", "Namespace").new(
            namespace_of(project), labels={"pod-security.kubernetes.io/enforce": "restricted"}
        ),
        placed(project, "apps/v1", "Deployment", "controller-manager", spec=deployment),
        placed(project, "policy/v1", "PodDisruptionBudget", "controller-manager", spec=budget),
    ]
