"""What clients read: annotations on the ConfigMap `config`, and the same as the Secret `whisk-config`."""

from apis.whisk.settings import WhiskSettings
from controllers.common.kinds import CONFIG_MAP, SECRET
from controllers.common.secrets import encoded
from controllers.whisk import credentials
from controllers.whisk.components import COMPONENTS
from controllers.whisk.site import Published, Site
from controllers.whisk.supplied import provide
from kubewright import Context, Json

CONFIG, MIRROR = "config", "whisk-config"
KEYS = frozenset(key for component in COMPONENTS for key in component.publishes)
WITH_PASSWORDS = frozenset(
    {"redis_url", "redis_alt_url", "redis_password", "postgres_url", "postgres_password", "mongodb_url"}
    | {"s3_secret_key", "milvus_token", "registry_password"}
)


async def recall(site: Site, ctx: Context) -> None:
    """A component that is restarting keeps its annotations; one that is off loses them."""
    config = await ctx.get(CONFIG_MAP, CONFIG)
    last = (config["metadata"].get("annotations", {}) if config else {}) | await credentials.read(ctx, MIRROR)
    _reveal(ctx, last)
    store = last.get("s3_provider")
    for component in COMPONENTS:
        replaces_store = "s3_provider" in component.publishes and store != component.name
        if component.is_on(site) and not replaces_store:
            site.published.update({key: last[key] for key in component.publishes if key in last})


async def publish(site: Site, ctx: Context) -> None:
    _reveal(ctx, site.published)
    # As `data`, since a value in `stringData` stays hidden even if it is revealed.
    await ctx.apply(SECRET.new(MIRROR, data=encoded(site.published) or None))
    config, _ = await provide(site.whisk, ctx, CONFIG_MAP.new(CONFIG), as_a_start=True)
    withheld = () if WhiskSettings.current().whisk_publish_passwords else WITH_PASSWORDS
    await _annotate(ctx, config, {key: value for key, value in site.published.items() if key not in withheld})


async def withdraw(ctx: Context) -> None:
    if config := await ctx.get(CONFIG_MAP, CONFIG):
        await ctx.disown(await _annotate(ctx, config, {}))


async def _annotate(ctx: Context, config: Json, published: Published) -> Json:
    present = config["metadata"].get("annotations", {})
    changes = {key: published.get(key) for key in KEYS if published.get(key) != present.get(key)}
    return await ctx.patch(config, {"metadata": {"annotations": changes}}) if changes else config


def _reveal(ctx: Context, published: Published) -> None:
    for key in published.keys() & KEYS - WITH_PASSWORDS:
        ctx.reveal(published[key])
