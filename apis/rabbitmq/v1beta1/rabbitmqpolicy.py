from typing import Any, Literal

from apis.common.backup import backup_labels
from apis.common.conditions import STATUS_COLUMNS, Condition
from apis.rabbitmq.v1beta1.rabbitmqvhost import CLUSTER_COLUMN
from kubewright import Column, Int64, Model, Resource, omitempty


class RabbitMQPolicySpec(Model):
    """The policy that is wanted."""

    rabbitmq_cluster_name: str
    """The RabbitMq that has it. It cannot change."""
    vhost_ref: str = omitempty("")
    """The RabbitMQVhost in which it holds; left out, the virtual host /."""
    name: str = omitempty("")
    """Its name in the broker; by default the object's. It cannot change."""
    pattern: str
    """A regular expression for the names that it applies to."""
    definition: Any
    """A map of the settings that it gives, such as max-length."""
    priority: int = 0
    """Of the policies that match, the one with the highest priority applies."""
    apply_to: Literal["queues", "exchanges", "all"] = "all"
    """What it applies to."""


class RabbitMQPolicyStatus(Model):
    """The policy as it was last sent to the broker."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    policy_name: str = omitempty("")
    """Its name in the broker."""
    vhost: str = omitempty("")
    """The broker's name for its virtual host."""


class RabbitMQPolicy(
    Resource[RabbitMQPolicySpec, RabbitMQPolicyStatus],
    api_version="rabbitmq.openstack.org/v1beta1",
    short_names=["rmqpolicy"],
    categories=["all", "rabbitmq"],
    labels=backup_labels(40, "controlplane"),
    columns=[
        CLUSTER_COLUMN,
        Column("Vhost", ".spec.vhostRef"),
        Column("Pattern", ".spec.pattern"),
        *STATUS_COLUMNS,
    ],
):
    """Settings for the queues or exchanges of a virtual host whose names match a pattern."""
