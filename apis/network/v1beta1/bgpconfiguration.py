from apis.common.backup import backup_labels
from apis.common.conditions import Condition
from apis.common.placement import LabelSelector
from apis.network.v1beta1.types import API_VERSION
from kubewright import Model, Resource, omitempty

OPENSHIFT_NAMESPACE = "openshift-frr-k8s"


class NodeBase(Model):
    """Says which FRRConfiguration describes a node's routers and neighbours."""

    node_name: str = omitempty("")
    """The node."""
    node_selector: LabelSelector = omitempty(LabelSelector)
    """Equal to the nodeSelector of that FRRConfiguration."""


class BGPConfigurationSpec(Model):
    """Where frr-k8s is, and how its nodes are told apart."""

    frr_configuration_namespace: str = OPENSHIFT_NAMESPACE
    """The namespace of the FRRConfigurations. If openshift-frr-k8s exists, that is used instead."""
    frr_node_configuration_selector: list[NodeBase] = omitempty(list)
    """For nodes whose FRRConfiguration does not select them by kubernetes.io/hostname alone."""


class BGPConfigurationStatus(Model):
    """Whether every pod is announced."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""


class BGPConfiguration(
    Resource[BGPConfigurationSpec, BGPConfigurationStatus], api_version=API_VERSION, labels=backup_labels(20)
):
    """Announces the secondary addresses of the namespace's pods through frr-k8s."""
