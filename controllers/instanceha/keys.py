"""The key that hosts sign heartbeats with, and its rotation."""

import secrets

from apis.instanceha.v1beta1.instanceha import InstanceHa
from controllers.common.nodesets import secrets_in_sync
from controllers.common.secrets import BACKUP_LABELS, complete_secret, encoded, text_of
from controllers.instanceha.objects import keys_name, labels
from kubewright import Context, Json

ROTATE = "instanceha.openstack.org/rotate-hmac-key"
_ANSWERED = "instanceha.openstack.org/rotated-for"
"""Set on the Secret along with the new key, so that a crash cannot make one request rotate twice."""
_CURRENT, _PREVIOUS = "hmac-key", "hmac-key-previous"


async def keep_heartbeat_keys(ha: InstanceHa, ctx: Context) -> Json:
    """Returns the Secret's data."""
    secret = await complete_secret(ctx, keys_name(ha), labels(ha) | BACKUP_LABELS, _completed)
    if request := ha.metadata.annotations.get(ROTATE):
        metadata = secret["metadata"]
        if request not in (metadata["resourceVersion"], metadata["annotations"].get(_ANSWERED)):
            data = encoded({_CURRENT: secrets.token_hex(32)}) | {_PREVIOUS: secret["data"][_CURRENT]}
            rotation = {"data": data, "metadata": {"annotations": {_ANSWERED: request}}}
            secret = await ctx.patch(secret, rotation, if_unchanged=True)
        await ctx.patch(ha, {"metadata": {"annotations": {ROTATE: None}}})

    waiting = bool(secret["data"][_PREVIOUS]) and not await secrets_in_sync(ctx, keys_name(ha))
    tidy: Json = {"metadata": {"annotations": {_ANSWERED: None}}, "data": {} if waiting else {_PREVIOUS: ""}}
    secret = await ctx.patch(secret, tidy, if_unchanged=True)
    ha.status.heartbeat_hmac_secret = keys_name(ha)
    ha.status.hmac_key_rotation_synced = "WaitingForDeployment" if waiting else ""
    return dict(secret["data"])


def _completed(secret: Json) -> dict[str, str]:
    return {
        _CURRENT: text_of(secret, _CURRENT, secrets.token_hex(32)),
        _PREVIOUS: text_of(secret, _PREVIOUS, ""),
    }
