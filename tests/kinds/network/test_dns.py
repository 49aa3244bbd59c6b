import pytest

from controllers.common.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from kubewright import Kind
from kubewright.testing import condition, eventually
from tests.kinds.network.objects import new, replace, state, wait_message
from tests.support import env, fields, open_crd, owned_by, pod_spec, reference_objects, refusal

pytestmark = pytest.mark.controllers("dnsmasq", "dnsmasq-services", "dnsdata")
BALANCED = {"service": {"spec": {"type": "LoadBalancer"}}}
OWN_PODS = {"service": "dnsmasq", "dnsmasq.openstack.org/name": "dns"}
FAILED = ("False", "Error", "Warning")


def dnsmasq(**spec):
    return new("DNSMasq", "dns", **spec)


def dnsdata(name="d", hostname="host1", **spec):
    return new("DNSData", name, hosts=[{"ip": "192.0.2.1", "hostnames": [hostname]}], **spec)


def hosts_file(name, text="192.0.2.1 host\n"):
    return CONFIG_MAP.new(name, labels={"dnsmasqhosts": "dnsdata"}, data={name: text})


def text_of(kube, name):
    return kube.wait_exists("ConfigMap", name)["data"][name]


def servers(kube):
    return kube.get("Deployment", "dnsmasq-dns")


def volumes(kube):
    return [each["name"] for each in pod_spec(servers(kube))["volumes"]]


def mounts(kube, containers="containers"):
    return [each["mountPath"] for each in pod_spec(servers(kube))[containers][0]["volumeMounts"]]


def give_address(kube, name, *ingress):
    kube.wait_exists("Service", name)
    kube.patch("Service", name, {"status": {"loadBalancer": {"ingress": list(ingress)}}}, status=True)


def test_dnsdata_becomes_a_hosts_file(kube, manager):
    hosts = [
        {"ip": "host-ip-1", "hostnames": ["host1"]},
        {"ip": "host-ip-2", "hostnames": ["host3", "host2"]},
    ]
    made = kube.create(new("DNSData", "d", hosts=hosts, dnsDataLabelSelectorValue="someselector"))
    before = kube.wait("DNSData", "d")
    assert text_of(kube, "d") == "host-ip-1 host1\nhost-ip-2 host2 host3\n"
    labels = kube.get("ConfigMap", "d")["metadata"]["labels"]
    assert (labels["dnsmasqhosts"], labels["dnsmasq.openstack.org/name"]) == ("someselector", "d")
    assert before["metadata"]["finalizers"] == ["openstack.org/dnsdata"]
    manager.assert_stable(made)

    kube.patch("DNSData", "d", {"spec": {"hosts": None, "dnsDataLabelSelectorValue": "Other"}})
    assert kube.wait("DNSData", "d")["status"]["hash"] not in ("", before["status"]["hash"])
    assert kube.get("ConfigMap", "d")["metadata"]["labels"]["dnsmasqhosts"] == "other"
    kube.patch("ConfigMap", "d", {"data": {"d": "tampered"}})
    eventually(lambda: text_of(kube, "d") == "")


def test_text_is_written_literally_and_a_line_break_keeps_the_old_file(kube, manager, namespace):
    kube.create(dnsdata(hostname="{{ .Name }}"))
    kube.create(dnsmasq())
    kube.wait("DNSData", "d")
    kube.wait("DNSMasq", "dns")
    replace(kube, "DNSData", "d", "hosts/0/ip", "192.0.2.1\n192.0.2.2")
    broken = wait_message(kube, "DNSData", "d", "spec.hosts[0] contains a line break")
    assert state(broken, "ServiceConfigReady") == FAILED
    for value, fault in (("a\nno-poll", "contains a line break"), ("a" * 1020, "is longer than")):
        replace(kube, "DNSMasq", "dns", "options", [{"key": "server", "values": [value]}])
        assert state(wait_message(kube, "DNSMasq", "dns", fault), "ServiceConfigReady") == FAILED
    assert (text_of(kube, "d"), text_of(kube, "dns")) == (
        "192.0.2.1 {{ .Name }}\n",
        f"local=/{namespace}.svc/\n",
    )

    kube.create(dnsdata("dns"))
    wait_message(kube, "DNSData", "dns", "is controlled by DNSMasq dns")


