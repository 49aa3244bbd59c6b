"""Which changes to a CRD are breaks, in memory."""

import copy
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from kubernetes.client import V1PodTemplateSpec
from pydantic import Field, create_model

from kubewright import (
    AtomicMap,
    Conditions,
    Controller,
    Int32,
    Int64,
    ListMap,
    ListSet,
    Model,
    Nullable,
    Overrides,
    PreserveUnknown,
    Quantity,
    Resource,
    Rule,
    Schema,
    kind_of,
    omitempty,
)
from kubewright.codegen.compatibility.crds import breaks
from kubewright.codegen.compatibility.schemas import schema_changes
from kubewright.codegen.crd import build_crds
from kubewright.codegen.schema import compile_part
from kubewright.model.merge import merge_patch
from kubewright.project.registry import Project, Registration


def model(**fields):
    """A field is a type, which makes it optional, or a type and a default; `...` makes it required."""
    given = {name: each if isinstance(each, tuple) else (each | None, None) for name, each in fields.items()}
    return create_model("Part", __base__=Model, **given)


def limited(type, **limits):
    return Annotated[type, Field(**limits)]


def ruled(*rules, **fields):
    return Annotated[model(**fields), *(Rule(rule) for rule in rules)]


def found(old, new):
    return [f"{each.path}: {each.what}" for each in schema_changes(compile_part(old), compile_part(new))]


def defaulted(part):
    return part, part()


