"""Models of the `kubernetes` package as fields of a spec or status."""

import copy
import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import pytest
from kubernetes import client as k8s
from pydantic import ValidationError

import kubewright as kw
from kubewright.admission.conversion import REMAINDER
from kubewright.codegen.crd import build_crds
from kubewright.codegen.example import example
from kubewright.codegen.fields import generate_field_pages
from kubewright.codegen.pitfalls import DROPPED
from kubewright.codegen.schema import compile_part, compile_schema
from kubewright.model.built_in.fields import is_built_in
from kubewright.model.built_in.reading import read_stored
from kubewright.model.errors import InputError, field_errors
from kubewright.model.markers import Overrides
from kubewright.model.objects import parse
from kubewright.project.registry import Project, Registration
from kubewright.testing import admit, convert, eventually, run_pass
from tests.support import OWN_A_NEW_KIND, ROOT

STATEFUL_SET = kw.Kind("apps/v1", "StatefulSet")


class AppSpec(kw.Model):
    template: k8s.V1PodTemplateSpec
    """The pods."""
    claims: list[k8s.V1PersistentVolumeClaim] = kw.omitempty(list)
    sizes: dict[str, k8s.V1ResourceRequirements] | None = None
    job: k8s.V1JobTemplateSpec | None = None
    extra: kw.ObjectMeta | None = None
    note: str = kw.omitempty("")


class AppStatus(kw.Model):
    conditions: kw.Conditions = kw.omitempty(list)
    ports: list[k8s.V1ServicePort] = kw.omitempty(list)
    resources: k8s.V1ResourceRequirements | None = None


class App(kw.Resource[AppSpec, AppStatus], api_version="built-in.kubewright.io/v1"):
    spec: AppSpec


class AppController(kw.Controller[App]):
    owns = (k8s.V1Deployment, STATEFUL_SET)
    permissions = (OWN_A_NEW_KIND,)

    async def reconcile(self, app, ctx):
        template = app.spec.template
        selector = k8s.V1LabelSelector(match_labels=template.metadata.labels)
        spec = k8s.V1DeploymentSpec(replicas=0, selector=selector, template=template)
        await ctx.apply(k8s.V1Deployment(metadata=k8s.V1ObjectMeta(name=app.name), spec=spec))
        plain = {"replicas": 0, "selector": selector, "template": template}
        await ctx.apply(STATEFUL_SET.new(app.name, spec=plain | {"volumeClaimTemplates": app.spec.claims}))
        app.status.ports = [k8s.V1ServicePort(port=80, target_port="http")]
        app.status.resources = template.spec.containers[0].resources


class AppWebhook(kw.Webhook[App]):
    async def default(self, app, old, review):
        if app.spec.note == "pull":
            app.spec.template.spec.containers[0].image_pull_policy = "Always"


def template(**more):
    container = {
        "name": "main",
        "image": "one",
        "ports": [{"name": "http", "containerPort": 80, "protocol": "TCP"}],
        "resources": {"limits": {"cpu": 1, "memory": "1024Mi"}},
        "readinessProbe": {"httpGet": {"port": "http"}},
        "livenessProbe": {"exec": {"command": ["true"]}},
    }
    metadata = {"labels": {"app": "a"}, "annotations": {"note": "kept"}}
    return {"metadata": metadata, "spec": {"containers": [container | more]}}


def app(**spec):
    return kw.kind_of(App).new("a", spec={"template": template()} | spec)


def project_of(model, root=Path()):
    return Project("apps", root, [Registration(kw.kind_of(model), model)])


@pytest.mark.long
def test_a_template_goes_from_the_spec_into_children(cluster, kube, install_crd, start_manager):
    (crd,) = build_crds(project_of(App), cluster.client_config())
    assert len(json.dumps(crd)) < 256 * 1024, "too large for the annotation of `kubectl apply`"
    install_crd(crd)
    manager = start_manager(AppController, AppWebhook)
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1000}}}
    claims = [{"metadata": {"name": "data", "labels": {"tier": "fast"}}, "spec": storage}]
    given = app(claims=claims, extra={"labels": {"a": "b"}})
    assert eventually(lambda: kube.create(given))["spec"] == given["spec"]

    status = kube.wait(App, "a")["status"]
    assert status["resources"] == {"limits": {"cpu": 1, "memory": "1024Mi"}}
    for kind in ("Deployment", "StatefulSet"):
        pod = kube.get(kind, "a")["spec"]["template"]
        assert pod["metadata"] == template()["metadata"]
        assert pod["spec"]["containers"][0]["resources"] == {"limits": {"cpu": "1", "memory": "1Gi"}}
    assert (
        kube.get("StatefulSet", "a")["spec"]["volumeClaimTemplates"][0]["metadata"] == claims[0]["metadata"]
    )
    manager.assert_quiet()

    twice = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
    for bad, cause in (
        ({"resources": {"limits": {"cpu": "lots"}}}, "limits.cpu in body should match"),
        ({"resources": {"limits": {"cpu": 0.5}}}, "limits.cpu in body must be of type integer,string"),
        ({"env": twice}, "Duplicate value"),
        ({"name": None}, r"containers\[0\].name: Required"),
    ):
        with pytest.raises(kw.ApiError, match=cause):
            kube.patch(App, "a", {"spec": {"template": template(**bad)}})


