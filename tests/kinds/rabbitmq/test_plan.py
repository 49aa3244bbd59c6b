"""Plans for the RabbitMQ kinds, checked against what the manager then does to the cluster and the broker."""

import pytest

from kubewright.testing import eventually
from tests.kinds.plans import assert_takeover_planned, changes, diff, effects, restarts, waits
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    FIXED,
    leave_legacy_transport_url,
    policy,
    rabbitmq,
    their_servers,
    transport,
    user,
    users,
    values,
    vhost,
)
from tests.support import owned_by, placed, secret

pytestmark = [pytest.mark.long, pytest.mark.controllers(*CONTROLLERS)]


def in_broker(plan):
    return {each.partition(" in RabbitMq rabbitmq")[0] for each in effects(plan)}


def test_a_cluster_from_creation_to_deletion(kube, management, manager):
    cluster = placed(kube, rabbitmq())
    plan = manager.assert_planned(cluster)
    assert changes(plan) >= {"create StatefulSet/rabbitmq-server", "adopt Secret/rabbitmq-default-user"}
    assert "stand-in" not in str(plan)

    plan = manager.assert_planned(cluster, {"spec": {"replicas": 3}}, later=["PodDisruptionBudget/*"])
    assert diff(plan, "StatefulSet/rabbitmq-server")["spec.replicas"] == (1, 3)
    assert restarts(plan) == {"StatefulSet/rabbitmq-server"}
    assert waits(plan) == {"RabbitMq/rabbitmq": "Deployment in progress"}

    kube.wait("RabbitMq", "rabbitmq")
    plan = manager.assert_planned(cluster, delete=True)
    assert changes(plan) >= {"delete StatefulSet/rabbitmq-server", "delete Secret/rabbitmq-default-user"}
    assert not [each for each in changes(plan) if "PersistentVolumeClaim" in each]


def test_a_vhost_a_policy_and_a_user(kube, broker, manager):
    orders, bounded = placed(kube, vhost("v", name="orders")), placed(kube, policy("p"))
    assert len(effects(manager.plan(kube.namespace, apply=[orders, bounded, user("bob", vhostRef="v")]))) == 4
    assert broker.calls == []

    careless = [secret("same", {"username": "guest", "password": "guest"}), user("g", secret="same")]
    assert "create the user [redacted]" in in_broker(manager.plan(kube.namespace, apply=careless))

    assert in_broker(manager.assert_planned(orders)) == {"create the vhost orders"}
    kube.create(bounded)
    kube.wait("RabbitMQPolicy", "p")
    plan = manager.assert_planned(bounded, {"spec": {"vhostRef": "v"}})
    assert in_broker(plan) == {"delete the policy p on vhost /", "create the policy p on vhost orders"}
    assert broker.objects.keys() == {("vhosts", "/"), ("vhosts", "orders"), ("policies", "orders", "p")}

    account = kube.create(secret("own", {"username": "carol", "password": "first-password"}))
    carol = kube.create(user("u", secret="own"))
    kube.wait("RabbitMQUser", "u")
    plan = manager.assert_planned(carol, {"spec": {"vhostRef": "v"}})
    assert changes(plan) == {"update RabbitMQUser/u", "update RabbitMQVhost/v"}  # it is held now
    assert len(in_broker(plan)) == 3
    assert [path[1] for path in broker.objects if path[0] == "permissions"] == ["orders"]

    plan = manager.assert_planned(account, secret("own", {"password": "second-password"}))
    assert [each.split()[:3] for each in effects(plan)] == [["update", "the", "user"]]
    assert "-password" not in str(plan)
    assert broker.objects["users", "carol"]["password"] == "second-password"

    assert [each.split()[0] for each in effects(manager.assert_planned(carol, delete=True))] == ["delete"] * 2
    assert in_broker(manager.assert_planned(bounded, delete=True)) == {"delete the policy p on vhost orders"}
    assert in_broker(manager.assert_planned(orders, delete=True)) == {"delete the vhost orders"}
    assert broker.objects.keys() == {("vhosts", "/")}


