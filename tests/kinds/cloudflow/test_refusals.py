"""What the API server refuses, warns of and keeps."""

import json

from tests.kinds.cloudflow.support import (
    application,
    streamlet,
)
from tests.support import fields, refusal, shared


def reference(name):
    return json.loads(shared(f"reference/samples/cloudflow/{name}.json").read_text())


def test_upstreams_samples_are_judged(kube):
    def submit(obj):
        return kube.create(obj, dryRun="All", fieldValidation="Strict")

    for name in ("swiss-knife", "swiss-knife-with-kafka-cluster"):
        assert len(submit(reference(name))["spec"]["deployments"]) == 10
    assert fields(refusal(submit, reference("invalid-cr1"))) == ["spec.version"]
    assert fields(refusal(submit, reference("invalid-cr2"))) == ["spec.library_version"]
    (dumped,) = reference("swiss-knife-cr")["items"]
    dumped["metadata"] = {"name": dumped["metadata"]["name"]}
    assert "unknown field" in str(refusal(submit, dumped))
    assert kube.create(dumped, dryRun="All")["spec"]["version"] == "4"


def test_doubtful_streamlets_draw_warnings_and_unknown_keys_stay(kube):
    app = kube.create(application(streamlet(runtime="storm"), streamlets=[], extra={"a": 1}))
    assert (len(kube.warnings), app["spec"]["extra"]) == (2, {"a": 1})
