"""What the agent needs from the user."""

from apis.instanceha.v1beta1.instanceha import InstanceHa
from apis.settings import CommonSettings
from controllers.common.kinds import CONFIG_MAP, SECRET
from controllers.common.tls import bundle_hash, certificate_secret, hash_keys
from kubewright import Context, Terminal, Waiting

_USUAL_CERTIFICATE = "cert-instanceha-metrics"


async def credentials(ha: InstanceHa, ctx: Context) -> list[str]:
    """Their values, for the hash that restarts the agent."""
    spec, values = ha.spec, []
    for kind, name, keys, what, absent in (
        (CONFIG_MAP, spec.open_stack_config_map, ["clouds.yaml"], "OpenStack ConfigMap", Waiting),
        (SECRET, spec.open_stack_config_secret, ["secure.yaml"], "OpenStack Config Secret", Terminal),
        (SECRET, spec.fencing_secret, ["fencing.yaml"], "Fencing secret", Terminal),
        (
            SECRET,
            spec.auth.application_credential_secret,
            ["AC_ID", "AC_SECRET"],
            "Application Credential secret",
            Waiting,
        ),
    ):
        if not name:
            continue
        if (found := await ctx.get(kind, name)) is None:
            raise absent(f"Instance HA waiting for {what}")
        if lacking := [key for key in keys if key not in found.get("data", ())]:
            raise Terminal(f"{kind.name} {name} lacks {', '.join(lacking)}")
        values += [found["data"][key] for key in keys]
    return values


async def tls(ha: InstanceHa, ctx: Context) -> tuple[str, list[str]]:
    """The name of the Secret that serves metrics, if any, and the hashes of it and of the bundle."""
    name, bundle = ha.spec.metrics_tls.secret_name, ha.spec.ca_bundle_secret_name
    hashes = [await bundle_hash(ctx, bundle)] if bundle else []
    secret = await (certificate_secret(ctx, name) if name else ctx.get(SECRET, _USUAL_CERTIFICATE))
    if secret is None:
        return "", hashes
    return secret["metadata"]["name"], [*hashes, hash_keys(secret, "tls.crt", "tls.key")]


async def image(ha: InstanceHa, ctx: Context) -> str:
    if ha.spec.container_image:
        return ha.spec.container_image
    chosen = (
        (await ctx.get(CONFIG_MAP, "infra-instanceha-config") or {}).get("data", {}).get("instanceha-image")
    )
    return chosen or CommonSettings.current().instanceha_image
