"""InstanceHa on a cluster: its life, what wakes it, and takeover."""

import json

import pytest

from controllers.common.kinds import ATTACHMENT, CONFIG_MAP, DEPLOYMENT, SECRET
from controllers.common.nodesets import NODE_SET, secret_hash
from controllers.instanceha.instanceha import HOME, InstanceHaController
from controllers.instanceha.keys import ROTATE
from kubewright import secret_data
from kubewright.testing import condition, eventually, is_ready, run_pass
from tests.in_memory import assert_accepted
from tests.kinds.instanceha.objects import INPUTS, instance_ha
from tests.support import env, open_crd, owned_by, pod_spec, reference_objects, secret

pytestmark = pytest.mark.controllers("instanceha")


def ready(kube, obj=None):
    for each in INPUTS:
        kube.apply(each)
    return kube.wait("InstanceHa", kube.create(obj or instance_ha())["metadata"]["name"])


def container(kube):
    return pod_spec(kube.get("Deployment", "ha"))["containers"][0]


def keys(kube):
    return secret_data(kube.get("Secret", "ha-heartbeat-hmac"))


def request_rotation(kube, value="now"):
    kube.patch("InstanceHa", "ha", {"metadata": {"annotations": {ROTATE: value}}})
    kube.wait("InstanceHa", "ha", lambda obj: ROTATE not in obj["metadata"].get("annotations", ()))


def test_an_agent_starts_once_its_inputs_come_follows_them_and_goes(kube, manager):
    made = kube.create(instance_ha(openStackCloud="", instanceHaKdumpPort=0, instanceHaHeartbeatPort=9000))
    kube.wait("InstanceHa", "ha", lambda obj: "waiting for" in condition(obj, "InputReady")["message"])
    for each in INPUTS:
        kube.create(each)
    assert kube.wait("InstanceHa", "ha")["status"]["heartbeatHMACSecret"] == "ha-heartbeat-hmac"
    assert {child["metadata"]["name"] for child in manager.children(made)} >= {
        "instanceha-config",
        "ha-sh",
        "ha-heartbeat-hmac",
        "ha-metrics",
        "ha",
    }
    given = env(kube.get("Deployment", "ha"))
    assert (given["OS_CLOUD"], given["UDP_PORT"], given["HEARTBEAT_PORT"]) == ("default", "7410", "9000")
    assert [len(value) for value in keys(kube).values()] == [64, 0]
    manager.assert_stable(made)

    kube.create(CONFIG_MAP.new("infra-instanceha-config", data={"instanceha-image": "x:1"}))
    eventually(lambda: container(kube)["image"] == "x:1")
    assert "containerImage" not in kube.get("InstanceHa", "ha")["spec"]
    before = env(kube.get("Deployment", "ha"))["CONFIG_HASH"]
    kube.patch("ConfigMap", "instanceha-config", {"data": {"config.yaml": "config: {POLL: 20}"}})
    eventually(lambda: env(kube.get("Deployment", "ha"))["CONFIG_HASH"] != before)
    kube.create(secret("cert-instanceha-metrics", {"tls.crt": "certificate", "tls.key": "private"}))
    eventually(lambda: container(kube)["livenessProbe"]["httpGet"]["scheme"] == "HTTPS")
    first = keys(kube)["hmac-key"]
    request_rotation(kube)
    assert keys(kube)["hmac-key"] != first

    kube.delete("InstanceHa", "ha", wait=True)
    assert not kube.find("ConfigMap", "instanceha-config")


async def test_the_server_accepts_an_agent_with_further_networks_on_openshift(kube):
    wanted = instance_ha(networkAttachments=["internalapi"])
    result = await run_pass(InstanceHaController, wanted, given=[*INPUTS, ATTACHMENT.new("internalapi")])
    assert_accepted(kube, [wanted, result.get("Deployment", "ha")])


@pytest.mark.long
def test_a_request_that_is_met_twice_rotates_once_and_the_nodes_end_the_wait(kube, manager, install_crd):
    ready(kube)

    def roll_out():
        hashes = {"ha-heartbeat-hmac": secret_hash(kube.get("Secret", "ha-heartbeat-hmac"))}
        kube.apply(NODE_SET.new("nodes", status={"secretHashes": hashes}))

    install_crd(open_crd(NODE_SET.group, NODE_SET.version, NODE_SET.name, NODE_SET.plural))
    roll_out()
    manager.restart()
    second = keys(kube)["hmac-key"]
    manager.proxy.fail(503, times=2, resource="instancehas", verb="patch")  # a request that is met twice
    request_rotation(kube)
    kube.wait(
        "InstanceHa", "ha", lambda obj: obj["status"]["hmacKeyRotationSynced"] == "WaitingForDeployment"
    )
    assert keys(kube)["hmac-key-previous"] == second
    roll_out()
    kube.wait("InstanceHa", "ha", lambda obj: "hmacKeyRotationSynced" not in obj["status"])
    assert not keys(kube)["hmac-key-previous"]