def test_options_become_the_configuration(kube, manager, namespace):
    made = kube.create(
        dnsmasq(options=[{"key": "server", "values": ["192.0.2.1"]}, {"key": "no-negcache", "values": []}])
    )
    kube.wait_exists("ConfigMap", "dns-svc")
    manager.settle()
    ready = kube.wait("DNSMasq", "dns")
    assert text_of(kube, "dns") == f"server=192.0.2.1\nno-negcache\nlocal=/{namespace}.svc/\n"
    assert kube.get("ConfigMap", "dns")["metadata"]["labels"]["dnsmasq.openstack.org/name"] == "dns"
    for kind, suffix in (("ServiceAccount", ""), ("Role", "-role"), ("RoleBinding", "-rolebinding")):
        assert kube.find(kind, f"dnsmasq-dns{suffix}") and state(ready, f"{kind}Ready")[0] == "True"
    assert ready["status"]["hash"]["input"] == env(servers(kube))["CONFIG_HASH"]
    service = kube.get("Service", "dnsmasq-dns")["spec"]
    assert (service["selector"], service["clusterIPs"]) == (OWN_PODS, ready["status"]["dnsClusterAddresses"])
    assert "dnsAddresses" not in ready["status"]
    manager.assert_stable(made)


def test_admission_fills_in_the_image_and_one_local_option(kube, monkeypatch, namespace):
    monkeypatch.setenv("RELATED_IMAGE_INFRA_DNSMASQ_IMAGE_URL_DEFAULT", "example.com/dnsmasq:1")
    wanted = dnsmasq()
    wanted["metadata"]["annotations"] = {"openstack.org/reconcile-trigger": "now"}
    made = kube.create(wanted)
    assert made["spec"] == {
        "containerImage": "example.com/dnsmasq:1",
        "dnsDataLabelSelectorValue": "dnsdata",
        "options": [{"key": "local", "values": [f"/{namespace}.svc/"]}],
        "replicas": 1,
    }
    assert not made["metadata"].get("annotations")
    foreign = {"name": "t1", "namespace": "other"}
    assert fields(refusal(replace, kube, "DNSMasq", "dns", "topologyRef", foreign)) == [
        "spec.topologyRef.namespace"
    ]


def test_a_local_option_replaces_the_default_one(kube, manager):
    kube.create(dnsmasq(options=[{"key": "local", "values": ["/custom.svc/"]}]))
    assert text_of(kube, "dns") == "local=/custom.svc/\n"


def test_the_defaults_hold_without_webhooks(kube, cluster, manager):
    kube = cluster.new_namespace(webhooks=False)
    made = kube.create(dnsmasq())
    assert kube.wait("DNSMasq", "dns")["spec"] == made["spec"]
    assert text_of(kube, "dns") == f"local=/{kube.namespace}.svc/\n"
    assert "openstack-neutron-server" in pod_spec(servers(kube))["containers"][0]["image"]


def test_the_servers_wait_for_the_load_balancer_and_follow_the_hosts_files(kube, manager, node, namespace):
    node.hold(namespace, "dnsmasq-dns")
    kube.create(hosts_file("some-dnsdata"))
    metadata = {"annotations": {"pool": "internal"}, "labels": {"service": "mine"}}
    kube.create(dnsmasq(override={"service": BALANCED["service"] | {"metadata": metadata}}))
    assert state(wait_message(kube, "DNSMasq", "dns", "no address yet"), "CreateServiceReady") == FAILED
    assert not kube.find("Deployment", "dnsmasq-dns")
    service = kube.get("Service", "dnsmasq-dns")
    assert service["metadata"]["annotations"]["pool"] == "internal"
    assert (service["metadata"]["labels"]["service"], service["spec"]["selector"]) == ("mine", OWN_PODS)

    give_address(kube, "dnsmasq-dns", {"ip": "192.0.2.53"})
    ready = kube.wait("DNSMasq", "dns")
    assert (state(ready, "CreateServiceReady")[0], ready["status"]["dnsAddresses"]) == (
        "True",
        ["192.0.2.53"],
    )
    eventually(lambda: volumes(kube) == ["config", "dns-svc", "some-dnsdata"])
    pod = pod_spec(servers(kube))
    (init,), (server,) = pod["initContainers"], pod["containers"]
    assert (servers(kube)["spec"]["replicas"], init["args"]) == (1, [*server["args"], "--test"])
    assert server["livenessProbe"]["tcpSocket"] == server["readinessProbe"]["tcpSocket"] == {"port": 5353}
    assert pod["securityContext"]["runAsUser"] > 0

    before = env(servers(kube))["CONFIG_HASH"]
    kube.apply(hosts_file("some-dnsdata", "192.0.2.2 host\n"))
    eventually(lambda: env(servers(kube))["CONFIG_HASH"] != before)
    kube.delete("ConfigMap", "some-dnsdata")
    eventually(lambda: volumes(kube) == ["config", "dns-svc"])
    paths = ["/etc/dnsmasq.d/config.cfg", "/etc/dnsmasq.d/hosts/dns-svc"]
    assert mounts(kube) == mounts(kube, "initContainers") == paths


