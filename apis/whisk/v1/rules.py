"""What makes a spec invalid. Admission and the controller both ask; no message holds a value.

Values are checked only for components that are on, since real specs carry unused blocks.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain

from pydantic import ValidationError

from apis.whisk.v1 import inventory
from apis.whisk.v1.block import AUTO, Block
from apis.whisk.v1.configs import MemoryLimits, Resources, TimeLimits
from apis.whisk.v1.notation import bytes_in, check_host, check_port, check_schedule, seconds_in
from apis.whisk.v1.services import Etcd, StoreIngress
from apis.whisk.v1.whisk import WhiskSpec
from kubewright import FieldErrors, Quantity, check_dns_label, check_dns_subdomain

Findings = Iterator[tuple[str, str | None]]
"""A path under `spec`, and what is wrong there or None."""

_STORE = ("minio", "seaweedfs")
NEEDS: dict[str, list[tuple[str, ...]]] = {
    "openwhisk": [("couchdb",)],
    "invoker": [("kafka",), ("zookeeper",), ("couchdb",)],
    "kafka": [("zookeeper",)],
    "static": [_STORE],
    "cron": [("couchdb",), ("openwhisk",)],
    "quota": [("postgres",)],
    "milvus": [("etcd",), _STORE],
}
"""For each switch, groups of which one must be on."""
_AUTH_KEY = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}:[^:]{64}"
_SIZE = "must be an integer and B, K, M or G, such as 256m"
_DURATION = "must be an integer and ms, s, min, h or d, such as 5min"


def check(spec: WhiskSpec, errors: FieldErrors) -> None:
    if not spec.has("components"):
        errors.required("spec.components")
    for block in ("openwhisk", "couchdb") if "openwhisk" in spec.on else ():
        if not spec.has(block):
            errors.required(f"spec.{block}", "the openwhisk component needs it")
    if has_tls(spec) and not spec.has("tls"):
        errors.required("spec.tls", "the tls component needs it")
    for path, problem in _switches(spec):
        errors.invalid(f"spec.{path}", problem)
    if not is_readable(spec, errors):
        return
    in_use = [rule(spec) for name, rule in _BY_SWITCH.items() if name in spec.on]
    for path, problem in chain(_general(spec), _common(spec), *in_use):
        errors.invalid(inventory.as_written(spec, path), problem)


def is_readable(spec: WhiskSpec, errors: FieldErrors) -> bool:
    """Whether the blocks that the API server does not check fit their models."""
    try:
        _ = spec.unlisted
    except ValidationError as error:
        for found in error.errors(include_input=False):
            errors.invalid(".".join(["spec", *map(str, found["loc"])]), found["msg"])
        return False
    return True


def has_tls(spec: WhiskSpec) -> bool:
    return "tls" in spec.on and spec.nuvolaris.kube != "kind"


def unmet_needs(spec: WhiskSpec) -> Iterator[tuple[str, tuple[str, ...]]]:
    for switch, groups in NEEDS.items():
        yield from ((switch, group) for group in groups if switch in spec.on and spec.on.isdisjoint(group))


def _unless(holds: object, problem: str) -> str | None:
    return None if holds else problem


def _positive(prefix: str, block: Block) -> Findings:
    for name, field in type(block).model_fields.items():
        value = getattr(block, name)
        if type(value) is int and not name.endswith("volume_size"):
            yield f"{prefix}.{field.alias}", _unless(value >= 1, "must be at least 1")


def _switches(spec: WhiskSpec) -> Findings:
    monitoring = (spec.components.model_extra or {}).get("monitoring", False)
    yield "components.monitoring", _unless(isinstance(monitoring, bool), "must be true or false")
    for store in _STORE if spec.on.issuperset(_STORE) else ():
        yield f"components.{store}", "minio and seaweedfs cannot both be on"
    for switch, group in unmet_needs(spec):
        yield f"components.{switch}", f"needs the {' or '.join(group)} component"


def _general(spec: WhiskSpec) -> Findings:
    general = spec.nuvolaris
    yield "nuvolaris.apihost", check_host(general.apihost)
    yield "nuvolaris.apiport", check_port(general.apiport)
    yield "nuvolaris.storageclass", check_dns_subdomain(general.storageclass)
    yield "nuvolaris.ingressclass", check_dns_subdomain(general.ingressclass)
    namespace, _, name = general.ingresslb.partition("/")
    names_service = not (check_dns_label(namespace) or check_dns_label(name))
    yield "nuvolaris.ingresslb", _unless(names_service or general.ingresslb == AUTO, "must be namespace/name")


def _common(spec: WhiskSpec) -> Findings:
    for path, size in inventory.volumes(spec).items():
        yield path, _unless(size >= 1, "must be at least 1")
    for path, password in inventory.passwords(spec).items():
        if password is not None and path.partition(".")[0] in spec.on | {"nuvolaris"}:
            yield path, _unless(password, "must not be empty")
            yield path, _unless(not re.search(r"[\x00-\x1f]", password), "must have no control characters")
    if spec.on & {"openwhisk", "invoker"}:
        yield from _limits(spec)
        yield "controller.port", check_port(spec.unlisted.controller.port)


def _range(
    path: str, limits: TimeLimits | MemoryLimits, read: Callable[[str], Fraction | int | None]
) -> Findings:
    texts = {"min": limits.limit_min, "std": limits.limit_std, "max": limits.limit_max}
    values = {side: read(text) for side, text in texts.items()}
    for side, value in values.items():
        yield f"{path}.limit-{side}", _unless(value, _SIZE if read is bytes_in else _DURATION)
    yield path, _in_order([value for value in values.values() if value])


def _in_order(values: list[Fraction | int]) -> str | None:
    return _unless(values == sorted(values), "must have limit-min <= limit-std <= limit-max")


def _limits(spec: WhiskSpec) -> Findings:
    limits, path = spec.configs.limits, "configs.limits"
    for name in ("activations", "actions", "triggers", "concurrency", "loadbalancer"):
        yield from _positive(f"{path}.{name}", getattr(limits, name))
    yield from _range(f"{path}.time", limits.time, seconds_in)
    yield from _range(f"{path}.memory", limits.memory, bytes_in)
    at_once = limits.concurrency
    yield f"{path}.concurrency", _in_order([at_once.limit_min, at_once.limit_std, at_once.limit_max])
    share = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?%", limits.loadbalancer.blackbox_fraction)
    yield (
        f"{path}.loadbalancer.blackbox-fraction",
        _unless(share and float(share[1]) <= 100, "must be 0% to 100%"),
    )
    pool = spec.configs.invoker.container_pool
    yield "configs.invoker.containerPool.userMemory", _unless(bytes_in(pool.user_memory), _SIZE)


def _resources(path: str, resources: Resources | None) -> Findings:
    for resource in ("cpu", "mem") if resources else ():
        amounts = []
        for side in ("req", "lim"):
            field = f"{path}.resources.{resource}-{side}"
            try:
                amounts.append(Quantity(getattr(resources, f"{resource}_{side}")))
                yield field, _unless(amounts[-1].value >= 0, "must not be negative")
            except ValueError as error:
                yield field, str(error)
        yield f"{path}.resources.{resource}-req", _unless(amounts == sorted(amounts), "exceeds its limit")


def _couchdb(spec: WhiskSpec) -> Findings:
    couchdb, seen = spec.couchdb, set()
    yield "couchdb.host", check_host(couchdb.host)
    yield "couchdb.port", check_port(couchdb.port)
    for role, name in couchdb.users.items():
        path = f"couchdb.{role}.user"
        yield path, _unless(name not in seen, "another CouchDB user has this name")
        yield path, _unless(re.fullmatch(r"(?!_)[\w.@-]+", name), "must be letters, digits and . _ @ -")
        seen.add(name)
    uuids = set()
    for name, key in spec.openwhisk.namespaces.by_namespace.items():
        path, uuid = f"openwhisk.namespaces.{name}", key.partition(":")[0].lower()
        yield path, _unless(re.fullmatch(_AUTH_KEY, key), "must be a UUID, a colon and 64 characters")
        yield path, _unless(uuid not in uuids, "must not share its UUID with the other key")
        uuids.add(uuid)
    yield from _resources("configs.couchdb", spec.configs.couchdb.resources)


def _openwhisk(spec: WhiskSpec) -> Findings:
    yield from _positive("configs.controller", spec.configs.controller)
    yield from _resources("configs.controller", spec.configs.controller.resources)


def _invoker(spec: WhiskSpec) -> Findings:
    tuning = spec.configs.invoker
    yield "invoker.port", check_port(spec.unlisted.invoker.port)
    yield from _positive("configs.invoker", tuning)
    yield from _positive("configs.invoker.kubernetes", tuning.kubernetes)
    yield from _resources("configs.invoker", tuning.resources)
    if namespace := tuning.kubernetes.action_namespace:
        yield "configs.invoker.kubernetes.action_namespace", check_dns_label(namespace)


def _redis(spec: WhiskSpec) -> Findings:
    amount = re.fullmatch(r"[0-9]+([kmg]b?|b)?", spec.redis.max_memory.lower())
    yield "redis.max-memory", _unless(amount, "must be an amount such as 1000mb")
    spaced = re.search(r"[\s\x00]", spec.redis.nuvolaris.prefix)
    yield "redis.nuvolaris.prefix", _unless(not spaced, "must have no spaces")


def _postgres(spec: WhiskSpec) -> Findings:
    yield from _positive("postgres", spec.postgres)
    if spec.postgres.backup.enabled:
        yield "postgres.backup.schedule", check_schedule(spec.postgres.backup.schedule)


def _store(name: str, user: str, ingress: StoreIngress) -> Findings:
    yield f"{name}.ingress.s3-hostname", check_host(ingress.s3_hostname)
    yield f"{name}.ingress.console-hostname", check_host(ingress.console_hostname)
    usable = re.fullmatch(r"([\w.@-]{3,})?", user) and user not in ("anonymous", "miniomilvus", "whisk-setup")
    yield (
        f"{name}.nuvolaris.user",
        _unless(usable, "must be an unreserved name of 3 or more of a-z 0-9 . _ @ -"),
    )


def _minio(spec: WhiskSpec) -> Findings:
    minio = spec.minio
    yield from _store("minio", minio.nuvolaris.user, minio.ingress)
    admin = minio.admin.user or "minio"
    yield "minio.admin.user", _unless(len(admin) >= 3, "MinIO needs at least 3 characters")
    yield (
        "minio.admin.user",
        _unless(admin != (minio.nuvolaris.user or "nuvolaris"), "is the other user's name"),
    )
    passwords = inventory.passwords(spec)
    for path in ("minio.admin.password", "minio.nuvolaris.password", "milvus.password.s3"):
        if path.partition(".")[0] in spec.on and (password := passwords[path]):
            yield path, _unless(len(password.encode()) >= 8, "MinIO needs at least 8 characters")


def _seaweedfs(spec: WhiskSpec) -> Findings:
    yield from _store("seaweedfs", spec.seaweedfs.nuvolaris.user, spec.seaweedfs.ingress)
    yield from _positive("seaweedfs", spec.seaweedfs)


def _etcd(spec: WhiskSpec) -> Findings:
    etcd = spec.unlisted.etcd
    yield from _positive("etcd", spec.merged_etcd)
    for name, field in Etcd.model_fields.items():
        if etcd.has(name) and spec.ectd.has(name) and getattr(etcd, name) != getattr(spec.ectd, name):
            yield f"etcd.{field.alias}", "differs from the same key in spec.etcd"


def _milvus(spec: WhiskSpec) -> Findings:
    yield from _positive("milvus", spec.milvus)
    yield from _positive("milvus.proxy", spec.milvus.proxy)
    yield from _positive("milvus.root-coord", spec.milvus.root_coord)


def _registry(spec: WhiskSpec) -> Findings:
    registry = spec.registry
    yield "registry.mode", _unless(registry.mode in ("internal", "external"), "must be internal or external")
    yield "registry.hostname", check_host(registry.hostname, with_port=True)
    if registry.mode == "external":
        yield "registry.hostname", _unless(registry.hostname != AUTO, "must name the external registry")
    plain = not re.search(r"[:\x00-\x1f]", registry.auth.username)
    yield "registry.auth.username", _unless(plain, "must have no colon or control characters")


def _tls(spec: WhiskSpec) -> Findings:
    if has_tls(spec) and spec.has("tls"):
        address = re.fullmatch(r"[^@\s]+@[^@\s][^@\s.]*\.[^@\s]+", spec.tls.acme_registered_email)
        yield "tls.acme-registered-email", _unless(address, "must be an e-mail address")
        url = re.fullmatch(r"https://[^\s/]\S*", spec.tls.acme_server_url)
        yield "tls.acme-server-url", _unless(url, "must be an https URL")


def _cron(spec: WhiskSpec) -> Findings:
    yield "scheduler.schedule", check_schedule(spec.scheduler.schedule)


def _quota(spec: WhiskSpec) -> Findings:
    yield "quota.schedule", check_schedule(spec.quota.schedule)


_BY_SWITCH: dict[str, Callable[[WhiskSpec], Findings]] = {
    "couchdb": _couchdb,
    "openwhisk": _openwhisk,
    "invoker": _invoker,
    "redis": _redis,
    "postgres": _postgres,
    "minio": _minio,
    "seaweedfs": _seaweedfs,
    "etcd": _etcd,
    "milvus": _milvus,
    "registry": _registry,
    "tls": _tls,
    "cron": _cron,
    "quota": _quota,
}
