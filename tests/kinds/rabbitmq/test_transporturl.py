"""What a TransportURL publishes: in memory, against a stand-in for the management API."""

from urllib.parse import unquote, urlsplit

from controllers.common.nodesets import NODE_SET, secret_hash
from controllers.common.secrets import encoded
from kubewright.manager.pki import issue
from tests.kinds.rabbitmq.helpers import (
    CONSUMER,
    FIXED,
    rabbitmq,
    set_finalizers,
    transport,
    user,
    users,
    values,
)
from tests.support import owned_by, secret

URL = "TransportURL", "t"


async def status_after(world, **spec):
    world.patch(*URL, {"spec": spec})
    return (await world.ready(*URL))["status"]


async def url_of(world):
    name = (await world.ready(*URL))["status"]["secretName"]
    return values(world, name)["transport_url"]


def switch_to_mirrored(world):
    world.patch("RabbitMq", "rabbitmq", {"spec": {"queueType": "Mirrored"}})


async def test_the_default_user_is_published_once_a_broker_is_ready(world):
    world.create(transport("t", vhost="ignored"))
    await world.unready(*URL, "Error", "RabbitMq rabbitmq does not exist")
    world.pods_come_up = False
    world.create(rabbitmq())
    await world.unready(*URL, "Requested", "TransportURL in progress")
    world.pods_come_up = True
    ready = await world.ready(*URL)
    assert ready["status"]["queueType"] == "Quorum"
    password = values(world, "rabbitmq-default-user")["password"]
    url = f"rabbit://default_user_rabbitmq:{password}@rabbitmq.default.svc:5672/?ssl=0"
    assert values(world, FIXED) == {"transport_url": url, "quorumqueues": "true"}
    assert ready["status"]["secretHash"] == secret_hash(world.get("Secret", FIXED))
    assert ready["metadata"]["annotations"]["rabbitmq.openstack.org/queuetype-hash"].startswith("Quorum-")
    switch_to_mirrored(world)
    await world.settle()
    assert values(world, FIXED) == {"transport_url": url}


async def test_leaving_the_default_user_is_no_rotation_and_bad_names_are_explained(world, stand_in):
    world.create(transport("t"))
    await world.ready(*URL)
    status = await status_after(world, username="nova")
    assert (status["secretName"], status["rabbitmqUserRef"]) == (FIXED, "nova-97f13e61")
    assert not world.list("RabbitMQVhost")
    before = values(world, FIXED)
    for field, name in (("vhost", "a/b"), ("username", "No_va"), ("username", "a@b\n")):
        world.patch(*URL, {"spec": {"vhost": None, field: name}})
        await world.unready(*URL, "Error", f"spec.{field} becomes part of an object's name")
    assert (values(world, FIXED), users(stand_in)) == (before, {"nova"})


async def test_a_named_users_password_is_encoded_for_each_pod(world):
    del world.controllers["RabbitMQUser"]  # the test sets the user's status
    issued = issue(["rabbitmq"])
    world.create(
        secret("c", {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority}),
        rabbitmq(replicas=2, tls={"secretName": "c"}, podOverride={"services": [{}, {}]}),
        secret("own", {"username": "u", "pass": "p@ss/w:rd%"}),
        user("u", secret="own", credentialSelectors={"password": "pass"}),
        transport("t", userRef="u"),
    )
    await world.ready("RabbitMq", "rabbitmq")
    await world.unready(*URL, "Requested", "the broker does not know")
    world.patch("RabbitMQUser", "u", {"status": {"vhost": "/", "secretName": "own"}})
    hosts = [f"u:p%40ss%2Fw%3Ard%25@rabbitmq-server-{index}.default.svc:5671" for index in (0, 1)]
    assert await url_of(world) == f"rabbit://{','.join(hosts)}/?ssl=1"

    hostile = "a b,\"c'\n?#"
    world.patch("Secret", "own", {"data": encoded({"pass": hostile})})
    first = (await url_of(world)).split(",")[0]
    assert "a%20b" in first
    assert unquote(urlsplit(first).password) == hostile
    world.patch(*URL, {"spec": {"vhost": "other"}})
    await world.unready(*URL, "Requested", "not on other")


