"""The objects of an InstanceHa, as pure functions of it."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from apis.instanceha.v1beta1.instanceha import InstanceHa
from controllers.common.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from controllers.common.pods import CONTAINER_SECURITY, env_vars, field_env, owner_labels, pod_settings
from controllers.common.tls import BUNDLE_KEY, BUNDLE_PATH
from kubewright import Json
from programs import instanceha as agent
from programs.instanceha.settings import default_file

_PORT, _USER = 8080, 42401
_HOME, _PROGRAM, _KEYS = "/home/cloud-admin", "/var/lib/instanceha", "/secrets/heartbeat-hmac"
_CERTIFICATE, _KEY = "/etc/pki/tls/certs/metrics.crt", "/etc/pki/tls/private/metrics.key"
_API_ACCESS = [
    {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]


@dataclass(frozen=True)
class PodInputs:
    image: str
    certificate: str
    """The Secret that serves metrics; empty for plain HTTP."""
    config_hash: str
    placement: Json
    openshift: bool


def account_name(ha: InstanceHa) -> str:
    return f"instanceha-{ha.name}"


def keys_name(ha: InstanceHa) -> str:
    return f"{ha.name}-heartbeat-hmac"


def labels(ha: InstanceHa) -> dict[str, str]:
    return owner_labels(ha, "instanceha.openstack.org")


def selector(ha: InstanceHa) -> dict[str, str]:
    return {"service": ha.name}


@cache
def program_files() -> dict[str, str]:
    """The agent's source, by its path in the pod. Any edit of it restarts every agent."""
    modules = sorted(Path(agent.__file__).parent.glob("*.py"))
    files = {f"agent/{path.name}": path.read_text(encoding="utf-8") for path in modules}
    return files | {"instanceha.py": "from agent.main import main\n\nmain()\n"}


def _key_of(path: str) -> str:
    return path.replace("/", ".")


def program(ha: InstanceHa) -> Json:
    data = {_key_of(path): text for path, text in program_files().items()}
    return CONFIG_MAP.new(f"{ha.name}-sh", labels=labels(ha), data=data)


def default_config(ha: InstanceHa) -> Json:
    return CONFIG_MAP.new(ha.spec.instance_ha_config_map, data={"config.yaml": default_file()})


def service(ha: InstanceHa) -> Json:
    spec = {"selector": selector(ha), "ports": [{"name": "metrics", "port": _PORT, "protocol": "TCP"}]}
    found_by = {"service": "instanceha", "metrics": "enabled"}
    return SERVICE.new(f"{ha.name}-metrics", labels=labels(ha) | found_by, spec=spec)


def _environment(ha: InstanceHa, pod: PodInputs) -> list[Json]:
    spec = ha.spec
    values = {
        "HOME": _HOME,
        "OS_CLOUD": spec.open_stack_cloud,
        "CONFIG_HASH": pod.config_hash,
        "INSTANCEHA_DISABLED": spec.disabled,
        "INSTANCEHA_CR_NAME": ha.name,
        "INSTANCEHA_CR_UID": ha.metadata.uid,
        "UDP_PORT": str(spec.instance_ha_kdump_port),
        "HEARTBEAT_PORT": str(spec.instance_ha_heartbeat_port),
        "HEARTBEAT_HMAC_KEY_PATH": f"{_KEYS}/hmac-key",
        "HEARTBEAT_HMAC_KEY_PREVIOUS_PATH": f"{_KEYS}/hmac-key-previous",
    }
    if spec.ca_bundle_secret_name:
        values["REQUESTS_CA_BUNDLE"] = BUNDLE_PATH
    if spec.auth.application_credential_secret:
        values["AC_ENABLED"] = "True"
    if pod.certificate:
        values["METRICS_TLS_CERT"], values["METRICS_TLS_KEY"] = _CERTIFICATE, _KEY
        values["METRICS_TLS_MIN_VERSION"] = spec.metrics_tls.min_tls_version
        values["METRICS_TLS_CIPHERS"] = spec.metrics_tls.cipher_suites
    own = [field_env("POD_NAME", "metadata.name"), field_env("POD_NAMESPACE", "metadata.namespace")]
    return env_vars(values) + own