Port = model(name=(str, ...), number=(int, ...))
BREAKING = [
    (model(a=int, b=int), model(b=int), ".a: removed"),
    (model(a=int), model(b=int), ".a: removed"),
    (int, str, ": type changed from integer to string"),
    (float, int, ": type changed from number to integer"),
    (int, float, ": type changed from integer to number"),
    (int | str, int, ": type changed from int-or-string to integer"),
    (Any, str, ": type changed from any to string"),
    (str, list[str], ": type changed from string to array"),
    (list[int], list[str], "[*]: type changed from integer to string"),
    (dict[str, int], dict[str, str], "{*}: type changed from integer to string"),
    (dict[str, int], model(a=int), ": no longer a map"),
    (model(a=int), dict[str, str], ".a: type changed from integer to string"),
    (dict[str, Any], model(a=int), ": unknown fields are no longer kept"),
    (dict[str, Any], dict[str, str], ": unknown fields are no longer kept"),
    (Annotated[model(a=int), PreserveUnknown], model(a=int), ": unknown fields are no longer kept"),
    (dict[str, Any], Annotated[model(a=int), PreserveUnknown], ".a: now integer, where any value was kept"),
    (model(a=int), model(a=(int, ...)), ".a: newly required"),
    (model(a=int), model(a=int, b=(int, ...)), ".b: newly required"),
    (int, limited(int, ge=0), ": minimum 0 added"),
    (limited(int, le=9), limited(int, le=8), ": maximum changed from 9 to 8"),
    (limited(int, ge=0), limited(int, gt=0), ": minimum changed from 0 to 0 (exclusive)"),
    (limited(float, gt=0), limited(float, ge=1), ": minimum changed from 0 (exclusive) to 1"),
    (limited(float, le=1), limited(float, lt=1), ": maximum changed from 1 to 1 (exclusive)"),
    (str, limited(str, min_length=1), ": minLength 1 added"),
    (limited(str, max_length=9), limited(str, max_length=8), ": maxLength changed from 9 to 8"),
    (list[int], limited(list[int], max_length=0), ": maxItems 0 added"),
    (dict[str, int], limited(dict[str, int], min_length=1), ": minProperties 1 added"),
    (limited(int, multiple_of=2), limited(int, multiple_of=4), ": multipleOf changed from 2 to 4"),
    (float, limited(float, multiple_of=1), ": multipleOf 1 added"),
    (limited(str, pattern="a"), limited(str, pattern="b"), ': pattern changed from "a" to "b"'),
    (Literal["a", "B"], limited(str, pattern="^[a-z]$"), ': pattern "^[a-z]$" added'),
    (Int64, Int32, ': format changed from "int64" to "int32"'),
    (str, Annotated[str, Schema(format="ipv4")], ': format "ipv4" added'),
    (str, Literal["a"], ': enum ["a"] added'),
    (Literal["a", "b"], Literal["a", "c"], ': enum lost "b"'),
    (Annotated[str, Nullable], str, ": null is no longer allowed"),
    (list[str], Annotated[list[str], ListSet], ": list type changed from atomic to set"),
    (
        Annotated[list[Port], ListMap("name")],
        Annotated[list[Port], ListMap("name", "number")],
        ": list type changed from map by name to map by name, number",
    ),
    (model(a=int), Annotated[model(a=int), AtomicMap], ": map type changed from granular to atomic"),
    (model(a=int), ruled("self.a > 0", a=int), ": rule added or changed: self.a > 0"),
    (
        ruled("self.a == 'x y'", a=str),
        ruled("self.a == 'xy'", a=str),
        ": rule added or changed: self.a == 'xy'",
    ),
    (model(a=int), ruled("!has(self.a) || false", a=int), ": rule added or changed: !has(self.a) || false"),
    (model(), ruled("!has(self.a) || false", a=(int, 1)), ": rule added or changed: !has(self.a) || false"),
    (int, Annotated[int, Schema({"not": {"enum": [1]}})], ': not {"enum": [1]} added'),
    (int, Annotated[int, Schema(anyOf=[{"minimum": 1}])], ': anyOf [{"minimum": 1}] added'),
    (model(a=(int, 1)), model(a=(int, 2)), ".a: default changed from 1 to 2"),
    (model(a=(Any, 1)), model(a=(Any, True)), ".a: default changed from 1 to true"),
    (model(a=(bool, False)), model(a=bool), ".a: default false removed"),
    (model(a=int), model(a=(int, 0)), ".a: default 0 added"),
    (model(a=model(b=(int, 1))), dict[str, Any], ".a.b: default 1 removed"),
    (
        model(a=defaulted(model(b=(int, 1)))),
        model(a=defaulted(model(b=(int, 2)))),
        ".a.b: default changed from 1 to 2",
    ),
    (
        model(a=(Port, Port(name="a", number=1))),
        model(a=(Port, Port(name="a", number=2))),
        '.a: default changed from {"name": "a", "number": 1} to {"name": "a", "number": 2}',
    ),
    (
        V1PodTemplateSpec,
        Annotated[V1PodTemplateSpec, Overrides(V1PodSpec={"properties": {"nodeName": None}})],
        ".spec.nodeName: removed",
    ),
]
SAFE = [
    (model(a=int), model(a=int, b=str)),
    (model(a=int), model(a=int, b=(int, 1))),
    (model(a=int), model(a=int, b=Port)),
    (model(a=(int, ...)), model(a=int)),
    (model(a=(int, ...)), model(a=(int, 1))),
    (model(a=defaulted(model(b=(int, 1)))), model(a=defaulted(model(b=(int, 1), c=(int, 2))))),
    (model(a=int, b=int), model(b=int, a=int)),
    (model(description=str), model(description=limited(str, description="Words."))),
    (model(type=str), model(type=str, default=str, required=str, properties=str, enum=str)),
    (model(a=int), dict[str, Any]),
    (model(a=int), dict[str, int]),
    (model(a=int), Annotated[model(a=int), PreserveUnknown]),
    (limited(int, ge=1, le=5), limited(int, ge=0, le=6)),
    (limited(int, ge=1, le=5), int),
    (limited(int, gt=0, lt=6), limited(int, ge=1, le=5)),
    (limited(int, ge=1, le=5), limited(int, gt=0, lt=6)),
    (limited(float, gt=0), limited(float, ge=0)),
    (limited(int, le=9223372036854776000), limited(int, le=2**63 - 1)),  # as the API server rounds it
    (limited(float, le=1.0), limited(float, le=1)),
    (str, limited(str, min_length=0)),
    (limited(str, pattern="a", max_length=1), limited(str, max_length=2)),
    (limited(int, multiple_of=4), limited(int, multiple_of=2)),
    (limited(float, multiple_of=0.3), limited(float, multiple_of=0.1)),
    (Literal["a", "b"], Literal["c", "b", "a"]),
    (Literal["a", "b"], limited(str, pattern="^[a-z]+$", min_length=1, max_length=63)),
    (Literal[1, 3], limited(int, ge=1, le=9)),
    (Int32, Int64),
    (int, Int64),
    (limited(int, ge=0, le=9), limited(Int32, ge=0, le=9)),
    (Quantity, int | str),
    (str, Annotated[str, Nullable]),
    (list[str], Annotated[list[str], Schema({"x-kubernetes-list-type": "atomic"})]),
    (ruled("self.a > 0", "self.a < 9", a=int), ruled("self.a\n  <9", a=int)),
    (Annotated[int, Rule("self > 0")], Annotated[int, Rule("self > 0", "must be positive")]),
    (model(a=int), ruled("!has(self.b) || self.b > self.a", a=int, b=int)),
    (V1PodTemplateSpec, V1PodTemplateSpec),
]
PLACES = {
    "x": lambda type: type,
    "x[*]": lambda type: list[type],
    "x{*}.inner[*].deep": lambda type: dict[str, model(inner=list[model(deep=type)])],
}


