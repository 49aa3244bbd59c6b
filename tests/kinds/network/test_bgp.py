"""BGPConfiguration on a cluster: its life, what wakes it, what the server refuses, and takeover."""

import json

import pytest

from controllers.common.kinds import ATTACHMENT, NAMESPACE
from controllers.network.announcements import FRR
from kubewright.testing import condition, eventually, is_ready
from kubewright.testing.backup import restore
from tests.kinds.network.bgp import (
    GROUP,
    IPAM,
    NETWORKS,
    STATUS,
    attached,
    attachment,
    base,
    bgp,
    internal,
    on,
    pod,
    prefixes_by_pod,
)
from tests.kinds.network.objects import new, state, wait_message
from tests.kinds.plans import changes
from tests.support import SHARED, open_crd, placed, reference_objects

pytestmark = pytest.mark.controllers("bgpconfiguration")


def third_party_crds():
    """The real ones where they are at hand, or else two that accept anything."""
    if files := sorted(SHARED.glob("reference/third-party/*.yaml")):
        return [crd for file in files for crd in reference_objects(f"third-party/{file.name}")]
    return [open_crd(kind.group, kind.version, kind.name, kind.plural) for kind in (FRR, ATTACHMENT)]


class Site:
    """A namespace with an attachment definition, and another with the base of worker-0."""

    def __init__(self, kube, frr):
        self.kube, self.frr = kube, frr
        frr.create(base())
        kube.create(attachment())

    def run(self, name="foo", **keywords):
        self.kube.create(pod(name, **keywords))
        self.kube.patch("Pod", name, {"status": {"phase": "Running"}}, status=True)

    def name(self, pod="foo"):
        return f"{self.kube.namespace}-{pod}"

    def announced(self):
        return prefixes_by_pod(self.frr.list(FRR, f"{GROUP}/namespace={self.kube.namespace}"))

    def wait(self, **prefixes):
        eventually(lambda: self.announced() == prefixes)


@pytest.mark.long
def test_it_reports_the_missing_crds_and_starts_when_they_come(kube, cluster, start_manager, install_crd):
    manager, frr = start_manager("*"), cluster.new_namespace()
    for name in ("bgp", "short-lived"):
        kube.create(bgp(frr.namespace) | {"metadata": {"name": name}})
        waiting = wait_message(kube, "BGPConfiguration", name, f"{FRR.resource} and {ATTACHMENT.resource}")
    assert state(waiting, "ServiceConfigReady") == ("False", "Requested", "Info")
    kube.delete("BGPConfiguration", "short-lived", wait=True)
    kube.create(new("DNSData", "unaffected"))
    kube.wait("DNSData", "unaffected")
    assert manager.probe("/readyz")[0] == manager.probe("/healthz")[0] == 200

    install_crd(*third_party_crds())
    site = Site(kube, frr)
    site.run(annotations=internal(kube.namespace))
    site.wait(foo=["172.17.0.40/32"])
    kube.wait("BGPConfiguration", "bgp")


@pytest.fixture(scope="class")
def crds(cluster):
    cluster.install_crds(installed := third_party_crds())
    yield
    for crd in installed:
        cluster.kube.delete("CustomResourceDefinition", crd["metadata"]["name"], wait=True)


@pytest.fixture
def site(crds, kube, cluster):
    site = Site(kube, cluster.new_namespace())
    kube.create(bgp(site.frr.namespace))
    return site


