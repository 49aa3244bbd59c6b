"""What is fixed when a Kubernetes cluster is installed, and brokers must be told."""

from dataclasses import dataclass

import yaml

from controllers.common.kinds import CONFIG_MAP, NODE
from kubewright import ApiError, Context, Json, Kind

NETWORK = Kind("config.openshift.io/v1", "Network", namespaced=False)


@dataclass(frozen=True)
class Platform:
    ipv6: bool = False
    fips: bool = False


async def detect_platform(ctx: Context) -> Platform:
    network = await find(ctx, NETWORK, "cluster") or {}
    described = [network.get(section, {}).get("clusterNetwork", ()) for section in ("status", "spec")]
    ranges = [each["cidr"] for listed in described for each in listed] or await _node_ranges(ctx)
    install = await find(ctx, CONFIG_MAP, "cluster-config-v1", "kube-system") or {}
    settings = yaml.safe_load(install.get("data", {}).get("install-config", ""))
    return Platform(
        ipv6=bool(ranges) and ":" in ranges[0],
        fips=isinstance(settings, dict) and settings.get("fips") is True,
    )


async def find(ctx: Context, kind: Kind, name: str, namespace: str | None = None) -> Json | None:
    """An object that the cluster may not have, may not serve, or may not show to this manager."""
    try:
        return await ctx.get(kind, name, namespace=namespace, live=True, watch=False)
    except ApiError as error:
        if error.code != 403:
            raise
    return None


async def _node_ranges(ctx: Context) -> list[str]:
    try:
        return [node["spec"].get("podCIDR", "") for node in await ctx.list(NODE, live=True, watch=False)]
    except ApiError as error:
        if error.code != 403:
            raise
    return []
