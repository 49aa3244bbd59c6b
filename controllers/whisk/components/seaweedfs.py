"""SeaweedFS as the object store. Its users are in its configuration, so it never runs without them."""

import shlex

from controllers.whisk import objects, steps
from controllers.whisk.components import store
from controllers.whisk.credentials import STORE_ADMIN
from controllers.whisk.images import image
from controllers.whisk.objects import Port
from controllers.whisk.site import Component, Published, Site
from kubewright import Context, Json

_NAME, _ADMIN = "seaweedfs", "whisk-setup"
_PORTS = (Port("s3-api", 9000, 32090), Port("filer", 9090, 32091), Port("master", 9333, 32093))
_SHELL_PORTS = (Port("filer-grpc", 19090), Port("master-grpc", 19333))
_RIGHTS = ("Read", "Write", "List", "Tagging", "Admin")
_VECTORS_QUOTA = 10240
_FLAGS = {
    "dir": "/data",
    "s3.port": 9000,
    "s3.config": "/etc/whisk/s3.json",
    "filer.port": 9090,
    "master.port": 9333,
    "master.volumeSizeLimitMB": 1024,
    "volume.max": 0,
}


def _identities(site: Site) -> Json:
    def identity(name: str, password: str, actions: list[str]) -> Json:
        return {"name": name, "credentials": [{"accessKey": name, "secretKey": password}], "actions": actions}

    identities = [
        {"name": "anonymous", "actions": [f"Read:{store.WEB}"]},
        identity(_ADMIN, site.passwords[STORE_ADMIN], list(_RIGHTS)),
        *(
            identity(name, password, [f"{right}:{bucket}" for bucket in buckets for right in _RIGHTS])
            for name, password, buckets in store.users(site)
        ),
    ]
    return objects.secret("seaweedfs-identities", {"s3.json": objects.as_yaml({"identities": identities})})


def _server(site: Site, identities: Json, data: Json) -> Json:
    server = objects.container(
        _NAME,
        image(_NAME),
        command=["weed", "server", "-s3", "-filer", *(f"-{flag}={value}" for flag, value in _FLAGS.items())],
        ports=[each.port for each in (*_PORTS, *_SHELL_PORTS)],
        mounts={"/data": "data", "/etc/whisk": "identities"},
        readinessProbe=objects.probe(9000),
    )
    template = objects.pod(
        site, objects.labels(_NAME), server, volumes={"data": data, "identities": identities}
    )
    return objects.stateful_set(site, _NAME, template)


def _quotas(site: Site) -> Json:
    """S3 has no call for them."""
    commands = [
        f"s3.bucket.quota -name={bucket} -op=set -sizeMB="
        f"{_VECTORS_QUOTA if bucket == store.VECTORS else site.spec.seaweedfs.default_bucket_quota}"
        for user in store.users(site)
        for bucket in user.buckets
    ]
    shell = f"timeout 300 weed shell -master={_NAME}:9333 -filer={_NAME}:9090"
    script = f"printf '%s\\n' {shlex.join(commands)} | {shell}"
    return objects.container("quotas", image(_NAME), command=["sh", "-c", script])


async def deploy(site: Site, ctx: Context) -> Published:
    identities, selector = _identities(site), {"app": _NAME}
    data = await steps.provide_claim(site, ctx, "seaweedfs-pvc", site.spec.seaweedfs.volume_size)
    await steps.apply(ctx, identities, objects.service(site, _NAME, selector, *_PORTS, *_SHELL_PORTS))
    version = await steps.serve(site, ctx, _server(site, identities, data))
    settings = store.settings(site, _ADMIN, site.passwords[STORE_ADMIN])
    await steps.run(
        site, ctx, "seaweedfs-init", "buckets", settings, data["metadata"]["uid"], then=_quotas(site)
    )
    return version | store.published(site)


COMPONENT = Component(
    _NAME,
    deploy,
    publishes=[*store.KEYS, "seaweedfs_version"],
    routes=lambda site: store.routes(site, "filer", "filer"),
)
