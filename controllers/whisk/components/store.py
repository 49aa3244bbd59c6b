"""What the two object stores have in common."""

from collections.abc import Iterator
from typing import NamedTuple

from apis.whisk.v1.services import MinIO, SeaweedFS
from controllers.whisk.site import Published, Route, Site

DATA, WEB, VECTORS = "nuvolaris-data", "nuvolaris-web", "vectors"
MILVUS_USER = "miniomilvus"
NAMES = ("minio", "seaweedfs")
KEYS = [
    f"s3_{key}"
    for key in ("provider", "host", "port", "access_key", "secret_key", "bucket_data", "bucket_static")
]


class User(NamedTuple):
    name: str
    password: str
    buckets: list[str]


def _active(site: Site) -> tuple[str, MinIO | SeaweedFS]:
    return ("minio", site.spec.minio) if "minio" in site.spec.on else ("seaweedfs", site.spec.seaweedfs)


def service_name(site: Site) -> str:
    return "nuvolaris-minio" if "minio" in site.spec.on else "seaweedfs"


def users(site: Site) -> list[User]:
    name, block = _active(site)
    first = User(
        block.nuvolaris.user or "nuvolaris", site.passwords[f"{name}.nuvolaris.password"], [DATA, WEB]
    )
    milvus = User(MILVUS_USER, site.passwords["milvus.password.s3"], [VECTORS])
    return [first, milvus] if "milvus" in site.spec.on else [first]


def settings(site: Site, admin: str, password: str) -> dict[str, object]:
    """For the program that makes the buckets."""
    buckets = [bucket for user in users(site) for bucket in user.buckets]
    return {
        "endpoint": f"{service_name(site)}:9000",
        "user": admin,
        "password": password,
        "buckets": buckets,
        "web": WEB,
    }


def routes(site: Site, console: str, prefix: str) -> Iterator[Route]:
    name, block = _active(site)
    ingress = block.ingress
    for enabled, part, label, chosen, port, key in (
        (ingress.s3_enabled, "s3", "s3", ingress.s3_hostname, 9000, "s3_api_url"),
        (ingress.console_enabled, console, prefix, ingress.console_hostname, 9090, "s3_console_url"),
    ):
        if enabled:
            host, certificate = site.host(label, chosen), f"nuvolaris-{name}-{part}-crt"
            published = {key: site.url(label, chosen)}
            yield Route(f"{name}-{part}", host, service_name(site), port, certificate, publishes=published)


def published(site: Site) -> Published:
    user = users(site)[0]
    return {
        "s3_provider": _active(site)[0],
        "s3_host": site.address(service_name(site)),
        "s3_port": "9000",
        "s3_access_key": user.name,
        "s3_secret_key": user.password,
        "s3_bucket_data": DATA,
        "s3_bucket_static": WEB,
    }
