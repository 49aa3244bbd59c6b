"""A RabbitMq's StatefulSet. Node names and the data path must stay as they are, or volumes are orphaned."""

from apis.rabbitmq.v1beta1.rabbitmq import RabbitMq, default_user_secret, rabbitmq_image
from controllers.common.kinds import STATEFUL_SET
from controllers.common.pods import (
    CONTAINER_SECURITY,
    env_vars,
    field_env,
    pod_settings,
    spread_over_nodes,
    tcp_probe,
)
from controllers.rabbitmq.cluster.config import TLS_FOLDER, amqp_port
from controllers.rabbitmq.cluster.platform import Platform
from controllers.rabbitmq.cluster.services import NAME_LABEL, client_ports, labels, server_name
from kubewright import Json, to_json

SKIP_CHECKS_LABEL = "skipPreStopChecks"
VERSION_ANNOTATION = "rabbitmq.openstack.org/current-version"
_USER = 42439
_HOME = "/var/lib/rabbitmq"
# Debian's wrappers in /usr/sbin refuse our UID.
_PATH = 'PATH="/usr/lib/rabbitmq/bin:$PATH"\n'
_SET_UP = r"""
cat /etc/rabbitmq/enabled_plugins >/operator/enabled_plugins
umask 077
cd /var/lib/rabbitmq
cat /secrets/.erlang.cookie >.erlang.cookie
printf '[default]\nusername = %s\npassword = %s\n' "$(cat /secrets/username)" "$(cat /secrets/password)" \
  >.rabbitmqadmin.conf
sleep "$1"
"""
# The kubelet makes the cookie group-writable again whenever it remounts the volume.
_START = f"{_PATH}chmod 600 {_HOME}/.erlang.cookie\nexec rabbitmq-server\n"


def default_placement(cluster: RabbitMq) -> Json:
    if cluster.spec.affinity:
        return {"affinity": cluster.spec.affinity}
    zones = {
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {NAME_LABEL: cluster.name}},
    }
    return {"affinity": spread_over_nodes(NAME_LABEL, cluster.name), "topologySpreadConstraints": [zones]}


