"""What an object may say about a Service that is made for it."""

from typing import Annotated

from pydantic import Field

from kubewright import AtomicList, Int32, Model, omitempty


class ServiceMetadata(Model):
    """Added to the Service's own."""

    annotations: dict[str, str] = omitempty(dict)
    """Such as those that choose a load balancer's address."""
    labels: dict[str, str] = omitempty(dict)
    """They do not change which pods it selects."""


class ClientIPAffinity(Model):
    """Keeps a client with one pod."""

    timeout_seconds: Int32 | None = None
    """For how long."""


class SessionAffinityConfig(Model):
    """The details of sessionAffinity."""

    client_ip: ClientIPAffinity | None = Field(None, alias="clientIP")


class ServiceSettings(Model):
    """Fields of the Service's spec, with their usual meaning."""

    type: str = omitempty("")
    """ClusterIP, which is the default, NodePort, LoadBalancer or ExternalName."""
    external_name: str = omitempty("")
    """The target of an ExternalName Service."""
    external_traffic_policy: str = omitempty("")
    """Cluster or Local."""
    internal_traffic_policy: str = omitempty("")
    """Cluster or Local."""
    ip_family_policy: str = omitempty("")
    """SingleStack, PreferDualStack or RequireDualStack."""
    load_balancer_class: str = omitempty("")
    """Which load balancer serves it."""
    load_balancer_source_ranges: Annotated[list[str], AtomicList] = omitempty(list)
    """The CIDRs of the clients that the load balancer lets in."""
    session_affinity: str = omitempty("")
    """ClientIP or None."""
    session_affinity_config: SessionAffinityConfig | None = None
