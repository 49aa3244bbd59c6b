import json
import ssl

import pytest
import urllib3

from kubewright import Denied, Kind, Webhook
from kubewright.testing import eventually
from tests.framework.widgets import CONFIG_MAP, Widget, widget
from tests.support import fields, refusal

PATH = "test-kubewright-io-v1-widget"


class Rules(Webhook[Widget]):
    reads = (CONFIG_MAP,)

    async def default(self, obj, old, review):
        obj.spec.mode = obj.spec.mode or "defaulted"

    async def validate(self, obj, old, review):
        if review.dry_run:
            review.warn(f"a dry run by {review.user['username']}")
        if obj.spec.mode == "raise":
            raise KeyError("a bug")
        if old and old.spec.size != obj.spec.size:
            review.forbidden("spec.size", "cannot change")
        for index, name in enumerate(obj.spec.children):
            if not await review.get(CONFIG_MAP, name, live=obj.spec.mode == "live"):
                review.invalid(f"spec.children[{index}]", "does not exist")

    async def validate_delete(self, obj, review):
        if obj.spec.mode == "protected":
            raise Denied("it is protected")


@pytest.fixture
def manager(start_manager):
    return start_manager(Rules)


def post(manager, body, verb="validate"):
    tls = ssl.create_default_context(cafile=manager.cluster.webhook_certificates / "ca.crt")
    url = f"https://127.0.0.1:{manager.options.webhook_port}/{verb}-{PATH}"
    with urllib3.PoolManager(ssl_context=tls, retries=False, timeout=30) as pool:
        return pool.request("POST", url, body=body)


def review_of(obj):
    return json.dumps({"request": {"uid": "1", "object": obj}})


def test_defaulting_changes_only_what_it_sets(kube, manager):
    spec = {"future": {"a": [None]}}
    assert kube.create(widget(**spec))["spec"] == spec | {"mode": "defaulted"}
    assert "patch" not in post(manager, review_of(widget(mode="set")), "mutate").json()["response"]


def test_faults_warnings_and_dry_runs(kube, manager):
    error = refusal(kube.create, widget(children=["a", "b"]), dryRun="All")
    assert fields(error) == ["spec.children[0]", "spec.children[1]"]
    assert kube.warnings == ["a dry run by admin"]
    assert fields(refusal(kube.create, widget(size=-1, children="text"))) == ["spec.size", "spec.children"]
    assert "KeyError: 'a bug'" in str(refusal(kube.create, widget(mode="raise")))

    kube.create(widget(mode="protected"))
    assert fields(refusal(kube.patch, "Widget", "w", {"spec": {"size": 2}})) == ["spec.size"]
    assert refusal(kube.delete, "Widget", "w").code == 403
    kube.patch("Widget", "w", {"spec": {"mode": None}})
    kube.delete("Widget", "w")


def test_a_review_reads_the_cache_or_the_server(kube, manager):
    refusal(kube.create, widget(children=["a"]))
    with manager.proxy.freeze_watches():
        kube.create(CONFIG_MAP.new("a"))
        refusal(kube.create, widget(children=["a"]))
        kube.create(widget("live", children=["a"], mode="live"))
    assert eventually(lambda: kube.create(widget(children=["a"])))


def test_an_object_that_no_longer_validates_can_go_but_not_change(kube, start_manager):
    invalid = widget(children=["absent"])
    invalid["metadata"]["finalizers"] = ["example.com/hold"]
    kube.create(invalid)
    start_manager(Rules)
    kube.delete("Widget", "w")
    release = {"metadata": {"finalizers": None}}
    assert "spec.size" in fields(refusal(kube.patch, "Widget", "w", release | {"spec": {"size": 2}}))
    kube.patch("Widget", "w", release)
    assert not kube.find("Widget", "w")


def test_the_frameworks_own_notes_are_not_reviewed(kube, start_manager):
    def annotate(annotations, **metadata):
        return kube.patch("Widget", "w", {"metadata": {"annotations": annotations, **metadata}})

    invalid = widget(children=["absent"])
    invalid["metadata"]["finalizers"] = ["example.com/hold"]
    kube.create(invalid)
    start_manager(Rules)
    note = "uid.kubewright.io/widget"
    for key in (note, "kubewright.io/written-on", "kubewright.io/orphan"):
        assert "mode" not in annotate({key: "1"})["spec"]
        assert key not in annotate({key: None})["metadata"].get("annotations", {})
    for key in (
        "kubewright.io/other",
        "notkubewright.io/widget",
        "uid.kubewright.io",
        "a.io/b.kubewright.io",
    ):
        assert refusal(annotate, {note: "1", key: "1"}).code == 422
    assert refusal(annotate, {note: "1"}, labels={"a": "b"}).code == 422
    assert refusal(annotate, {note: "1"}, finalizers=["example.com/other"]).code == 422
    assert refusal(annotate, {}).code == 422
    assert "finalizers" not in annotate({note: "1"}, finalizers=None)["metadata"]


def test_large_deep_and_broken_bodies(manager):
    largest = review_of(widget(mode="x" * (7 * 2**20 - 200)))
    assert post(manager, largest).json()["response"]["allowed"]
    for body, status in (
        (b"not JSON", 400),
        (b"[]", 400),
        (b'{"request": {"uid": "1", "object": ' + b"[" * 300 + b"]" * 300 + b"}}", 400),
        (b"[" * 100_000, 400),
        (b" " * (7 * 2**20 + 1), 413),
    ):
        assert post(manager, body).status == status
    assert post(manager, review_of(widget())).json()["response"]["allowed"]


def test_a_built_in_kind_keeps_what_its_model_lacks(kube, start_manager):
    from kubernetes.client import V1EnvVar, V1Pod

    class Injector(Webhook[V1Pod]):
        async def default(self, pod, old, review):
            pod.spec.containers[0].env = [V1EnvVar(name="INJECTED", value="yes")]

    start_manager(Injector)
    container = {"name": "main", "image": "any", "resources": {"limits": {"cpu": "1"}}}
    made = kube.create(Kind("v1", "Pod").new("p", spec={"containers": [container]}), dryRun="All")
    assert made["spec"]["containers"][0]["env"] == [{"name": "INJECTED", "value": "yes"}]
    assert made["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1"}
