import pytest

from apis.rabbitmq.v1beta1.rabbitmq import RabbitMq
from controllers.rabbitmq.cluster.config import default_user
from kubewright import Kind, Terminal
from kubewright.testing import condition, eventually
from tests.kinds.rabbitmq.helpers import CERTIFICATE, finalizers, rabbitmq, values, wait_unready
from tests.support import env, open_crd, pod_spec, secret

pytestmark = pytest.mark.controllers("rabbitmq")
SERVERS = "StatefulSet", "rabbitmq-server"


def edit(kube, **spec):
    return kube.patch("RabbitMq", "rabbitmq", {"spec": spec})


def settings(kube):
    text = kube.get("ConfigMap", "rabbitmq-server-conf")["data"]["operatorDefaults.conf"]
    return dict(line.split(" = ") for line in text.splitlines())


def config_hash(kube):
    return kube.get(*SERVERS)["spec"]["template"]["metadata"]["annotations"]["config-hash"]


def test_an_empty_spec_gives_one_broker(kube, manager, namespace):
    made = kube.create(rabbitmq())
    status = kube.wait("RabbitMq", "rabbitmq")["status"]
    assert (made["spec"]["queueType"], status["queueType"]) == ("Quorum", "Quorum")
    assert (status["currentVersion"], status["oldCRCleaned"], status["readyCount"]) == ("4.2", "True", 1)
    assert status["defaultUser"]["secretReference"]["name"] == "rabbitmq-default-user"
    names = {f"{each['kind']} {each['metadata']['name']}" for each in manager.children(made)}
    assert {name.replace(" rabbitmq", " N") for name in names} == {
        *("StatefulSet N-server", "Service N", "Service N-nodes", "Secret N-default-user"),
        *("Secret N-erlang-cookie", "ConfigMap N-plugins-conf", "ConfigMap N-server-conf"),
        *("ConfigMap N-config-data", "ServiceAccount N-server", "Role N-server-role"),
        "RoleBinding N-server-rolebinding",
    }
    account, cookie = values(kube, "rabbitmq-default-user"), values(kube, "rabbitmq-erlang-cookie")
    assert (account["username"], len(account["password"])) == ("default_user_rabbitmq", 24)
    assert (account["host"], account["port"]) == (f"rabbitmq.{namespace}.svc", "5672")
    assert len(cookie[".erlang.cookie"]) == 20
    assert settings(kube)["vm_memory_high_watermark.absolute"] == "1288490188"
    assert env(kube.get(*SERVERS))["RABBITMQ_NODENAME"] == f"rabbit@$(MY_POD_NAME).rabbitmq-nodes.{namespace}"
    manager.assert_stable(made, skip=["Secret"])
    assert (values(kube, "rabbitmq-default-user"), values(kube, "rabbitmq-erlang-cookie")) == (
        account,
        cookie,
    )


def test_a_secret_made_beforehand_keeps_its_credentials(kube, manager):
    kube.create(secret("rabbitmq-default-user", {"username": "admin", "password": "a\nb = c", "extra": "x"}))
    made = kube.create(rabbitmq(targetVersion="3.10"))
    wait_unready(kube, "RabbitMq", "rabbitmq", "Error", "cannot be written", "ServiceConfigReady")
    assert not kube.find(*SERVERS)
    kube.apply(secret("rabbitmq-default-user", {"password": "s3cret"}))
    kube.wait("RabbitMq", "rabbitmq")
    account = values(kube, "rabbitmq-default-user")
    assert account.keys() == {"username", "password", "extra", "host", "port", "default_user.conf"}
    assert account["default_user.conf"] == (
        "default_user = admin\ndefault_pass = s3cret\ndefault_user_tags.administrator = true\n"
    )
    metadata = kube.get("Secret", "rabbitmq-default-user")["metadata"]
    assert metadata["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
    assert metadata["labels"]["backup.openstack.org/restore-order"] == "10"


@pytest.mark.parametrize("text", ["a\nb", "a\rb", "a#b", " a", "a ", "'a'", "$(a)", "encrypted:a", "\u2028"])
@pytest.mark.parametrize("key", ["username", "password"])
def test_a_credential_that_the_broker_would_misread_is_refused(key, text):
    cluster = RabbitMq.from_json(rabbitmq(containerImage="image"))
    with pytest.raises(Terminal, match=f"{key} in Secret given cannot be written"):
        default_user(cluster, secret("given", {key: text}))


def test_tls_closes_the_plain_ports_and_any_change_of_its_secrets_restarts(kube, manager):
    kube.create(rabbitmq(tls={"secretName": "c"}, rabbitmq={"advancedConfig": "[{mine,[]}]."}))
    wait_unready(kube, "RabbitMq", "rabbitmq", "Requested", "TLSInput is missing", "TLSInputReady")
    kube.create(secret("c", {"tls.crt": "certificate", "tls.key": "private key"}))
    wait_unready(kube, "RabbitMq", "rabbitmq", "Error", "lacks ca.crt", "TLSInputReady")
    kube.apply(secret("c", CERTIFICATE))
    kube.wait("RabbitMq", "rabbitmq")
    assert [each["port"] for each in kube.get("Service", "rabbitmq")["spec"]["ports"]] == [5671, 15671, 15691]
    assert values(kube, "rabbitmq-default-user")["port"] == "5671"
    assert settings(kube)["ssl_options.certfile"] == "/etc/rabbitmq-tls/tls.crt"
    before = config_hash(kube)
    kube.apply(secret("c", CERTIFICATE | {"tls.crt": "renewed"}))
    eventually(lambda: config_hash(kube) != before)
    edit(kube, tls={"caSecretName": "absent"})
    wait_unready(kube, "RabbitMq", "rabbitmq", "Error", "CA Secret absent", "TLSInputReady")


def test_a_mirrored_cluster_that_grows_gets_a_policy_and_a_budget(kube, manager):
    kube.create(rabbitmq(queueType="Mirrored", targetVersion="3.10"))
    kube.wait("RabbitMq", "rabbitmq")
    assert not kube.find("RabbitMQPolicy", "rabbitmq-ha-all")
    edit(kube, replicas=3)
    kube.wait("RabbitMq", "rabbitmq")
    spec = kube.get("RabbitMQPolicy", "rabbitmq-ha-all")["spec"]
    assert (spec["name"], spec["pattern"], spec["definition"]["ha-params"]) == ("ha-all", "", 2)
    assert kube.get("PodDisruptionBudget", "rabbitmq")["spec"]["maxUnavailable"] == 1
    assert not [key for key in settings(kube) if key.startswith("quorum_queue")]
    manager.assert_quiet()


def test_a_patch_release_an_override_and_a_new_size_leave_the_pods_alone(kube, manager):
    kube.create(rabbitmq())
    kube.wait("RabbitMq", "rabbitmq")
    before = kube.get(*SERVERS)
    override = {"statefulSet": {"spec": {"replicas": 5}}}
    edit(kube, targetVersion="4.2.1", override=override, persistence={"storage": "20Gi"})
    assert kube.wait("RabbitMq", "rabbitmq")["status"]["currentVersion"] == "4.2"
    after = kube.get(*SERVERS)
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])