@pytest.mark.parametrize(("old", "new", "line"), BREAKING, ids=[case[2] for case in BREAKING])
def test_a_break_is_named_at_any_depth(old, new, line):
    for path, placed in PLACES.items():
        assert found(model(x=placed(old)), model(x=placed(new))) == [path + line]


@pytest.mark.parametrize(("old", "new"), SAFE)
def test_a_safe_change_passes_at_any_depth(old, new):
    for placed in PLACES.values():
        assert found(model(x=placed(old)), model(x=placed(new))) == []


def test_a_rename_is_told_how_to_keep_its_name():
    old = model(size=int)
    (change,) = schema_changes(compile_part(old), compile_part(model(replicas=int)))
    assert "now replicas" in change.safe_way and 'Field(alias="size")' in change.safe_way
    assert found(old, model(replicas=(int | None, Field(None, alias="size")))) == []


def version(name, spec=None, *, storage=False, served=True, **more):
    properties = {"spec": compile_part(spec or model(a=int)), "status": compile_part(model(b=int))}
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    return {"name": name, "served": served, "storage": storage, "schema": schema, **more}


def crd(*versions, stored=None, converts=False, **patch):
    names = {"kind": "Ship", "plural": "ships", "shortNames": ["sh"], "categories": ["all"]}
    spec = {"group": "example.com", "names": names, "scope": "Namespaced"}
    spec["versions"] = list(versions) or [version("v1", storage=True)]
    spec = merge_patch(spec | {"conversion": {"strategy": "Webhook" if converts else "None"}}, patch)
    made = {"metadata": {"name": f"{spec['names']['plural']}.{spec['group']}"}, "spec": spec}
    return made | {"status": {"storedVersions": stored}} if stored else made


def lines(old, new):
    return [each.line.removeprefix("Ship.example.com") for each in breaks([old], [new])]


@pytest.mark.parametrize(
    ("patch", "line"),
    [
        ({"scope": "Cluster"}, ": scope changed from Namespaced to Cluster"),
        ({"group": "example.org"}, ": group changed from example.com to example.org"),
        ({"names": {"plural": "fleet"}}, ": plural changed from ships to fleet"),
        ({"names": {"kind": "Boat"}}, ": kind changed from Ship to Boat"),
        ({"names": {"kind": "Boat", "plural": "boats"}}, ": CRD removed"),
        ({"names": {"singular": "boat"}}, ": singular changed from ship to boat"),
        ({"names": {"shortNames": ["s"]}}, ": short name sh removed"),
        ({"names": {"categories": None}}, ": category all removed"),
    ],
)
def test_a_kind_keeps_its_names(patch, line):
    assert lines(crd(), crd(**patch)) == [line]


