"""The components, each after those that it needs."""

from controllers.whisk import routing
from controllers.whisk.components import (
    couchdb,
    cron,
    endpoint,
    etcd,
    invoker,
    kafka,
    milvus,
    minio,
    mongodb,
    monitoring,
    openwhisk,
    postgres,
    preloader,
    quota,
    redis,
    registry,
    seaweedfs,
    static,
    system,
    tls,
    zookeeper,
)
from controllers.whisk.site import Component, Published, Site
from kubewright import Context

_EXPOSED = (minio.COMPONENT, seaweedfs.COMPONENT, static.COMPONENT, registry.COMPONENT)


async def _expose(site: Site, ctx: Context) -> Published:
    routes = [route for component in _EXPOSED if component.is_on(site) for route in component.routes(site)]
    return await routing.expose(site, ctx, routes) | minio.local_url(site)


INGRESS = Component(
    "ingress",
    _expose,
    publishes=("s3_api_url", "s3_console_url", "registry_url"),
    when=lambda site: any(component.is_on(site) for component in _EXPOSED),
)
COMPONENTS = (
    *(module.COMPONENT for module in (preloader, couchdb, redis, postgres, zookeeper, etcd, registry, tls)),
    *(
        module.COMPONENT
        for module in (minio, seaweedfs, static, mongodb, kafka, invoker, openwhisk, endpoint)
    ),
    *(module.COMPONENT for module in (cron, quota, milvus, monitoring)),
    INGRESS,
    system.COMPONENT,
)