def _pre_stop(cluster: RabbitMq) -> str:
    steps = ["await_online_quorum_plus_one"] * (cluster.spec.replicas > 1)
    steps += ["await_online_synchronized_mirror"] * (
        cluster.spec.replicas > 1 and cluster.config_version < (4,)
    )
    steps += ["drain"]
    # The steps share the grace period with the shutdown, so that one which waits in vain starves no other.
    seconds = max(1, min(600, cluster.spec.termination_grace_period_seconds // (len(steps) + 1)))
    skip = f'[ -z "$(cat /etc/pod-info/{SKIP_CHECKS_LABEL})" ] || exit 0\n'
    return _PATH + skip + "".join(f"rabbitmq-upgrade {step} -t {seconds}\n" for step in steps)


def _env(cluster: RabbitMq, platform: Platform) -> list[Json]:
    tls, domain = cluster.spec.tls.secret_name, f"{cluster.name}-nodes.{cluster.namespace}"
    erlang = f"-proto_dist inet{'6' * platform.ipv6}_{'tls' if tls else 'tcp'}"
    if tls:
        erlang += " -ssl_dist_optfile /etc/rabbitmq/inter_node_tls.config"
    values = {
        "HOME": _HOME,
        "K8S_SERVICE_NAME": f"{cluster.name}-nodes",
        "K8S_HOSTNAME_SUFFIX": f".{domain}",
        "RABBITMQ_USE_LONGNAME": "true",
        "RABBITMQ_NODENAME": f"rabbit@$(MY_POD_NAME).{domain}",
        "RABBITMQ_MNESIA_BASE": f"{_HOME}/mnesia",
        "RABBITMQ_LOG_BASE": f"{_HOME}/log",
        "RABBITMQ_CONFIG_FILES": "/etc/rabbitmq/conf.d",
        "RABBITMQ_ADVANCED_CONFIG_FILE": "/etc/rabbitmq/advanced.config",
        "RABBITMQ_CONF_ENV_FILE": "/etc/rabbitmq/rabbitmq-env.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": "/operator/enabled_plugins",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang + " -crypto fips_mode true" * platform.fips,
        "RABBITMQ_CTL_ERL_ARGS": erlang,
    }
    if cluster.spec.rabbitmq.erlang_inet_config or platform.ipv6:
        values["ERL_INETRC"] = "/etc/rabbitmq/erl_inetrc"
    return [field_env("MY_POD_NAME", "metadata.name"), *env_vars(values)]


def _source(kind: str, name: str, *keys: str, **renamed: str) -> Json:
    paths = {key: key for key in keys} | renamed
    return {kind: {"name": name, "items": [{"key": key, "path": path} for key, path in paths.items()]}}


def _projected(name: str, *sources: Json) -> Json:
    return {"name": name, "projected": {"defaultMode": 0o440, "sources": sources}}


def _volumes(cluster: RabbitMq, configs: list[Json]) -> list[Json]:
    name, tls = cluster.name, cluster.spec.tls
    in_order = {
        "operatorDefaults.conf": "conf.d/10-operatorDefaults.conf",
        "userDefinedConfiguration.conf": "conf.d/90-userDefinedConfiguration.conf",
    }
    files = [
        _source(
            "configMap", each["metadata"]["name"], **{key: in_order.get(key, key) for key in each["data"]}
        )
        for each in configs
        if each["data"]
    ]
    user = default_user_secret(name)
    skip = {"apiVersion": "v1", "fieldPath": f"metadata.labels['{SKIP_CHECKS_LABEL}']"}
    namespace = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    volumes = [
        {"name": "home", "emptyDir": {}},
        {"name": "plugins", "emptyDir": {}},
        _projected(
            "config", *files, _source("secret", user, **{"default_user.conf": "conf.d/11-default_user.conf"})
        ),
        _projected(
            "secrets",
            _source("secret", f"{name}-erlang-cookie", ".erlang.cookie"),
            _source("secret", user, "username", "password"),
        ),
        _projected("pod-state", {"downwardAPI": {"items": [{"path": SKIP_CHECKS_LABEL, "fieldRef": skip}]}}),
        _projected(
            "api-access",
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            _source("configMap", "kube-root-ca.crt", "ca.crt"),
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ),
    ]
    if tls.secret_name:
        pair = _source("secret", tls.secret_name, "tls.crt", "tls.key")
        volumes.append(_projected("tls", pair, _source("secret", tls.authority, "ca.crt")))
    return volumes


def _containers(cluster: RabbitMq, platform: Platform) -> tuple[Json, Json]:
    spec = cluster.spec

    def mounts(paths: dict[str, str]) -> list[Json]:
        shared = {"home": _HOME, "plugins": "/operator", "config": "/etc/rabbitmq"}
        return [{"name": name, "mountPath": path} for name, path in (shared | paths).items()]

    common = {"image": spec.container_image or rabbitmq_image(), "securityContext": CONTAINER_SECURITY}
    little = {"cpu": "20m", "memory": "64Mi"}
    set_up = common | {
        "name": "setup-container",
        "command": ["sh", "-ec", _SET_UP, "sh", str(spec.delay_start_seconds)],
        "resources": {"limits": little, "requests": little},
        "volumeMounts": mounts({"secrets": "/secrets"}),
    }
    paths = {
        "persistence": f"{_HOME}/mnesia",
        "pod-state": "/etc/pod-info",
        "api-access": "/var/run/secrets/kubernetes.io/serviceaccount",
    }
    ports = {"epmd": 4369} | client_ports(cluster)
    return set_up, common | {
        "name": "rabbitmq",
        "command": ["sh", "-ec", _START],
        "workingDir": _HOME,
        "env": _env(cluster, platform),
        "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in ports.items()],
        "resources": to_json(spec.resources),
        "readinessProbe": tcp_probe(amqp_port(cluster), period=10, delay=10),
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", _pre_stop(cluster)]}}},
        "volumeMounts": mounts(paths | ({"tls": TLS_FOLDER} if spec.tls.secret_name else {})),
    }


def _claim(cluster: RabbitMq, running: Json | None) -> Json:
    persistence = cluster.spec.persistence
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": persistence.storage}},
        "storageClassName": persistence.storage_class_name,
    }
    for claim in running["spec"].get("volumeClaimTemplates", ())[:1] if running else ():
        spec = {field: claim["spec"].get(field) for field in spec}  # it is immutable
    return {"metadata": {"name": "persistence", "labels": labels(cluster)}, "spec": spec}


def stateful_set(
    cluster: RabbitMq,
    platform: Platform,
    configs: list[Json],
    placement: Json,
    config_hash: str,
    running: Json | None,
) -> Json:
    spec, (set_up, broker) = cluster.spec, _containers(cluster, platform)
    pod = {
        **pod_settings(server_name(cluster), _USER, spec.node_selector, placement),
        "enableServiceLinks": False,  # a Service named rabbitmq would set variables that the broker reads
        "terminationGracePeriodSeconds": spec.termination_grace_period_seconds,
        "tolerations": spec.tolerations or None,
        "initContainers": [set_up],
        "containers": [broker],
        "volumes": _volumes(cluster, configs),
    }
    metadata = {"labels": labels(cluster), "annotations": {"config-hash": config_hash}}
    return STATEFUL_SET.new(
        server_name(cluster),
        labels=labels(cluster),
        annotations={VERSION_ANNOTATION: cluster.status.current_version},
        spec={
            "serviceName": f"{cluster.name}-nodes",
            "replicas": spec.replicas,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {NAME_LABEL: cluster.name}},
            "template": {"metadata": metadata, "spec": pod},
            "volumeClaimTemplates": [_claim(cluster, running)],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        },
    )
