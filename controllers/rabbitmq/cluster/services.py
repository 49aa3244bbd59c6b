"""The objects around a RabbitMq's pods, as pure functions of it."""

from apis.common.services import ServiceSettings
from apis.rabbitmq.v1beta1.rabbitmq import RabbitMq
from apis.rabbitmq.v1beta1.rabbitmqpolicy import RabbitMQPolicy, RabbitMQPolicySpec
from apis.rabbitmq.v1beta1.services import ClientService, PodService
from controllers.common.kinds import DISRUPTION_BUDGET, SERVICE
from kubewright import Json, ObjectMeta

NAME_LABEL = "app.kubernetes.io/name"
_HOSTNAME = "dnsmasq.network.openstack.org/hostname"
_PLAIN = {"amqp": 5672, "management": 15672, "prometheus": 15692}
_SECURE = {"amqps": 5671, "management-tls": 15671, "prometheus-tls": 15691}
_APP_PROTOCOLS = {
    "amqp": "amqp",
    "management": "http",
    "prometheus": "prometheus.io/metrics",
    "amqps": "amqps",
    "management-tls": "https",
    "prometheus-tls": "prometheus.io/metric-tls",
}


def labels(cluster: RabbitMq) -> dict[str, str]:
    return {
        NAME_LABEL: cluster.name,
        "app.kubernetes.io/component": "rabbitmq",
        "app.kubernetes.io/part-of": "rabbitmq",
    }


def server_name(cluster: RabbitMq) -> str:
    return f"{cluster.name}-server"


def client_ports(cluster: RabbitMq) -> dict[str, int]:
    tls = cluster.spec.tls
    return _PLAIN if not tls.secret_name else _SECURE if tls.disable_non_tls_listeners else _PLAIN | _SECURE


def _service(
    cluster: RabbitMq, name: str, ports: dict[str, int], spec: Json, override: ClientService | PodService
) -> Json:
    published = {_HOSTNAME: f"{name}.{cluster.namespace}.svc"} if spec.get("type") == "LoadBalancer" else {}
    listed = [
        {"name": title, "port": port, "protocol": "TCP", "appProtocol": _APP_PROTOCOLS.get(title)}
        for title, port in ports.items()
    ]
    return SERVICE.new(
        name,
        labels=labels(cluster) | override.metadata.labels,
        annotations=published | override.metadata.annotations,
        spec={"type": "ClusterIP", "selector": {NAME_LABEL: cluster.name}, "ports": listed} | spec,
    )


def _overridable(settings: ServiceSettings) -> Json:
    wanted = {field.alias for field in ServiceSettings.model_fields.values()}
    return {field: value for field, value in settings.to_json().items() if field in wanted}


def services(cluster: RabbitMq) -> list[Json]:
    override = cluster.spec.override.service
    families = override.spec.ip_family_policy or None
    headless = {"clusterIP": "None", "publishNotReadyAddresses": True, "ipFamilyPolicy": families}
    return [
        _service(cluster, f"{cluster.name}-nodes", {"epmd": 4369, "cluster-rpc": 25672}, headless, override),
        _service(cluster, cluster.name, client_ports(cluster), _overridable(override.spec), override),
    ]


def pod_services(cluster: RabbitMq) -> list[Json]:
    found = []
    for index, override in enumerate(cluster.spec.pod_override.services):
        name = f"{server_name(cluster)}-{index}"
        spec = _overridable(override.spec) | {"selector": {"statefulset.kubernetes.io/pod-name": name}}
        found.append(_service(cluster, name, {"amqp": 5672, "amqps": 5671}, spec, override))
    return found


def disruption_budget(cluster: RabbitMq) -> Json:
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": labels(cluster)}}
    return DISRUPTION_BUDGET.new(cluster.name, labels=labels(cluster), spec=spec)


def mirroring_policy(cluster: RabbitMq) -> RabbitMQPolicy:
    definition = {"ha-mode": "exactly", "ha-params": 2, "ha-promote-on-shutdown": "always"}
    return RabbitMQPolicy(
        metadata=ObjectMeta(name=f"{cluster.name}-ha-all"),
        spec=RabbitMQPolicySpec(
            rabbitmq_cluster_name=cluster.name, name="ha-all", pattern="", definition=definition
        ),
    )
