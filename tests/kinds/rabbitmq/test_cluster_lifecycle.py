"""RabbitMq against a real control plane."""

import pytest

from kubewright import Kind
from tests.kinds.rabbitmq.helpers import CERTIFICATE, SERVERS, finalizers, rabbitmq, values, wait_unready
from tests.support import secret

pytestmark = pytest.mark.controllers("rabbitmq")


def edit(kube, **spec):
    return kube.patch("RabbitMq", "rabbitmq", {"spec": spec})


def test_a_cluster_is_stable_is_spared_needless_restarts_and_reports_an_outage(
    kube, manager, node, namespace
):
    made = kube.create(rabbitmq())
    kube.wait("RabbitMq", "rabbitmq")
    names = {f"{each['kind']} {each['metadata']['name']}" for each in manager.children(made)}
    assert {name.replace(" rabbitmq", " N") for name in names} == {
        *("StatefulSet N-server", "Service N", "Service N-nodes", "Secret N-default-user"),
        *("Secret N-erlang-cookie", "ConfigMap N-plugins-conf", "ConfigMap N-server-conf"),
        *("ConfigMap N-config-data", "ServiceAccount N-server", "Role N-server-role"),
        "RoleBinding N-server-rolebinding",
    }
    account, cookie = values(kube, "rabbitmq-default-user"), values(kube, "rabbitmq-erlang-cookie")
    manager.assert_stable(made, skip=["Secret"])
    assert values(kube, "rabbitmq-default-user") == account
    assert values(kube, "rabbitmq-erlang-cookie") == cookie

    # A patch release, an override and a new size leave the pods alone.
    before = kube.get(*SERVERS)
    override = {"statefulSet": {"spec": {"replicas": 5}}}
    edit(kube, targetVersion="4.2.1", override=override, persistence={"storage": "20Gi"})
    assert kube.wait("RabbitMq", "rabbitmq")["status"]["currentVersion"] == "4.2"
    after = kube.get(*SERVERS)
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])

    node.hold(namespace)
    down = wait_unready(kube, "RabbitMq", "rabbitmq", "Requested", "in progress")
    assert "readyCount" not in down["status"]


def test_a_pause_holds_back_edits_and_deletion_and_claims_outlive_it(kube, manager, sample):
    def pause(value):
        return kube.patch(
            "RabbitMq",
            "rabbitmq",
            {"metadata": {"labels": {"rabbitmq.openstack.org/pauseReconciliation": value}}},
        )

    topology = kube.create(sample("Topology"))["metadata"]["name"]
    mirrored = {"queueType": "Mirrored", "targetVersion": "3.10"}
    kube.create(rabbitmq(topologyRef={"name": topology}, tls={"secretName": "c"}, **mirrored))
    wait_unready(kube, "RabbitMq", "rabbitmq", "Requested", "TLSInput is missing", "TLSInputReady")
    kube.create(secret("c", CERTIFICATE))
    kube.wait("RabbitMq", "rabbitmq")
    manager.settle()
    status = pause("true")["status"]
    edit(kube, replicas=2)
    manager.settle()
    assert (kube.get(*SERVERS)["spec"]["replicas"], kube.get("RabbitMq", "rabbitmq")["status"]) == (1, status)
    pause(None)
    assert kube.wait("RabbitMq", "rabbitmq")["status"]["readyCount"] == 2
    manager.assert_quiet()

    pause("true")
    kube.patch("Pod", "rabbitmq-server-0", {"metadata": {"finalizers": ["example.com/to-look-at"]}})
    labels, spec = {"app.kubernetes.io/name": "rabbitmq"}, {"containers": [{"name": "a", "image": "a"}]}
    kube.create(Kind("v1", "Pod").new("stranger", labels=labels, spec=spec))
    kube.delete("RabbitMq", "rabbitmq")
    manager.settle()
    assert finalizers(kube, "RabbitMq", "rabbitmq") == ["openstack.org/rabbitmq"]
    pause(None)
    kube.wait_gone(*SERVERS)
    assert kube.get("Pod", "rabbitmq-server-0")["metadata"]["labels"]["skipPreStopChecks"] == "true"
    assert kube.get("Pod", "stranger")["metadata"]["labels"] == labels
    assert "openstack.org/rabbitmq-rabbitmq" not in finalizers(kube, "Topology", topology)
    assert ["deletionTimestamp" in each["metadata"] for each in kube.list("PersistentVolumeClaim")] == [
        False
    ] * 2
    kube.patch("Pod", "rabbitmq-server-0", {"metadata": {"finalizers": None}})


def test_crash_sweep(sweep):
    edit = {"spec": {"tls": {"secretName": "c"}, "podOverride": {"services": [{}]}}}
    sweep(rabbitmq(), given=[secret("c", CERTIFICATE)], edit=edit, timeout=60)


def test_life_cycle_sweep(life_cycle):
    obj = rabbitmq(tls={"secretName": "c"}, podOverride={"services": [{}]})
    life_cycle(obj, given=[secret("c", CERTIFICATE)], edit={"spec": {"terminationGracePeriodSeconds": 90}})


def test_orphaned_brokers_keep_their_pre_stop_checks(kube, manager):
    kube.create(rabbitmq())
    kube.wait("RabbitMq", "rabbitmq")
    kube.delete("RabbitMq", "rabbitmq", propagationPolicy="Orphan", wait=True)
    assert "skipPreStopChecks" not in kube.get("Pod", "rabbitmq-server-0")["metadata"]["labels"]
