"""Spec fragments that several OpenStack kinds have."""

from typing import Annotated

from kubewright import ListMap, Model, Quantity, omitempty


class TopologyRef(Model):
    """Names a Topology, which decides where the pods are placed."""

    name: str = omitempty("")
    """Name of the Topology."""
    namespace: str = omitempty("")
    """Must be empty, or the namespace of the object that refers to it."""


class ResourceClaim(Model):
    """A dynamically allocated resource that the container uses."""

    name: str
    """One of the pod's resource claims."""
    request: str | None = None
    """Use only this request of the claim."""


class Resources(Model):
    """Compute resources of a container."""

    claims: Annotated[list[ResourceClaim], ListMap("name")] = omitempty(list)
    """Dynamically allocated resources."""
    limits: dict[str, Quantity] = omitempty(dict)
    """The most that it may use."""
    requests: dict[str, Quantity] = omitempty(dict)
    """What is set aside for it."""


class ServiceTLS(Model):
    """The certificate that a server presents, and the CAs that it trusts."""

    secret_name: str = omitempty("")
    """A Secret with tls.crt and tls.key. Naming one switches TLS on."""
    ca_bundle_secret_name: str = omitempty("")
    """A Secret with tls-ca-bundle.pem."""