def test_service_overrides(kube, manager, namespace):
    balanced = {"spec": {"type": "LoadBalancer"}}
    service = {"metadata": {"labels": {"a": "b"}}, "spec": {"type": "LoadBalancer", "ports": [{"port": 1}]}}
    kube.create(rabbitmq(replicas=3, override={"service": service}, podOverride={"services": [balanced] * 2}))
    wait_unready(kube, "RabbitMq", "rabbitmq", "Error", "2 entries for 3 replicas", "CreateServiceReady")
    assert not kube.find("Service", "rabbitmq-server-0")
    main, nodes = kube.get("Service", "rabbitmq"), kube.get("Service", "rabbitmq-nodes")
    published = main["metadata"]["annotations"]["dnsmasq.network.openstack.org/hostname"]
    assert (published, main["spec"]["ports"][0]["port"]) == (f"rabbitmq.{namespace}.svc", 5672)
    assert (nodes["spec"]["clusterIP"], nodes["metadata"]["labels"]["a"]) == ("None", "b")

    edit(kube, podOverride={"services": [balanced] * 3})
    hostnames = kube.wait("RabbitMq", "rabbitmq")["status"]["serviceHostnames"]
    assert hostnames == [f"rabbitmq-server-{index}.{namespace}.svc" for index in range(3)]
    edit(kube, podOverride=None)
    assert "serviceHostnames" not in kube.wait("RabbitMq", "rabbitmq")["status"]
    kube.wait_gone("Service", "rabbitmq-server-0")
    assert kube.get("Service", "rabbitmq")["spec"]["ports"] == main["spec"]["ports"]


def test_ready_falls_back_in_an_outage(kube, manager, node, namespace):
    kube.create(rabbitmq())
    kube.wait("RabbitMq", "rabbitmq")
    node.hold(namespace)
    assert (
        "readyCount" not in wait_unready(kube, "RabbitMq", "rabbitmq", "Requested", "in progress")["status"]
    )


def test_a_pause_holds_back_edits_and_deletion_and_claims_outlive_it(kube, manager, sample):
    def pause(value):
        return kube.patch(
            "RabbitMq",
            "rabbitmq",
            {"metadata": {"labels": {"rabbitmq.openstack.org/pauseReconciliation": value}}},
        )

    topology = kube.create(sample("Topology"))["metadata"]["name"]
    kube.create(rabbitmq(topologyRef={"name": topology}))
    kube.wait("RabbitMq", "rabbitmq")
    manager.settle()
    status = pause("true")["status"]
    edit(kube, replicas=2)
    manager.settle()
    assert (kube.get(*SERVERS)["spec"]["replicas"], kube.get("RabbitMq", "rabbitmq")["status"]) == (1, status)
    pause(None)
    assert kube.wait("RabbitMq", "rabbitmq")["status"]["readyCount"] == 2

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


def test_openshift_says_whether_to_use_ipv6_and_fips(kube, start_manager, install_crd):
    install_crd(open_crd("config.openshift.io", "v1", "Network", "networks", "Cluster"))
    network = Kind("config.openshift.io/v1", "Network", namespaced=False)
    kube.create(network.new("cluster", status={"clusterNetwork": [{"cidr": "fd01::/48"}]}))
    system = kube.within("kube-system")
    system.create(Kind("v1", "ConfigMap").new("cluster-config-v1", data={"install-config": "fips: true\n"}))
    try:
        start_manager()
        kube.create(rabbitmq())
        assert condition(kube.wait("RabbitMq", "rabbitmq"))["message"] == "Setup complete"
    finally:
        system.delete("ConfigMap", "cluster-config-v1")
    servers = kube.get(*SERVERS)
    assert (
        env(servers)["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"] == "-proto_dist inet6_tcp -crypto fips_mode true"
    )
    assert settings(kube)["management.tcp.ip"] == "::"
    assert "erl_inetrc" in str(pod_spec(servers)["volumes"])


def test_crash_sweep(sweep):
    edit = {"spec": {"tls": {"secretName": "c"}, "podOverride": {"services": [{}]}}}
    sweep(rabbitmq(), given=[secret("c", CERTIFICATE)], edit=edit, timeout=60)
