"""Switching each component off and on again, on a real cluster."""

import pytest

from tests.kinds.whisk.support import NAME, controllers, everything, states
from tests.support import pod_spec

pytestmark = controllers

# With each switch go those that need it. Beside it: the workloads that its absence may change.
SWITCHES = [
    (["redis"], []),
    (["registry"], ["invoker"]),
    (["cron", "quota", "static", "mongodb", "monitoring"], []),
    (["milvus", "etcd"], ["seaweedfs"]),
    (["postgres", "mongodb", "quota"], []),
    (["seaweedfs", "static", "milvus"], []),
    (["invoker", "kafka", "zookeeper"], ["controller", "nuvolaris-prometheus-server"]),
    (["couchdb", "openwhisk", "invoker", "cron"], ["nuvolaris-prometheus-server"]),
]


def shape(manager, whisk):
    """All that an installation consists of, less what the server assigns."""
    found = {}
    for obj in manager.children(whisk.kube.get("Whisk", NAME)):
        if obj["kind"] == "Service":
            obj["spec"] |= {"clusterIP": None, "clusterIPs": None}
        if obj["kind"] == "Job":
            obj["spec"] = obj["spec"]["template"]["spec"]
        if obj["metadata"]["name"] == "nuvolaris-static":  # it restarts when the store's address changes
            del obj["spec"]["template"]["metadata"]["annotations"]
        content = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        found[obj["kind"], obj["metadata"]["name"]] = content
    return found, whisk.published, whisk.states


def uids(objects):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in objects}


@pytest.mark.long
def test_switching_off_and_on_again_restores_all_and_restarts_nothing_else(whisk, kube, manager):
    def pods():
        running = kube.list("Pod", "!job-name")
        return uids(each for each in running if "deletionTimestamp" not in each["metadata"])

    general = {"affinity": True, "tolerations": True}
    whisk.create(everything(nuvolaris=general, monitoring={"alert-manager": {"enabled": True}}))
    invoker = pod_spec(kube.get("StatefulSet", "invoker"))
    assert list(invoker["affinity"]["nodeAffinity"]) == ["requiredDuringSchedulingIgnoredDuringExecution"]
    assert [each["value"] for each in invoker["tolerations"]] == ["core", "invoker"]
    fresh, claims = shape(manager, whisk), uids(kube.list("PersistentVolumeClaim"))

    for switches, related in SWITCHES:
        before, workloads = pods(), set(whisk.templates)
        assert states(**dict.fromkeys(switches, "off"))(whisk.edit(components=dict.fromkeys(switches, False)))
        may_restart = (*(workloads - set(whisk.templates)), *related)
        whisk.edit(components=dict.fromkeys(switches, True))
        assert shape(manager, whisk) == fresh, switches
        restarted = {name for name, _ in before.items() - pods().items()}
        assert not [name for name in restarted if not name.startswith(may_restart)], switches
    assert uids(kube.list("PersistentVolumeClaim")) == claims