@pytest.mark.long
def test_a_late_crd_and_the_pods_address_each_wake_a_pass(kube, manager, install_crd):
    for each in INPUTS:
        kube.create(each)
    kube.create(instance_ha(networkAttachments=["internalapi"]))
    kube.wait("InstanceHa", "ha", lambda obj: "resources missing: internalapi" in condition(obj)["message"])
    assert not kube.find("Deployment", "ha")
    install_crd(open_crd(ATTACHMENT.group, "v1", ATTACHMENT.name, ATTACHMENT.plural))
    kube.create(ATTACHMENT.new("internalapi"))
    (pod,) = eventually(lambda: kube.list("Pod"))
    assert (
        json.loads(pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"])[0]["name"] == "internalapi"
    )
    kube.wait("InstanceHa", "ha", lambda obj: "no address" in condition(obj)["message"])
    network = f"{kube.namespace}/internalapi"
    reported = {"k8s.v1.cni.cncf.io/network-status": json.dumps([{"name": network, "ips": ["192.0.2.5"]}])}
    kube.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": reported}})
    assert kube.wait("InstanceHa", "ha")["status"]["networkAttachments"] == {network: ["192.0.2.5"]}


def left_by_upstream(kube, service):
    """An InstanceHa with its inputs. Returns the children, whose pods are labelled with `service`."""
    owner, labels = kube.create(instance_ha()), {"service": service}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "instanceha", "image": "old"}]},
    }
    theirs = [
        SECRET.new("ha-heartbeat-hmac", stringData={"hmac-key": "ab" * 32, "hmac-key-previous": ""}),
        CONFIG_MAP.new("instanceha-config", data={"config.yaml": "config: {POLL: 20}"}),
        CONFIG_MAP.new("ha-sh", data={"instanceha.py": "theirs"}),
        DEPLOYMENT.new("ha", spec={"selector": {"matchLabels": labels}, "template": template}),
    ]
    for each in INPUTS:
        kube.create(each)
    return [kube.create(owned_by(each, owner), fieldManager="manager") for each in theirs]


def test_upstreams_children_are_taken_over(cluster, start_manager):
    clients = {service: cluster.new_namespace() for service in ("ha", "instanceha")}
    left = {service: left_by_upstream(kube, service) for service, kube in clients.items()}
    manager = start_manager()
    for service, kube in clients.items():
        before = left[service]
        kube.wait("InstanceHa", "ha")
        after = [kube.get(each["kind"], each["metadata"]["name"]) for each in before]
        kept = [
            old["metadata"]["uid"] == new["metadata"]["uid"] for old, new in zip(before, after, strict=True)
        ]
        assert kept == [True, True, True, service == "ha"]
        assert [each["data"] for each in after[:2]] == [each["data"] for each in before[:2]]
    manager.assert_quiet()


def test_upstreams_sample(kube, manager):
    kube.create(secret("combined-ca-bundle", {"tls-ca-bundle.pem": "authorities"}))
    (sample,) = reference_objects("samples/infra/instanceha_v1beta1_instanceha.yaml")
    assert ready(kube, sample)["spec"]["disabled"] == "False"


def test_crash_sweep(sweep):
    def settled(obj):
        return condition(obj)["status"] == "True" and ROTATE not in obj["metadata"].get("annotations", ())

    sweep(instance_ha(), given=INPUTS, edit={"metadata": {"annotations": {ROTATE: "now"}}}, settled=settled)


def test_life_cycle_sweep(life_cycle):
    def settled(obj):
        is_a_copy = obj["metadata"].get("annotations", {}).get(HOME) != obj["metadata"]["namespace"]
        return "this is a copy" in condition(obj)["message"] if is_a_copy else is_ready(obj)

    life_cycle(instance_ha(), given=INPUTS, edit={"spec": {"instanceHaKdumpPort": 7500}}, settled=settled)
