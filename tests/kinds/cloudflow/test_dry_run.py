"""What a plan says of topics: in memory, beside a fake broker that must get no connection."""

import pytest

from controllers.cloudflow.cloudflowapplication import CloudflowApplicationController
from kubewright.testing import run_pass
from tests.kinds.cloudflow.support import application, cluster_secret, streamlet, streamlet_secret


@pytest.fixture(autouse=True)
def at_home(monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "default")


@pytest.fixture
def preview(fake_kafka):
    async def run(obj, *given):
        connections = fake_kafka.connections
        result = await run_pass(CloudflowApplicationController, obj, given=given, dry_run=True)
        assert result.outcome.done, result.outcome
        assert fake_kafka.connections == connections
        return result

    return run


def new_topics(result):
    assert {action for action, _ in result.would} <= {"create"}
    return [what.split()[3] for _, what in result.would]


async def test_a_new_topic_is_named_and_its_streamlet_follows(preview, fake_kafka):
    given = [cluster_secret(fake_kafka.address), streamlet_secret()]
    planned = await preview(application(), *given)
    what = f"the Kafka topic orders at {fake_kafka.address} (3 partition(s), 1 replica(s)), unless it exists"
    assert planned.would == [("create", what)]
    assert planned.find("Deployment", "shop-ingress") and planned.find("ConfigMap", "topic-orders")

    made = await run_pass(CloudflowApplicationController, application(), given=given)
    assert fake_kafka.topics == {"orders": 3}
    assert new_topics(await preview(made)) == []
    assert new_topics(await preview(made, streamlet_secret(config={"topic.name": "renamed"}))) == ["renamed"]
    assert new_topics(await preview(made, cluster_secret("127.0.0.1:1"))) == ["orders"]


async def test_topics_that_share_an_id_are_new_only_once(preview, fake_kafka):
    given = [cluster_secret(fake_kafka.address), streamlet_secret()]
    given += [streamlet_secret(name, {"topic.name": name}) for name in ("audit", "sales")]
    shop = application(streamlet(), streamlet("audit"))
    assert new_topics(await preview(shop, *given)) == ["orders", "audit"]
    made = await run_pass(CloudflowApplicationController, shop, given=given)
    assert new_topics(await preview(made)) == []

    till = application(streamlet("sales", app="till"), name="till")
    assert new_topics(await preview(till, *made.objects)) == ["sales"]
    assert (
        new_topics(await preview(await run_pass(CloudflowApplicationController, till, given=made.objects)))
        == []
    )