def test_a_transport_url_is_followed_into_its_user_and_vhost(kube, broker, manager):
    url = placed(kube, transport("t", username="nova", vhost="nova"))
    plan = manager.assert_planned(url)
    assert {each.partition("/")[0] for each in changes(plan)} == {
        "create TransportURL",
        "create RabbitMQVhost",
        "create RabbitMQUser",
        "create Secret",
    }
    assert f"create Secret/{FIXED}" in changes(plan)
    assert in_broker(plan) == {
        "create the vhost nova",
        "create the user nova",
        "create the permissions of user nova on vhost nova",
    }

    # With a supplied password, the name of the rotation's Secret can be foreseen.
    kube.create(secret("own", {"username": "carol", "password": "her-password"}))
    kube.create(user("u", secret="own"))
    kube.wait("RabbitMQUser", "u")
    before = values(kube, FIXED)["transport_url"]
    plan = manager.assert_planned(url, {"spec": {"userRef": "u", "username": None, "vhost": None}})
    assert f"create Secret/{kube.wait('TransportURL', 't')['status']['secretName']}" in changes(plan)
    assert in_broker(plan) == {
        "delete the permissions of user nova on vhost nova",
        "delete the user nova",
        "delete the vhost nova",
    }
    assert before not in str(plan) and "her-password" not in str(plan)
    eventually(lambda: (users(broker), ("vhosts", "nova") in broker.objects) == ({"carol"}, False))

    plan = manager.assert_planned(url, delete=True)
    assert f"delete Secret/{FIXED}" in changes(plan) and effects(plan) == []


def test_the_deletion_of_a_transport_url_takes_its_vhost_along(kube, broker, manager):
    url = kube.create(transport("t", username="nova", vhost="nova"))
    kube.wait("TransportURL", "t")
    plan = manager.assert_planned(url, delete=True)
    assert "delete the vhost nova in RabbitMq rabbitmq, with its queues and messages" in effects(plan)
    assert broker.objects.keys() == {("vhosts", "/")}


def test_the_takeover_of_a_cluster(kube, manager):
    manager.kill()
    owner = kube.create(rabbitmq(targetVersion="4.2"))
    status = {"currentVersion": "4.2", "queueType": "Quorum", "oldCRCleaned": "True"}
    kube.patch("RabbitMq", "rabbitmq", {"status": status}, status=True)
    account = secret("rabbitmq-default-user", {"username": "theirs", "password": "their password"})
    for each in (their_servers(), account):
        kube.create(owned_by(each, owner), fieldManager="manager")

    plan = assert_takeover_planned(manager, kube, lambda: kube.wait("RabbitMq", "rabbitmq"))
    assert changes(plan) >= {"adopt StatefulSet/rabbitmq-server", "adopt Secret/rabbitmq-default-user"}
    assert not [each for each in changes(plan) if each.startswith(("delete", "replace"))]
    assert "data.password" not in diff(plan, "Secret/rabbitmq-default-user")
    assert "their password" not in str(plan)


def test_the_takeover_of_a_legacy_transport_url_deletes_nothing_in_the_broker(kube, broker, manager):
    def await_replacement():
        kube.wait_gone("RabbitMQUser", "t-user")
        kube.wait_gone("RabbitMQVhost", "t-vhost")
        kube.wait("TransportURL", "t")

    manager.kill()
    leave_legacy_transport_url(kube)
    plan = assert_takeover_planned(manager, kube, await_replacement)
    assert changes(plan) >= {"delete RabbitMQUser/t-user", "delete RabbitMQVhost/t-vhost"}
    assert not [each for each in effects(plan) if each.startswith("delete")]
    assert not [call for call in broker.calls if call.startswith("DELETE")]