async def test_the_old_user_lasts_until_consumer_and_nodes_let_go(world, stand_in):
    world.create(transport("t", username="nova"))
    old_url = await url_of(world)
    set_finalizers(world, "Secret", FIXED, add=[CONSUMER])
    config = secret("nova-config", {"a": "b"})
    world.create(config, NODE_SET.new("computes", status={"secretHashes": {"nova-config": "outdated"}}))

    status = await status_after(world, username="nova2")
    name = status["secretName"]
    rotated = world.get("Secret", name)
    assert name == f"{FIXED}-{status['secretHash'][:8]}"
    assert rotated["immutable"]
    assert rotated["metadata"]["finalizers"] == ["openstack.org/transport-secret-protection"]
    assert (status["previousSecretName"], status["previousRabbitmqUserRef"]) == (FIXED, "nova-97f13e61")
    assert (users(stand_in), values(world, FIXED)["transport_url"]) == ({"nova", "nova2"}, old_url)
    set_finalizers(world, "Secret", FIXED, remove=[CONSUMER])
    await world.settle()
    assert (users(stand_in), values(world, FIXED)["transport_url"]) == ({"nova", "nova2"}, old_url)

    world.patch(NODE_SET.name, "computes", {"status": {"secretHashes": {"nova-config": secret_hash(config)}}})
    status = (await world.ready(*URL))["status"]
    assert not world.find("RabbitMQUser", "nova-97f13e61")
    assert (status["secretName"], users(stand_in)) == (name, {"nova2"})
    assert not [field for field in status if field.startswith("previous")]
    assert values(world, FIXED) == values(world, name)

    switch_to_mirrored(world)
    assert (await world.ready(*URL))["status"]["secretName"] == FIXED
    assert not world.find("Secret", name)


async def test_changes_during_a_rotation_and_deletion_after_it(world, stand_in):
    world.create(transport("t", username="first"))
    made = await world.ready(*URL)
    set_finalizers(world, "Secret", FIXED, add=[CONSUMER])
    second = (await status_after(world, username="second"))["secretName"]

    # The next content's short name is taken by another content.
    data = {"transport_url": world.get("Secret", second)["data"]["transport_url"]}
    short = f"{FIXED}-{secret_hash({'data': data})[:8]}"
    if short != second:
        world.create(owned_by(secret(short, {"other": "content"}), made))
    switch_to_mirrored(world)
    name = (await world.ready(*URL))["status"]["secretName"]
    assert name == f"{FIXED}-{secret_hash({'data': data})[:16]}"
    assert world.get("Secret", name)["data"] == data

    set_finalizers(world, "Secret", name, add=[CONSUMER])
    assert (await status_after(world, username="third"))["previousSecretName"] == name
    assert users(stand_in) == {"second", "third"}

    for each in (FIXED, name):
        set_finalizers(world, "Secret", each, remove=[CONSUMER])
    world.delete(*URL)
    await world.settle()
    assert not users(stand_in)
    for each in world.list("Secret"):
        if each["metadata"]["name"].startswith(FIXED):  # nothing keeps it from being collected
            assert each["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
            assert "finalizers" not in each["metadata"]


async def test_a_hand_made_user_survives_and_a_new_vhost_keeps_the_password(world, stand_in):
    world.create(user("mine"), transport("t", userRef="mine"))
    await world.ready(*URL)
    await status_after(world, userRef=None, username="nova", vhost="one")
    before = await url_of(world)
    await status_after(world, vhost="two")
    assert await url_of(world) == before.replace("/one?", "/two?")
    assert ("vhosts", "one") not in stand_in.objects
    assert users(stand_in) == {"mine", "nova"}
    assert stand_in.objects["users", "nova"]["password"] == urlsplit(before).password
    assert ("permissions", "two", "nova") in stand_in.objects
