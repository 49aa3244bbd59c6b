"""Vhosts, users and policies, against a stand-in for the management API."""

import ssl
from datetime import timedelta

import pytest

from controllers.rabbitmq import management as client
from controllers.rabbitmq.dependant import BrokerController
from controllers.rabbitmq.rabbitmqvhost import RabbitMQVhostController
from dev.rabbitmq import Management
from kubewright.manager.pki import issue
from kubewright.testing import condition, eventually
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    EVERYTHING,
    finalizers,
    policy,
    rabbitmq,
    set_finalizers,
    user,
    values,
    vhost,
    wait_unready,
)
from tests.support import secret

pytestmark = pytest.mark.controllers(*CONTROLLERS)


def make(kube, *objects):
    for each in objects:
        kube.create(each)
    return [kube.wait(each["kind"], each["metadata"]["name"]) for each in objects]


def test_they_appear_in_the_broker_and_a_vhost_outlives_its_users(kube, broker, manager):
    limits = policy("limits", vhostRef="v", priority=2, applyTo="queues")
    _, bob, _ = make(
        kube, vhost("v", name="openstack"), user("bob", vhostRef="v", tags=["monitoring"]), limits
    )
    password = values(kube, "rabbitmq-user-bob")["password"]
    assert len(password) == 32
    assert broker.objects == {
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
        lambda: broker.objects["users", "bob"]["password"] == values(kube, "rabbitmq-user-bob")["password"]
    )

    kube.delete("RabbitMQPolicy", "limits", wait=True)
    kube.delete("RabbitMQVhost", "v")
    wait_unready(kube, "RabbitMQVhost", "v", "Deleting", "rmquser.openstack.org/u-bob")
    assert {path[0] for path in broker.objects} == {"vhosts", "users", "permissions"}
    kube.delete("RabbitMQUser", "bob")
    kube.wait_gone("RabbitMQVhost", "v")
    kube.wait_gone("Secret", "rabbitmq-user-bob")
    assert broker.objects.keys() == {("vhosts", "/")}


def test_what_is_removed_in_the_broker_is_put_back(kube, management, start_manager, monkeypatch):
    monkeypatch.setattr(BrokerController, "resync", 0.5)
    start_manager()
    make(kube, rabbitmq(), vhost("v", name="v"), user("bob", vhostRef="v"), policy("p", vhostRef="v"))
    before, management.objects = management.objects, {("vhosts", "/"): {}}
    eventually(lambda: management.objects == before)


def test_a_new_vhost_ref_moves_permissions_policy_and_finalizer(kube, broker):
    make(kube, vhost("v", name="v"), user("u", username="a:b", vhostRef="v"), policy("p", vhostRef="v"))
    assert len(finalizers(kube, "RabbitMQVhost", "v")) == 2
    for kind, name in (("RabbitMQUser", "u"), ("RabbitMQPolicy", "p")):
        kube.patch(kind, name, {"spec": {"vhostRef": None}})
        assert kube.wait(kind, name)["status"]["vhost"] == "/"
    assert {path for path in broker.objects if len(path) == 3} == {
        ("permissions", "/", "a:b"),
        ("policies", "/", "p"),
    }
    assert "PUT /api/permissions/%2F/a%3Ab" in broker.calls
    assert finalizers(kube, "RabbitMQVhost", "v") == ["rabbitmqvhost.openstack.org/finalizer"]


def test_a_supplied_secret_is_followed_and_left_alone(kube, broker, manager):
    kube.create(secret("own", {"username": "carol", "password": "first"}))
    make(kube, vhost("v", name="v"), user("u", secret="own", vhostRef="v"))
    kube.apply(secret("own", {"password": (hostile := "p@ss/w%rd \"'\nx")}))
    eventually(lambda: broker.objects["users", "carol"]["password"] == hostile)
    kube.apply(secret("own", {"username": "renamed"}))
    wait_unready(kube, "RabbitMQUser", "u", "Error", "cannot be changed")

    kube.delete("RabbitMQUser", "u", wait=True)
    manager.settle()
    assert broker.objects.keys() == {("vhosts", "/"), ("vhosts", "v")}
    assert "ownerReferences" not in kube.get("Secret", "own")["metadata"]
    assert "deletionTimestamp" not in kube.get("RabbitMQVhost", "v")["metadata"]


def test_one_username_on_two_vhosts_is_one_user(kube, broker):
    make(kube, vhost("v", name="v"))
    make(kube, user("one", username="bob", vhostRef="v"), user("two", username="bob"))
    password = values(kube, "rabbitmq-user-one")["password"]
    assert values(kube, "rabbitmq-user-two")["password"] == password

    set_finalizers(kube, "RabbitMQUser", "one", add=["example.com/hold"])
    kube.delete("RabbitMQUser", "one")
    wait_unready(kube, "RabbitMQUser", "one", "Deleting", "example.com/hold")
    assert ("permissions", "v", "bob") in broker.objects
    set_finalizers(kube, "RabbitMQUser", "one", remove=["example.com/hold"])
    kube.wait_gone("RabbitMQUser", "one")
    assert [path for path in broker.objects if path[0] == "permissions"] == [("permissions", "/", "bob")]
    assert broker.objects["users", "bob"]["password"] == password


