"""What a plan works out by itself, beside what the API server and kubectl really do."""

import json
import random

import pytest

from kubewright import to_json
from kubewright.controller.diff import field_changes
from kubewright.plan.applying import apply_file
from kubewright.plan.merging import apply_as
from tests.framework.widgets import CONFIG_MAP, DEPLOYMENT, WIDGET, deployment, widget


def some(chance, **candidates):
    return {key: value for key, value in candidates.items() if chance.random() < 0.6}


def random_deployment(chance, name):
    def number():
        return chance.randint(1, 2)

    container = some(
        chance,
        args=["x"] * number(),
        env=[{"name": key, "value": str(number())} for key in some(chance, A=0, B=0, C=0)] or None,
        ports=[
            {"containerPort": int(key[1:]), "name": f"{key}-{number()}"} for key in some(chance, p80=0, p81=0)
        ]
        or None,
        resources={"limits": some(chance, cpu=str(number()), memory="1Gi") or {"cpu": "3"}},
        readinessProbe=chance.choice([{"exec": {"command": ["true"]}}, {"tcpSocket": {"port": 80}}]),
    )
    pod = some(
        chance,
        nodeSelector=some(chance, zone="a", disk="ssd") or None,
        volumes=[{"name": "v", **chance.choice([{"emptyDir": {}}, {"configMap": {"name": "c"}}])}],
    )
    body = deployment(some(chance, a="1", b="2") or None, container, name=name, **pod)
    body["metadata"] |= some(chance, labels={"l": str(number())}, finalizers=["test.io/ours"])
    return to_json(body)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_an_apply_comes_out_as_on_the_server(kube, seed):
    chance = random.Random(seed)
    kube.apply(random_deployment(chance, "d"), fieldManager="ours")
    theirs = DEPLOYMENT.new("d", labels={"theirs": "1"})
    theirs["metadata"]["finalizers"] = ["test.io/theirs"]
    containers = [
        {"name": "main", "env": [{"name": "THEIRS", "value": "1"}]},
        {"name": "side", "image": "car"},
    ]
    kube.apply(theirs | {"spec": {"template": {"spec": {"containers": containers}}}}, fieldManager="theirs")

    def compared(obj):
        """The order of items that different writers hold is the server's own choice."""
        obj["metadata"]["finalizers"].sort()
        obj["metadata"].pop("annotations", None)
        obj["spec"]["template"]["spec"]["containers"][0]["env"].sort(key=lambda each: each["name"])
        return obj

    # The plan's copy goes on from its own results, as it does after several writes.
    planned = kube.get(DEPLOYMENT, "d")
    for _ in range(15):
        body = random_deployment(chance, "d")
        merged = apply_as("ours", planned, body)
        merged["metadata"].pop("resourceVersion")
        planned = kube.replace(merged, dryRun="All")
        planned["metadata"]["managedFields"] = merged["metadata"]["managedFields"]
        real = kube.apply(body, fieldManager="ours")
        assert field_changes(compared(real), compared(planned)) == []
    kube.patch(DEPLOYMENT, "d", {"metadata": {"finalizers": None}})


@pytest.mark.long
@pytest.mark.parametrize("flags", [[], ["--server-side"]])
@pytest.mark.parametrize(
    ("first", "second", "by_another"),
    [
        (
            widget(labels={"a": "1"}, size=1, mode="m", children=["x", "y"], deep={"a": 1, "b": 2}),
            widget(size=2, children=["y"], deep={"b": 3}),
            {"metadata": {"labels": {"theirs": "1"}}, "spec": {"theirs": 1, "deep": {"c": 4}}},
        ),
        (
            CONFIG_MAP.new("w", data={"a": "1", "b": "2"}),
            CONFIG_MAP.new("w", data={"b": "3"}),
            {"data": {"c": "4"}},
        ),
    ],
)
def test_a_file_is_applied_as_by_kubectl(cluster, kube, flags, first, second, by_another):
    def kubectl_apply(obj):
        done = cluster.kubectl("apply", "-n", kube.namespace, "-f", "-", *flags, input=json.dumps(obj))
        assert done.returncode == 0, done.stderr
        return kube.get(obj["kind"], "w")

    kubectl_apply(first)
    second = second | {"metadata": second["metadata"] | {"namespace": kube.namespace}}
    planned = apply_file(second, kube.patch(first["kind"], "w", by_another))
    assert field_changes(kubectl_apply(second), planned) == []


def test_a_file_replaces_what_made_the_object_and_may_come_from_kubectl_get(kube):
    kube.create(widget(size=1, mode="m"))
    stored = kube.patch(WIDGET, "w", {"spec": {"theirs": 1}}, fieldManager="other")
    assert apply_file(widget(size=2), stored)["spec"] == {"size": 2, "theirs": 1}
    assert apply_file(widget(size=2, theirs=None), stored)["spec"] == {"size": 2}
    exported = stored | {"status": {"note": "old"}, "metadata": stored["metadata"] | {"resourceVersion": "1"}}
    assert field_changes(stored, apply_file(exported, stored), status=True) == []


@pytest.mark.parametrize(
    ("before", "after", "paths"),
    [
        ({"a": {"b": 1}}, {}, ["spec.a.b"]),
        ({}, {"a": {}}, ["spec.a"]),
        ({"a": [1, 2]}, {"a": [1, 3]}, ["spec.a[1]"]),
        ({"a": [1, 2]}, {"a": [1]}, ["spec.a"]),
        (
            {"a": [{"name": "x"}, {"name": "y", "v": 1}]},
            {"a": [{"name": "y", "v": 2}]},
            ["spec.a[0]", "spec.a[0].v"],
        ),
        ({"a": [{"name": "x"}, {"name": "y"}]}, {"a": [{"name": "y"}, {"name": "x"}]}, ["spec.a"]),
    ],
)
def test_the_paths_of_a_diff(before, after, paths):
    old = widget(keep=1, **before) | {"status": {"note": "old"}}
    new = WIDGET.new("w", annotations={"kubewright.io/applied": "1"}, spec={"keep": 1, **after})
    assert [change.path for change in field_changes(old, new)] == paths
