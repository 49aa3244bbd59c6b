"""What a lean installation consists of, waits for and reports, in memory."""

from datetime import UTC, datetime, timedelta

from controllers.common.kinds import POD
from controllers.whisk.steps import RETRY_JOB_AFTER
from kubewright.testing import condition
from tests.kinds.whisk.memory import install, platform
from tests.kinds.whisk.support import KIND, action_pod, container, lean, only, reference, states
from tests.support import env, pod_spec


async def test_a_lean_installation_on_kind():
    whisk = await install(reference("kind-whisk-minimal"), given=platform(KIND))
    assert whisk.names("StatefulSet") == {"couchdb", "controller", "redis", "seaweedfs", "nuvolaris-static"}
    settings = env(whisk.get("StatefulSet", "controller"))
    assert settings["CONFIG_whisk_spi_LoadBalancerProvider"].endswith(".LeanBalancer")
    assert "KAFKA_HOSTS" not in settings
    assert len(pod_spec(whisk.get("Job", "preload-runtimes"))["containers"]) == 5
    assert not [name for name in whisk.names("Ingress") if "www" in name]
    assert whisk.published.items() >= {
        ("apihost", "http://miniops.me"),
        ("s3_api_url", "http://s3.miniops.me"),
        ("redis_url", "redis://nuvolaris:s0meP%40ass3@redis:6379"),
        ("system_action_status", "created"),
        ("couchdb_version", "apache/couchdb:2.3"),
    }
    assert states(controller="Ready", seaweedfs="on", kafka="off")(whisk.obj)
    assert whisk.get("Service", "controller")["spec"]["ports"][0]["nodePort"] == 30233
    assert whisk.settings("whisk-system-init")["env"]["S3_BUCKET_DATA"] == "nuvolaris-data"


async def test_a_stuck_database_holds_up_only_what_needs_it():
    stuck = states(redis="on", static="on", couchdb="starting", controller="Progressing")
    whisk = await install(lean(), stuck, hold=["couchdb"])
    assert not whisk.find("StatefulSet", "controller")
    assert "couchdb: StatefulSet couchdb is not ready" in condition(whisk.obj)["message"]
    assert condition(whisk.obj, "OpenwhiskReady")["message"] == "waiting for couchdb"
    assert "system_action_status" not in whisk.published

    await whisk.settle()
    assert {each["spec"]["type"] for each in whisk.list("Service")} == {"ClusterIP"}


async def test_a_new_limit_restarts_only_the_controller():
    whisk = await install(lean(), given=platform())
    templates = whisk.templates
    actions = {"sequence-maxLength": 50, "invokes-perMinute": 120, "invokes-concurrent": 250}
    await whisk.edit(configs={"limits": {"actions": actions}})
    assert env(whisk.get("StatefulSet", "controller"))["LIMITS_ACTIONS_INVOKES_PERMINUTE"] == "120"
    assert [name for name, now in whisk.templates.items() if now != templates[name]] == ["controller"]


async def test_action_pods_go_with_the_controller():
    whisk = await install(
        lean(components={"redis": False, "seaweedfs": False, "static": False}), given=[action_pod()]
    )
    assert whisk.find("Pod", "action")
    await whisk.edit(components={"openwhisk": False})
    assert not whisk.find("Pod", "action")


async def test_a_password_is_published_only_once_the_server_has_it():
    whisk = await install(only("redis", redis=lean()["spec"]["redis"]))
    await whisk.edit(states(redis="starting"), hold=["redis"], redis={"nuvolaris": {"password": "a/new one"}})
    assert whisk.published["redis_password"] == "sample-redis-user"
    await whisk.settle()
    assert whisk.published["redis_url"] == "redis://nuvolaris:a%2Fnew%20one@redis:6379"


async def test_passwords_can_be_kept_out_of_the_config_map(monkeypatch):
    monkeypatch.setenv("WHISK_PUBLISH_PASSWORDS", "false")
    whisk = await install(
        only("redis", "mongodb", "minio", "etcd", "milvus", "registry", nuvolaris=lean()["spec"]["nuvolaris"])
    )
    generated, mirror = whisk.secret("whisk-credentials"), whisk.secret("whisk-config")
    assert not [path for path, password in generated.items() if password in str(whisk.published)]
    assert mirror["redis_password"] == generated["redis.nuvolaris.password"]
    assert mirror.items() > whisk.published.items()


async def test_a_failed_job_is_reported_and_tried_again():
    whisk = await install(only("couchdb", "redis"), states(redis="on"), hold=["couchdb-init"])
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    failure = {"type": "Failed", "status": "True", "lastTransitionTime": noon.isoformat()}
    job = whisk.get("Job", "couchdb-init")
    job["status"] = {"conditions": [failure]}
    degraded = states(couchdb="error", redis="on", controller="Degraded")
    await whisk.settle(degraded, hold=["couchdb-init"], now=noon)
    assert condition(whisk.obj)["message"].startswith("couchdb: Job couchdb-init failed")

    await whisk.settle(now=noon + timedelta(seconds=RETRY_JOB_AFTER))
    assert states(couchdb="on")(whisk.obj)
    assert whisk.get("Job", "couchdb-init")["metadata"]["uid"] != job["metadata"]["uid"]


async def test_jobs_run_the_image_of_the_managers_own_pod(monkeypatch, tmp_path):
    containers = [
        {"name": "sidecar", "image": "proxy"},
        {"name": "manager", "image": "example.com/manager:7"},
    ]
    pod = POD.new("manager-abc", namespace="operators", spec={"containers": containers})
    (tmp_path / "namespace").write_text("operators")
    monkeypatch.setattr("controllers.whisk.images._OWN_NAMESPACE", tmp_path / "namespace")
    monkeypatch.setenv("HOSTNAME", "manager-abc")
    whisk = await install(only("couchdb"), given=[pod])
    assert container(whisk.get("Job", "couchdb-init"))["image"] == "example.com/manager:7"


async def test_without_the_webhook_a_bad_or_second_whisk_is_not_valid():
    whisk = await install(only("minio", "seaweedfs"), states(controller="NotValid", kafka="off"))
    assert "spec.components.minio" in condition(whisk.obj)["message"]
    assert not whisk.list("Service")

    await whisk.edit(components={"minio": False, "seaweedfs": False, "redis": True})
    second = only("etcd") | {"metadata": {"name": "another"}}
    another = await install(second, states(controller="NotValid"), given=whisk.result.objects)
    await another.delete()
    assert "redis_url" in another.published
