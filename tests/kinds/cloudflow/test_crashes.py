"""The crash sweep and the life-cycle sweep, with a real broker."""

import pytest

from tests.kinds.cloudflow.support import (
    application,
    running,
    streamlet,
    streamlet_secret,
)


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


@pytest.mark.usefixtures("home")
@pytest.mark.controllers("cloudflowapplication")
def test_life_cycle_sweep(kafka, life_cycle):
    life_cycle(
        application(streamlet(endpoint={})),
        given=[streamlet_secret()],
        edit={"spec": {"deployments": [streamlet(topic=None, replicas=0)]}},
        settled=running,
        outside=lambda namespace: kafka.topics(),
        timeout=60,
    )