def test_any_configmap_can_become_a_hosts_file(kube, manager):
    names = ["config", "l" * 70, "with.dot"]
    kube.create(dnsmasq())
    for name in names:
        kube.create(CONFIG_MAP.new(name, data={name: ""}))
    kube.create(hosts_file("keyless") | {"data": {"other": ""}})
    eventually(lambda: "keyless" in volumes(kube))
    for name in names:
        kube.patch("ConfigMap", name, {"metadata": {"labels": {"dnsmasqhosts": "dnsdata"}}})
    eventually(
        lambda: mounts(kube)[1:] == [f"/etc/dnsmasq.d/hosts/{name}" for name in sorted([*names, "dns-svc"])]
    )


def test_it_is_ready_only_once_the_rollout_is_complete(kube, manager, node, namespace):
    node.hold(namespace)
    kube.create(dnsmasq())
    under_way = wait_message(kube, "DNSMasq", "dns", "Deployment in progress")
    assert state(under_way, "DeploymentReady") == state(under_way) == ("False", "Requested", "Info")
    kube.patch("Deployment", "dnsmasq-dns", {"spec": {"progressDeadlineSeconds": 1}})
    eventually(lambda: condition(servers(kube), "Progressing")["reason"] == "ProgressDeadlineExceeded")
    manager.settle()
    assert state(kube.get("DNSMasq", "dns"), "DeploymentReady") == ("False", "Requested", "Info")
    node.release(namespace)
    assert kube.wait("DNSMasq", "dns")["status"]["readyCount"] == 1


def test_the_node_selector_follows_the_spec(kube, manager):
    kube.create(dnsmasq(nodeSelector={"foo": "bar"}, replicas=0))
    for selector in ({"foo": "bar"}, {"foo2": "bar2"}, {}, {"foo": "bar"}, None):
        replace(kube, "DNSMasq", "dns", "nodeSelector", selector)
        kube.wait("DNSMasq", "dns")
        assert pod_spec(servers(kube)).get("nodeSelector") == (selector or None)


