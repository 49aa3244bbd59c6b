from urllib.parse import unquote, urlsplit

import pytest

from controllers.common.nodesets import NODE_SET, secret_hash
from kubewright.manager.pki import issue
from kubewright.testing import eventually
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    finalizers,
    rabbitmq,
    set_finalizers,
    transport,
    user,
    values,
    wait_unready,
)
from tests.support import open_crd, owned_by, secret

pytestmark = pytest.mark.controllers(*CONTROLLERS)
FIXED, CONSUMER = "rabbitmq-transport-url-t", "openstack.org/nova-transport-consumer"


def status_after(kube, **spec):
    kube.patch("TransportURL", "t", {"spec": spec})
    return kube.wait("TransportURL", "t")["status"]


def url_of(kube, name="t"):
    return values(kube, kube.wait("TransportURL", name)["status"]["secretName"])["transport_url"]


def users(broker):
    return {path[1] for path in broker.objects if path[0] == "users"}


def own_secrets(kube):
    return {name for each in kube.list("Secret") if (name := each["metadata"]["name"]).startswith(FIXED)}


def test_the_default_user_is_published_once_a_broker_is_ready(kube, manager, node, namespace):
    made = kube.create(transport("t", vhost="ignored"))
    wait_unready(kube, "TransportURL", "t", "Error", "RabbitMq rabbitmq does not exist")
    node.hold(namespace)
    kube.create(rabbitmq())
    wait_unready(kube, "TransportURL", "t", "Requested", "TransportURL in progress")
    node.release(namespace)
    ready = kube.wait("TransportURL", "t", lambda obj: obj["status"]["queueType"] == "Quorum")
    password = values(kube, "rabbitmq-default-user")["password"]
    url = f"rabbit://default_user_rabbitmq:{password}@rabbitmq.{namespace}.svc:5672/?ssl=0"
    assert values(kube, FIXED) == {"transport_url": url, "quorumqueues": "true"}
    assert ready["status"]["secretHash"] == secret_hash(kube.get("Secret", FIXED))
    assert ready["metadata"]["annotations"]["rabbitmq.openstack.org/queuetype-hash"].startswith("Quorum-")
    manager.assert_stable(made)
    kube.patch("RabbitMq", "rabbitmq", {"spec": {"queueType": "Mirrored"}})
    eventually(lambda: values(kube, FIXED) == {"transport_url": url})


def test_a_shared_user_and_vhost_go_with_their_last_consumer(kube, broker, manager):
    for name in ("t", "t" * 70):
        kube.create(transport(name, username="nova", vhost="nova"))
    assert url_of(kube) == url_of(kube, "t" * 70)
    assert url_of(kube).endswith("/nova?ssl=0")
    for kind, name in (("RabbitMQVhost", "nova-7b173343"), ("RabbitMQUser", "nova-f41ab03a")):
        assert "turl.openstack.org/t-t" in finalizers(kube, kind, name)
        (owner,) = kube.get(kind, name)["metadata"]["ownerReferences"]
        assert (owner["kind"], owner.get("controller")) == ("RabbitMq", None)
    manager.assert_quiet()

    kube.delete("TransportURL", "t", wait=True)
    manager.settle()
    assert ("permissions", "nova", "nova") in broker.objects
    kube.delete("TransportURL", "t" * 70)
    eventually(lambda: not kube.list("RabbitMQUser") and not kube.list("RabbitMQVhost"))
    assert broker.objects.keys() == {("vhosts", "/")}


def test_leaving_the_default_user_is_no_rotation_and_bad_names_are_explained(kube, broker):
    kube.create(transport("t"))
    kube.wait("TransportURL", "t")
    status = status_after(kube, username="nova")
    assert (status["secretName"], status["rabbitmqUserRef"]) == (FIXED, "nova-97f13e61")
    assert not kube.list("RabbitMQVhost")
    before = values(kube, FIXED)
    for field, name in (("vhost", "a/b"), ("username", "No_va"), ("username", "a@b\n")):
        kube.patch("TransportURL", "t", {"spec": {"vhost": None, field: name}})
        wait_unready(kube, "TransportURL", "t", "Error", f"spec.{field} becomes part of an object's name")
    assert (values(kube, FIXED), users(broker)) == (before, {"nova"})


def test_a_named_users_password_is_encoded_for_each_pod(kube, start_manager, namespace):
    issued = issue(["rabbitmq"])
    kube.create(
        secret("c", {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority})
    )
    kube.create(rabbitmq(replicas=2, tls={"secretName": "c"}, podOverride={"services": [{}, {}]}))
    kube.create(secret("own", {"username": "u", "pass": "p@ss/w:rd%"}))
    kube.create(user("u", secret="own", credentialSelectors={"password": "pass"}))
    kube.create(transport("t", userRef="u"))
    start_manager("rabbitmq", "transporturl")
    kube.wait("RabbitMq", "rabbitmq")
    wait_unready(kube, "TransportURL", "t", "Requested", "the broker does not know")
    kube.patch("RabbitMQUser", "u", {"status": {"vhost": "/", "secretName": "own"}}, status=True)
    hosts = [f"u:p%40ss%2Fw%3Ard%25@rabbitmq-server-{index}.{namespace}.svc:5671" for index in (0, 1)]
    assert url_of(kube) == f"rabbit://{','.join(hosts)}/?ssl=1"

    kube.apply(secret("own", {"pass": (hostile := "a b,\"c'\n?#")}))
    first = eventually(lambda: "a%20b" in (url := url_of(kube)) and url.split(",")[0])
    assert unquote(urlsplit(first).password) == hostile
    kube.patch("TransportURL", "t", {"spec": {"vhost": "other"}})
    wait_unready(kube, "TransportURL", "t", "Requested", "not on other")


