import pytest

from kubewright.plan.restarts import stops_pods


def workload(kind="StatefulSet", image="a", outdated=0, partition=0, **spec):
    strategy = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
    spec = {"replicas": 2, "template": {"image": image}} | strategy | spec
    status = {"replicas": 2, "updatedReplicas": 2 - outdated}
    return {"apiVersion": "apps/v1", "kind": kind, "spec": spec, "status": status}


ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


@pytest.mark.parametrize(
    ("before", "after", "stops"),
    [
        (workload(), workload(image="b"), True),
        (workload(), workload(replicas=3), False),
        (workload(), workload(replicas=0), True),
        (workload(replicas=0), workload(image="b"), False),
        (workload(), workload(image="b", partition=1), True),
        (workload(), workload(image="b", partition=2), False),
        (workload(), workload(image="b", partition=2, replicas=3), False),
        (workload(partition=2, outdated=2), workload(partition=1), True),
        (workload(partition=2), workload(), False),
        (workload(partition=1, outdated=1), workload(partition=1, replicas=3), False),
        (workload(**ON_DELETE), workload(image="b", **ON_DELETE), False),
        (workload(outdated=2, **ON_DELETE), workload(), True),
        (workload("Deployment"), workload("Deployment", image="b", paused=True), False),
        (workload("Deployment", outdated=2, paused=True), workload("Deployment"), True),
    ],
)
def test_which_updates_stop_pods(before, after, stops):
    assert stops_pods(before, after) is stops
