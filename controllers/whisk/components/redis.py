"""Redis, with its user in the configuration, so that no restart loses it."""

import re

from controllers.common.children import retire
from controllers.common.kinds import CONFIG_MAP
from controllers.common.pods import CONTAINER_SECURITY
from controllers.whisk import objects, steps
from controllers.whisk.images import image
from controllers.whisk.objects import Port
from controllers.whisk.site import Component, Published, Site
from kubewright import Context, Json

USER_RIGHTS = ("+@all", "-@admin", "-flushall", "-flushdb", "-swapdb")
"""All but the commands with which a user could leave its prefix."""
_DATA = "/bitnami/redis/data"


def _prefix(site: Site) -> str:
    return site.spec.redis.nuvolaris.prefix.removesuffix(":") + ":"


def _word(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _config(site: Site) -> Json:
    redis = site.spec.redis
    keys = "~" + re.sub(r"[][*?\\]", r"\\\g<0>", _prefix(site)) + "*"
    password = ">" + site.passwords["redis.nuvolaris.password"]
    lines = [
        f"requirepass {_word(site.passwords['redis.default.password'])}",
        f"user nuvolaris on {_word(password)} {_word(keys)} {' '.join(USER_RIGHTS)}",
        f"maxmemory {redis.max_memory}",
        "maxmemory-policy volatile-lru",
        "appendonly no",
    ]
    snapshots = [f"dir {_DATA}", "dbfilename dump.rdb", "save 3600 1 300 100 60 10000"]
    lines += snapshots if redis.persistence_enabled else ['save ""']
    return objects.secret("redis-conf", {"redis.conf": "\n".join(lines) + "\n"})


def _server(site: Site, config: Json) -> Json:
    claims = {"redis-pvc": site.spec.redis.volume_size} if site.spec.redis.persistence_enabled else {}
    server = objects.container(
        "redis",
        image("redis"),
        command=["redis-server", "/redis-master/redis.conf"],
        ports=[6379],
        mounts={"/redis-master": "config"} | ({_DATA: "redis-pvc"} if claims else {}),
        readinessProbe=objects.probe(6379),
        securityContext=CONTAINER_SECURITY,
    )
    user = objects.identity_for_block_storage(site, 1001)
    template = objects.pod(
        site, objects.labels("redis"), server, volumes={"config": config}, securityContext=user
    )
    return objects.stateful_set(site, "redis", template, claims=claims)


async def deploy(site: Site, ctx: Context) -> Published:
    config, password = _config(site), site.quoted("redis.nuvolaris.password")
    await steps.apply(
        ctx, config, objects.service(site, "redis", {"name": "redis"}, Port("redis", 6379, 30379))
    )
    version = await steps.serve(site, ctx, _server(site, config))
    await retire(site.whisk, ctx, CONFIG_MAP, "redis-cm")
    return version | {
        "redis_url": f"redis://nuvolaris:{password}@redis:6379",
        "redis_alt_url": f"redis://{password}@redis:6379",
        "redis_service": "redis",
        "redis_port": "6379",
        "redis_prefix": _prefix(site),
        "redis_password": site.passwords["redis.nuvolaris.password"],
        "redis_provider": "valkey",
    }


_KEYS = ("url", "alt_url", "service", "port", "prefix", "password", "provider", "version")
COMPONENT = Component("redis", deploy, publishes=[f"redis_{key}" for key in _KEYS])
