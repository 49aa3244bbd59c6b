"""The pod's further networks, which Multus provides."""

import json
from contextlib import suppress

from apis.instanceha.v1beta1.instanceha import InstanceHa
from controllers.common.kinds import ATTACHMENT, POD
from controllers.instanceha.objects import selector
from kubewright import Context, Terminal, Waiting


async def require_definitions(ha: InstanceHa, ctx: Context) -> None:
    for name in ha.spec.network_attachments:
        if not (await ctx.serves(ATTACHMENT) and await ctx.get(ATTACHMENT, name)):
            raise Terminal(f"NetworkAttachment resources missing: {name}")


async def publish_addresses(ha: InstanceHa, ctx: Context) -> None:
    wanted = [f"{ha.namespace}/{name}" for name in ha.spec.network_attachments]
    addresses: dict[str, list[str]] = {}
    for pod in await ctx.list(POD, labels=selector(ha)) if wanted else ():
        reported = pod["metadata"].get("annotations", {}).get("k8s.v1.cni.cncf.io/network-status", "[]")
        with suppress(ValueError, TypeError, KeyError):  # anybody may have written it
            for network in json.loads(reported) if "deletionTimestamp" not in pod["metadata"] else ():
                addresses.setdefault(str(network["name"]), []).extend(map(str, network.get("ips", ())))
    ha.status.network_attachments = addresses
    if lacking := [name for name in wanted if not addresses.get(name)]:
        raise Waiting(f"the pod has no address on {', '.join(lacking)}")
