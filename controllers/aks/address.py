"""The Secret that tells others where the cluster is."""

from typing import NamedTuple

import yaml

from apis.aks.v1.aksclusterconfig import AKSClusterConfig
from controllers.common.kinds import SECRET
from controllers.common.secrets import encoded
from kubewright import Context, Failure, Json, Terminal


class Address(NamedTuple):
    endpoint: str
    ca: str
    """The base64 text of the CA's PEM."""


def from_kubeconfigs(kubeconfigs: list[bytes]) -> Address:
    try:
        cluster = yaml.safe_load(kubeconfigs[0])["clusters"][0]["cluster"]
        return Address(cluster["server"].strip(), cluster["certificate-authority-data"].strip())
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        # The parser's own message would quote the file.
        raise Failure("Azure's kubeconfig for the cluster names no server and CA") from None


async def publish(config: AKSClusterConfig, address: Address, ctx: Context) -> None:
    data = encoded(address._asdict())
    existing = await ctx.get(SECRET, config.name)
    if existing and not _is_ours(existing, config, data):
        message = f"Secret {config.name} exists, and does not belong to this object"
        raise Terminal(message, reason="SecretTaken")  # a retry would only call Azure again
    await ctx.co_own(SECRET.new(config.name, data=data))


def _is_ours(secret: Json, config: AKSClusterConfig, data: dict[str, str]) -> bool:
    """A restore or an orphan deletion leaves it with no owner. It then counts if it holds just our data."""
    owners = secret["metadata"].get("ownerReferences")
    if not owners:
        return secret.get("data") == data
    return any(owner["uid"] == config.metadata.uid for owner in owners)
