import json

import pytest

from controllers.common.kinds import ATTACHMENT, CONFIG_MAP, DEPLOYMENT, SECRET
from controllers.common.nodesets import NODE_SET, secret_hash
from controllers.instanceha.keys import ROTATE
from kubewright import Kind, secret_data
from kubewright.testing import condition, eventually
from tests.support import env, fields, open_crd, owned_by, pod_spec, reference_objects, refusal, secret

pytestmark = pytest.mark.controllers("instanceha")
INPUTS = [
    CONFIG_MAP.new("openstack-config", data={"clouds.yaml": "clouds: {}"}),
    secret("openstack-config-secret", {"secure.yaml": "clouds: {}"}),
    secret("fencing-secret", {"fencing.yaml": "FencingConfig: {}"}),
]


def instance_ha(name="ha", **spec):
    return Kind("instanceha.openstack.org/v1beta1", "InstanceHa").new(name, spec=spec)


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


def test_each_input_is_awaited_in_turn(kube, manager):
    made = kube.create(instance_ha(openStackCloud="", instanceHaKdumpPort=0, instanceHaHeartbeatPort=9000))
    for each, what, reason in zip(
        INPUTS,
        ("OpenStack ConfigMap", "OpenStack Config Secret", "Fencing secret"),
        ("Requested", "Error", "Error"),
        strict=True,
    ):
        message = f"Instance HA waiting for {what}"
        waiting = kube.wait(
            "InstanceHa", "ha", lambda obj, m=message: condition(obj, "InputReady")["message"] == m
        )
        assert condition(waiting, "InputReady")["reason"] == reason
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


def test_admission(cluster, kube):
    kube.create(instance_ha())
    second = refusal(kube.create, instance_ha("second", metricsTLS={"cipherSuites": "ALL:!NULL:+eNull"}))
    assert fields(second) == ["spec.openStackCloud", *["spec.metricsTLS.cipherSuites"] * 2]
    assert "InstanceHa ha already" in str(second)
    assert fields(refusal(kube.patch, "InstanceHa", "ha", {"spec": {"openStackCloud": "other"}})) == [
        "spec.openStackCloud"
    ]
    kube.create(instance_ha("second", openStackCloud="other"))
    cluster.new_namespace().create(instance_ha())


def test_a_second_agent_that_slipped_past_admission_is_not_deployed(cluster, kube, manager):
    kube = cluster.new_namespace(webhooks=False)
    ready(kube)
    kube.create(instance_ha("another"))
    kube.wait("InstanceHa", "another", lambda obj: "ha already guards" in condition(obj)["message"])
    assert not kube.find("Deployment", "another")


def test_the_image_the_configuration_and_the_certificate_are_followed(kube, manager):
    ready(kube)
    kube.create(CONFIG_MAP.new("infra-instanceha-config", data={"instanceha-image": "x:1"}))
    eventually(lambda: container(kube)["image"] == "x:1")
    assert "containerImage" not in kube.get("InstanceHa", "ha")["spec"]
    kube.patch("InstanceHa", "ha", {"spec": {"containerImage": "y:2"}})
    eventually(lambda: container(kube)["image"] == "y:2")

    before = env(kube.get("Deployment", "ha"))["CONFIG_HASH"]
    kube.patch("ConfigMap", "instanceha-config", {"data": {"config.yaml": "config: {POLL: 20}"}})
    eventually(lambda: env(kube.get("Deployment", "ha"))["CONFIG_HASH"] != before)
    kube.create(secret("cert-instanceha-metrics", {"tls.crt": "certificate", "tls.key": "private"}))
    eventually(
        lambda: (
            {container(kube)[p]["httpGet"]["scheme"] for p in ("livenessProbe", "readinessProbe")}
            == {"HTTPS"}
        )
    )
    assert kube.get("ConfigMap", "instanceha-config")["data"] == {"config.yaml": "config: {POLL: 20}"}


def test_the_generated_configuration_stays_while_anybody_uses_it_and_a_users_own_for_good(kube, manager):
    kube.create(CONFIG_MAP.new("mine", data={"config.yaml": ""}))
    for name, config in (("a", ""), ("b", ""), ("c", "mine")):
        ready(kube, instance_ha(name, openStackCloud=name, instanceHaConfigMap=config))
    for name in "ac":
        kube.delete("InstanceHa", name, wait=True)
    assert (
        kube.find("ConfigMap", "instanceha-config")
        and "labels" not in kube.get("ConfigMap", "mine")["metadata"]
    )
    kube.delete("InstanceHa", "b", wait=True)
    assert not kube.find("ConfigMap", "instanceha-config")


def test_the_previous_key_lasts_until_the_nodes_have_the_new_one(kube, manager, install_crd):
    ready(kube)
    first = keys(kube)["hmac-key"]
    request_rotation(kube, kube.get("Secret", "ha-heartbeat-hmac")["metadata"]["resourceVersion"])
    assert keys(kube)["hmac-key"] == first
    request_rotation(kube)
    eventually(lambda: keys(kube)["hmac-key"] != first and not keys(kube)["hmac-key-previous"])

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


def test_further_networks(kube, manager, install_crd):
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


@pytest.mark.parametrize("service", ["ha", "instanceha"])
def test_upstreams_children_are_taken_over(kube, start_manager, service):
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
    before = [kube.create(owned_by(each, owner), fieldManager="manager") for each in theirs]
    for each in INPUTS:
        kube.create(each)
    manager = start_manager()
    kube.wait("InstanceHa", "ha")
    after = [kube.get(each["kind"], each["metadata"]["name"]) for each in before]
    kept = [old["metadata"]["uid"] == new["metadata"]["uid"] for old, new in zip(before, after, strict=True)]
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
