"""Starting from what infra-operator leaves, and the changes that are refused because they would cost data."""

import pytest

from kubewright import Kind
from kubewright.testing import eventually
from tests.kinds.rabbitmq.helpers import (
    CONTROLLERS,
    EVERYTHING,
    rabbitmq,
    transport,
    user,
    values,
    vhost,
    wait_unready,
)
from tests.support import fields, open_crd, owned_by, pod_spec, reference_objects, refusal, secret

pytestmark = pytest.mark.controllers(*CONTROLLERS)
SERVERS = "StatefulSet", "rabbitmq-server"


def leave(kube, owner, *children, status=None):
    if status:
        kube.patch(owner["kind"], owner["metadata"]["name"], {"status": status}, status=True)
    return [kube.create(owned_by(each, owner), fieldManager="manager") for each in children]


def their_servers():
    labels = {"app.kubernetes.io/name": "rabbitmq"}
    pod = {
        "initContainers": [{"name": name, "image": "old"} for name in ("wipe-data", "setup-container")],
        "containers": [{"name": "rabbitmq", "image": "old"}],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        "serviceName": "rabbitmq-nodes",
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "persistence"}, "spec": claim}],
    }
    return Kind("apps/v1", "StatefulSet").new("rabbitmq-server", spec=spec)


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


def test_the_controller_changes_nothing_where_data_would_be_lost(kube, start_manager, without_admission):
    def refused(text):
        wait_unready(kube, "RabbitMq", "rabbitmq", "Error", text)
        assert kube.get(*SERVERS)["spec"] == servers["spec"]

    def set_status(**status):
        kube.patch("RabbitMq", "rabbitmq", {"status": status}, status=True)

    owner = kube.create(rabbitmq(targetVersion="4.2"))
    script = Kind("v1", "ConfigMap").new("rabbitmq-proxy-script")
    status = {"upgradePhase": "WaitingForCluster", "proxyRequired": "True", "queueType": "Mirrored"}
    servers, _ = leave(kube, owner, their_servers(), script, status=status)
    start_manager()
    refused("let it finish")
    set_status(upgradePhase=None)
    refused("AMQP proxy")
    reconfigured = {"rabbitmq.openstack.org/clients-reconfigured": "true"}
    kube.patch("RabbitMq", "rabbitmq", {"metadata": {"annotations": reconfigured}})
    refused("going from 3.9 to 4.2 would need the brokers' storage to be wiped")
    assert not kube.get("RabbitMq", "rabbitmq")["metadata"].get("annotations")
    kube.patch(*SERVERS, {"metadata": {"annotations": {"rabbitmq.openstack.org/current-version": "4.2"}}})
    refused("nothing was changed: spec.queueType")
    set_status(queueType="Quorum")
    kube.wait("RabbitMq", "rabbitmq")
    kube.wait_gone("ConfigMap", "rabbitmq-proxy-script")

    servers = kube.get(*SERVERS)
    with without_admission():
        kube.patch(
            "RabbitMq", "rabbitmq", {"spec": {"replicas": 0, "targetVersion": "4.3", "containerImage": "new"}}
        )
    refused("brokers cannot be removed")
    refused("going from 4.2 to 4.3")


def test_a_rabbitmq_com_cluster_is_not_taken_over(kube, start_manager, install_crd):
    install_crd(open_crd("rabbitmq.com", "v1beta1", "RabbitmqCluster", "rabbitmqclusters"))
    kube.create(rabbitmq())
    for name in ("rabbitmq", "other"):
        kube.create(Kind("rabbitmq.com/v1beta1", "RabbitmqCluster").new(name))
    assert fields(refusal(kube.create, rabbitmq("other"))) == ["metadata.name"]
    manager = start_manager()
    refused = wait_unready(kube, "RabbitMq", "rabbitmq", "Error", "taking one over is not supported")
    assert not manager.children(refused)


def test_a_legacy_user_and_vhost_are_replaced_unnoticed(kube, management, start_manager, namespace):
    kube.create(rabbitmq())
    url = kube.create(transport("t", username="nova", vhost="nova"))
    legacy = [vhost("t-vhost", name="nova"), user("t-user", username="nova", vhostRef="t-vhost")]
    for each in legacy:
        each["metadata"]["finalizers"] = ["transporturl.rabbitmq.openstack.org/finalizer"]
    published = {"transport_url": f"rabbit://nova:theirs@rabbitmq.{namespace}.svc:5672/nova?ssl=0"}
    status = {"secretName": "rabbitmq-transport-url-t", "rabbitmqUserRef": "t-user"}
    status |= {"rabbitmqUsername": "nova", "rabbitmqVhost": "nova"}
    _, account, before = leave(
        kube, url, *legacy, secret("rabbitmq-transport-url-t", published), status=status
    )
    their_password = secret("rabbitmq-user-t-user", {"username": "nova", "password": "theirs"})
    leave(kube, account, their_password, status={"username": "nova", "vhost": "nova", "vhostRef": "t-vhost"})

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


def test_upstream_samples(kube, management, manager):
    for name in ("rabbitmq", "rabbitmqvhost", "rabbitmquser", "rabbitmqpolicy", "transporturl"):
        made = kube.create(*reference_objects(f"samples/infra/rabbitmq_v1beta1_{name}.yaml"))
        kube.wait(made["kind"], made["metadata"]["name"])
    eventually(lambda: management.objects["permissions", "openstack", "rabbitmquser-sample"] == EVERYTHING)
    assert management.objects["policies", "openstack", "queue-limits"]["definition"] == {"max-length": 10000}
