"""What a pass makes of an InstanceHa, in memory."""

import json

from controllers.common.kinds import ATTACHMENT, CONFIG_MAP, POD, SCC
from controllers.common.nodesets import NODE_SET, secret_hash
from controllers.instanceha.instanceha import HOME, InstanceHaController
from controllers.instanceha.keys import ROTATE
from kubewright import secret_data
from kubewright.testing import condition, is_ready, run_pass
from tests.in_memory import converge
from tests.kinds.instanceha.objects import INPUTS, instance_ha
from tests.support import env, pod_spec, secret


async def deploy(obj, *given, unserved=()):
    return await converge(InstanceHaController, obj, given=given, unserved=[SCC, *unserved])


async def ready(obj, *given, unserved=()):
    result = await deploy(obj, *INPUTS, *given, unserved=unserved)
    assert is_ready(result.obj), result.outcome
    return result


def container(result):
    return pod_spec(result.get("Deployment", "ha"))["containers"][0]


def keys(result):
    return secret_data(result.get("Secret", "ha-heartbeat-hmac"))


async def rotate(result, *given, request="now", unserved=()):
    result.obj["metadata"]["annotations"] = {ROTATE: request}
    result = await deploy(result, *given, unserved=unserved)
    assert ROTATE not in result.obj["metadata"].get("annotations", ())
    return result


async def test_each_input_is_awaited_in_turn():
    awaited = [
        ("OpenStack ConfigMap", "Requested"),
        ("OpenStack Config Secret", "Error"),
        ("Fencing secret", "Error"),
    ]
    result = await deploy(instance_ha())
    for each, (what, reason) in zip(INPUTS, awaited, strict=True):
        waiting = condition(result.obj, "InputReady")
        assert (waiting["message"], waiting["reason"]) == (f"Instance HA waiting for {what}", reason)
        result = await deploy(result, each)
    assert is_ready(result.obj)


async def test_a_second_agent_that_slipped_past_admission_is_not_deployed():
    first = await ready(instance_ha())
    second = await deploy(instance_ha("another"), *first.objects)
    assert "ha already guards" in condition(second.obj)["message"]
    assert not second.find("Deployment", "another")


async def test_the_image_comes_from_the_spec_or_else_from_the_shared_configmap():
    chosen = CONFIG_MAP.new("infra-instanceha-config", data={"instanceha-image": "x:1"})
    result = await ready(await ready(instance_ha()), chosen)
    assert container(result)["image"] == "x:1"
    assert "containerImage" not in result.obj["spec"]
    result.obj["spec"]["containerImage"] = "y:2"
    assert container(await ready(result))["image"] == "y:2"


async def test_the_configuration_and_the_certificate_are_followed():
    result = await ready(instance_ha())
    before = env(result.get("Deployment", "ha"))["CONFIG_HASH"]
    result.get("ConfigMap", "instanceha-config")["data"]["config.yaml"] = "config: {POLL: 20}"
    result = await ready(result)
    assert env(result.get("Deployment", "ha"))["CONFIG_HASH"] != before
    result = await ready(
        result, secret("cert-instanceha-metrics", {"tls.crt": "certificate", "tls.key": "private"})
    )
    assert {container(result)[p]["httpGet"]["scheme"] for p in ("livenessProbe", "readinessProbe")} == {
        "HTTPS"
    }
    assert result.get("ConfigMap", "instanceha-config")["data"] == {"config.yaml": "config: {POLL: 20}"}


async def test_the_generated_configuration_stays_while_anybody_uses_it_and_a_users_own_for_good():
    async def delete(name, existing):
        (doomed,) = [
            each for each in existing if (each["kind"], each["metadata"]["name"]) == ("InstanceHa", name)
        ]
        doomed["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
        result = await run_pass(InstanceHaController, doomed, given=existing)
        assert not result.find("InstanceHa", name)
        return result

    existing = [CONFIG_MAP.new("mine", data={"config.yaml": ""})]
    for name, config in (("a", ""), ("b", ""), ("c", "mine")):
        existing = (
            await ready(instance_ha(name, openStackCloud=name, instanceHaConfigMap=config), *existing)
        ).objects
    result = await delete("a", existing)
    result = await delete("c", result.objects)
    assert result.find("ConfigMap", "instanceha-config")
    assert "labels" not in result.get("ConfigMap", "mine")["metadata"]
    assert not (await delete("b", result.objects)).find("ConfigMap", "instanceha-config")


async def test_without_node_sets_a_rotation_drops_the_previous_key_at_once():
    result = await ready(instance_ha(), unserved=[NODE_SET])
    first = keys(result)["hmac-key"]
    version = result.get("Secret", "ha-heartbeat-hmac")["metadata"]["resourceVersion"]
    result = await rotate(result, request=version, unserved=[NODE_SET])
    assert keys(result)["hmac-key"] == first
    result = await rotate(result, unserved=[NODE_SET])
    assert keys(result)["hmac-key"] != first and not keys(result)["hmac-key-previous"]


async def test_the_previous_key_lasts_until_the_nodes_have_the_new_one():
    def nodes(result):
        hashes = {"ha-heartbeat-hmac": secret_hash(result.get("Secret", "ha-heartbeat-hmac"))}
        return NODE_SET.new("nodes", status={"secretHashes": hashes})

    result = await ready(instance_ha())
    first = keys(result)["hmac-key"]
    result = await rotate(result, nodes(result))
    assert result.status["hmacKeyRotationSynced"] == "WaitingForDeployment"
    assert keys(result)["hmac-key-previous"] == first
    result = await ready(result, nodes(result))
    assert "hmacKeyRotationSynced" not in result.obj["status"]
    assert not keys(result)["hmac-key-previous"]


async def test_further_networks_need_their_definitions_and_then_an_address():
    result = await deploy(instance_ha(networkAttachments=["internalapi"]), *INPUTS, unserved=[ATTACHMENT])
    assert "resources missing: internalapi" in condition(result.obj)["message"]
    assert not result.find("Deployment", "ha")

    result = await deploy(result, ATTACHMENT.new("internalapi"))
    template = result.get("Deployment", "ha")["spec"]["template"]["metadata"]
    assert json.loads(template["annotations"]["k8s.v1.cni.cncf.io/networks"])[0]["name"] == "internalapi"
    result = await deploy(result, POD.new("ha-1", labels=template["labels"]))
    assert "no address" in condition(result.obj)["message"]

    network = "default/internalapi"
    reported = {"k8s.v1.cni.cncf.io/network-status": json.dumps([{"name": network, "ips": ["192.0.2.5"]}])}
    result = await ready(result, POD.new("ha-1", labels=template["labels"], annotations=reported))
    assert result.status["networkAttachments"] == {network: ["192.0.2.5"]}


async def test_a_copy_in_another_namespace_fences_nothing_until_it_is_told_to():
    original = await ready(instance_ha())
    assert original.obj["metadata"]["annotations"][HOME] == "default"
    assert env(original.get("Deployment", "ha"))["INSTANCEHA_DISABLED"] == "False"

    restored = instance_ha()
    restored["metadata"]["annotations"] = {HOME: "production"}
    copy = await deploy(restored, *INPUTS)
    assert env(copy.get("Deployment", "ha"))["INSTANCEHA_DISABLED"] == "True"
    assert not is_ready(copy.obj)
    assert "copy from namespace production" in condition(copy.obj)["message"]

    del copy.obj["metadata"]["annotations"][HOME]
    assert env((await ready(copy)).get("Deployment", "ha"))["INSTANCEHA_DISABLED"] == "False"
