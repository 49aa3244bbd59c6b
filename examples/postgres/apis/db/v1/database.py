from typing import Annotated

from kubernetes.client import V1PodTemplateSpec
from kubewright import Column, Conditions, ListSet, Model, Quantity, Resource, Rule, omitempty
from pydantic import Field

DatabaseName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=63)]


class DatabaseSpec(Model):
    template: V1PodTemplateSpec
    """The pods. The container named `postgres` needs PostgreSQL's programs and a user other than root."""
    storage: Annotated[Quantity, Rule("self == oldSelf", "cannot be changed")]
    """The size of each pod's volume."""
    databases: Annotated[list[DatabaseName], ListSet] = omitempty(list)
    """Databases to create. None is ever dropped."""


class DatabaseStatus(Model):
    conditions: Conditions = omitempty(list)
    observed_generation: int = omitempty(0)
    primary: str = omitempty("")
    """The pod that takes writes, or that last did."""
    members: dict[str, str] = omitempty(dict)
    """What PostgreSQL was doing in each pod when it was last asked."""


class Database(
    Resource[DatabaseSpec, DatabaseStatus],
    api_version="db.example.com/v1",
    kstatus=True,
    columns=[Column("Primary", ".status.primary")],
):
    """PostgreSQL on two pods: a primary, and a replica that confirms every commit."""

    spec: DatabaseSpec
