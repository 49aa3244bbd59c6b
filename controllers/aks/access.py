"""From an object to the credential that it may use, and the one cluster that it may touch."""

from apis.aks import settings
from apis.aks.v1 import rules
from apis.aks.v1.aksclusterconfig import AKSClusterConfig
from controllers.aks.arm import Credential, Place
from controllers.common.kinds import SECRET
from kubewright import Context, Index, Terminal, digest, oldest_first, secret_data

BINDING = "kubewright.io/aks-cluster"
"""`created:` or `imported:`, and a digest of where the cluster is. It outranks a spec that has changed."""
_PREFIX = "azurecredentialConfig-"
_BY_CLUSTER = Index(AKSClusterConfig, lambda config: [(config.spec.cluster_name or "").lower()])


def place_of(config: AKSClusterConfig) -> Place:
    return Place(config.spec.resource_group or "", config.spec.cluster_name or "")


async def validate(config: AKSClusterConfig, ctx: Context) -> None:
    with ctx.validating() as errors:
        rules.check(config, errors, [pool.name for pool in config.spec.pools] if config.status.phase else ())
    for name in await ctx.lookup(_BY_CLUSTER, place_of(config).name.lower()):
        other = await ctx.get(AKSClusterConfig, name) if name != config.name else None
        if other and oldest_first([config, other], prefer=lambda each: each.status.phase)[0] is other:
            raise Terminal(f"spec.clusterName: AKSClusterConfig {name} has it", reason="InvalidSpec")


async def read_credential(config: AKSClusterConfig, ctx: Context) -> Credential:
    with ctx.validating() as errors:
        rules.check_access(config, errors)
    namespace, name = rules.credential_of(config)
    if not (secret := await ctx.get(SECRET, name, namespace=namespace)):
        raise Terminal(f"Secret {namespace}/{name} does not exist", reason="NoCredential")
    data = secret_data(secret)

    def value(key: str, *, required: bool = True) -> str:
        text = data.get(_PREFIX + key, b"").decode(errors="replace").strip()
        if required and not text:
            raise Terminal(f"Secret {namespace}/{name} lacks {_PREFIX}{key}", reason="NoCredential")
        return text

    spec = config.spec
    cloud = settings.choose_cloud(value("environment", required=False), spec.base_url, spec.auth_base_url)
    if not cloud:
        message = "spec.baseUrl and spec.authBaseUrl, with the credential's environment, are not allowed"
        raise Terminal(message, reason="InvalidSpec")
    tenant = value("tenantId", required=False)
    return Credential(cloud, value("subscriptionId"), tenant, value("clientId"), value("clientSecret"))


def _binding(config: AKSClusterConfig, credential: Credential) -> str:
    where = credential.cloud.base_url, credential.subscription, *place_of(config)
    return f"{'imported' if config.spec.imported else 'created'}:{digest([part.lower() for part in where])}"


def is_import(config: AKSClusterConfig) -> bool:
    bound = config.metadata.annotations.get(BINDING, "")
    return config.spec.imported or config.status.phase == "importing" or bound.startswith("imported:")


def check_binding(config: AKSClusterConfig, credential: Credential) -> None:
    """Admission can be off, and never sees a Secret move to another subscription."""
    wanted = _binding(config, credential)
    if config.status.phase and config.metadata.annotations.get(BINDING, wanted) != wanted:
        raise Terminal(
            "spec.imported, the cluster's name or group, or the credential's subscription has changed since "
            f"work began: change it back, or remove the annotation {BINDING} to accept that",
            reason="ClusterChanged",
        )


async def bind(config: AKSClusterConfig, credential: Credential, ctx: Context) -> None:
    await ctx.patch(config, {"metadata": {"annotations": {BINDING: _binding(config, credential)}}})
