"""The life of a lean installation."""

import json

from controllers.common.kinds import POD
from kubewright.testing import condition, eventually
from tests.kinds.whisk.support import KIND, NAME, container, controllers, lean, only, reference, states
from tests.support import env, pod_spec

pytestmark = controllers


def test_a_lean_installation_on_kind(platform, whisk, kube, manager):
    platform(KIND)
    made = whisk.create(reference("kind-whisk-minimal"))
    assert whisk.names("StatefulSet") == {"couchdb", "controller", "redis", "seaweedfs", "nuvolaris-static"}
    settings = env(kube.get("StatefulSet", "controller"))
    assert settings["CONFIG_whisk_spi_LoadBalancerProvider"].endswith(".LeanBalancer")
    assert "KAFKA_HOSTS" not in settings
    assert len(pod_spec(kube.get("Job", "preload-runtimes"))["containers"]) == 5
    assert not [name for name in whisk.names("Ingress") if "www" in name]
    assert whisk.published.items() >= {
        ("apihost", "http://miniops.me"),
        ("s3_api_url", "http://s3.miniops.me"),
        ("redis_url", "redis://nuvolaris:s0meP%40ass3@redis:6379"),
        ("system_action_status", "created"),
        ("couchdb_version", "apache/couchdb:2.3"),
    }
    assert states(controller="Ready", seaweedfs="on", kafka="off")(made)
    assert kube.get("Service", "controller")["spec"]["ports"][0]["nodePort"] == 30233
    assert whisk.settings("whisk-system-init")["env"]["S3_BUCKET_DATA"] == "nuvolaris-data"


def test_a_stuck_database_holds_up_only_what_needs_it(whisk, kube, manager, node, namespace):
    node.hold(namespace, "couchdb-0")
    waiting = whisk.create(
        lean(), states(redis="on", static="on", couchdb="starting", controller="Progressing")
    )
    manager.settle()
    assert not kube.find("StatefulSet", "controller")
    assert "couchdb: StatefulSet couchdb is not ready" in condition(waiting)["message"]
    assert condition(waiting, "OpenwhiskReady")["message"] == "waiting for couchdb"
    assert "system_action_status" not in whisk.published

    node.release(namespace)
    ready = whisk.wait()
    columns = kube.get("CustomResourceDefinition", "whisks.nuvolaris.org")["spec"]["versions"][0]
    for column in columns["additionalPrinterColumns"][1:]:
        key = column["jsonPath"].rpartition(".")[2]
        assert ready["status"]["whisk_create"][key] == (
            "on" if lean()["spec"]["components"].get(key) else "off"
        )
    assert {each["spec"]["type"] for each in kube.list("Service")} == {"ClusterIP"}
    manager.assert_stable(ready)


def test_edits_drift_and_switches_touch_only_what_they_concern(platform, whisk, kube, manager):
    platform()
    whisk.create(lean())
    templates, published = whisk.templates, whisk.published

    actions = {"sequence-maxLength": 50, "invokes-perMinute": 120, "invokes-concurrent": 250}
    whisk.edit(configs={"limits": {"actions": actions}})
    assert env(kube.get("StatefulSet", "controller"))["LIMITS_ACTIONS_INVOKES_PERMINUTE"] == "120"
    assert [name for name, now in whisk.templates.items() if now != templates[name]] == ["controller"]

    kube.delete("Service", "controller")
    kube.patch("ConfigMap", "config", {"metadata": {"annotations": {"apihost": None}}})
    kube.wait_exists("Service", "controller")
    eventually(lambda: whisk.published == published)
    manager.assert_quiet()

    claim = kube.get("PersistentVolumeClaim", "redis-pvc-redis-0")["metadata"]["uid"]
    assert states(redis="off")(whisk.edit(components={"redis": False}))
    assert not kube.find("StatefulSet", "redis")
    assert not kube.find("Service", "redis")
    assert whisk.published == {key: value for key, value in published.items() if not key.startswith("redis_")}
    whisk.edit(components={"redis": True})
    assert kube.get("PersistentVolumeClaim", "redis-pvc-redis-0")["metadata"]["uid"] == claim
    assert whisk.published == published

    whisk.edit(couchdb={"volume-size": 12}, seaweedfs={"volume-size": 11})
    sizes = {
        each["metadata"]["name"]: each["spec"]["resources"] for each in kube.list("PersistentVolumeClaim")
    }
    assert sizes["couchdb-pvc-couchdb-0"]["requests"] == {"storage": "12Gi"}
    assert sizes["seaweedfs-pvc"]["requests"] == {"storage": "11Gi"}
    assert whisk.templates["couchdb"] == templates["couchdb"]


def test_the_controller_follows_valid_runtimes_and_takes_action_pods_with_it(whisk, kube, manager):
    whisk.create(lean(components={"redis": False, "seaweedfs": False, "static": False}))
    before = whisk.templates["controller"]
    kube.patch("ConfigMap", "openwhisk-runtimes", {"data": {"runtimes.json": "{"}})
    whisk.wait(states(openwhisk="error", controller="Degraded"))
    assert whisk.templates["controller"] == before

    kinds = [{"kind": "lua:5", "default": True, "image": {"prefix": "apache", "name": "lua", "tag": "5"}}]
    kube.patch(
        "ConfigMap",
        "openwhisk-runtimes",
        {"data": {"runtimes.json": json.dumps({"runtimes": {"lua": kinds}})}},
    )
    whisk.wait()
    assert container(kube.get("Job", "preload-runtimes"))["image"] == "apache/lua:5"
    assert whisk.templates["controller"] != before

    spec = {"containers": [{"name": "action", "image": "none"}]}
    kube.create(POD.new("action", labels={"user-action-pod": "true"}, spec=spec))
    whisk.edit(components={"openwhisk": False})
    kube.wait_gone("Pod", "action")