@pytest.mark.usefixtures("crds")
class TestWithTheCRDs:
    def test_a_pods_address_is_announced_through_its_nodes_base_until_deletion(
        self, site, kube, manager, namespace
    ):
        site.frr.apply(base(vrf="red"))
        site.run(annotations=internal(namespace))
        made, ready = site.frr.wait_exists(FRR, site.name()), kube.wait("BGPConfiguration", "bgp")
        (router,) = made["spec"]["bgp"]["routers"]
        (neighbour,) = router.pop("neighbors")
        assert router == {"asn": 64999, "vrf": "red", "prefixes": ["172.17.0.40/32"]}
        assert (neighbour["address"], neighbour["password"]) == ("10.10.10.10", "shared-secret")
        assert neighbour["toAdvertise"] == {"allowed": {"mode": "filtered", "prefixes": ["172.17.0.40/32"]}}
        assert made["spec"]["nodeSelector"] == on("worker-0")
        assert made["metadata"]["labels"][f"{GROUP}/uid"] == ready["metadata"]["uid"]
        assert "ownerReferences" not in made["metadata"]
        manager.assert_stable(ready)
        site.frr.apply(base(asn=65000))
        site.frr.wait(FRR, site.name(), lambda obj: obj["spec"]["bgp"]["routers"][0]["asn"] == 65000)

        site.run("late")
        kube.patch("Pod", "late", {"metadata": {"annotations": internal(namespace)}})
        site.wait(foo=["172.17.0.40/32"], late=["172.17.0.40/32"])
        site.frr.create(base("worker-1"))
        site.frr.create(base("worker-2", {"matchLabels": {"rack": "one"}}))
        kube.delete("BGPConfiguration", "bgp", wait=True)
        assert [each["metadata"]["name"] for each in site.frr.list(FRR)] == [
            f"base-worker-{n}" for n in range(3)
        ]

    @pytest.mark.long
    def test_plans_show_the_announcements_in_the_other_namespace(self, site, kube, manager, namespace):
        site.frr.create(base("worker-1", {"matchLabels": {"rack": "one"}}))
        site.run(annotations=internal(namespace))
        site.wait(foo=["172.17.0.40/32"])
        config, announcement = kube.wait("BGPConfiguration", "bgp"), f"FRRConfiguration/{site.name()}"
        selectors = [{"nodeName": "worker-0", "nodeSelector": {"matchLabels": {"rack": "one"}}}]
        plan = manager.assert_planned(config, {"spec": {"frrNodeConfigurationSelector": selectors}})
        assert changes(plan) == {"update BGPConfiguration/bgp", f"update {announcement}"}

        plan = manager.assert_planned(config, delete=True)
        assert changes(plan) == {"delete BGPConfiguration/bgp", f"delete {announcement}"}
        assert "shared-secret" not in str(plan)
        plan = manager.assert_planned(placed(kube, bgp(site.frr.namespace)))
        assert changes(plan) == {"create BGPConfiguration/bgp", f"create {announcement}"}
        assert "shared-secret" not in str(plan)

    def test_only_secondary_networks_with_ipam_are_announced(self, site, kube, manager):
        kube.create(attachment("bridge", {"ipam": {}}))
        kube.create(attachment("silent", {"type": "bridge"}))
        site.frr.create(attachment("chained", {"plugins": [{"type": "tuning"}, IPAM]}))
        items = [
            ("bridge",),
            ("internalapi", "172.17.0.40"),
            (f"{site.frr.namespace}/chained", "fd00::4"),
            ("silent",),
        ]
        site.run(annotations=attached(*items))
        cilium = [{"name": "cilium", "default": True, "ips": ["10.0.0.1"]}, {"name": "bridge"}]
        site.run("bare", annotations={NETWORKS: "bridge", STATUS: json.dumps(cilium)})
        site.wait(foo=["172.17.0.40/32", "fd00::4/128"], bare=[])
        manager.assert_quiet()

    def test_faulty_pods_are_named_and_hold_up_no_other(self, site, kube, manager, namespace):
        faulty = {
            "baseless": {"node": "worker-9", "annotations": internal(namespace)},
            "short": {"annotations": attached()},
            "garbled": {"annotations": {NETWORKS: "internalapi", STATUS: "{"}},
            "no-address": {"annotations": attached(("internalapi",))},
            "undefined": {"annotations": attached(("storage", "172.18.0.40"))},
            "l" * 64: {"annotations": internal(namespace)},
        }
        for name, keywords in faulty.items():
            site.run(name, **keywords)
        site.run(annotations=internal(namespace))
        site.wait(foo=["172.17.0.40/32"])
        failed = kube.wait(
            "BGPConfiguration",
            "bgp",
            lambda obj: all(f"pod {name}:" in condition(obj)["message"] for name in faulty),
        )
        assert state(failed, "ServiceConfigReady") == ("False", "Error", "Warning")
        kube.delete("Pod", "foo")
        kube.create(attachment("storage"))
        site.wait(undefined=["172.18.0.40/32"])

    def test_upstream_objects_are_taken_over_and_those_of_others_left_alone(
        self, site, kube, start_manager, namespace
    ):
        def leave(pod, owner):
            labels = {f"{GROUP}/name": "bgp", f"{GROUP}/namespace": owner, f"{GROUP}/pod-name": pod}
            return site.frr.create(
                FRR.new(f"{owner}-{pod}", labels=labels, spec=base()["spec"]), fieldManager="manager"
            )

        site.run(annotations=internal(namespace))
        ours, _, theirs = leave("foo", namespace), leave("gone", namespace), leave("foo", "elsewhere")
        manager = start_manager()
        site.wait(foo=["172.17.0.40/32"])
        kube.wait("BGPConfiguration", "bgp")
        assert site.frr.get(FRR, site.name())["metadata"]["uid"] == ours["metadata"]["uid"]
        assert site.frr.get(FRR, "elsewhere-foo") == theirs
        manager.assert_quiet()

    def test_a_copy_of_an_announcement_is_not_withdrawn(self, site, kube, cluster, manager, namespace):
        site.run(annotations=internal(namespace))
        site.wait(foo=["172.17.0.40/32"])
        name, there = f"{namespace}-foo", cluster.new_namespace()
        namespaces = {site.frr.namespace: there.namespace}
        restore(there, [site.frr.get(FRR, name)], namespaces=namespaces, managed_fields=True)
        manager.settle()
        kube.delete("BGPConfiguration", "bgp", wait=True)
        assert not site.frr.find(FRR, name)
        assert there.find(FRR, name)

    def test_crash_sweep(self, cluster, sweep):
        first, second = cluster.new_namespace(), cluster.new_namespace()
        for target in (first, second):
            target.create(base("simulated"))
        sweep(
            bgp(first.namespace),
            given=[pod(node="simulated", labels={"predictableip": "172.67.0.102"})],
            edit={"spec": {"frrConfigurationNamespace": second.namespace}},
            outside=lambda name: [
                len(each.list(FRR, f"{GROUP}/namespace={name}")) for each in (first, second)
            ],
        )

    def test_life_cycle_sweep(self, cluster, life_cycle):
        frr = cluster.new_namespace()
        frr.create(base("simulated"))

        def announced(namespace):
            return prefixes_by_pod(frr.list(FRR, f"{GROUP}/namespace={namespace}"))

        life_cycle(
            bgp(frr.namespace),
            given=[pod(node="simulated", labels={"predictableip": "172.67.0.102"})],
            settled=lambda obj: is_ready(obj) and announced(obj["metadata"]["namespace"]),
            outside=announced,
        )

    def test_openshifts_namespace_wins_once_it_exists(self, site, kube, cluster, manager, namespace):
        site.run(annotations=internal(namespace))
        site.wait(foo=["172.17.0.40/32"])
        metallb = cluster.new_namespace("metallb-system")
        metallb.create(FRR.new("left-over", labels={f"{GROUP}/name": "bgp", f"{GROUP}/namespace": namespace}))
        openshift = cluster.new_namespace("openshift-frr-k8s")
        try:
            openshift.create(base())
            openshift.wait_exists(FRR, site.name())
            site.wait()
            metallb.wait_gone(FRR, "left-over")
        finally:
            kube.delete(NAMESPACE, "openshift-frr-k8s")
            ended = kube.get(NAMESPACE, "openshift-frr-k8s") | {"spec": {"finalizers": []}}
            del ended["metadata"]["resourceVersion"]
            kube.request("PUT", "/api/v1/namespaces/openshift-frr-k8s/finalize", ended)
            kube.wait_gone(NAMESPACE, "openshift-frr-k8s")
