"""What the operator allows: where a credential may come from, and where it may be sent."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache

from pydantic import TypeAdapter, ValidationError

from kubewright import Model, Terminal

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


class _Listed(Model):
    base_url: str
    auth_base_url: str
    ca_bundle: str | None = None
    environment: str = ""


@lru_cache(1)
def _listed(text: str) -> tuple[Cloud, ...]:
    try:
        listed = TypeAdapter(list[_Listed]).validate_json(text)
    except ValidationError:
        raise Terminal("AKS_ENDPOINTS must be a JSON list of objects with baseUrl and authBaseUrl") from None
    found = []
    for each in listed:
        base, auth = origin(each.base_url), origin(each.auth_base_url)
        if not (base and auth):
            raise Terminal("AKS_ENDPOINTS: each address must be https, with no user, path or query")
        found.append(Cloud(each.environment, base, auth, each.ca_bundle))
    return tuple(found)


def clouds(base_url: str | None = None, auth_base_url: str | None = None) -> list[Cloud]:
    """The allowed pairs that agree with the addresses given."""
    return [
        cloud
        for cloud in (*_listed(os.environ.get("AKS_ENDPOINTS") or "[]"), *AZURE_CLOUDS)
        if (not base_url or origin(base_url) == cloud.base_url)
        and (not auth_base_url or origin(auth_base_url) == cloud.auth_base_url)
    ]


def choose_cloud(environment: str, base_url: str | None, auth_base_url: str | None) -> Cloud | None:
    """Each address wins over the credential's `environment`. None if the result is not allowed."""
    named = next((cloud for cloud in clouds() if environment and cloud.name == environment), AZURE_CLOUDS[0])
    return next(iter(clouds(base_url or named.base_url, auth_base_url or named.auth_base_url)), None)


def credential_namespaces() -> list[str]:
    return os.environ.get("AKS_CREDENTIAL_NAMESPACES", "").replace(",", " ").split()


def _seconds(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise Terminal(f"{name} must be a number of seconds above 0")
    return float(text)


def poll_seconds() -> float:
    return _seconds("AKS_POLL_SECONDS", 30)


def resync_seconds() -> float:
    return _seconds("AKS_RESYNC_SECONDS", 300)