def test_a_password_is_published_only_once_the_server_has_it(whisk, kube, manager, node, namespace):
    whisk.create(only("redis", redis=lean()["spec"]["redis"]))
    node.hold(namespace, "redis-0")
    whisk.edit(
        states(redis="starting"), redis={"nuvolaris": {"password": "a/new one"}, "persistence-enabled": False}
    )
    assert whisk.published["redis_password"] == "sample-redis-user"
    node.release(namespace)
    whisk.wait()
    assert whisk.published["redis_url"] == "redis://nuvolaris:a%2Fnew%20one@redis:6379"
    assert "volumeClaimTemplates" not in kube.get("StatefulSet", "redis")["spec"]
    assert kube.find("PersistentVolumeClaim", "redis-pvc-redis-0")


def test_passwords_can_be_kept_out_of_the_config_map(whisk, manager, monkeypatch):
    monkeypatch.setenv("WHISK_PUBLISH_PASSWORDS", "false")
    whisk.create(
        only("redis", "mongodb", "minio", "etcd", "milvus", "registry", nuvolaris=lean()["spec"]["nuvolaris"])
    )
    generated, mirror = whisk.secret("whisk-credentials"), whisk.secret("whisk-config")
    assert not [path for path, password in generated.items() if password in str(whisk.published)]
    assert mirror["redis_password"] == generated["redis.nuvolaris.password"]
    assert mirror.items() > whisk.published.items()


def test_a_failed_job_is_reported_and_tried_again(whisk, kube, manager, node, namespace, monkeypatch):
    node.hold(namespace, "couchdb-init-*")
    whisk.create(only("couchdb", "redis"), states(redis="on"))
    kube.wait_exists("Job", "couchdb-init")
    kube.patch("Job", "couchdb-init", {"spec": {"activeDeadlineSeconds": 1}})
    failed = whisk.wait(states(couchdb="error", redis="on", controller="Degraded"))
    assert condition(failed)["message"].startswith("couchdb: Job couchdb-init failed")

    node.release(namespace)
    monkeypatch.setattr("controllers.whisk.steps.RETRY_JOB_AFTER", 0)
    kube.patch("Whisk", NAME, {"metadata": {"labels": {"wake": "up"}}})
    assert states(couchdb="on")(whisk.wait())


def test_jobs_run_the_image_of_the_managers_own_pod(whisk, kube, manager, monkeypatch, tmp_path):
    containers = [
        {"name": "sidecar", "image": "proxy"},
        {"name": "manager", "image": "example.com/manager:7"},
    ]
    kube.create(POD.new("manager-abc", spec={"containers": containers}))
    (tmp_path / "namespace").write_text(kube.namespace)
    monkeypatch.setattr("controllers.whisk.images._OWN_NAMESPACE", tmp_path / "namespace")
    monkeypatch.setenv("HOSTNAME", "manager-abc")
    whisk.create(only("couchdb"))
    assert container(kube.get("Job", "couchdb-init"))["image"] == "example.com/manager:7"


def test_a_class_that_cannot_expand_holds_up_no_component(platform, whisk, manager):
    platform(expands=False)
    whisk.create(only("redis", redis=lean()["spec"]["redis"]))
    refused = whisk.edit(states(redis="on", controller="Degraded"), redis={"volume-size": 2})
    assert condition(refused)["message"].startswith("volumes: ")


def test_without_the_webhook_a_bad_or_second_whisk_is_not_valid(cluster, manager):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(only("minio", "seaweedfs"))
    invalid = kube.wait("Whisk", NAME, states(controller="NotValid", kafka="off"))
    assert "spec.components.minio" in condition(invalid)["message"]
    assert not kube.list("Service")

    kube.patch("Whisk", NAME, {"spec": {"components": {"minio": False, "seaweedfs": False, "redis": True}}})
    kube.wait("Whisk", NAME)
    kube.create(only("etcd") | {"metadata": {"name": "another"}})
    kube.wait("Whisk", "another", states(controller="NotValid"))
    kube.delete("Whisk", "another", wait=True)
    assert "redis_url" in kube.get("ConfigMap", "config")["metadata"]["annotations"]


def test_a_lean_installation_survives_a_crash_at_any_write(sweep):
    obj = lean(components={"redis": False, "seaweedfs": False, "static": False})
    sweep(obj, edit={"spec": {"components": {"redis": True}}}, timeout=120)


def test_replacing_the_store_survives_a_crash_at_any_write(sweep):
    obj = only("seaweedfs", nuvolaris=lean()["spec"]["nuvolaris"])
    sweep(obj, edit={"spec": {"components": {"seaweedfs": False, "minio": True}}}, timeout=120)
