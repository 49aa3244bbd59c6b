"""OpenWhisk's manifest of runtimes. Ours is only a start: once it exists, it is the administrator's."""

import json

from apis.whisk.v1.whisk import Whisk
from controllers.common.kinds import CONFIG_MAP
from controllers.whisk import objects
from controllers.whisk.supplied import provide
from kubewright import Context, Json, Keep, Terminal

NAME, KEY = "openwhisk-runtimes", "runtimes.json"
_KINDS = {
    "nodejs:21": "apache/openserverless-runtime-nodejs:v21-2409142109",
    "python:3": "apache/openserverless-runtime-python:v3.12-2501141314",
    "go:1.22": "apache/openserverless-runtime-go:v1.22-2409142109",
    "java:8": "apache/openserverless-runtime-java:v8-2409142109",
    "php:8.3": "apache/openserverless-runtime-php:v8.3-2409142109",
    "ruby:2.5": "openwhisk/action-ruby-v2.5:nightly",
    "dotnet:3.1": "openwhisk/action-dotnet-v3.1:nightly",
    "rust:1.34": "openwhisk/action-rust-v1.34:nightly",
}


def _image(reference: str) -> Json:
    return dict(zip(("prefix", "name", "tag"), reference.replace("/", ":").split(":"), strict=True))


def _initial() -> Json:
    attached = {"attachmentName": "codefile", "attachmentType": "text/plain"}
    families = {
        kind.partition(":")[0]: [
            {"kind": kind, "default": True, "image": _image(image), "attached": attached}
        ]
        for kind, image in _KINDS.items()
    }
    content = {"runtimes": families, "blackboxes": [_image("openwhisk/dockerskeleton:nightly")]}
    return CONFIG_MAP.new(NAME, data={KEY: objects.as_yaml(content)})


async def take_up(whisk: Whisk, ctx: Context) -> None:
    """Make one that was made for a predecessor, or has been restored, this Whisk's."""
    if await ctx.get(CONFIG_MAP, NAME):
        await provide(whisk, ctx, _initial(), as_a_start=True)


async def manifest(ctx: Context) -> str:
    """Its text. A broken one stops the components that read it before they restart on it."""
    found = await ctx.get(CONFIG_MAP, NAME) or await ctx.apply(_initial(), once=True, keep=Keep.FOREVER)
    try:
        default_images(text := found["data"][KEY])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Terminal(
            f"ConfigMap {NAME} has no manifest of runtimes in {KEY}", reason="BadRuntimes"
        ) from None
    return str(text)


def default_images(text: str) -> dict[str, Json]:
    """The `prefix`, `name` and `tag` of each family's default kind."""
    families = json.loads(text)["runtimes"].items()
    return {
        family: dict(kind["image"]) for family, kinds in families for kind in kinds if kind.get("default")
    }