def _volumes(ha: InstanceHa, pod: PodInputs) -> dict[str, tuple[Json, dict[str, str]]]:
    """Each volume's source, and its mounts: the path of each key, or under "" of the whole."""
    spec, cloud = ha.spec, f"{_HOME}/.config/openstack"

    def secret(name: str) -> Json:
        return {"secret": {"secretName": name, "defaultMode": 0o440}}

    code = {"name": f"{ha.name}-sh", "items": [{"key": _key_of(p), "path": p} for p in program_files()]}
    config = {"name": spec.instance_ha_config_map, "items": [{"key": "config.yaml", "path": "config.yaml"}]}
    volumes: dict[str, tuple[Json, dict[str, str]]] = {
        "program": ({"projected": {"sources": [{"configMap": code}, {"configMap": config}]}}, {"": _PROGRAM}),
        "clouds": (
            {"configMap": {"name": spec.open_stack_config_map}},
            {"clouds.yaml": f"{cloud}/clouds.yaml"},
        ),
        "secure": (secret(spec.open_stack_config_secret), {"secure.yaml": f"{cloud}/secure.yaml"}),
        "fencing": (secret(spec.fencing_secret), {"fencing.yaml": "/secrets/fencing.yaml"}),
        "heartbeat-hmac": (secret(keys_name(ha)), {"": _KEYS}),
        "api-access": (
            {"projected": {"sources": _API_ACCESS}},
            {"": "/var/run/secrets/kubernetes.io/serviceaccount"},
        ),
        "scratch": ({"emptyDir": {}}, {"": "/tmp"}),
    }
    for name, source, mounts in (
        ("ac-credentials", spec.auth.application_credential_secret, {"": "/secrets/ac-credentials"}),
        ("combined-ca-bundle", spec.ca_bundle_secret_name, {BUNDLE_KEY: BUNDLE_PATH}),
        ("metrics-certs", pod.certificate, {"tls.crt": _CERTIFICATE, "tls.key": _KEY}),
    ):
        if source:
            volumes[name] = secret(source), mounts
    return volumes


def _container(ha: InstanceHa, pod: PodInputs) -> Json:
    def probe(path: str, period: int) -> Json:
        get = {"path": path, "port": _PORT, "scheme": "HTTPS" if pod.certificate else "HTTP"}
        return {"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5}

    return {
        "name": "instanceha",
        "image": pod.image,
        "command": ["/usr/bin/python3", "-u", f"{_PROGRAM}/instanceha.py"],
        "env": _environment(ha, pod),
        "ports": [
            {"name": "metrics", "containerPort": _PORT, "protocol": "TCP"},
            {"name": "kdump", "containerPort": ha.spec.instance_ha_kdump_port, "protocol": "UDP"},
            {"name": "heartbeat", "containerPort": ha.spec.instance_ha_heartbeat_port, "protocol": "UDP"},
        ],
        "livenessProbe": probe("/", 30),
        "readinessProbe": probe("/healthz", 10),
        "securityContext": CONTAINER_SECURITY | {"readOnlyRootFilesystem": True},
        "volumeMounts": [
            {"name": name, "mountPath": path, "subPath": key or None, "readOnly": name != "scratch" or None}
            for name, (_, mounts) in _volumes(ha, pod).items()
            for key, path in mounts.items()
        ],
    }


def deployment(ha: InstanceHa, pod: PodInputs) -> Json:
    networks = [
        {"name": name, "namespace": ha.namespace, "interface": name[:15]}
        for name in ha.spec.network_attachments
    ]
    template = {
        "metadata": {
            "labels": selector(ha),
            "annotations": {"k8s.v1.cni.cncf.io/networks": json.dumps(networks)} if networks else None,
        },
        "spec": {
            **pod_settings(account_name(ha), _USER, ha.spec.node_selector, pod.placement),
            **({"securityContext": None} if pod.openshift else {}),  # OpenShift assigns the user
            "terminationGracePeriodSeconds": 45,
            "containers": [_container(ha, pod)],
            "volumes": [{"name": name, **source} for name, (source, _) in _volumes(ha, pod).items()],
        },
    }
    spec = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},  # two agents must never run at once
        "selector": {"matchLabels": selector(ha)},
        "template": template,
    }
    return DEPLOYMENT.new(ha.name, labels=labels(ha) | selector(ha), spec=spec)
