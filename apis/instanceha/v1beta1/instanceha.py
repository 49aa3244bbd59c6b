from typing import Annotated, Literal

from pydantic import Field

from apis.common.backup import backup_labels
from apis.common.conditions import STATUS_COLUMNS, Condition
from apis.common.types import TopologyRef
from kubewright import Int32, Int64, Model, Required, Resource, omitempty

Port = Annotated[Int32, Field(ge=1, le=65535)]


class Auth(Model):
    """How the agent signs in to Keystone, besides by password."""

    application_credential_secret: str = omitempty("")
    """A Secret with AC_ID and AC_SECRET. The password is used if they are refused."""


class MetricsTLS(Model):
    """TLS on the agent's metrics and probes."""

    secret_name: str = omitempty("")
    """A Secret with tls.crt and tls.key. If unset, cert-instanceha-metrics is used when it exists."""
    ca_bundle_secret_name: str = omitempty("")
    """Has no effect."""
    min_tls_version: Literal["1.2", "1.3"] = Field("1.2", alias="minTLSVersion")
    """The oldest version that is accepted."""
    cipher_suites: str = Field("HIGH:!aNULL:!MD5:!RC4:!3DES:!kRSA", min_length=1)
    """For TLS 1.2, in OpenSSL's notation."""


class InstanceHaSpec(Model):
    """Which cloud to guard, and where its settings are."""

    open_stack_cloud: Annotated[str, Required] = "default"
    """The cloud's name in clouds.yaml. It cannot change."""
    open_stack_config_map: Annotated[str, Required] = "openstack-config"
    """A ConfigMap with clouds.yaml."""
    open_stack_config_secret: Annotated[str, Required] = "openstack-config-secret"
    """A Secret with secure.yaml."""
    fencing_secret: Annotated[str, Required] = "fencing-secret"
    """A Secret with fencing.yaml, which says how to power each host off and on."""
    instance_ha_config_map: Annotated[str, Required] = "instanceha-config"
    """A ConfigMap with the agent's config.yaml. If absent, it is made with the defaults."""
    instance_ha_kdump_port: Annotated[Port, Required] = 7410
    """The UDP port for packets from hosts that are dumping."""
    instance_ha_heartbeat_port: Port = 7411
    """The UDP port for heartbeats."""
    disabled: Literal["True", "False"] = "False"
    """If True, the agent reports failed hosts and changes nothing."""
    container_image: str = omitempty("")
    """If unset, instanceha-image of the ConfigMap infra-instanceha-config, or else the manager's default."""
    ca_bundle_secret_name: str = omitempty("")
    """A Secret with tls-ca-bundle.pem, to trust for OpenStack and Redfish."""
    auth: Auth = omitempty(Auth)
    metrics_tls: MetricsTLS = omitempty(MetricsTLS, alias="metricsTLS")
    network_attachments: list[str] = omitempty(list)
    """NetworkAttachmentDefinitions for the pod to join."""
    node_selector: dict[str, str] = omitempty(dict)
    """Labels that a node must have to run the agent."""
    topology_ref: TopologyRef | None = None

    def fill_defaults(self) -> None:
        """The schema's defaults do not replace an empty text or a zero."""
        for part in (self, self.metrics_tls):
            for name, field in type(part).model_fields.items():
                if isinstance(field.default, str | int) and name != "disabled" and not getattr(part, name):
                    setattr(part, name, field.default)


class InstanceHaStatus(Model):
    """The state of the agent's deployment. What the agent does is in the object's Events."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    heartbeat_hmac_secret: str = omitempty("", alias="heartbeatHMACSecret")
    """The Secret whose key hosts sign their heartbeats with."""
    hmac_key_rotation_synced: Literal["", "WaitingForDeployment"] = omitempty("")
    """WaitingForDeployment while some hosts still have the previous key."""
    network_attachments: dict[str, list[str]] = omitempty(dict)
    """The pod's addresses on each network."""
    last_applied_topology: TopologyRef | None = None
    pod_name: str = omitempty("")
    """Not used."""


class InstanceHa(
    Resource[InstanceHaSpec, InstanceHaStatus],
    api_version="instanceha.openstack.org/v1beta1",
    columns=STATUS_COLUMNS,
    labels=backup_labels(20, "controlplane"),
):
    """An agent that powers off dead Nova compute hosts, and has their VMs rebuilt elsewhere."""
