"""What a RabbitMq's passes make and report, in memory."""

import pytest

from apis.rabbitmq.v1beta1.rabbitmq import FOREIGN_CLUSTER, RabbitMq
from controllers.common.secrets import encoded
from controllers.rabbitmq.cluster.config import default_user
from controllers.rabbitmq.cluster.platform import NETWORK
from controllers.rabbitmq.rabbitmq import RabbitMqController
from kubewright import Kind, Terminal
from kubewright.testing import condition, run_pass
from tests.kinds.rabbitmq.helpers import CERTIFICATE, SERVERS, rabbitmq, their_servers, values
from tests.support import env, owned_by, pod_spec, secret

CLUSTER = "RabbitMq", "rabbitmq"


def edit(world, **spec):
    world.patch(*CLUSTER, {"spec": spec})


def settings(world):
    text = world.get("ConfigMap", "rabbitmq-server-conf")["data"]["operatorDefaults.conf"]
    return dict(line.split(" = ") for line in text.splitlines())


def config_hash(world):
    return world.get(*SERVERS)["spec"]["template"]["metadata"]["annotations"]["config-hash"]


async def test_an_empty_spec_gives_one_broker(world):
    world.create(rabbitmq())
    made = await world.ready(*CLUSTER)
    status = made["status"]
    assert (made["spec"]["queueType"], status["queueType"]) == ("Quorum", "Quorum")
    assert (status["currentVersion"], status["oldCRCleaned"], status["readyCount"]) == ("4.2", "True", 1)
    assert status["defaultUser"]["secretReference"]["name"] == "rabbitmq-default-user"
    account, cookie = values(world, "rabbitmq-default-user"), values(world, "rabbitmq-erlang-cookie")
    assert (account["username"], len(account["password"])) == ("default_user_rabbitmq", 24)
    assert (account["host"], account["port"]) == ("rabbitmq.default.svc", "5672")
    assert len(cookie[".erlang.cookie"]) == 20
    assert settings(world)["vm_memory_high_watermark.absolute"] == "1288490188"
    assert env(world.get(*SERVERS))["RABBITMQ_NODENAME"] == "rabbit@$(MY_POD_NAME).rabbitmq-nodes.default"