def test_openshift_is_left_to_choose_the_user(kube, install_crd, manager):
    kube.create(dnsmasq())
    kube.wait("DNSMasq", "dns")
    kind, plural = "SecurityContextConstraints", "securitycontextconstraints"
    install_crd(open_crd("security.openshift.io", "v1", kind, plural, "Cluster"))
    eventually(
        lambda: pod_spec(servers(kube))["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    )


def test_annotated_load_balancers_become_records(kube, manager, node, namespace):
    def balancer(name, hostname, *ingress):
        annotations = {"dnsmasq.network.openstack.org/hostname": hostname} if hostname else None
        kube.create(
            SERVICE.new(name, annotations=annotations, spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
        )
        give_address(kube, name, *ingress)

    def wait_hosts(*wanted):
        hosts = [{"ip": ip, "hostnames": names} for ip, *names in wanted]
        spec = {"dnsDataLabelSelectorValue": "dnsdata"} | ({"hosts": hosts} if hosts else {})
        kube.wait("DNSData", "dns-svc", lambda obj: obj["spec"] == spec)

    node.hold(namespace, "lb-*")
    balancer("lb-plain", None, {"ip": "172.20.0.70"})
    kube.create(dnsmasq(replicas=0))
    wait_hosts()
    balancer("lb-a", "some-service.ns1.svc", {"ip": "172.20.0.80"})
    wait_hosts(("172.20.0.80", "some-service.ns1.svc"))
    balancer("lb-broken", "two\nlines", {"ip": "172.20.0.81"})
    balancer(
        "lb-b", "other.svc", {"hostname": "lb.example.com"}, {"ip": "172.20.0.80"}, {"ip": "172.20.0.100"}
    )
    wait_hosts(("172.20.0.100", "other.svc"), ("172.20.0.80", "other.svc", "some-service.ns1.svc"))
    for name in ("lb-a", "lb-b"):
        kube.delete("Service", name)
    wait_hosts()
    replace(kube, "DNSData", "dns-svc", "hosts", [{"ip": "192.0.2.1", "hostnames": ["stray"]}])
    kube.patch("DNSMasq", "dns", {"spec": {"dnsDataLabelSelectorValue": "other"}})
    kube.wait("DNSData", "dns-svc", lambda obj: obj["spec"] == {"dnsDataLabelSelectorValue": "other"})


def test_the_topology_is_held_and_applied_while_it_is_named(kube, manager, namespace):
    def holders():
        return [each["metadata"].get("finalizers", []) for each in kube.list("Topology")]

    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    spec = {"topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"a": "b"}}}]}
    for name in ("t1", "t2"):
        kube.create(Kind("topology.openstack.org/v1beta1", "Topology").new(name, spec=spec))
    kube.create(dnsmasq(replicas=0))
    held = ["openstack.org/dnsmasq-dns"]
    for name, finalizers in (("t1", [held, []]), ("t2", [[], held])):
        replace(kube, "DNSMasq", "dns", "topologyRef", {"name": name})
        assert kube.wait("DNSMasq", "dns")["status"]["lastAppliedTopology"] == {
            "name": name,
            "namespace": namespace,
        }
        pod = pod_spec(servers(kube))
        assert (holders(), "affinity" in pod) == (finalizers, False)
        assert pod["topologySpreadConstraints"] == spec["topologySpreadConstraints"]
    kube.patch("DNSMasq", "dns", {"spec": {"topologyRef": None}})
    assert "lastAppliedTopology" not in kube.wait("DNSMasq", "dns")["status"]
    assert (holders(), "affinity" in pod_spec(servers(kube))) == ([[], []], True)

    replace(kube, "DNSMasq", "dns", "topologyRef", {"name": "t1"})
    kube.wait("DNSMasq", "dns")
    kube.delete("DNSMasq", "dns", wait=True)
    assert holders() == [[], []]


def test_upstream_children_are_taken_over_without_a_gap_in_service(kube, start_manager, node, namespace):
    owner, shared = kube.create(dnsmasq()), {"service": "dnsmasq"}
    container = {"name": "dnsmasq-dns", "image": "old", "command": ["/bin/bash"], "args": ["-c", "dnsmasq"]}
    template = {"metadata": {"labels": shared}, "spec": {"containers": [container]}}
    ports = [{"name": "dnsmasq", "protocol": "UDP", "port": 53, "targetPort": 5353}]
    children = [
        DEPLOYMENT.new("dnsmasq-dns", spec={"selector": {"matchLabels": shared}, "template": template}),
        SERVICE.new("dnsmasq-dns", spec={"selector": shared, "ports": ports}),
        CONFIG_MAP.new("dns", data={"dns": "old"}),
        dnsdata("dns-svc"),
    ]
    before = [kube.create(owned_by(child, owner), fieldManager="manager") for child in children]
    before.append(kube.create(owned_by(hosts_file("dns-svc"), before[-1]), fieldManager="manager"))
    eventually(lambda: servers(kube)["status"]["readyReplicas"])
    node.hold(namespace)
    manager = start_manager()
    wait_message(kube, "DNSMasq", "dns", "Deployment in progress")
    manager.settle()
    assert kube.get("Service", "dnsmasq-dns")["spec"]["selector"] == shared

    node.release(namespace)
    service = kube.wait("Service", "dnsmasq-dns", lambda obj: obj["spec"]["selector"] == OWN_PODS)
    kube.wait("DNSMasq", "dns")
    assert service["spec"]["clusterIP"] == before[1]["spec"]["clusterIP"]
    assert (text_of(kube, "dns-svc"), servers(kube)["spec"]["selector"]) == ("", {"matchLabels": shared})
    for each in before:
        assert kube.get(each["kind"], each["metadata"]["name"])["metadata"]["uid"] == each["metadata"]["uid"]
    manager.assert_quiet()


def test_upstream_samples(kube, manager):
    for name in ("dnsdata", "dnsmasq"):
        kube.create(*reference_objects(f"samples/infra/network_v1beta1_{name}.yaml"))
    kube.wait("DNSData", "allhosts")
    kube.wait("DNSMasq", "dnsmasq")
    assert text_of(kube, "dnsmasq") == "server=192.168.122.1\nlocal=/example.com/\n"


def test_crash_sweep_of_dnsdata(sweep):
    sweep(dnsdata(), edit={"spec": {"hosts": None}})


def test_crash_sweep_of_a_dnsmasq(sweep):
    sweep(dnsmasq(), edit={"spec": {"options": [{"key": "local", "values": ["/example.com/"]}]}})
