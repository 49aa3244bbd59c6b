"""Plans for a CloudflowApplication, checked against what the manager then does."""

import pytest

from apis.cloudflow.v1alpha1.cloudflowapplication import CloudflowApplication
from controllers.cloudflow import objects
from controllers.common.kinds import CONFIG_MAP
from kubewright import to_json
from tests.kinds.cloudflow.support import (
    KIND,
    application,
    cluster_secret,
    running,
    streamlet,
    streamlet_secret,
)
from tests.kinds.plans import assert_takeover_planned, changes, effects, restarts
from tests.support import owned_by, placed

pytestmark = pytest.mark.long


def test_an_application_and_its_secret_from_creation_to_deletion(kube, operator, fake_kafka):
    kube.create(cluster_secret(fake_kafka.address))
    kube.create(streamlet_secret())
    configuration = kube.create(streamlet_secret("audit"))
    app = placed(kube, application(streamlet(endpoint={})))
    assert len(effects(operator.plan(kube.namespace, apply=[app]))) == 1
    assert fake_kafka.connections == 0
    plan = operator.assert_planned(app)
    assert changes(plan) >= {"create Deployment/shop-ingress", "create ConfigMap/topic-orders"}
    assert effects(plan)[0].startswith(f"create the Kafka topic orders at {fake_kafka.address}")
    assert fake_kafka.topics.keys() == {"orders"}

    plan = operator.assert_planned(app, {"spec": application(streamlet("audit", topic="trail"))["spec"]})
    assert changes(plan) >= {
        f"update {KIND}/shop",
        "create Deployment/shop-audit",
        "create ConfigMap/topic-trail",
        "delete Deployment/shop-ingress",
        "delete Service/shop-ingress-service",
        "delete ConfigMap/topic-orders",
    }
    assert [each.split()[:5] for each in effects(plan)] == [["create", "the", "Kafka", "topic", "trail"]]
    assert fake_kafka.topics.keys() == {"orders", "trail"}

    kube.wait(KIND, "shop", running)
    plan = operator.assert_planned(configuration, streamlet_secret("audit", {"topic.name": "renamed"}))
    assert changes(plan) == {
        "update Secret/audit",
        "update ConfigMap/topic-trail",
        "update Deployment/shop-audit",
    }
    assert restarts(plan) == {"Deployment/shop-audit"}
    assert len(effects(plan)) == 1 and "renamed" in fake_kafka.topics

    plan = operator.assert_planned(app, delete=True)
    assert changes(plan) >= {"delete Deployment/shop-audit", "delete ConfigMap/topic-trail"}
    assert effects(plan) == []  # topics stay


def test_the_takeover_of_an_application(kube, operator, fake_kafka):
    operator.kill()
    kube.create(cluster_secret(fake_kafka.address))
    kube.create(streamlet_secret())
    app = kube.create(application())
    model = CloudflowApplication.from_json(app)
    (ingress,) = model.spec.deployments
    dropped = ingress.model_copy(update={"name": "shop.dropped", "streamlet_name": "dropped"})
    theirs = [
        to_json(objects.deployment(model, each, streamlet_secret(config={"a": 1})))
        for each in (ingress, dropped)
    ]
    topic = {"id": "orders", "name": "orders", "bootstrap.servers": fake_kafka.address}
    for each in (*theirs, CONFIG_MAP.new("topic-orders", data=topic)):
        kube.create(owned_by(each, app), fieldManager="okhttp")
    fake_kafka.topics["orders"] = 3

    plan = assert_takeover_planned(operator, kube, lambda: kube.wait(KIND, "shop", running, 60))
    assert changes(plan) >= {"adopt Deployment/shop-ingress", "delete Deployment/shop-dropped"}
    assert (restarts(plan), effects(plan)) == ({"Deployment/shop-ingress"}, [])
