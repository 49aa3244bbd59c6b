from typing import Literal

from apis.common.conditions import READY_COLUMNS, Condition
from apis.common.services import ServiceMetadata, ServiceSettings
from apis.common.types import TopologyRef
from apis.network.v1beta1.types import API_VERSION
from apis.settings import CommonSettings
from kubewright import Int32, Int64, Model, Resource, omitempty

OptionKey = Literal[
    "server", "rev-server", "srv-host", "txt-record", "ptr-record", "rebind-domain-ok", "naptr-record",
    "cname", "host-record", "caa-record", "dns-rr", "auth-zone", "synth-domain", "no-negcache", "local",
    "local-ttl", "dhcp-ttl", "max-ttl",
]  # fmt: skip


class Option(Model):
    """One line of dnsmasq's configuration."""

    key: OptionKey
    """The option's long name."""
    values: list[str]
    """Joined by commas. Empty for an option that takes no value."""


class ServiceOverride(Model):
    """Changes to the Service."""

    metadata: ServiceMetadata = omitempty(ServiceMetadata)
    spec: ServiceSettings = omitempty(ServiceSettings)


class Override(Model):
    """Changes to the objects that are made."""

    service: ServiceOverride = omitempty(ServiceOverride)


class DNSMasqSpec(Model):
    """The servers that are wanted."""

    container_image: str = omitempty("")
    """An image with dnsmasq on its path. Left empty, it becomes the manager's default."""
    replicas: Int32 = 1
    """Number of servers."""
    options: list[Option] = omitempty(list)
    """Without a local option, one for <namespace>.svc is added."""
    dns_data_label_selector_value: str = "dnsdata"
    """Serves the ConfigMaps whose dnsmasqhosts label is this, in lower case."""
    node_selector: dict[str, str] = omitempty(dict)
    """Labels that a node must have to run a server."""
    override: Override = omitempty(Override)
    topology_ref: TopologyRef | None = None


class DNSMasqStatus(Model):
    """The servers as they are, and how to reach them."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    ready_count: Int32 = omitempty(0)
    """Servers that are ready."""
    dns_addresses: list[str] = omitempty(list)
    """The load balancer's addresses."""
    dns_cluster_addresses: list[str] = omitempty(list)
    """The Service's addresses inside the cluster."""
    hash: dict[str, str] = omitempty(dict)
    """Under input, a hash of the options and records. Its change restarts the servers."""
    last_applied_topology: TopologyRef | None = None


class DNSMasq(Resource[DNSMasqSpec, DNSMasqStatus], api_version=API_VERSION, columns=READY_COLUMNS):
    """DNS servers for machines outside the cluster."""

    def fill_defaults(self) -> None:
        spec = self.spec
        spec.container_image = spec.container_image or CommonSettings.current().dnsmasq_image
        if all(option.key != "local" for option in spec.options):
            spec.options.append(Option(key="local", values=[f"/{self.namespace}.svc/"]))
