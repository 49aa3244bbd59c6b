"""`import` finds the built-in types that a CRD embeds, and stays exact."""

import json
import sys
import types

import pytest
from kubernetes import client as k8s

from kubewright.codegen.built_in import built_in_schema
from kubewright.codegen.importer.built_ins import candidates
from kubewright.codegen.importer.module import Module
from kubewright.codegen.schema import compile_schema

TEXT = {"type": "string"}


def unordered(schema):
    def tidy(node):
        return (
            node | {"required": sorted(node["required"])} if isinstance(node.get("required"), list) else node
        )

    return json.loads(json.dumps(schema), object_hook=tidy)


def imported(**fields):
    """The source of a kind whose spec has these fields, once it is shown to compile back to them."""
    spec = {"type": "object", "properties": fields}
    root = {"type": "object", "properties": {"spec": unordered(spec)}}
    source = Module("Thing").source(root, ['api_version="example.com/v1"'])
    sys.modules["imported"] = module = types.ModuleType("imported")
    exec(source, vars(module))
    assert unordered(compile_schema(module.Thing)["properties"]["spec"]) == unordered(spec)
    return source


def of(model):
    return built_in_schema(model, {})


def as_in_an_old_release(schema):
    """No merge markers or defaults, embedded metadata without fields, some fields fewer and some more."""

    def age(node):
        if node.get("type") not in ("object", "array", "string"):
            return node
        fields = node.get("properties", {})
        if "managedFields" in fields:
            return {"type": "object"}
        for newer in ("os", "hostUsers", "schedulingGates", "resizePolicy", "grpc", "matchLabelKeys"):
            fields.pop(newer, None)
        if "resourceClaimName" in fields:
            fields["source"] = {"type": "object", "properties": {"resourceClaimName": TEXT}}
        return {k: v for k, v in node.items() if not k.startswith("x-kubernetes-") and k != "default"}

    return json.loads(json.dumps(schema), object_hook=age)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("template", k8s.V1PodTemplateSpec),
        ("job", k8s.V1JobTemplateSpec),
        ("sidecar", k8s.V1Container),
        ("service", k8s.V1ServiceSpec),
        ("claim", k8s.V1PersistentVolumeClaim),
        ("compute", k8s.V1ResourceRequirements),
        ("check", k8s.V1Probe),
        ("antiAffinity", k8s.V1PodAntiAffinity),
        ("affinity", k8s.V1PodAffinity),
    ],
)
def test_a_type_is_recognised_from_any_release(name, model):
    assert f": {model.__name__} | None = None" in imported(**{name: of(model)})
    old = imported(**{name: as_in_an_old_release(of(model))})
    assert f"import {model.__name__}\n" in old and old.count("\nclass ") == 2


def test_of_two_look_alikes_the_name_decides_or_neither_is_taken():
    selector = of(k8s.V1SecretKeySelector)
    source = imported(tokenSecret=selector, fromConfigMap=selector, other=selector)
    assert "token_secret: V1SecretKeySelector" in source
    assert "from_config_map: V1ConfigMapKeySelector" in source
    assert "other: Other" in source


def test_a_projects_own_types_stay_its_own():
    def object_of(*names, **more):
        return {"type": "object", "properties": dict.fromkeys(names, TEXT) | more}

    stricter = of(k8s.V1Toleration)
    stricter["properties"]["key"]["maxLength"] = 5
    looser = of(k8s.V1Container)
    del looser["required"]
    source = imported(header=object_of("name", "value"), target=object_of("kind", "name"), spot=stricter)
    assert "kubernetes" not in source
    assert "main: Main" in imported(main=looser)


def test_a_type_that_extends_a_built_in_one_keeps_its_parts():
    pod = of(k8s.V1PodSpec)
    pod["properties"]["flavour"] = TEXT
    source = imported(pod=pod)
    assert "flavour: str" in source and source.count("\nclass ") == 3
    assert "list[V1PodSchedulingGate]" in source and "os: V1PodOS" in source


def test_one_use_may_differ_from_the_others():
    pod = of(k8s.V1PodSpec)
    pod["properties"]["initContainers"]["items"]["properties"]["image"]["default"] = "busybox"
    pod |= {"x-kubernetes-validations": [{"rule": "has(self.os)"}], "nullable": True}
    source = imported(pod=pod)
    assert "V1PodSpec | None, Overrides(" in source and "Rule('has(self.os)'), Nullable" in source


@pytest.mark.long
def test_every_candidate_comes_back_exactly():
    for model in candidates():
        imported(new=of(model), old={"type": "array", "items": as_in_an_old_release(of(model))})
