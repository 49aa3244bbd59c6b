"""What a pass makes of an application, in memory. Topics go to a fake broker on loopback."""

import asyncio

import pytest

from controllers.cloudflow import objects
from controllers.cloudflow.cloudflowapplication import CloudflowApplicationController
from controllers.common.kinds import POD, SERVICE_ACCOUNT
from kubewright.testing import run_pass
from tests.kinds.cloudflow.support import (
    KIND,
    WRITABLE_CLAIM,
    application,
    cluster_secret,
    running,
    state,
    streamlet,
    streamlet_secret,
)
from tests.support import pod_spec

SASL = '''connection-config {
  security.protocol = SASL_PLAINTEXT, "sasl.mechanism" = PLAIN, ssl.truststore.location = /nowhere
  sasl.jaas.config = """PlainLoginModule required username="app" password="%s";"""
}'''


@pytest.fixture
def controller(monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "default")
    return CloudflowApplicationController()


def pod(name="ingress-1", of="ingress", **container):
    healthy = {"ready": True, "restartCount": 0, "state": {"running": {}}}
    labels = {objects.APP_ID: "shop", objects.STREAMLET: of}
    return POD.new(
        name, labels=labels, status={"phase": "Running", "containerStatuses": [healthy | container]}
    )


async def test_the_controller_repeats_the_checks(controller):
    result = await run_pass(controller, application(streamlet(replicas=-1)))
    assert state("Error", "spec.deployments[0].replicas")(result.obj)


async def test_a_crashing_pod_shows(controller):
    crashed = pod("ingress-2", ready=False, restartCount=4, state={"waiting": {"reason": "CrashLoopBackOff"}})
    app = application(streamlet(topic=None, replicas=2))
    result = await run_pass(controller, app, given=[streamlet_secret(), pod(), crashed])
    assert state("CrashLoopBackOff")(result.obj)
    (status,) = result.status["streamlet_statuses"]
    assert status["expected_pod_count"] == 2
    shown = [(pod["status"], pod["ready"], pod["restarts"]) for pod in status["pod_statuses"]]
    assert shown == [("Running", "True", 0), ("CrashLoopBackOff", "False", 4)]


async def test_an_own_account_needs_no_role_and_a_writable_claim_sets_the_group(controller):
    app = application(streamlet(topic=None), service_account="mine", mounts=[WRITABLE_CLAIM])
    result = await run_pass(controller, app, given=[streamlet_secret()])
    spec = pod_spec(result.get("Deployment", "shop-ingress"))
    assert (spec["serviceAccountName"], spec["securityContext"]) == ("mine", {"fsGroup": 185})
    assert spec["volumes"][-1] == {"name": "data", "persistentVolumeClaim": {"claimName": "files"}}
    assert spec["containers"][0]["volumeMounts"][-1] == {"name": "data", "mountPath": "/mnt/data"}
    assert [each for each in result.objects if each["kind"] in ("Role", "RoleBinding")] == []


async def test_applications_share_the_role_and_leave_a_given_account_alone(controller):
    def owners(kind, name):
        return [owner["name"] for owner in result.get(kind, name)["metadata"]["ownerReferences"]]

    stored = {
        "uid": "theirs",
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": "2020-01-01T00:00:00Z",
    }
    account = SERVICE_ACCOUNT.new(objects.ACCOUNT, namespace="default")
    account["metadata"] |= stored
    result = await run_pass(
        controller, application(streamlet(topic=None)), given=[account, streamlet_secret()]
    )
    till = application(streamlet(app="till", topic=None), name="till")
    result = await run_pass(controller, till, given=result.objects)
    assert len(owners("RoleBinding", objects.BINDING)) == 2
    assert result.get("ServiceAccount", objects.ACCOUNT) == account

    shop = result.get(KIND, "shop")
    shop["spec"]["service_account"] = objects.ACCOUNT
    result = await run_pass(controller, shop, given=result.objects)
    assert owners("Role", objects.ROLE) == ["till"]


async def test_a_refused_topic_holds_up_only_its_streamlet(controller, fake_kafka):
    fake_kafka.refusals["orders"] = 38, "only one broker"
    given = [cluster_secret(fake_kafka.address), streamlet_secret(), streamlet_secret("audit")]
    result = await run_pass(
        controller, application(streamlet(), streamlet("audit", topic="trail")), given=given
    )
    assert state("Error", "topic orders: INVALID_REPLICATION_FACTOR: only one broker")(result.obj)
    assert [each["metadata"]["name"] for each in result.objects if each["kind"] == "Deployment"] == [
        "shop-audit"
    ]

    fake_kafka.refusals["orders"] = 36, "somebody was quicker"
    await asyncio.sleep(result.requeue_after)
    result = await run_pass(controller, result, given=[pod(), pod("audit-1", of="audit")])
    assert running(result.obj) and result.find("Deployment", "shop-ingress")
    connections = fake_kafka.connections
    await run_pass(controller, result.obj, given=[each for each in result.objects if each["kind"] != "Pod"])
    assert fake_kafka.connections == connections


async def test_a_cluster_secrets_password_goes_only_to_its_own_servers(controller, fake_kafka):
    fake_kafka.account = "app", "right-password"
    given = [
        cluster_secret(fake_kafka.address, more=SASL % "right-password"),
        streamlet_secret(config={"bootstrap.servers": fake_kafka.address}),
    ]
    refused = await run_pass(controller, application(), given=given)
    assert state("Error", f"Kafka at {fake_kafka.address}")(refused.obj)
    assert fake_kafka.topics == {}
    result = await run_pass(controller, refused, given=[streamlet_secret(), pod()])
    assert running(result.obj)
    assert fake_kafka.topics == {"orders": 3}
    shown = str([refused.events, result.events, result.get("ConfigMap", "topic-orders")])
    assert "ssl.truststore.location" in shown
    assert "right-password" not in shown


async def test_an_unlisted_deployment_goes_only_if_the_application_controls_it(controller):
    both = application(streamlet(topic=None), streamlet("audit", topic=None), streamlet("mail", topic=None))
    given = [streamlet_secret(name) for name in ("ingress", "audit", "mail")]
    result = await run_pass(controller, both, given=given)
    restored = result.get("Deployment", "shop-audit")["metadata"]
    del restored["ownerReferences"]
    restored["annotations"]["kubewright.io/written-on"] = "default/shop-audit/the-originals-uid"
    result.obj["spec"] = application(streamlet(topic=None))["spec"]
    result = await run_pass(controller, result)
    assert [each["metadata"]["name"] for each in result.deleted] == ["shop-mail"]


async def test_the_clis_account_is_taken_up_after_it_has_lost_its_owner(controller):
    result = await run_pass(controller, application(streamlet(topic=None)), given=[streamlet_secret()])
    del result.get("ServiceAccount", objects.ACCOUNT)["metadata"]["annotations"]
    result = await run_pass(controller, result)
    owners = result.get("ServiceAccount", objects.ACCOUNT)["metadata"].pop("ownerReferences")
    result = await run_pass(controller, result)
    assert result.get("ServiceAccount", objects.ACCOUNT)["metadata"]["ownerReferences"] == owners