def test_a_version_keeps_its_endpoints():
    scale = {"specReplicasPath": ".spec.a", "statusReplicasPath": ".status.b"}
    full = {"subresources": {"status": {}, "scale": scale}, "selectableFields": [{"jsonPath": ".spec.a"}]}
    old = crd(version("v1", storage=True, **full))
    assert lines(old, crd()) == [
        " v1: subresource status removed",
        " v1: subresource scale removed",
        " v1: selectable field .spec.a removed",
    ]
    assert lines(crd(), old) == [" v1: subresource status added"]
    moved = merge_patch(full, {"subresources": {"scale": {"specReplicasPath": ".spec.c"}}})
    assert lines(old, crd(version("v1", storage=True, **moved))) == [
        " v1: scale's specReplicasPath changed from .spec.a to .spec.c"
    ]


def test_every_version_and_the_status_are_compared():
    old = crd(version("v1", served=False), version("v2", storage=True), converts=True)
    new = copy.deepcopy(old)
    for each in new["spec"]["versions"]:
        each["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["b"]["type"] = "string"
    retyped = [f" {name} status.b: type changed from integer to string" for name in ("v1", "v2")]
    assert lines(old, new) == retyped
    assert lines(old | {"status": {"storedVersions": ["v2"]}}, new) == retyped[1:]


def test_a_version_is_retired_step_by_step_and_no_faster():
    v2 = version("v2", model(renamed=int), storage=True)
    steps = [
        crd(),
        crd(version("v1", deprecated=True), v2, converts=True),
        crd(version("v1", deprecated=True, served=False), v2, converts=True),
        crd(v2),
    ]
    assert [lines(steps[i], steps[i + 1]) for i in range(3)] == [[], [], []]
    assert lines(steps[0], steps[2]) == [" v1: no longer served, and was not deprecated"]
    assert lines(steps[0], steps[3]) == [" v1: removed, but was the storage version"]
    assert lines(steps[1], steps[3]) == [" v1: removed, but was served"]

    assert lines(steps[2] | {"status": {"storedVersions": ["v2"]}}, steps[3]) == []
    (stored,) = breaks([steps[2] | {"status": {"storedVersions": ["v1", "v2"]}}], [steps[3]])
    assert "storedVersions" in stored.line and not stored.can_be_accepted
    assert "`kubewright migrate ships.example.com`" in stored.safe_way


def test_versions_that_differ_need_a_conversion():
    def two(spec, **more):
        return crd(version("v1", storage=True), version("v2", spec), **more)

    unconverted = " {} differs in {}, and there is no conversion".format
    renamed = [unconverted("v1 spec.a:", "v2 (absent)"), unconverted("v2 spec.c:", "v1 (absent)")]
    assert lines(crd(), two(model(c=int))) == renamed
    assert lines(two(model(c=int), converts=True), two(model(c=int))) == renamed
    assert lines(two(model(a=int)), two(model(a=int, c=int))) == renamed[1:]
    assert lines(crd(), two(model(a=(int, ...)))) == [unconverted("v1 spec.a:", "v2 (newly required)")]
    assert lines(crd(), two(model(a=int))) == []
    assert lines(crd(), two(model(c=int), converts=True)) == []
    assert lines(two(model(c=int)), two(model(c=int))) == [], "that is no change"


def test_opting_in_to_kstatus_breaks_nothing():
    status = model(conditions=(Conditions, omitempty(list)), observed_generation=(int, omitempty(0)))

    def crds(kstatus):
        class Ship(Resource[model(a=int), status], api_version="example.com/v1", kstatus=kstatus):
            pass

        class Ships(Controller[Ship]):
            pass

        registration = Registration(kind_of(Ship), Ship, {"ships": Ships})
        return build_crds(Project("ships", Path(), [registration]), lambda _: {})

    assert crds(False) != crds(True)
    assert breaks(crds(False), crds(True)) == breaks(crds(True), crds(False)) == []
