"""What several network kinds share."""

from typing import Annotated

from pydantic import Field

from kubewright import Model

API_VERSION = "network.openstack.org/v1beta1"

Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9\-_]*[a-zA-Z0-9]$")]
ServiceNetwork = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9\-_]*[a-z0-9]$")]


class Route(Model):
    """A route for the hosts on a subnet."""

    destination: str
    """A CIDR of either family."""
    nexthop: str
    """The router's address, inside the subnet."""
