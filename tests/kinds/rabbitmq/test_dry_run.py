"""What a plan says of a broker: in memory, beside a stand-in that must get no call."""

import copy

import pytest

from controllers.common.secrets import encoded
from kubewright.model.merge import merge_patch
from kubewright.testing import run_pass
from tests.in_memory import serving
from tests.kinds.rabbitmq.helpers import policy, user, vhost
from tests.support import secret

DELETED = {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.fixture
def preview(world, stand_in):
    """What a dry pass over `obj` would do. `edited` are other objects as the plan has them."""

    async def run(obj, patch=None, *edited):
        stand_in.calls.clear()
        obj = merge_patch(copy.deepcopy(obj), patch or {})
        if "spec" in (patch or {}):
            obj["metadata"]["generation"] += 1
        given, stored = [*world.objects, *edited], serving(world.objects)
        result = await run_pass(
            world.controllers[obj["kind"]], obj, given=given, on_request=stored, dry_run=True
        )
        assert result.outcome.done, result.outcome
        assert stand_in.calls == []
        return [f"{action} {what.removesuffix(' in RabbitMq rabbitmq')}" for action, what in result.would]

    return run


async def test_a_vhost_is_created_left_alone_and_deleted(world, preview):
    world.create(vhost("root"))
    await world.settle()
    assert await preview(vhost("v", name="orders")) == ["create the vhost orders"]
    world.create(vhost("v", name="orders"))
    made = await world.ready("RabbitMQVhost", "v")
    assert await preview(made) == []
    assert await preview(made, DELETED) == [
        "delete the vhost orders in RabbitMq rabbitmq, with its queues and messages"
    ]
    assert await preview(world.get("RabbitMQVhost", "root"), DELETED) == []


async def test_a_policy_is_created_edited_moved_and_deleted(world, preview):
    world.create(vhost("v", name="orders"))
    await world.settle()
    assert await preview(policy("p")) == ["create the policy p on vhost /"]
    world.create(policy("p"))
    made = await world.ready("RabbitMQPolicy", "p")
    assert await preview(made) == []
    assert await preview(made, {"status": {"vhost": None, "policyName": None}}) == []  # infra-operator's
    assert await preview(made, {"spec": {"priority": 3}}) == ["update the policy p on vhost /"]
    assert await preview(made, {"spec": {"vhostRef": "v"}}) == [
        "delete the policy p on vhost /",
        "create the policy p on vhost orders",
    ]
    assert await preview(made, DELETED) == ["delete the policy p on vhost /"]


async def test_a_user_is_created_moved_and_deleted(world, preview):
    world.create(vhost("v", name="orders"))
    await world.settle()
    assert await preview(user("bob")) == [
        "create the user bob",
        "create the permissions of user bob on vhost /",
    ]
    world.create(user("bob"))
    made = await world.ready("RabbitMQUser", "bob")
    assert await preview(made) == []
    assert await preview(made, {"spec": {"vhostRef": "v"}}) == [
        "update the user bob",
        "delete the permissions of user bob on vhost /",
        "create the permissions of user bob on vhost orders",
    ]
    assert await preview(user("namesake", username="bob", vhostRef="v")) == [
        "update the user bob",
        "create the permissions of user bob on vhost orders",
    ]
    assert await preview(made, DELETED) == [
        "delete the permissions of user bob on vhost /",
        "delete the user bob",
    ]


async def test_a_new_password_is_an_update_and_is_not_shown(world, preview):
    world.create(secret("own", {"username": "carol", "password": "first"}), user("u", secret="own"))
    made = await world.ready("RabbitMQUser", "u")
    assert await preview(made) == []
    renewed = merge_patch(world.get("Secret", "own"), {"data": encoded({"password": "second"})})
    assert await preview(made, None, renewed) == ["update the user carol"]


async def test_a_lost_generated_password_is_an_update(world, preview):
    world.create(user("bob"))
    made = await world.ready("RabbitMQUser", "bob")
    world.delete("Secret", "rabbitmq-user-bob")
    assert await preview(made) == ["update the user bob"]
