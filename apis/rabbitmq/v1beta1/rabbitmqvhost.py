from pydantic import Field

from apis.common.backup import backup_labels
from apis.common.conditions import STATUS_COLUMNS, Condition
from kubewright import Column, Int64, Model, Resource, omitempty

CLUSTER_COLUMN = Column("Cluster", ".spec.rabbitmqClusterName")


class RabbitMQVhostSpec(Model):
    """The virtual host that is wanted."""

    rabbitmq_cluster_name: str
    """The RabbitMq that has it. It cannot change."""
    name: str = Field("/", min_length=1)
    """Its name in the broker: / or letters, digits and -_.: only. It cannot change."""


class RabbitMQVhostStatus(Model):
    """Whether the broker has the virtual host."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""


class RabbitMQVhost(
    Resource[RabbitMQVhostSpec, RabbitMQVhostStatus],
    api_version="rabbitmq.openstack.org/v1beta1",
    short_names=["rmqvhost"],
    categories=["all", "rabbitmq"],
    labels=backup_labels(30, "controlplane"),
    columns=[CLUSTER_COLUMN, Column("Vhost", ".spec.name"), *STATUS_COLUMNS],
):
    """A virtual host in a RabbitMq. Deleting it deletes its queues and messages."""
