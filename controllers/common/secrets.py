"""Reading a Secret's values, and drawing them once."""

import base64
from collections.abc import Callable, Mapping

from apis.common.backup import backup_labels
from controllers.common.kinds import SECRET
from kubewright import Context, Json, Keep, Terminal, secret_data

BACKUP_LABELS = backup_labels(10, "controlplane")


def encoded(values: Mapping[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}


def text_of(secret: Json, key: str, default: str | None = None) -> str:
    """The value at `key`, which must be text, and must be there unless a default is given."""
    name = secret["metadata"]["name"]
    try:
        value = secret_data(secret).get(key, b"").decode() or default
    except UnicodeDecodeError:
        raise Terminal(f"{key} in Secret {name} is not UTF-8") from None
    if value is None:
        raise Terminal(f"Secret {name} has no value at {key}")
    return value


async def complete_secret(
    ctx: Context,
    name: str,
    labels: Mapping[str, str],
    values: Callable[[Json], Mapping[str, str]],
    keep: Keep = Keep.WITH_OWNER,
) -> Json:
    """Make or adopt a Secret, and set the keys that `values` gives for what it holds so far.

    Neither a crash nor a stale cache can replace a value that was drawn: the first write only creates,
    and the second holds only for the version that `values` saw.
    """
    fresh = SECRET.new(name, labels=labels, type="Opaque", data=encoded(values(SECRET.new(name))))
    secret = await ctx.apply(fresh, once=True, adopt=True, keep=keep)
    patch = {"data": encoded(values(secret)), "metadata": {"labels": dict(labels)}}
    return await ctx.patch(secret, patch, if_unchanged=True)