def test_the_old_user_lasts_until_consumer_and_nodes_let_go(kube, broker, manager, install_crd):
    install_crd(open_crd(NODE_SET.group, NODE_SET.version, NODE_SET.name, NODE_SET.plural))
    kube.create(transport("t", username="nova"))
    old_url = url_of(kube)
    set_finalizers(kube, "Secret", FIXED, add=[CONSUMER])
    config = kube.create(secret("nova-config", {"a": "b"}))
    kube.create(NODE_SET.new("computes", status={"secretHashes": {"nova-config": "outdated"}}))
    manager.restart()

    status = status_after(kube, username="nova2")
    rotated = kube.get("Secret", name := status["secretName"])
    assert name == f"{FIXED}-{status['secretHash'][:8]}"
    assert rotated["immutable"]
    assert rotated["metadata"]["finalizers"] == ["openstack.org/transport-secret-protection"]
    assert (status["previousSecretName"], status["previousRabbitmqUserRef"]) == (FIXED, "nova-97f13e61")
    for let_go in (lambda: None, lambda: set_finalizers(kube, "Secret", FIXED, remove=[CONSUMER])):
        let_go()
        manager.settle()
        assert (users(broker), values(kube, FIXED)["transport_url"]) == ({"nova", "nova2"}, old_url)

    kube.patch(NODE_SET, "computes", {"status": {"secretHashes": {"nova-config": secret_hash(config)}}})
    kube.wait_gone("RabbitMQUser", "nova-97f13e61")
    status = kube.get("TransportURL", "t")["status"]
    assert (status["secretName"], users(broker)) == (name, {"nova2"})
    assert not [field for field in status if field.startswith("previous")]
    assert values(kube, FIXED) == values(kube, name)

    kube.patch("RabbitMq", "rabbitmq", {"spec": {"queueType": "Mirrored"}})
    kube.wait_gone("Secret", name)
    assert kube.get("TransportURL", "t")["status"]["secretName"] == FIXED


def test_changes_during_a_rotation_and_deletion_after_it(kube, broker, manager):
    made = kube.create(transport("t", username="first"))
    kube.wait("TransportURL", "t")
    set_finalizers(kube, "Secret", FIXED, add=[CONSUMER])
    second = status_after(kube, username="second")["secretName"]

    # The next content's short name is taken by another content.
    data = {"transport_url": kube.get("Secret", second)["data"]["transport_url"]}
    if (short := f"{FIXED}-{secret_hash({'data': data})[:8]}") != second:
        kube.create(owned_by(secret(short, {"other": "content"}), made))
    kube.patch("RabbitMq", "rabbitmq", {"spec": {"queueType": "Mirrored"}})
    status = kube.wait("TransportURL", "t", lambda obj: obj["status"]["secretName"] != second)["status"]
    assert status["secretName"] == f"{FIXED}-{secret_hash({'data': data})[:16]}"
    assert kube.get("Secret", status["secretName"])["data"] == data

    set_finalizers(kube, "Secret", status["secretName"], add=[CONSUMER])
    assert status_after(kube, username="third")["previousSecretName"] == status["secretName"]
    eventually(lambda: users(broker) == {"second", "third"})

    for name in (FIXED, status["secretName"]):
        set_finalizers(kube, "Secret", name, remove=[CONSUMER])
    kube.delete("TransportURL", "t")
    eventually(lambda: not own_secrets(kube) and not users(broker))


def test_a_hand_made_user_survives_and_a_new_vhost_keeps_the_password(kube, broker, manager):
    kube.create(user("mine"))
    kube.create(transport("t", userRef="mine"))
    kube.wait("TransportURL", "t")
    status_after(kube, userRef=None, username="nova", vhost="one")
    before = url_of(kube)
    status_after(kube, vhost="two")
    assert url_of(kube) == before.replace("/one?", "/two?")
    eventually(lambda: ("vhosts", "one") not in broker.objects)
    manager.settle()
    assert users(broker) == {"mine", "nova"}
    assert broker.objects["users", "nova"]["password"] == urlsplit(before).password
    assert ("permissions", "two", "nova") in broker.objects


def test_a_rebuilt_cluster_gets_its_shared_objects_again(kube, broker):
    kube.create(transport("t", username="nova", vhost="nova"))
    kube.wait("TransportURL", "t")
    kube.delete("RabbitMq", "rabbitmq", wait=True)
    wait_unready(kube, "RabbitMQUser", "nova-f41ab03a", "Deleting", "turl.openstack.org/t-t")
    wait_unready(kube, "RabbitMQVhost", "nova-7b173343", "Deleting", "turl.openstack.org/t-t")
    kube.wait_gone("Secret", "rabbitmq-default-user")
    broker.objects = {}
    kube.create(broker.secret("rabbitmq"))
    kube.create(rabbitmq())
    eventually(lambda: urlsplit(url_of(kube)).password == broker.objects["users", "nova"]["password"])
    assert ("permissions", "nova", "nova") in broker.objects


def test_crash_sweep(sweep_with_broker):
    sweep_with_broker(transport("t", username="nova", vhost="nova"), edit={"spec": {"username": "nova2"}})