async def test_a_secret_made_beforehand_keeps_its_credentials(world):
    world.create(secret("rabbitmq-default-user", {"username": "admin", "password": "a\nb = c", "extra": "x"}))
    world.create(rabbitmq(targetVersion="3.10"))
    await world.unready(*CLUSTER, "Error", "cannot be written", "ServiceConfigReady")
    assert not world.find(*SERVERS)
    world.patch("Secret", "rabbitmq-default-user", {"data": encoded({"password": "s3cret"})})
    made = await world.ready(*CLUSTER)
    account = values(world, "rabbitmq-default-user")
    assert account.keys() == {"username", "password", "extra", "host", "port", "default_user.conf"}
    assert account["default_user.conf"] == (
        "default_user = admin\ndefault_pass = s3cret\ndefault_user_tags.administrator = true\n"
    )
    metadata = world.get("Secret", "rabbitmq-default-user")["metadata"]
    assert metadata["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
    assert metadata["labels"]["backup.openstack.org/restore-order"] == "10"


@pytest.mark.parametrize("text", ["a\nb", "a\rb", "a#b", " a", "a ", "'a'", "$(a)", "encrypted:a", "\u2028"])
@pytest.mark.parametrize("key", ["username", "password"])
def test_a_credential_that_the_broker_would_misread_is_refused(key, text):
    cluster = RabbitMq.from_json(rabbitmq(containerImage="image"))
    with pytest.raises(Terminal, match=f"{key} in Secret given cannot be written"):
        default_user(cluster, secret("given", {key: text}))


async def test_tls_closes_the_plain_ports_and_any_change_of_its_secrets_restarts(world):
    world.create(rabbitmq(tls={"secretName": "c"}, rabbitmq={"advancedConfig": "[{mine,[]}]."}))
    await world.unready(*CLUSTER, "Requested", "TLSInput is missing", "TLSInputReady")
    world.create(secret("c", {"tls.crt": "certificate", "tls.key": "private key"}))
    await world.unready(*CLUSTER, "Error", "lacks ca.crt", "TLSInputReady")
    world.patch("Secret", "c", {"data": encoded(CERTIFICATE)})
    await world.ready(*CLUSTER)
    assert [each["port"] for each in world.get("Service", "rabbitmq")["spec"]["ports"]] == [
        5671,
        15671,
        15691,
    ]
    assert values(world, "rabbitmq-default-user")["port"] == "5671"
    assert settings(world)["ssl_options.certfile"] == "/etc/rabbitmq-tls/tls.crt"
    before = config_hash(world)
    world.patch("Secret", "c", {"data": encoded({"tls.crt": "renewed"})})
    await world.settle()
    assert config_hash(world) != before
    edit(world, tls={"caSecretName": "absent"})
    await world.unready(*CLUSTER, "Error", "CA Secret absent", "TLSInputReady")


async def test_a_mirrored_cluster_that_grows_gets_a_policy_and_a_budget(world):
    del world.controllers["RabbitMQPolicy"]  # there is no broker to send it to
    world.create(rabbitmq(queueType="Mirrored", targetVersion="3.10"))
    await world.ready(*CLUSTER)
    assert not world.find("RabbitMQPolicy", "rabbitmq-ha-all")
    edit(world, replicas=3)
    await world.ready(*CLUSTER)
    spec = world.get("RabbitMQPolicy", "rabbitmq-ha-all")["spec"]
    assert (spec["name"], spec["pattern"], spec["definition"]["ha-params"]) == ("ha-all", "", 2)
    assert world.get("PodDisruptionBudget", "rabbitmq")["spec"]["maxUnavailable"] == 1
    assert not [key for key in settings(world) if key.startswith("quorum_queue")]


async def test_service_overrides_are_applied_and_each_pod_can_have_a_service(world):
    balanced = {"spec": {"type": "LoadBalancer"}}
    service = {"metadata": {"labels": {"a": "b"}}, "spec": {"type": "LoadBalancer", "ports": [{"port": 1}]}}
    world.create(
        rabbitmq(replicas=3, override={"service": service}, podOverride={"services": [balanced] * 2})
    )
    await world.unready(*CLUSTER, "Error", "2 entries for 3 replicas", "CreateServiceReady")
    assert not world.find("Service", "rabbitmq-server-0")
    main, nodes = world.get("Service", "rabbitmq"), world.get("Service", "rabbitmq-nodes")
    published = main["metadata"]["annotations"]["dnsmasq.network.openstack.org/hostname"]
    assert (published, main["spec"]["ports"][0]["port"]) == ("rabbitmq.default.svc", 5672)
    assert (nodes["spec"]["clusterIP"], nodes["metadata"]["labels"]["a"]) == ("None", "b")

    edit(world, podOverride={"services": [balanced] * 3})
    hostnames = (await world.ready(*CLUSTER))["status"]["serviceHostnames"]
    assert hostnames == [f"rabbitmq-server-{index}.default.svc" for index in range(3)]
    edit(world, podOverride=None)
    assert "serviceHostnames" not in (await world.ready(*CLUSTER))["status"]
    assert not world.find("Service", "rabbitmq-server-0")
    assert world.get("Service", "rabbitmq")["spec"]["ports"] == main["spec"]["ports"]


async def test_openshift_says_whether_to_use_ipv6_and_fips(world):
    install = {"install-config": "fips: true\n"}
    world.create(Kind("v1", "ConfigMap").new("cluster-config-v1", namespace="kube-system", data=install))
    world.create(NETWORK.new("cluster", status={"clusterNetwork": [{"cidr": "fd01::/48"}]}), rabbitmq())
    assert condition(await world.ready(*CLUSTER))["message"] == "Setup complete"
    servers = world.get(*SERVERS)
    assert (
        env(servers)["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"] == "-proto_dist inet6_tcp -crypto fips_mode true"
    )
    assert settings(world)["management.tcp.ip"] == "::"
    assert "erl_inetrc" in str(pod_spec(servers)["volumes"])


async def test_a_rabbitmq_com_cluster_is_not_taken_over():
    result = await run_pass(RabbitMqController, rabbitmq(), given=[FOREIGN_CLUSTER.new("rabbitmq")])
    found = condition(result.obj)
    assert (found["status"], found["reason"]) == ("False", "Error")
    assert "taking one over is not supported" in found["message"]
    assert not result.children


async def test_the_controller_changes_nothing_where_data_would_be_lost(world):
    async def refused(text):
        await world.unready(*CLUSTER, "Error", text)
        assert world.get(*SERVERS)["spec"] == servers["spec"]

    status = {"upgradePhase": "WaitingForCluster", "proxyRequired": "True", "queueType": "Mirrored"}
    owner = rabbitmq(targetVersion="4.2") | {"status": status}
    owner["metadata"]["uid"] = "the-owner"
    servers, script = their_servers(), Kind("v1", "ConfigMap").new("rabbitmq-proxy-script")
    servers["spec"]["replicas"] = 1
    world.create(owner, owned_by(servers, owner), owned_by(script, owner))
    await refused("let it finish")
    world.patch(*CLUSTER, {"status": {"upgradePhase": None}})
    await refused("AMQP proxy")
    world.patch(
        *CLUSTER, {"metadata": {"annotations": {"rabbitmq.openstack.org/clients-reconfigured": "true"}}}
    )
    await refused("going from 3.9 to 4.2 would need the brokers' storage to be wiped")
    assert not world.get(*CLUSTER)["metadata"].get("annotations")
    world.patch(*SERVERS, {"metadata": {"annotations": {"rabbitmq.openstack.org/current-version": "4.2"}}})
    await refused("nothing was changed: spec.queueType")
    world.patch(*CLUSTER, {"status": {"queueType": "Quorum"}})
    await world.ready(*CLUSTER)
    assert not world.find("ConfigMap", "rabbitmq-proxy-script")

    servers = world.get(*SERVERS)
    edit(world, replicas=0, targetVersion="4.3", containerImage="new")
    await refused("brokers cannot be removed")
    await refused("going from 4.2 to 4.3")
