"""What admission refuses, and what only a fake broker can."""

import json

import pytest

from tests.kinds.cloudflow.support import (
    KIND,
    application,
    cluster_secret,
    names,
    running,
    state,
    streamlet,
    streamlet_secret,
)
from tests.support import fields, refusal, shared

SASL = '''connection-config {
  security.protocol = SASL_PLAINTEXT, "sasl.mechanism" = PLAIN, ssl.truststore.location = /nowhere
  sasl.jaas.config = """PlainLoginModule required username="app" password="%s";"""
}'''


def reference(name):
    return json.loads(shared(f"reference/samples/cloudflow/{name}.json").read_text())


def test_upstreams_samples_are_judged(kube):
    def submit(obj):
        return kube.create(obj, dryRun="All", fieldValidation="Strict")

    for name in ("swiss-knife", "swiss-knife-with-kafka-cluster"):
        assert len(submit(reference(name))["spec"]["deployments"]) == 10
    assert fields(refusal(submit, reference("invalid-cr1"))) == ["spec.version"]
    assert fields(refusal(submit, reference("invalid-cr2"))) == ["spec.library_version"]
    (dumped,) = reference("swiss-knife-cr")["items"]
    dumped["metadata"] = {"name": dumped["metadata"]["name"]}
    assert "unknown field" in str(refusal(submit, dumped))
    assert kube.create(dumped, dryRun="All")["spec"]["version"] == "4"


def test_every_fault_is_named_at_once(kube):
    ports = {"in": {"id": "a b", "cluster": "EU", "config": {}}}
    first = streamlet(replicas=-1, endpoint={"container_port": 2050}, port_mappings=ports)
    twin = streamlet(name="Ingress", secret_name="ok", image="")
    mount = {"name": "data", "path": "/data", "access_mode": "ReadWriteOnce"}
    app = application(first, twin, app_id="other", version="5b", library_version="2 0")
    app["spec"]["streamlets"][0]["descriptor"] = app["spec"]["streamlets"][0]["descriptor"] | {
        "volume_mounts": [mount]
    }
    assert [field.removeprefix("spec.") for field in fields(refusal(kube.create, app))] == [
        *("app_id", "version", "library_version"),
        *("deployments[0].replicas", "deployments[0].endpoint.container_port"),
        *("deployments[0].port_mappings[in].id", "deployments[0].port_mappings[in].cluster"),
        *("deployments[1].image", "deployments[1].name"),
        "streamlets[0].descriptor.volume_mounts[0].access_mode",
        "streamlets[0].descriptor.volume_mounts[0].pvc_name",
    ]


def test_doubtful_streamlets_draw_warnings_and_unknown_keys_stay(kube):
    app = kube.create(application(streamlet(runtime="storm"), streamlets=[], extra={"a": 1}))
    assert (len(kube.warnings), app["spec"]["extra"]) == (2, {"a": 1})


def test_the_controller_repeats_the_checks(cluster, operator):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(application(streamlet(replicas=-1)))
    kube.wait(KIND, "shop", state("Error", "spec.deployments[0].replicas"))


def test_a_refused_topic_holds_up_only_its_streamlet(kube, fake_kafka, operator):
    fake_kafka.refusals["orders"] = 38, "only one broker"
    for obj in (cluster_secret(fake_kafka.address), streamlet_secret(), streamlet_secret("audit")):
        kube.create(obj)
    kube.create(application(streamlet(), streamlet("audit", topic="trail")))
    kube.wait(KIND, "shop", state("Error", "topic orders: INVALID_REPLICATION_FACTOR: only one broker"))
    assert names(kube, "Deployment") == ["shop-audit"]
    fake_kafka.refusals["orders"] = 36, "somebody was quicker"
    kube.wait(KIND, "shop", running, 90)
    connections = fake_kafka.connections
    kube.delete("Pod", kube.list("Pod")[0]["metadata"]["name"], wait=True)
    operator.settle()
    assert fake_kafka.connections == connections


def test_a_cluster_secrets_password_goes_only_to_its_own_servers(kube, fake_kafka, operator):
    fake_kafka.account = "app", "right-password"
    kube.create(cluster_secret(fake_kafka.address, more=SASL % "right-password"))
    kube.create(streamlet_secret(config={"bootstrap.servers": fake_kafka.address}))
    app = kube.create(application())
    kube.wait(KIND, "shop", state("Error", f"Kafka at {fake_kafka.address}"))
    assert fake_kafka.topics == {}
    kube.apply(streamlet_secret())
    kube.wait(KIND, "shop", running)
    assert fake_kafka.topics == {"orders": 3}
    shown = str([kube.events(app), kube.get("ConfigMap", "topic-orders")])
    assert "ssl.truststore.location" in shown
    assert "right-password" not in shown


@pytest.mark.usefixtures("home")
@pytest.mark.controllers("cloudflowapplication")
def test_a_crash_at_any_write_changes_nothing(kube, kafka, sweep):
    def given(namespace):
        return [streamlet_secret(config={"topic": {"name": f"orders-{namespace}"}})]

    def topics(namespace):
        return {name: count for name, count in kafka.topics().items() if name.endswith(namespace)}

    edit = {"spec": {"deployments": [streamlet(topic=None, replicas=0)]}}
    app = application(streamlet(endpoint={}))
    sweep(app, given=given, edit=edit, settled=running, outside=topics, timeout=60)
