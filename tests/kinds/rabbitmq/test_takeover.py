"""Starting from what infra-operator leaves, against a real control plane."""

import pytest

from kubewright import Kind
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    EVERYTHING,
    SERVERS,
    leave,
    leave_legacy_transport_url,
    rabbitmq,
    their_servers,
    values,
)
from tests.support import pod_spec, secret

pytestmark = pytest.mark.controllers(*CONTROLLERS)


def uids(kube, objects):
    return [kube.get(each["kind"], each["metadata"]["name"])["metadata"]["uid"] for each in objects]


def test_a_cluster_keeps_its_objects_claims_and_passwords(kube, start_manager):
    account = {"username": "theirs", "password": "their password", "default_user.conf": "as it was"}
    before = leave(
        kube,
        kube.create(rabbitmq(targetVersion="4.2")),
        their_servers(),
        secret("rabbitmq-default-user", account),
        secret("rabbitmq-erlang-cookie", {".erlang.cookie": "their cookie"}),
        Kind("v1", "Service").new("rabbitmq", spec={"ports": [{"name": "amqp", "port": 5672}]}),
        status={"currentVersion": "4.2", "queueType": "Quorum", "oldCRCleaned": "True"},
    )
    before.append(kube.wait_exists("PersistentVolumeClaim", "persistence-rabbitmq-server-0"))
    manager = start_manager()
    kube.wait("RabbitMq", "rabbitmq")
    assert uids(kube, before) == [each["metadata"]["uid"] for each in before]
    assert values(kube, "rabbitmq-default-user").items() >= account.items()
    assert values(kube, "rabbitmq-erlang-cookie") == {".erlang.cookie": "their cookie"}
    assert [each["name"] for each in pod_spec(kube.get(*SERVERS))["initContainers"]] == ["setup-container"]
    manager.assert_quiet()

    # As after a restore: the version is known from the StatefulSet.
    kube.patch("RabbitMq", "rabbitmq", {"status": None}, status=True)
    assert kube.wait("RabbitMq", "rabbitmq")["status"]["currentVersion"] == "4.2"


def test_a_legacy_user_and_vhost_are_replaced_unnoticed(kube, management, start_manager):
    before, published = leave_legacy_transport_url(kube)

    manager = start_manager()
    kube.wait_gone("RabbitMQUser", "t-user")
    kube.wait_gone("RabbitMQVhost", "t-vhost")
    status = kube.wait("TransportURL", "t")["status"]
    assert (status["secretName"], status["rabbitmqUserRef"]) == ("rabbitmq-transport-url-t", "nova-f41ab03a")
    assert values(kube, status["secretName"]) == published | {"quorumqueues": "true"}
    assert uids(kube, [before]) == [before["metadata"]["uid"]]
    assert management.objects["users", "nova"]["password"] == "theirs"
    assert management.objects["permissions", "nova", "nova"] == EVERYTHING
    assert not [call for call in management.calls if call.startswith("DELETE")]
    manager.assert_quiet()
