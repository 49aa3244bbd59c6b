from typing import Annotated, Literal

from apis.common.conditions import STATUS_COLUMNS, Condition
from apis.common.types import Resources, ServiceTLS, TopologyRef
from apis.settings import CommonSettings
from kubewright import AtomicList, Int32, Int64, Model, Resource, omitempty


def redis_image() -> str:
    return CommonSettings.current().redis_image


class RedisSpec(Model):
    """The servers that are wanted."""

    container_image: str
    """An image with sh, redis-server and redis-cli on its path. Left empty, it becomes the default."""
    replicas: Int32 = 1
    """Number of pods, the primary included. Failover needs three or more."""
    resources: Resources = omitempty(Resources)
    sentinel_resources: Resources = omitempty(Resources)
    """Compute resources of the Sentinel beside each server."""
    node_selector: dict[str, str] = omitempty(dict)
    """Labels that a node must have to run a server."""
    tls: ServiceTLS = omitempty(ServiceTLS)
    topology_ref: TopologyRef | None = None

    @property
    def quorum(self) -> int:
        return self.replicas // 2 + 1


class RedisStatus(Model):
    """The servers as they are, and how to reach them."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    sentinel_hosts: Annotated[list[str], AtomicList] = omitempty(list)
    """host:port of each Sentinel, ready or not."""
    tls_support: Literal["True", "False", ""] = omitempty("")
    """Whether servers and Sentinels speak TLS, and nothing else."""
    hash: dict[str, str] = omitempty(dict)
    """Hashes of the inputs whose change restarts the servers."""
    last_applied_topology: TopologyRef | None = None


class Redis(
    Resource[RedisSpec, RedisStatus],
    api_version="redis.openstack.org/v1beta1",
    plural="redises",
    columns=STATUS_COLUMNS,
):
    """One Redis primary and its replicas, watched by Sentinel, behind a Service that follows the primary."""