def test_what_is_not_edited_is_written_as_it_was_read():
    given = template(fromTheFuture={"a": None})
    given["metadata"]["creationTimestamp"] = "2030-01-31T13:00:00.123456789+01:00"
    spec = AppSpec.from_json({"template": given})
    assert type(spec.template) is k8s.V1PodTemplateSpec
    for same in (spec, copy.deepcopy(spec), spec.model_copy(deep=True), AppSpec(template=spec.template)):
        assert same.to_json() == {"template": given}

    (container,) = spec.template.spec.containers
    assert container.resources.limits == {"cpu": "1", "memory": "1024Mi"}  # as the package declares them
    container.image = "two"
    container.liveness_probe.period_seconds = 5
    container.resources.limits["memory"] = kw.Quantity("2Gi")
    edited = template(
        fromTheFuture={"a": None}, image="two", resources={"limits": {"cpu": 1, "memory": "2Gi"}}
    )
    edited["spec"]["containers"][0]["livenessProbe"]["periodSeconds"] = 5
    assert kw.to_json(spec.template.spec) == edited["spec"]


def test_pydantics_own_ways_still_work():
    spec = AppSpec(template={"spec": {"containers": [{"name": "a", "image_pull_policy": "Never"}]}})
    dumped = spec.model_dump(exclude_none=True)
    assert dumped == {"template": {"spec": {"containers": [{"name": "a", "image_pull_policy": "Never"}]}}}
    assert (
        AppSpec.model_validate(spec.model_dump())
        == AppSpec.model_validate_json(spec.model_dump_json())
        == spec
    )
    assert "V1Container" in AppSpec.model_json_schema()["$defs"]


def test_each_fault_is_named_by_its_path():
    given = template(name=None, args="one", resources={"limits": {"cpu": True}})
    with pytest.raises(ValidationError) as caught:
        AppSpec.from_json({"template": given, "sizes": {"small": []}})
    amount = "must be a whole number, or text such as 500m or 10Gi"
    assert {cause.field: cause.detail for cause in field_errors(caught.value).causes} == {
        "template.spec.containers[0].name": "must be set",
        "template.spec.containers[0].args": "must be a list",
        "template.spec.containers[0].resources.limits.cpu": amount,
        "sizes.small": "must be an object",
    }


@pytest.mark.parametrize("more", [{}, {"fromTheFuture": 1}, {"args": 5}])
async def test_a_defaulter_changes_only_what_it_sets(more):
    given = template(**more)
    assert (await admit(AppWebhook, app(template=given))).obj["spec"]["template"] == given
    pulled = await admit(AppWebhook, app(template=given, note="pull"))
    assert pulled.obj["spec"]["template"] == template(**more, imagePullPolicy="Always")


async def test_a_child_gets_unknown_fields_as_a_model_and_as_a_dict():
    given = template(fromTheFuture=1)
    result = await run_pass(AppController, app(template=given))
    assert result.outcome.done, result.outcome.message
    assert [child["spec"]["template"] for child in result.children] == [given, given]


WITHOUT_LABELS = Overrides(V1ObjectMeta={"properties": {"labels": None}})


class NarrowSpec(kw.Model):
    pod: Annotated[k8s.V1PodTemplateSpec | None, WITHOUT_LABELS] = None


class Narrow(kw.Resource[NarrowSpec], api_version="built-in.kubewright.io/v2", kind="App"):
    pass


class Renaming(kw.Conversion[Narrow, App]):
    def to_hub(self, spoke, hub):
        hub.spec.template = spoke.spec.pod

    def from_hub(self, hub, spoke):
        spoke.spec.pod = hub.spec.template


async def test_a_conversion_keeps_spellings_and_what_the_other_schema_would_prune():
    plain = template()
    del plain["metadata"]["labels"]
    there = await convert(app(template=plain), "v2", using=[Renaming])
    assert there["spec"] == {"pod": plain} and REMAINDER not in there["metadata"].get("annotations", {})

    given = app(template=template(fromTheFuture=1))
    there = await convert(given, "v2", using=[Renaming])
    assert there["spec"] == {"pod": plain}
    assert (await convert(there, "v1", using=[Renaming]))["spec"] == given["spec"]


def test_overrides_change_only_their_field():
    class Both(kw.Model):
        narrow: Annotated[list[k8s.V1PodTemplateSpec], WITHOUT_LABELS]
        whole: k8s.V1PodTemplateSpec

    fields = compile_part(Both)["properties"]
    assert "labels" not in fields["narrow"]["items"]["properties"]["metadata"]["properties"]
    assert "labels" in fields["whole"]["properties"]["metadata"]["properties"]

    class Typo(kw.Resource[kw.Absent], api_version="example.com/v1"):
        pod: Annotated[k8s.V1PodSpec, Overrides(PodSpec={})]

    with pytest.raises(InputError, match=r"Typo\.pod: Overrides: PodSpec is not a model of the kubernetes"):
        compile_schema(Typo)


