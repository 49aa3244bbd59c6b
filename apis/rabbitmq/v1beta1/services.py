"""What a RabbitMq may say about its Services."""

from typing import Annotated, Literal

from pydantic import Field

from apis.common.services import ServiceMetadata, ServiceSettings
from kubewright import AtomicList, AtomicMap, Int32, IntOrString, ListMap, Model, omitempty

Texts = Annotated[list[str], AtomicList]


class ServicePort(Model):
    """Ignored: the ports follow from the TLS settings."""

    port: Int32
    protocol: str = "TCP"
    name: str | None = None
    app_protocol: str | None = None
    node_port: Int32 | None = None
    target_port: IntOrString | None = None


class FullServiceSettings(ServiceSettings):
    """A Service's spec. Fields without a description are accepted and ignored."""

    allocate_load_balancer_node_ports: bool | None = None
    cluster_ip: str | None = Field(None, alias="clusterIP")
    cluster_ips: Texts | None = Field(None, alias="clusterIPs")
    external_ips: Texts | None = Field(None, alias="externalIPs")
    health_check_node_port: Int32 | None = None
    ip_families: Texts | None = None
    load_balancer_ip: str | None = Field(None, alias="loadBalancerIP")
    ports: Annotated[list[ServicePort], ListMap("port", "protocol")] | None = None
    publish_not_ready_addresses: bool | None = None
    selector: Annotated[dict[str, str], AtomicMap] | None = None
    traffic_distribution: str | None = None


class PodService(Model):
    """Overrides for the Service of one pod."""

    metadata: ServiceMetadata = omitempty(ServiceMetadata)
    spec: ServiceSettings = omitempty(ServiceSettings)


class ClientService(Model):
    """Overrides for the Service that clients use."""

    metadata: ServiceMetadata = omitempty(ServiceMetadata)
    spec: FullServiceSettings = omitempty(FullServiceSettings)


class IgnoredService(Model):
    """Accepted and ignored; use override.service."""

    annotations: dict[str, str] = omitempty(dict)
    labels: dict[str, str] = omitempty(dict)
    ip_family_policy: Literal["SingleStack", "PreferDualStack", "RequireDualStack"] | None = None
    type: Literal["ClusterIP", "LoadBalancer", "NodePort"] = "ClusterIP"
