import pytest

from kubewright import Kind
from kubewright.cli.why.branches import branches
from kubewright.cli.why.health import health_of
from kubewright.cli.why.words import printable

GROUPS = {"Job": "batch/v1", "Thing": "example.com/v1"} | dict.fromkeys(
    ("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"
)
ROLLED = {"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2}
TWO = {"replicas": 2}


def when(type, status, **more):
    return {"conditions": [{"type": type, "status": status, **more}]}


def container(**state):
    return {"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "state", "words"),
    [
        ("Deployment", TWO, ROLLED, "ok", "2/2 ready"),
        ("Deployment", TWO, ROLLED | {"observedGeneration": 1}, "waiting", "latest change"),
        ("Deployment", TWO, ROLLED | {"replicas": 3, "updatedReplicas": 1}, "waiting", "1 up to date"),
        (
            "Deployment",
            TWO,
            ROLLED | {"readyReplicas": 0} | when("Progressing", "False", reason="Late"),
            "failed",
            "Late",
        ),
        ("Deployment", {"replicas": 0}, {"observedGeneration": 2}, "ok", "0/0"),
        (
            "StatefulSet",
            TWO | {"updateStrategy": {"rollingUpdate": {"partition": 1}}},
            ROLLED | {"updatedReplicas": 1},
            "ok",
            "2/2",
        ),
        (
            "DaemonSet",
            {},
            {"observedGeneration": 2, "desiredNumberScheduled": 3, "numberReady": 1},
            "waiting",
            "1/3",
        ),
        (
            "StatefulSet",
            TWO | {"updateStrategy": {"type": "OnDelete"}},
            ROLLED | {"updatedReplicas": 0},
            "waiting",
            "somebody deletes",
        ),
        ("Job", {}, when("Complete", "True"), "ok", "complete"),
        ("Job", {}, when("Failed", "True", reason="BackoffLimitExceeded"), "failed", "BackoffLimitExceeded"),
        ("Job", {}, {"active": 1, "failed": 2}, "waiting", "1 active, 2 failed"),
        ("PersistentVolumeClaim", {}, {"phase": "Pending"}, "waiting", "Pending"),
        ("PersistentVolumeClaim", {}, {"phase": "Lost"}, "failed", "Lost"),
        ("Pod", {}, container(waiting={"reason": "ImagePullBackOff"}), "failed", "ImagePullBackOff"),
        ("Pod", {}, container(waiting={"reason": "ContainerCreating"}), "waiting", "not ready"),
        ("Pod", {}, container(terminated={"exitCode": 137, "reason": "OOMKilled"}), "failed", "OOMKilled"),
        ("Pod", {}, when("PodScheduled", "False", message="0/1 nodes"), "waiting", "0/1 nodes"),
        ("Service", {"type": "LoadBalancer"}, {}, "waiting", "no address"),
        ("Thing", {}, when("Ready", "True", observedGeneration=1), "waiting", "latest change"),
        ("Thing", {}, when("Ready", "False", reason="Error", message="boom"), "failed", "boom"),
        ("Thing", {}, when("Ready", "True", observedGeneration=2), "ok", "Ready"),
        ("Thing", {}, {"conditions": ["odd", {"no": "type"}], "phase": 3}, "unknown", "no Ready condition"),
        ("Thing", {}, "a string", "unknown", "no Ready condition"),
    ],
)
def test_health(kind, spec, status, state, words):
    obj = Kind(GROUPS.get(kind, "v1"), kind).new("a", spec=spec, status=status)
    obj["metadata"]["generation"] = 2
    health = health_of(obj)
    assert health.state == state and words in health.summary


def test_a_crowded_tree_shows_those_in_trouble():
    def node(kind, name, state="ok", summary="exists"):
        health = {"state": state, "summary": summary}
        return {"kind": kind, "namespace": "", "name": name, "health": health, "children": []}

    nodes = [node("ConfigMap", f"c{n}") for n in range(100)]
    nodes += [node("Job", f"j{n}", summary="complete") for n in range(100)] + [
        node("Job", "z", "failed", "boom")
    ]
    lines = [line.plain for line in branches(nodes, lambda each: each["name"])]
    assert len(lines) == 15 and lines[-2].endswith("boom") and lines[-1] == "└─ and 187 more, none in trouble"


def test_a_message_cannot_steer_the_terminal():
    assert printable("a\x1b[2Jb\nc\x9b") == "a [2Jb c"
    assert printable("a\u202eb\u2066c") == "a b c"