def test_below_a_model_that_contains_itself_the_server_checks_nothing_and_the_model_does():
    class Checked(kw.Model):
        rules: k8s.V1JSONSchemaProps

    inner = compile_part(Checked)["properties"]["rules"]["properties"]["not"]
    assert inner == {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    assert Checked.from_json({"rules": {"not": {"not": {"type": "a"}}}}).rules.var_not.var_not.type == "a"
    with pytest.raises(ValidationError, match=r"rules\.not\.type\s+must be text"):
        Checked.from_json({"rules": {"not": {"type": 5}}})


def test_a_built_in_model_can_be_a_default_or_a_whole_spec():
    class Limits(kw.Model):
        given: k8s.V1ResourceRequirements = k8s.V1ResourceRequirements(limits={"cpu": "1"})
        empty: k8s.V1ResourceRequirements = kw.omitempty(k8s.V1ResourceRequirements)

    assert compile_part(Limits)["properties"]["given"]["default"] == {"limits": {"cpu": "1"}}
    assert Limits().to_json() == {"given": {"limits": {"cpu": "1"}}}
    assert Limits.from_json({"empty": {"new": 1}}).to_json()["empty"] == {"new": 1}

    class Template(kw.Resource[k8s.V1PodTemplateSpec], api_version="example.com/v1"):
        pass

    assert Template.from_json({"spec": template()}).to_json()["spec"] == template()
    assert "spec" in compile_schema(Template)["properties"]["spec"]["properties"]


def test_the_reference_names_a_built_in_model_and_a_sample_has_a_container(tmp_path):
    (tmp_path / "docs/fields").mkdir(parents=True)
    (page,) = generate_field_pages(project_of(App, tmp_path)).values()
    assert "| `spec.template` | `V1PodTemplateSpec` | required | The pods. |" in page
    assert "| `spec.sizes` | map of `V1ResourceRequirements` |" in page
    assert "spec.sizes.*" not in page and len(page.splitlines()) < 50

    pod = {"containers": [{"name": "main", "image": "busybox:1.37"}]}
    spec = compile_part(AppSpec)
    assert example(spec) == {"template": {"spec": pod}}
    assert example(spec["properties"]["job"]) == {
        "spec": {"template": {"spec": pod | {"restartPolicy": "Never"}}}
    }


def test_what_the_server_stores_parses(kube):
    name = kube.namespace
    regarding = {"kind": "Pod", "name": "p", "namespace": name}
    event = kube.create(kw.Kind("v1", "Event").new("old-style", involvedObject=regarding))
    assert kube.get(k8s.EventsV1Event, "old-style")["eventTime"] is event["eventTime"] is None
    assert parse(k8s.EventsV1Event, kube.get(k8s.EventsV1Event, "old-style")).regarding.name == "p"

    limits = kube.create(kw.kind_of(k8s.V1LimitRange).new("none", spec={}))
    assert limits["spec"] == {"limits": None} and parse(k8s.V1LimitRange, limits).spec.limits == []
    node = kube.create(kw.kind_of(k8s.V1CSINode).new(name, spec={}), dryRun="All")
    assert node["spec"] == {"drivers": None} and parse(k8s.V1CSINode, node).spec.drivers == []


def test_a_time_to_the_second_is_written_as_the_server_wants_it(kube):
    spec = k8s.V1LeaseSpec(renew_time=datetime(2030, 1, 31, tzinfo=UTC))
    made = kube.create(k8s.V1Lease(metadata=k8s.V1ObjectMeta(name="l"), spec=spec))
    assert made["spec"] == {"renewTime": "2030-01-31T00:00:00.000000Z"}


@pytest.mark.long
def test_a_project_that_uses_none_never_imports_them():
    code = """
import sys, kubewright
from pathlib import Path
from kubewright.codegen.crd import build_crds
from kubewright.project.loader import load_project
project = load_project(Path("examples/website"))
build_crds(project, lambda _: {})
model = project.registrations[0].model
kubewright.to_json(model.from_json({"spec": {"image": "a", "dns": {"tokenSecret": "b"}}}))
assert [name for name in sys.modules if name.startswith("kubernetes")] == []
"""
    subprocess.run([sys.executable, "-B", "-c", code], cwd=ROOT, check=True)


def test_sync_knows_each_argument_that_the_package_drops():
    dropped = {}
    for name in dir(k8s.models):
        model = getattr(k8s.models, name)
        for field, info in model.model_fields.items() if is_built_in(model) else ():
            if field.startswith("var_"):
                arguments = vars(read_stored(model, {})) | {field: object()}
                assert getattr(model(**arguments), field) is None
                dropped[name, field] = info.serialization_alias
    assert dropped == DROPPED
