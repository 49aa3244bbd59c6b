"""What the operator allows: where a credential may come from, and where it may be sent."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator
from pydantic_settings import NoDecode

from kubewright import Model, Settings

_ORIGIN = re.compile(r"https://([a-z0-9.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(/.*)?", re.I | re.ASCII)


def origin(url: str, *, bare: bool = True) -> str | None:
    """Scheme, host and port in one spelling; None unless it is https, and if `bare`, has no path."""
    match = _ORIGIN.fullmatch(url)
    if not match or (bare and match[3] not in (None, "/")):
        return None
    port = int(match[2] or 443)
    return f"https://{match[1].lower()}" + f":{port}" * (port != 443)


@dataclass(frozen=True)
class Cloud:
    name: str
    base_url: str
    auth_base_url: str
    ca_bundle: str | None = None
    audience: str | None = None

    @property
    def scope(self) -> str:
        return f"{self.audience or self.base_url}/.default"


AZURE_CLOUDS = (
    Cloud("AzurePublicCloud", "https://management.azure.com", "https://login.microsoftonline.com"),
    Cloud("AzureChinaCloud", "https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    Cloud(
        "AzureUSGovernmentCloud",
        "https://management.usgovcloudapi.net",
        "https://login.microsoftonline.us",
        audience="https://management.core.usgovcloudapi.net",
    ),
)


def _as_origin(url: str) -> str:
    found = origin(url)
    if not found:
        raise ValueError("must be https, with no user, path or query")
    return found


class Endpoints(Model):
    base_url: Annotated[str, AfterValidator(_as_origin)]
    auth_base_url: Annotated[str, AfterValidator(_as_origin)]
    ca_bundle: str | None = None
    environment: str = ""


class AKSSettings(Settings):
    aks_credential_namespaces: Annotated[list[str], NoDecode] = []
    """Namespaces, with commas, whose credentials an AKSClusterConfig in any other may name."""
    aks_endpoints: list[Endpoints] = []
    """Addresses allowed besides those of Azure's clouds: a JSON list of objects with `baseUrl` and
    `authBaseUrl`, and optionally `caBundle` and `environment`."""
    aks_poll_seconds: float = Field(default=30, gt=0, allow_inf_nan=False)
    """Between looks at a running operation."""
    aks_resync_seconds: float = Field(default=300, gt=0, allow_inf_nan=False)
    """Between comparisons with Azure, and the longest backoff."""

    @field_validator("aks_credential_namespaces", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value


def clouds(base_url: str | None = None, auth_base_url: str | None = None) -> list[Cloud]:
    """The allowed pairs that agree with the addresses given."""
    listed = [
        Cloud(each.environment, each.base_url, each.auth_base_url, each.ca_bundle)
        for each in AKSSettings.current().aks_endpoints
    ]
    return [
        cloud
        for cloud in (*listed, *AZURE_CLOUDS)
        if (not base_url or origin(base_url) == cloud.base_url)
        and (not auth_base_url or origin(auth_base_url) == cloud.auth_base_url)
    ]


def choose_cloud(environment: str, base_url: str | None, auth_base_url: str | None) -> Cloud | None:
    """Each address wins over the credential's `environment`. None if the result is not allowed."""
    named = next((cloud for cloud in clouds() if environment and cloud.name == environment), AZURE_CLOUDS[0])
    return next(iter(clouds(base_url or named.base_url, auth_base_url or named.auth_base_url)), None)
