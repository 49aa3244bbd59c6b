from typing import Annotated, Literal

from pydantic import Field

from apis.common.conditions import READY_COLUMNS, Condition
from apis.common.types import Resources, ServiceTLS, TopologyRef
from apis.settings import CommonSettings
from kubewright import Int32, Int64, Model, Required, Resource, omitempty


def memcached_image() -> str:
    return CommonSettings.current().memcached_image


class ClientCertificate(Model):
    """The certificate that clients are to present."""

    secret_name: str = omitempty("")
    """A Secret with tls.crt and tls.key. It is checked and published, but not mounted in the servers."""


class MutualTLS(Model):
    """Client certificates on the TLS port."""

    ssl_verify_mode: Literal["None", "Request", "Require"] | None = None
    """Whether the servers ask for a client certificate, or demand one."""
    auth_cert_secret: ClientCertificate = omitempty(ClientCertificate)

    @property
    def enabled(self) -> bool:
        return self.ssl_verify_mode in ("Request", "Require")


class MemcachedTLS(ServiceTLS):
    """TLS on port 11212. Port 11211 stays plain."""

    mtls: MutualTLS = omitempty(MutualTLS)


class MemcachedSpec(Model):
    """The servers that are wanted."""

    container_image: str
    """An image with sh and memcached on its path. Left empty, it becomes the manager's default."""
    replicas: Annotated[Int32, Required] = Field(1, ge=1, le=32)
    """Number of servers."""
    cache_size: Int32 = 9932
    """Memory for items on each server, in megabytes."""
    max_conn: Int32 = 8192
    """Connections that each server accepts at once."""
    resources: Resources = omitempty(Resources)
    node_selector: dict[str, str] = omitempty(dict)
    """Labels that a node must have to run a server."""
    tls: MemcachedTLS = omitempty(MemcachedTLS)
    topology_ref: TopologyRef | None = None


class MemcachedStatus(Model):
    """The servers as they are, and how to reach them."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    ready_count: Int32 = omitempty(0)
    """Servers that are ready."""
    server_list: list[str] = omitempty(list)
    """host:port of each server, ready or not; the TLS port when TLS is on."""
    server_list_with_inet: list[str] = omitempty(list)
    """The plain port of each server, prefixed with inet: or inet6:."""
    tls_support: bool = omitempty(False)
    """Whether the servers speak TLS."""
    mtls_cert: str = omitempty("")
    """The Secret with the certificate for clients."""
    hash: dict[str, str] = omitempty(dict)
    """Hashes of the inputs whose change restarts the servers."""
    last_applied_topology: TopologyRef | None = None


class Memcached(
    Resource[MemcachedSpec, MemcachedStatus],
    api_version="memcached.openstack.org/v1beta1",
    columns=READY_COLUMNS,
):
    """Independent cache servers with stable names, over which clients spread their keys."""
