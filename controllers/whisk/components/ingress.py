"""The ways in to the stores, the web server and the registry. Only this waits for the cluster's address."""

from controllers.whisk import routing
from controllers.whisk.components import minio, registry, seaweedfs, static
from controllers.whisk.site import Component, Published, Site
from kubewright import Context

_EXPOSED = (minio.COMPONENT, seaweedfs.COMPONENT, static.COMPONENT, registry.COMPONENT)


async def deploy(site: Site, ctx: Context) -> Published:
    routes = [route for component in _EXPOSED if component.is_on(site) for route in component.routes(site)]
    return await routing.expose(site, ctx, routes) | minio.local_url(site)


COMPONENT = Component(
    "ingress",
    deploy,
    publishes=["s3_api_url", "s3_console_url", "registry_url"],
    when=lambda site: any(component.is_on(site) for component in _EXPOSED),
)