def test_they_follow_their_cluster_and_go_without_it(kube, management, manager, node, namespace):
    objects = [vhost("v", name="v"), user("bob", vhostRef="v"), policy("p", vhostRef="v")]
    for each in objects:
        kube.create(each)
    wait_unready(
        kube, "RabbitMQVhost", "v", "Error", "RabbitMQ vhost error occurred: RabbitMq rabbitmq does not"
    )
    node.hold(namespace)
    kube.create(rabbitmq())
    wait_unready(kube, "RabbitMQUser", "bob", "Requested", "RabbitMQ user waiting for dependencies")
    assert not kube.find("Secret", "rabbitmq-user-bob")
    node.release(namespace)
    kube.wait("RabbitMQUser", "bob")
    kube.wait("RabbitMQPolicy", "p")
    kube.patch("RabbitMQPolicy", "p", {"spec": {"definition": "text"}})
    wait_unready(kube, "RabbitMQPolicy", "p", "Error", "must be a map")

    kube.delete("RabbitMq", "rabbitmq", wait=True)
    for each in reversed(objects):
        kube.delete(each["kind"], each["metadata"]["name"], wait=True)
    assert not [call for call in management.calls if call.startswith("DELETE")]


def test_a_stale_finalizer_is_dropped_and_a_twin_keeps_the_vhost(kube, broker, monkeypatch):
    monkeypatch.setattr(RabbitMQVhostController, "patience", timedelta(0))
    make(kube, vhost("one", name="v"), vhost("two", name="v"), vhost("root"))
    set_finalizers(kube, "RabbitMQVhost", "one", add=["rmquser.openstack.org/u-nobody"])
    for name in ("one", "root"):
        kube.delete("RabbitMQVhost", name, wait=True)
    assert broker.objects.keys() == {("vhosts", "/"), ("vhosts", "v")}


def test_a_silent_broker_holds_up_no_other_and_keeps_its_finalizers(kube, broker, monkeypatch):
    make(kube, vhost("leaving", name="leaving"))
    broker.answering.clear()
    monkeypatch.setitem(client.TIME_LIMITS, "PUT", 600)
    for index in range(10):
        kube.create(vhost(f"stuck-{index}", name=f"stuck-{index}"))
    with Management() as other:
        kube.create(other.secret("other"))
        make(kube, rabbitmq("other"), vhost("served", name="served", rabbitmqClusterName="other"))
    assert not condition(kube.get("RabbitMQVhost", "stuck-0"))

    monkeypatch.setitem(client.TIME_LIMITS, "DELETE", 0.2)
    kube.delete("RabbitMQVhost", "leaving")
    wait_unready(kube, "RabbitMQVhost", "leaving", "Error", "no answer in time")
    broker.answering.set()
    kube.wait_gone("RabbitMQVhost", "leaving")


def test_the_management_api_is_checked_against_the_clusters_ca(kube, manager, tmp_path):
    issued = issue(["127.0.0.1"])
    (tmp_path / "pair.pem").write_bytes(issued.certificate + issued.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair.pem")
    with Management(context) as broker:
        kube.create(broker.secret("rabbitmq"))
        pair = {"tls.crt": issued.certificate, "tls.key": issued.key}
        kube.create(secret("c", pair | {"ca.crt": issue(["other"]).authority}))
        kube.create(rabbitmq(tls={"secretName": "c"}))
        kube.create(vhost("v", name="v"))
        wait_unready(kube, "RabbitMQVhost", "v", "Error", "certificate verify failed")
        kube.apply(secret("c", {"ca.crt": issued.authority}))
        kube.wait("RabbitMQVhost", "v")
        kube.apply(secret("rabbitmq-default-user", {"password": "wrong"}))
        wait_unready(kube, "RabbitMQVhost", "v", "Error", "status 401 refused by the")
        kube.apply(secret("rabbitmq-default-user", {"management-host": "127.0.0.1/path"}))
        wait_unready(kube, "RabbitMQVhost", "v", "Error", "no plain host name")


def test_without_admission_bad_names_never_reach_the_broker(kube, broker, without_admission):
    objects = [vhost("v", name="a/b"), policy("p", name=".."), user("u", username="a\nb")]
    objects.append(user("admin", username="default_user_rabbitmq"))
    with without_admission():
        for each in objects:
            kube.create(each)
        for each in objects:
            wait_unready(kube, each["kind"], each["metadata"]["name"], "Error", "name")
            kube.delete(each["kind"], each["metadata"]["name"], wait=True)
    assert not broker.calls


def test_vhost_crash_sweep(sweep_with_broker):
    sweep_with_broker(vhost("v", name="v"))


def test_user_crash_sweep(sweep_with_broker):
    sweep_with_broker(user("bob"), [vhost("v", name="v")], edit={"spec": {"vhostRef": "v"}})


def test_policy_crash_sweep(sweep_with_broker):
    sweep_with_broker(policy("p"), [vhost("v", name="v")], edit={"spec": {"vhostRef": "v"}})
