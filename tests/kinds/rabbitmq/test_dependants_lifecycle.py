"""Vhosts, users and policies, against a real control plane and a stand-in for the management API."""

import pytest

from controllers.rabbitmq import management as client
from controllers.rabbitmq.dependant import BrokerController
from dev.rabbitmq import Management
from kubewright.testing import condition, eventually
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    EVERYTHING,
    policy,
    rabbitmq,
    ready_status,
    user,
    values,
    vhost,
    wait_unready,
)
from tests.support import secret

pytestmark = pytest.mark.controllers("rabbitmqvhost", "rabbitmquser", "rabbitmqpolicy")


def make(kube, *objects):
    for each in objects:
        kube.create(each)
    return [kube.wait(each["kind"], each["metadata"]["name"]) for each in objects]


def make_ready_cluster(kube, name="rabbitmq"):
    """A RabbitMq that says it is ready, with no controller and no pods."""
    kube.create(rabbitmq(name))
    kube.patch("RabbitMq", name, {"status": ready_status(name)}, status=True)


@pytest.mark.controllers(*CONTROLLERS)
def test_they_appear_in_the_broker_and_a_vhost_outlives_its_users(kube, management, manager):
    limits = policy("limits", vhostRef="v", priority=2, applyTo="queues")
    for each in (vhost("v", name="openstack"), user("bob", vhostRef="v", tags=["monitoring"]), limits):
        kube.create(each)
    wait_unready(kube, "RabbitMQVhost", "v", "Error", "RabbitMq rabbitmq does not exist")
    kube.create(rabbitmq())
    kube.wait("RabbitMQVhost", "v")
    kube.wait("RabbitMQPolicy", "limits")
    bob = kube.wait("RabbitMQUser", "bob")
    password = values(kube, "rabbitmq-user-bob")["password"]
    assert len(password) == 32
    assert management.objects == {
        ("vhosts", "/"): {},
        ("vhosts", "openstack"): {"name": "openstack"},
        ("users", "bob"): {"name": "bob", "password": password, "tags": ["monitoring"]},
        ("permissions", "openstack", "bob"): EVERYTHING,
        ("policies", "openstack", "limits"): {
            "pattern": ".*",
            "definition": {"max-length": 5},
            "priority": 2,
            "apply-to": "queues",
        },
    }
    assert condition(bob, "RabbitMQUserReady")["message"] == "RabbitMQ user is ready"
    assert (bob["status"]["vhost"], bob["status"]["secretName"]) == ("openstack", "rabbitmq-user-bob")
    manager.assert_stable(bob)
    eventually(
        lambda: (
            management.objects["users", "bob"]["password"] == values(kube, "rabbitmq-user-bob")["password"]
        )
    )

    kube.delete("RabbitMQPolicy", "limits", wait=True)
    kube.delete("RabbitMQVhost", "v")
    wait_unready(kube, "RabbitMQVhost", "v", "Deleting", "rmquser.openstack.org/u-bob")
    assert {path[0] for path in management.objects} == {"vhosts", "users", "permissions"}
    kube.delete("RabbitMQUser", "bob")
    kube.wait_gone("RabbitMQVhost", "v")
    kube.wait_gone("Secret", "rabbitmq-user-bob")
    assert management.objects.keys() == {("vhosts", "/")}


def test_what_is_removed_in_the_broker_is_put_back(kube, management, start_manager, monkeypatch):
    monkeypatch.setattr(BrokerController, "resync", 0.5)
    start_manager()
    make_ready_cluster(kube)
    make(kube, vhost("v", name="v"), user("bob", vhostRef="v"), policy("p", vhostRef="v"))
    before, management.objects = management.objects, {("vhosts", "/"): {}}
    eventually(lambda: management.objects == before)


def test_namesakes_made_together_share_a_password_and_a_supplied_secret_wakes_its_user(
    kube, management, manager
):
    make_ready_cluster(kube)
    make(kube, vhost("v", name="v"))
    make(kube, user("one", username="a:b", vhostRef="v"), user("two", username="a:b"))
    assert values(kube, "rabbitmq-user-two")["password"] == values(kube, "rabbitmq-user-one")["password"]

    kube.create(secret("own", {"username": "carol", "password": "first"}))
    make(kube, user("u", secret="own", vhostRef="v"))
    kube.apply(secret("own", {"password": "second"}))
    eventually(lambda: management.objects["users", "carol"]["password"] == "second")


def test_a_silent_broker_holds_up_no_other_and_keeps_its_finalizers(kube, management, manager, monkeypatch):
    make_ready_cluster(kube)
    make(kube, vhost("leaving", name="leaving"))
    management.answering.clear()
    monkeypatch.setitem(client.TIME_LIMITS, "PUT", 600)
    for index in range(10):
        kube.create(vhost(f"stuck-{index}", name=f"stuck-{index}"))
    with Management() as other:
        kube.create(other.secret("other"))
        make_ready_cluster(kube, "other")
        make(kube, vhost("served", name="served", rabbitmqClusterName="other"))
    assert not condition(kube.get("RabbitMQVhost", "stuck-0"))

    monkeypatch.setitem(client.TIME_LIMITS, "DELETE", 0.2)
    kube.delete("RabbitMQVhost", "leaving")
    wait_unready(kube, "RabbitMQVhost", "leaving", "Error", "no answer in time")
    management.answering.set()
    kube.wait_gone("RabbitMQVhost", "leaving")


@pytest.mark.controllers(*CONTROLLERS)
def test_vhost_crash_sweep(sweep_with_broker):
    sweep_with_broker(vhost("v", name="v"))


@pytest.mark.controllers(*CONTROLLERS)
def test_user_crash_sweep(sweep_with_broker):
    sweep_with_broker(user("bob"), [vhost("v", name="v")], edit={"spec": {"vhostRef": "v"}})


@pytest.mark.controllers(*CONTROLLERS)
def test_policy_crash_sweep(sweep_with_broker):
    sweep_with_broker(policy("p"), [vhost("v", name="v")], edit={"spec": {"vhostRef": "v"}})


@pytest.mark.controllers(*CONTROLLERS)
def test_vhost_life_cycle_sweep(life_cycle_with_broker):
    life_cycle_with_broker(vhost("v", name="v"))


@pytest.mark.controllers(*CONTROLLERS)
def test_user_life_cycle_sweep(life_cycle_with_broker):
    life_cycle_with_broker(user("bob", vhostRef="v"), [vhost("v", name="v")], edit={"spec": {"vhostRef": ""}})


@pytest.mark.controllers(*CONTROLLERS)
def test_policy_life_cycle_sweep(life_cycle_with_broker):
    life_cycle_with_broker(policy("p", vhostRef="v"), [vhost("v", name="v")], edit={"spec": {"priority": 3}})
