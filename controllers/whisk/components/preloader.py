"""A Job that does nothing in each default runtime, so that one node has the images before their first use."""

import re

from controllers.whisk import objects, runtimes, steps
from controllers.whisk.site import Component, Published, Site
from kubewright import Context, Json


def containers(manifest: str, *, only_apache: bool) -> list[Json]:
    found = {}
    for family, image in runtimes.default_images(manifest).items():
        if image.get("tag") and (image.get("prefix") == "apache" or not only_apache):
            name = re.sub(r"[^a-z0-9]+", "-", family.lower())[:63].strip("-")
            path = "/".join(filter(None, map(image.get, ("registry", "prefix", "name"))))
            found[name] = objects.container(name, f"{path}:{image['tag']}", command=["sh", "-c", "true"])
    return list(found.values())


async def deploy(site: Site, ctx: Context) -> Published:
    name, only_apache = "preload-runtimes", site.spec.nuvolaris.preload.only_apache
    if wanted := containers(await runtimes.manifest(ctx), only_apache=only_apache):
        await steps.complete(ctx, objects.job(name, objects.pod(site, {"app": name}, *wanted)))
    return {}


COMPONENT = Component("preloader", deploy, when=lambda site: "openwhisk" in site.spec.on)
