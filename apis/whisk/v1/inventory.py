"""The passwords and volumes of a spec, by field path, for the code that treats them all alike."""

from apis.whisk.v1.whisk import WhiskSpec


def passwords(spec: WhiskSpec) -> dict[str, str | None]:
    """None where the spec gives none. A path starts with the switch that uses it, `nuvolaris` aside."""
    return {
        "nuvolaris.password": spec.nuvolaris.password,
        "couchdb.admin.password": spec.couchdb.admin.password,
        "couchdb.controller.password": spec.couchdb.controller.password,
        "couchdb.invoker.password": spec.couchdb.invoker.password,
        "redis.default.password": spec.redis.default.password,
        "redis.nuvolaris.password": spec.redis.nuvolaris.password,
        "postgres.admin.password": spec.postgres.admin.password,
        "postgres.admin.replica-password": spec.postgres.admin.replica_password,
        "postgres.nuvolaris.password": spec.postgres.nuvolaris.password,
        "minio.admin.password": spec.minio.admin.password,
        "minio.nuvolaris.password": spec.minio.nuvolaris.password,
        "seaweedfs.nuvolaris.password": spec.seaweedfs.nuvolaris.password,
        "etcd.root.password": spec.merged_etcd.root.password,
        "milvus.password.root": spec.milvus.password.root,
        "milvus.password.s3": spec.milvus.password.s3,
        "milvus.nuvolaris.password": spec.milvus.nuvolaris.password,
        "registry.auth.password": spec.registry.auth.password,
    }


def volumes(spec: WhiskSpec) -> dict[str, int]:
    """The sizes of those that are in use."""
    monitoring = spec.unlisted.monitoring
    sizes = {
        "couchdb.volume-size": spec.couchdb.volume_size,
        "kafka.volume-size": spec.kafka.volume_size,
        "zookeeper.data-volume-size": spec.zookeeper.data_volume_size,
        "zookeeper.log-volume-size": spec.zookeeper.log_volume_size,
        "mongodb.volume-size": spec.mongodb.volume_size,
        "postgres.volume-size": spec.postgres.volume_size,
        "minio.volume-size": spec.minio.volume_size,
        "seaweedfs.volume-size": spec.seaweedfs.volume_size,
        "etcd.volume-size": spec.merged_etcd.volume_size,
        "milvus.volume-size.cluster": spec.milvus.volume_size.cluster,
        "monitoring.prometheus.volume-size": monitoring.prometheus.volume_size,
    }
    if spec.redis.persistence_enabled:
        sizes["redis.volume-size"] = spec.redis.volume_size
    if spec.registry.mode == "internal":
        sizes["registry.volume-size"] = spec.registry.volume_size
    if monitoring.alert_manager.enabled:
        sizes["monitoring.alert-manager.volume-size"] = monitoring.alert_manager.volume_size
    return {path: size for path, size in sizes.items() if path.partition(".")[0] in spec.on}


def as_written(spec: WhiskSpec, path: str) -> str:
    """The full path of a field, with the etcd block spelt as the spec spells it."""
    block, field, *_ = *path.split("."), ""
    misspelt = block == "etcd" and spec.ectd.has(field.replace("-", "_"))
    return f"spec.ectd{path.removeprefix('etcd')}" if misspelt else f"spec.{path}"
