"""The objects that run the manager."""

from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import to_json
from kubewright.project.registry import Project

IMAGE = "controller:latest"
_SET_BY_THE_POD = ("POD_NAMESPACE", "HOSTNAME")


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


def settings_config_map(project: Project) -> list[Json]:
    """Each setting that is no secret, at its default.

    The manager takes them by `envFrom`, so that whatever an installation puts in `env` wins.
    """
    data = {
        setting.variable: setting.default_text
        for setting in project.settings
        if not setting.secret and setting.variable not in _SET_BY_THE_POD
    }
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
    if settings_config_map(project):
        return {"envFrom": [{"configMapRef": {"name": name}}], "env": env}
    return {"env": env}


def _container(project: Project) -> Json:
    arguments = ["--leader-elect", "--health-probe-bind-address=:8081", "--metrics-bind-address=:8443"]
    ports = {"health": 8081, "metrics": 8443}
    if project.serves_webhooks:
        arguments += [
            f"--webhook-cert-secret={project.object_name('webhook-certificate')}",
            "--webhook-drain=5s",
        ]
        ports["webhook"] = 9443
    alive = {"httpGet": {"path": "/healthz", "port": "health"}, "timeoutSeconds": 5}
    return {
        "name": "manager",
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "args": arguments,
        **_environment(project),
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        "startupProbe": alive | {"periodSeconds": 1, "failureThreshold": 120},
        "livenessProbe": alive | {"periodSeconds": 20},
        "readinessProbe": {
            "httpGet": {"path": "/readyz/serving", "port": "health"},
            "periodSeconds": 2,
            "timeoutSeconds": 3,
        },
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
    deployment = {
        "replicas": 2,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "selector": selector,
        "template": {"metadata": {"labels": pod_labels(project)}, "spec": pod},
    }
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector}
    return [
        Kind("v1", "Namespace").new(
            namespace_of(project), labels={"pod-security.kubernetes.io/enforce": "restricted"}
        ),
        placed(project, "apps/v1", "Deployment", "controller-manager", spec=deployment),
        placed(project, "policy/v1", "PodDisruptionBudget", "controller-manager", spec=budget),
    ]


def cert_manager_objects(project: Project) -> list[Json]:
    """A long-lived CA, so that renewing the serving certificate leaves `caBundle` as it is."""
    name = project.object_name

    def made(kind: str, role: str, spec: Json) -> Json:
        return placed(project, "cert-manager.io/v1", kind, role, spec=spec)

    authority = {"isCA": True, "commonName": name("ca"), "secretName": name("ca"), "duration": "87600h"}
    serving = {
        "dnsNames": [f"{name('webhook-service')}.{namespace_of(project)}.svc"],
        "secretName": name("serving-cert"),
    }
    return [
        made("Issuer", "selfsigned", {"selfSigned": {}}),
        made("Certificate", "ca", authority | {"issuerRef": {"name": name("selfsigned")}}),
        made("Issuer", "ca", {"ca": {"secretName": name("ca")}}),
        made("Certificate", "serving-cert", serving | {"issuerRef": {"name": name("ca")}}),
    ]


def mounted_certificate_patch(project: Project) -> list[Json]:
    pod = "/spec/template/spec"
    additions = {
        f"{pod}/containers/0/args/-": "--webhook-cert-path=/certs",
        f"{pod}/containers/0/volumeMounts/-": {"name": "certs", "mountPath": "/certs", "readOnly": True},
        f"{pod}/volumes/-": {"name": "certs", "secret": {"secretName": project.object_name("serving-cert")}},
    }
    return [{"op": "add", "path": path, "value": value} for path, value in additions.items()]
