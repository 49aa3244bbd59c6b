from datetime import timedelta

from kubewright import Column, Conditions, Duration, Model, Resource, omitempty
from pydantic import Field


class Dns(Model):
    token_secret: str = Field(min_length=1)
    """The Secret whose key `token` opens the DNS provider. It cannot be changed."""
    ttl: Duration = timedelta(minutes=5)
    """How long resolvers may keep the record."""


class WebsiteSpec(Model):
    image: str
    """A web server that listens on port 8080."""
    replicas: int = Field(default=1, ge=0)
    host: str = omitempty("")
    """The name to publish. Default: `<name>.<namespace>.example.com`."""
    dns: Dns


class WebsiteStatus(Model):
    conditions: Conditions = omitempty(list)
    observed_generation: int = omitempty(0)
    address: str = omitempty("")
    """What the record points to."""


class Website(
    Resource[WebsiteSpec, WebsiteStatus],
    api_version="web.example.com/v1",
    kstatus=True,
    columns=[Column("Host", ".spec.host"), Column("Address", ".status.address")],
):
    """A web server behind a load balancer, with a DNS record."""

    spec: WebsiteSpec
