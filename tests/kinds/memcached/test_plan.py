"""Plans for a Memcached and its Topology, checked against what the manager then does."""

import pytest

from controllers.common.kinds import STATEFUL_SET
from tests.kinds.memcached.helpers import CERTIFICATE, memcached
from tests.kinds.plans import assert_takeover_planned, changes, diff, restarts, waits
from tests.kinds.topology.helpers import AFFINITY, ZONES, topology
from tests.support import owned_by, placed, secret

pytestmark = [pytest.mark.long, pytest.mark.controllers("memcached", "topology")]
CHILDREN = [
    "ServiceAccount/memcached-mc",
    "Role/memcached-mc-role",
    "RoleBinding/memcached-mc-rolebinding",
    "ConfigMap/mc-config-data",
    "Service/mc",
    "StatefulSet/mc",
]


def test_a_memcached_and_its_secret_from_creation_to_deletion(kube, manager):
    cert = kube.create(secret("cert", CERTIFICATE))
    cache = placed(kube, memcached(tls={"secretName": "cert"}))
    plan = manager.assert_planned(cache)
    assert changes(plan) == {f"create {name}" for name in ("Memcached/mc", *CHILDREN)}
    assert waits(plan) == {"Memcached/mc": "Deployment in progress"}

    plan = manager.assert_planned(cache, {"spec": {"replicas": 2}})
    assert changes(plan) == {"update Memcached/mc", "update StatefulSet/mc"}
    assert (diff(plan, "StatefulSet/mc"), restarts(plan)) == ({"spec.replicas": (1, 2)}, set())

    plan = manager.assert_planned(cert, secret("cert", {"tls.key": "renewed private key"}))
    assert changes(plan) == {"update Secret/cert", "update StatefulSet/mc"}
    assert restarts(plan) == {"StatefulSet/mc"}
    assert "private key" not in str(plan)

    plan = manager.assert_planned(cache, delete=True)
    assert changes(plan) >= {f"delete {name}" for name in ("Memcached/mc", *CHILDREN)}


def test_a_topology_reaches_the_pods_of_its_consumers(kube, manager):
    spread = kube.create(topology("spread", topologySpreadConstraints=[ZONES]))
    cache = kube.create(memcached())
    kube.wait("Memcached", "mc")
    plan = manager.assert_planned(cache, {"spec": {"topologyRef": {"name": "spread"}}})
    assert changes(plan) == {"update Memcached/mc", "update Topology/spread", "update StatefulSet/mc"}

    plan = manager.assert_planned(spread, {"spec": {"affinity": AFFINITY}})
    assert changes(plan) == {"update Topology/spread", "update StatefulSet/mc"}
    assert restarts(plan) == {"StatefulSet/mc"}
    assert all(path.startswith("spec.template.spec.affinity") for path in diff(plan, "StatefulSet/mc"))


def test_the_takeover_of_a_memcached(kube, manager):
    manager.kill()
    owner = kube.create(memcached())
    labels = {"app": "mc", "service": "mc", "cr": "mc", "owner": "infra-operator"}
    pod = {"containers": [{"name": "memcached", "image": "old"}]}
    spec = {"serviceName": "mc", "selector": {"matchLabels": labels}}
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
    kube.create(owned_by(STATEFUL_SET.new("mc", spec=spec), owner), fieldManager="manager")

    plan = assert_takeover_planned(manager, kube, lambda: kube.wait("Memcached", "mc"))
    assert "adopt StatefulSet/mc" in changes(plan)
    assert restarts(plan) == {"StatefulSet/mc"}
    assert diff(plan, "StatefulSet/mc")["spec.template.spec.containers[0].image"][0] == "old"
