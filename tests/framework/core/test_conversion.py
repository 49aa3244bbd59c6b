import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubewright import Conversion, Model, Resource, kind_of
from kubewright.admission.conversion import REMAINDER, Converter
from kubewright.codegen.crd import build_crds
from kubewright.project.registry import Project, Registration
from kubewright.testing import RunningManager, eventually


class OldSpec(Model):
    minutes: int | None = None
    only_old: str | None = None
    common: str | None = None


class NewSpec(Model):
    seconds: int | None = None
    only_new: list[str] | None = None
    common: str | None = None


class Old(Resource[OldSpec], api_version="convert.kubewright.io/v1", kind="Timer"):
    pass


class New(Resource[NewSpec], api_version="convert.kubewright.io/v2", kind="Timer"):
    pass


class Minutes(Conversion[Old, New]):
    def to_hub(self, old, new):
        new.spec.seconds = old.spec.minutes and old.spec.minutes * 60

    def from_hub(self, new, old):
        old.spec.minutes = new.spec.seconds and new.spec.seconds // 60


@pytest.fixture
def timers(cluster, install_crd):
    versions = [Registration(kind_of(Old), Old), Registration(kind_of(New), New, conversions=[Minutes])]
    project = Project("timers", Path(), versions)
    with RunningManager(cluster, lambda _: project, enable_webhooks=True) as manager:
        install_crd(*build_crds(project, cluster.client_config(manager.options.webhook_port)))
        yield
        cluster.kube.delete("CustomResourceDefinition", kind_of(New).resource, wait=True)


def test_each_version_keeps_what_the_other_cannot_say(kube, timers):
    spec = {"seconds": 90, "onlyNew": ["a"], "common": "x"}
    eventually(lambda: kube.create(kind_of(New).new("t", spec=spec)))
    assert kube.get(Old, "t")["spec"] == {"minutes": 1, "common": "x"}

    kube.patch(Old, "t", {"spec": {"common": "y", "onlyOld": "kept"}})
    assert kube.get(New, "t")["spec"] == spec | {"common": "y"}
    kube.patch(New, "t", {"spec": {"onlyNew": ["b"]}})
    assert kube.patch(Old, "t", {"spec": {"minutes": 2}})["spec"] == {
        "minutes": 2,
        "common": "y",
        "onlyOld": "kept",
    }
    assert kube.get(New, "t")["spec"] == {"seconds": 120, "onlyNew": ["b"], "common": "y"}

    kube.patch(New, "t", {"metadata": {"annotations": {REMAINDER: "nonsense"}}})
    assert kube.get(Old, "t")["spec"]["minutes"] == 2


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "seconds": st.integers(0, 999),
            "onlyNew": st.lists(st.text("ab")),
            "unknown": st.booleans(),
        },
    )
)
def test_a_round_trip_is_lossless(spec):
    converter, original = Converter([Minutes()]), kind_of(New).new("t", spec=spec)
    there = converter.convert(original, kind_of(Old).api_version)
    assert converter.convert(there, kind_of(New).api_version) == original


@pytest.mark.parametrize(
    ("seconds", "message"),
    [("soon", 'Timer "t" is invalid: spec.seconds: Invalid value'), (0, "ZeroDivisionError")],
)
def test_a_failure_is_blamed_on_the_object_only_if_that_is_invalid(seconds, message):
    class Fragile(Conversion[Old, New]):
        def from_hub(self, new, old):
            old.spec.minutes = 60 // new.spec.seconds

    timer = kind_of(New).new("t", spec={"seconds": seconds})
    request = {"uid": "u", "objects": [timer], "desiredAPIVersion": kind_of(Old).api_version}
    result = asyncio.run(Converter([Fragile()]).review({"request": request}))["response"]["result"]
    assert result["status"] == "Failure" and result["message"].startswith(message)
