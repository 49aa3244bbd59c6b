"""DNSData and DNSMasq on a cluster: their lives, what wakes them, and takeover."""

import pytest

from controllers.common.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from controllers.network.dnsmasq import DNSMasqController
from kubewright.testing import eventually, run_pass
from tests.in_memory import assert_accepted
from tests.kinds.network.dns import (
    BALANCED,
    FAILED,
    OWN_PODS,
    balancer,
    dnsdata,
    dnsmasq,
    hosts_file,
    mounts,
    topology,
    volumes,
)
from tests.kinds.network.objects import new, replace, state, wait_message
from tests.support import env, open_crd, owned_by, pod_spec, reference_objects

pytestmark = pytest.mark.controllers("dnsmasq", "dnsmasq-services", "dnsdata")


def text_of(kube, name):
    return kube.wait_exists("ConfigMap", name)["data"][name]


def servers(kube):
    return kube.get("Deployment", "dnsmasq-dns")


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


def test_options_become_the_configuration_and_deletion_frees_the_topology(kube, manager, namespace):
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

    kube.create(topology("t1"))
    replace(kube, "DNSMasq", "dns", "topologyRef", {"name": "t1"})
    kube.wait("Topology", "t1", lambda obj: obj["metadata"]["finalizers"] == ["openstack.org/dnsmasq-dns"])
    kube.delete("DNSMasq", "dns", wait=True)
    assert "finalizers" not in kube.get("Topology", "t1")["metadata"]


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
    eventually(lambda: volumes(servers(kube)) == ["config", "dns-svc", "some-dnsdata"])
    pod = pod_spec(servers(kube))
    (init,), (server,) = pod["initContainers"], pod["containers"]
    assert (servers(kube)["spec"]["replicas"], init["args"]) == (1, [*server["args"], "--test"])
    assert server["livenessProbe"]["tcpSocket"] == server["readinessProbe"]["tcpSocket"] == {"port": 5353}
    assert pod["securityContext"]["runAsUser"] > 0

    before = env(servers(kube))["CONFIG_HASH"]
    kube.apply(hosts_file("some-dnsdata", "192.0.2.2 host\n"))
    eventually(lambda: env(servers(kube))["CONFIG_HASH"] != before)
    kube.delete("ConfigMap", "some-dnsdata")
    eventually(lambda: volumes(servers(kube)) == ["config", "dns-svc"])
    paths = ["/etc/dnsmasq.d/config.cfg", "/etc/dnsmasq.d/hosts/dns-svc"]
    assert mounts(servers(kube)) == mounts(servers(kube), "initContainers") == paths

    kube.create(CONFIG_MAP.new("labelled-later"))
    kube.patch("ConfigMap", "labelled-later", {"metadata": {"labels": {"dnsmasqhosts": "dnsdata"}}})
    eventually(lambda: "labelled-later" in volumes(servers(kube)))


def test_openshift_is_left_to_choose_the_user(kube, install_crd, manager):
    kube.create(dnsmasq())
    kube.wait("DNSMasq", "dns")
    kind, plural = "SecurityContextConstraints", "securitycontextconstraints"
    install_crd(open_crd("security.openshift.io", "v1", kind, plural, "Cluster"))
    eventually(
        lambda: pod_spec(servers(kube))["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    )


def test_the_records_follow_the_load_balancers_and_lose_what_others_add(kube, start_manager, node, namespace):
    def wait_records(spec):
        kube.wait("DNSData", "dns-svc", lambda obj: obj["spec"] == spec)

    start_manager("dnsmasq-services")
    node.hold(namespace, "lb-*")
    kube.create(dnsmasq(replicas=0))
    empty = {"dnsDataLabelSelectorValue": "dnsdata"}
    wait_records(empty)
    kube.create(balancer("lb-a", "some-service.ns1.svc"))
    give_address(kube, "lb-a", {"ip": "172.20.0.80"})
    wait_records(empty | {"hosts": [{"ip": "172.20.0.80", "hostnames": ["some-service.ns1.svc"]}]})
    kube.delete("Service", "lb-a")
    wait_records(empty)
    replace(kube, "DNSData", "dns-svc", "hosts", [{"ip": "192.0.2.1", "hostnames": ["stray"]}])
    kube.patch("DNSMasq", "dns", {"spec": {"dnsDataLabelSelectorValue": "other"}})
    wait_records({"dnsDataLabelSelectorValue": "other"})


async def test_the_server_accepts_placed_servers_for_openshift_with_oddly_named_hosts_files(kube):
    given = [topology("t1"), *map(hosts_file, ["config", "l" * 70, "with.dot"])]
    wanted = dnsmasq(nodeSelector={"foo": "bar"}, replicas=0, topologyRef={"name": "t1"})
    result = await run_pass(DNSMasqController, wanted, given=given)
    assert_accepted(kube, [result.get("Deployment", "dnsmasq-dns")])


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


def test_life_cycle_sweep_of_dnsdata(life_cycle):
    life_cycle(dnsdata(), edit={"spec": {"hosts": None}})


def test_life_cycle_sweep_of_a_dnsmasq(life_cycle):
    life_cycle(dnsmasq(), edit={"spec": {"options": [{"key": "local", "values": ["/example.com/"]}]}})
