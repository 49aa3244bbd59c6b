"""What a RabbitMq may say about its Services."""

from typing import Annotated, Literal

from pydantic import Field

from kubewright import AtomicList, AtomicMap, Int32, IntOrString, ListMap, Model, omitempty

Texts = Annotated[list[str], AtomicList]


class ServiceMetadata(Model):
    """Metadata that wins over the operator's."""

    annotations: dict[str, str] = omitempty(dict)
    """Added to the Service's annotations."""
    labels: dict[str, str] = omitempty(dict)
    """Added to the Service's labels."""


class ClientAffinity(Model):
    """Stickiness by the client's address."""

    timeout_seconds: Int32 | None = None
    """How long a client stays with one pod."""


class SessionAffinityConfig(Model):
    """Details of session affinity."""

    client_ip: ClientAffinity | None = Field(None, alias="clientIP")


class ServiceSettings(Model):
    """The fields of a Service's spec that can be overridden."""

    type: str = omitempty("")
    """ClusterIP, NodePort, LoadBalancer or ExternalName."""
    external_name: str = omitempty("")
    """The DNS name behind an ExternalName Service."""
    external_traffic_policy: str = omitempty("")
    """Cluster or Local, for traffic from outside."""
    internal_traffic_policy: str = omitempty("")
    """Cluster or Local, for traffic from pods."""
    ip_family_policy: str = omitempty("")
    """SingleStack, PreferDualStack or RequireDualStack."""
    load_balancer_class: str = omitempty("")
    """Which implementation provides the load balancer."""
    load_balancer_source_ranges: Texts = omitempty(list)
    """The networks that may use the load balancer."""
    session_affinity: str = omitempty("")
    """ClientIP or None."""
    session_affinity_config: SessionAffinityConfig | None = None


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
