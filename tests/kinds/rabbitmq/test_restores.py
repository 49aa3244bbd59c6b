"""What restores, orphan deletions and unserved kinds do, where the life-cycle sweep does not look."""

import pytest

from apis.rabbitmq.v1beta1.rabbitmquser import RabbitMQUser
from controllers.rabbitmq.transporturl import TransportURLController
from kubewright.testing import admit, condition, eventually, is_ready, run_pass
from kubewright.testing.backup import restore
from tests.kinds.rabbitmq.helpers import (
    CONSUMER,
    CONTROLLERS,
    FIXED,
    finalizers,
    policy,
    rabbitmq,
    set_finalizers,
    transport,
    user,
    users,
    values,
    vhost,
)
from tests.support import await_collector, secret
from webhooks.rabbitmq.rabbitmquser import RabbitMQUserWebhook

pytestmark = pytest.mark.controllers(*CONTROLLERS)
URL = "TransportURL", "t"


def own_secrets(kube):
    return kube.list("Secret", "transporturl/uid")


def rotate(kube):
    """Returns the status of a TransportURL whose consumer has yet to leave the old user."""
    kube.create(transport("t", username="nova", vhost="nova"))
    kube.wait(*URL)
    set_finalizers(kube, "Secret", FIXED, add=[CONSUMER])
    kube.patch(*URL, {"spec": {"username": "nova2"}})
    return kube.wait(*URL)["status"]


def lose_and_restore(kube, manager, objects):
    manager.kill()
    manager.cluster.purge(objects)
    restore(kube, objects, managed_fields=False)
    manager.start()


def test_an_orphan_deletion_leaves_the_broker_as_it_is(kube, broker):
    made = [vhost("v", name="v"), user("bob", vhostRef="v"), policy("p", vhostRef="v")]
    for obj in made:
        kube.wait(obj["kind"], kube.create(obj)["metadata"]["name"])
    before = dict(broker.objects)
    for obj in reversed(made):
        kube.delete(obj["kind"], obj["metadata"]["name"], propagationPolicy="Orphan", wait=True)
    assert broker.objects == before


def test_a_restored_user_and_vhost_go_with_their_last_transport_url(kube, broker, manager):
    kube.create(transport("t", username="nova", vhost="nova"))
    kube.wait(*URL)
    manager.settle()
    backup = [*kube.list("RabbitMQVhost"), *kube.list("RabbitMQUser"), kube.get(*URL)]
    secrets = [kube.get("Secret", FIXED), kube.get("Secret", "rabbitmq-user-nova-f41ab03a")]
    lose_and_restore(kube, manager, secrets + backup)
    kube.wait(*URL)
    kube.delete(*URL)
    eventually(lambda: broker.objects.keys() == {("vhosts", "/")})


def test_a_rotation_outlasts_a_restore(kube, broker, manager):
    before, old_url = rotate(kube), values(kube, FIXED)
    manager.settle()
    lose_and_restore(kube, manager, [*own_secrets(kube), kube.get(*URL)])
    after = kube.wait(*URL)["status"]
    for field in ("secretName", "secretHash", "previousSecretName", "previousRabbitmqUserRef"):
        assert after.get(field) == before[field]
    manager.settle()
    assert (values(kube, FIXED), users(broker)) == (old_url, {"nova", "nova2"})

    set_finalizers(kube, "Secret", FIXED, remove=[CONSUMER])
    eventually(lambda: users(broker) == {"nova2"})
    kube.delete(*URL)
    eventually(lambda: not own_secrets(kube))


def test_a_rotation_outlasts_an_orphan_deletion(kube, broker):
    before, old_url = rotate(kube), values(kube, FIXED)
    await_collector(kube, "Secret")
    kube.delete(*URL, propagationPolicy="Orphan", wait=True)
    assert finalizers(kube, "Secret", before["secretName"]) == []
    kube.create(transport("t", username="nova2", vhost="nova"))
    after = kube.wait(*URL)["status"]
    assert (after["secretName"], after["previousSecretName"]) == (before["secretName"], FIXED)
    assert (values(kube, FIXED), users(broker)) == (old_url, {"nova", "nova2"})
    assert finalizers(kube, "Secret", after["secretName"]) == ["openstack.org/transport-secret-protection"]
    set_finalizers(kube, "Secret", FIXED, remove=[CONSUMER])


def test_a_user_is_ready_as_soon_as_vhosts_are_served_again(kube, broker, manager):
    kube.create(user("bob"))
    kube.wait("RabbitMQUser", "bob")

    def has_noticed():
        manager.proxy.drop_watches(resource="rabbitmqvhosts")
        poke = {"example.com/poke": kube.get("RabbitMQUser", "bob")["metadata"]["resourceVersion"]}
        obj = kube.patch("RabbitMQUser", "bob", {"metadata": {"annotations": poke}})
        return "does not serve" in condition(obj)["message"]

    with manager.proxy.fail(404, resource="rabbitmqvhosts"):
        eventually(has_noticed)
        manager.settle()
    eventually(lambda: is_ready(kube.get("RabbitMQUser", "bob")), 15)  # well before its resync


async def test_a_deletion_waits_while_the_held_user_is_not_served(world, stand_in):
    world.create(transport("t", username="nova"))
    await world.ready(*URL)
    world.delete(*URL)
    result = await run_pass(TransportURLController, world.get(*URL), unserved=[RabbitMQUser])
    assert result.outcome.state == "waiting"


async def test_a_restored_user_is_admitted_before_its_secret_and_vhost():
    obj = user("bob", secret="own", username="carol", vhostRef="v")
    assert not (await admit(RabbitMQUserWebhook, obj)).allowed
    obj["metadata"]["finalizers"] = ["rabbitmquser.openstack.org/finalizer"]
    result = await admit(RabbitMQUserWebhook, obj)
    assert (result.allowed, result.obj["spec"]["username"]) == (True, "carol")


@pytest.mark.parametrize(("namespace", "expected"), [("default", "gateway"), ("original", "")])
async def test_a_copy_does_not_manage_the_brokers_of_its_original(world, namespace, expected):
    address = {"host": f"rabbitmq.{namespace}.svc", "management-host": "gateway"}
    world.create(secret("rabbitmq-default-user", address), rabbitmq())
    await world.ready("RabbitMq", "rabbitmq")
    stored = values(world, "rabbitmq-default-user")
    assert (stored["host"], stored["management-host"]) == ("rabbitmq.default.svc", expected)
