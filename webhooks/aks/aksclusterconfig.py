from collections.abc import Iterator
from typing import Any, NamedTuple

from apis.aks import settings
from apis.aks.v1 import rules
from apis.aks.v1.aksclusterconfig import AKSClusterConfig, AKSClusterConfigSpec, NodePool
from kubewright import Review, Webhook

_FIXED = (
    *("clusterName", "resourceGroup", "resourceLocation", "baseUrl", "authBaseUrl", "dnsPrefix"),
    *("privateCluster", "privateDnsZone", "loadBalancerSku", "outboundType", "networkPlugin"),
    *("networkPolicy", "virtualNetwork", "virtualNetworkResourceGroup", "subnet", "serviceCidr"),
    *("dnsServiceIp", "podCidr", "dockerBridgeCidr", "linuxAdminUsername", "sshPublicKey"),
    *("nodeResourceGroup", "managedIdentity", "userAssignedIdentity"),
)
_FIXED_IN_POOL = (
    "vmSize",
    "osType",
    "osDiskType",
    "osDiskSizeGB",
    "maxPods",
    "availabilityZones",
    "vnetSubnetID",
)


class _Meaning(NamedTuple):
    """A field's value, in a form that is the same however it is spelt."""

    value: Any
    is_set: bool


class AKSClusterConfigWebhook(Webhook[AKSClusterConfig]):
    """Defaults go into the request to Azure and are never stored, so there is no defaulter."""

    async def validate(self, config: AKSClusterConfig, old: AKSClusterConfig | None, review: Review) -> None:
        spec = config.spec
        if old and old.spec.to_json() == spec.to_json():
            return
        begun = old if old and old.status.phase else None
        rules.check(config, review, [pool.name for pool in begun.spec.pools] if begun else ())
        for warning in _advice(spec):
            review.warn(warning)
        if begun:
            _check_change(spec, begun, review)
        name = (spec.cluster_name or "").lower()
        if name and not (old and (old.spec.cluster_name or "").lower() == name):
            for other in await review.list(AKSClusterConfig, live=True):
                if other.name != config.name and (other.spec.cluster_name or "").lower() == name:
                    review.duplicate("spec.clusterName", f"AKSClusterConfig {other.name} has it")


def _advice(spec: AKSClusterConfigSpec) -> Iterator[str]:
    if spec.private_dns_zone and not spec.private_cluster:
        yield "spec.privateDnsZone has no effect without privateCluster"
    if spec.user_assigned_identity and not spec.managed_identity:
        yield "spec.userAssignedIdentity has no effect without managedIdentity"
    if spec.pod_cidr and spec.network_plugin == "azure":
        yield "spec.podCidr has an effect only with networkPlugin kubenet"
    control_plane = rules.version(spec.kubernetes_version)
    for index, pool in enumerate(spec.pools):
        nodes = rules.version(pool.orchestrator_version)
        if nodes and control_plane[:2] > (nodes[0], nodes[1] + 2):
            yield f"spec.nodePools[{index}].orchestratorVersion is over two minors behind the cluster's"


def _check_change(spec: AKSClusterConfigSpec, old: AKSClusterConfig, review: Review) -> None:
    if spec.imported != old.spec.imported:
        review.forbidden("spec.imported", "cannot change once work has begun")
    for name in _changed(_meanings(old.spec, _FIXED), _meanings(spec, _FIXED), may_fill=old.spec.imported):
        review.forbidden(f"spec.{name}", "cannot change once work has begun")
    before = {pool.name: _meanings(pool, _FIXED_IN_POOL) for pool in old.spec.pools}
    for index, pool in enumerate(spec.pools):
        after = _meanings(pool, _FIXED_IN_POOL)
        for name in _changed(before.get(pool.name, after), after, may_fill=old.spec.imported):
            review.forbidden(f"spec.nodePools[{index}].{name}", "cannot change; add a pool of another name")
    was, wanted = rules.version(old.spec.kubernetes_version), rules.version(spec.kubernetes_version)
    if was and wanted[:2] > (was[0], was[1] + 1):
        review.forbidden("spec.kubernetesVersion", "can rise by one minor version at a time")
    if (
        rules.is_newer(old.spec.kubernetes_version, spec.kubernetes_version)
        and not old.status.failure_message
    ):
        review.forbidden("spec.kubernetesVersion", "can go down only to take back a version that failed")


def _changed(before: dict[str, _Meaning], after: dict[str, _Meaning], *, may_fill: bool) -> list[str]:
    changed = [name for name in before if before[name].value != after[name].value]
    return [name for name in changed if before[name].is_set or not may_fill]


def _meanings(part: AKSClusterConfigSpec | NodePool, names: tuple[str, ...]) -> dict[str, _Meaning]:
    given = rules.set_fields(part)
    return {
        name: _Meaning(_meaning(name, given.get(name)), given.get(name) not in (None, [])) for name in names
    }


def _meaning(name: str, value: Any) -> Any:
    if not value:
        return None
    if isinstance(value, list):
        return set(filter(None, value)) or None
    if name.endswith("Url"):
        return settings.origin(value) or value
    exact = name in ("sshPublicKey", "linuxAdminUsername") or not isinstance(value, str)
    return value if exact else value.lower()
