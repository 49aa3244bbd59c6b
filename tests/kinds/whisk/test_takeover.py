"""Taking over what the upstream operator, its installer and Kubegres have left."""

from controllers.common.kinds import CLAIM, CONFIG_MAP, JOB, SERVICE, SERVICE_ACCOUNT
from controllers.whisk.kinds import INGRESS
from tests.kinds.whisk.support import (
    DISK,
    NAME,
    container,
    controllers,
    lean,
    upstream_postgres,
    upstream_workload,
)
from tests.support import owned_by, secret

pytestmark = controllers
KOPF = "kopf.zalando.org/KopfFinalizerMarker"


def test_an_upstream_installation_keeps_its_objects_claims_and_passwords(whisk, kube, start_manager):
    obj = lean(components={"postgres": True}, redis=None)
    owner = kube.create(obj | {"metadata": {"name": NAME, "finalizers": [KOPF]}})
    plain = [{"name": "CONFIG_whisk_couchdb_password", "value": "sample-admin"}]
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "init", "image": "old"}]}}}
    ports = [{"name": "redis", "port": 6379}]
    passwords = {"superUserPassword": "old-super", "nuvolarisUserPassword": "old-user"}
    backend = {"service": {"name": "controller", "port": {"number": 3233}}}
    owned = [
        upstream_workload("couchdb", {"app": "nuvolaris-couchdb"}, "couchdb-pvc"),
        upstream_workload("controller", {"name": "controller"}, env=plain),
        upstream_workload("seaweedfs", {"app": "seaweedfs"}),
        SERVICE.new("redis", spec={"type": "NodePort", "selector": {"name": "redis"}, "ports": ports}),
        CLAIM.new("seaweedfs-pvc", spec=DISK),
        secret("postgres-nuvolaris-secret", passwords),
    ]
    unowned = [
        upstream_postgres(1, "primary"),
        INGRESS.new("apihost", spec={"defaultBackend": backend}),
        CONFIG_MAP.new(
            "config", annotations={"redis_password": "old-redis", "milvus_host": "stale", "own": "1"}
        ),
        SERVICE_ACCOUNT.new("nuvolaris-openwhisk-core"),
    ]
    kept = [kube.create(each) for each in (*(owned_by(each, owner) for each in owned), *unowned)]
    for replaced in (
        JOB.new("couchdb-init", spec=job),
        CONFIG_MAP.new("redis-cm", data={"redis-conf": "old"}),
    ):
        kube.create(owned_by(replaced, owner))
    data = kube.wait_exists("PersistentVolumeClaim", "couchdb-pvc-couchdb-0")

    manager = start_manager()
    assert whisk.wait()["metadata"]["finalizers"] == ["kubewright.io/whisk"]
    for old in (*kept, data):
        now = kube.get(kube.kind(old), old["metadata"]["name"])
        assert now["metadata"]["uid"] == old["metadata"]["uid"]
        assert now.get("spec", {}).get("selector") == old.get("spec", {}).get("selector")
    assert (whisk.published["redis_password"], whisk.published["postgres_password"]) == (
        "old-redis",
        "old-user",
    )
    assert whisk.published.keys() & {"own", "milvus_host"} == {"own"}
    assert whisk.secret("postgres-nuvolaris-secret").items() > passwords.items()
    assert "sample-admin" not in str(container(kube.get("StatefulSet", "controller")))
    assert kube.get("Service", "redis")["spec"]["type"] == "ClusterIP"
    assert not kube.get("PersistentVolumeClaim", "seaweedfs-pvc")["metadata"].get("ownerReferences")
    assert kube.get("ServiceAccount", "nuvolaris-openwhisk-core") == kept[-1]
    assert not kube.find("ConfigMap", "redis-cm")
    manager.assert_quiet()
