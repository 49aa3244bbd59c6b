"""Every model of the `kubernetes` package, against an API server that serves every API."""

import re
from pathlib import Path

import kubernetes.client
import pytest
from pydantic import create_model

import kubewright as kw
from kubewright.codegen.built_in import INT_OR_STRING, PRESERVE
from kubewright.codegen.crd import build_crds
from kubewright.codegen.schema import compile_part
from kubewright.model.built_in.fields import FACTS
from kubewright.model.objects import parse
from kubewright.model.scalars import QUANTITY_PATTERN
from kubewright.project.registry import Project, Registration
from kubewright.testing import condition, eventually
from tests.framework.built_in_facts import Published, every_model, reference_in, server_with_every_api, table

pytestmark = [pytest.mark.cluster, pytest.mark.long]

# What controller-gen makes of the types that have no structural schema.
SPECIAL = {
    "Quantity": INT_OR_STRING | {"pattern": QUANTITY_PATTERN},
    "IntOrString": INT_OR_STRING,
    "JSON": {PRESERVE: True},
    "JSONSchemaPropsOrArray": {PRESERVE: True},
    "JSONSchemaPropsOrBool": {PRESERVE: True},
    "JSONSchemaPropsOrStringArray": {PRESERVE: True},
}
ANY_OBJECT = {"type": "object", PRESERVE: True}
NOT_IN_CRDS = re.compile(r"description|enum|allOf|\$ref|x-kubernetes-(patch-.*|unions|group-version-kind)")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with server_with_every_api(tmp_path_factory.mktemp("every-api")) as running:
        yield running


@pytest.fixture(scope="module")
def published(server):
    return Published(server.kube)


@pytest.fixture(scope="module")
def holders():
    """For each built-in model, a model that has it as its one field."""
    return {
        name: create_model(f"Holds{name}", __base__=kw.Model, value=(model | None, None))
        for name, model in every_model().items()
    }


@pytest.fixture(scope="module")
def compiled(holders):
    return {name: compile_part(holder)["properties"]["value"] for name, holder in holders.items()}


def test_the_table_is_what_the_server_publishes(published):
    assert FACTS.read_text() == table(published), "run `python -m tests.framework.built_in_facts`"


def differences(ours, theirs, published, path, within=(), required=False):
    """The package is newer than the server, so only fields that both have are compared."""
    key = reference_in(theirs)
    if key in within:
        theirs = ANY_OBJECT
    elif key:
        theirs = SPECIAL.get(key.rpartition(".")[2], published.schemas[key]) | theirs
        within = (*within, key)
    if theirs.get("type") == "object" and not theirs.keys() & {"properties", "additionalProperties"}:
        theirs = theirs | ANY_OBJECT
    if theirs.get("default") == {} or (not theirs.get("default") and (required or path.endswith("[]"))):
        theirs = {keyword: value for keyword, value in theirs.items() if keyword != "default"}

    for keyword in (ours.keys() | theirs.keys()) - {"properties", "required"}:
        if keyword in ("items", "additionalProperties"):
            yield from differences(ours[keyword], theirs[keyword], published, f"{path}[]", within)
        elif NOT_IN_CRDS.fullmatch(keyword) or ("list-type" in keyword and "items" not in theirs):
            assert keyword not in ours, path
        elif ours.get(keyword) != theirs.get(keyword):
            yield f"{path} {keyword}: {ours.get(keyword)!r}, but the server has {theirs.get(keyword)!r}"
    for name, field in theirs.get("properties", {}).items():
        if name in ours["properties"]:
            needed = name in theirs.get("required", ())
            yield from differences(
                ours["properties"][name], field, published, f"{path}.{name}", within, needed
            )


def test_each_model_compiles_to_the_published_schema(published, compiled):
    known = {name: key for name in compiled if (key := published.key_of(name))}
    assert len(known) > 650
    found = [
        line
        for name, key in known.items()
        for line in differences(compiled[name], {"$ref": key}, published, name)
    ]
    assert found == []


def test_what_is_required_is_what_the_package_demands(published, compiled):
    """Releases differ in this. A CRD must follow the package, or its type annotations would be false."""
    agreeing = 0
    for name, model in every_model().items():
        demanded = {f.serialization_alias or n for n, f in model.model_fields.items() if f.is_required()}
        assert set(compiled[name].get("required", ())) == demanded
        agreeing += demanded == set(published.schemas.get(published.key_of(name), {}).get("required", ()))
    assert agreeing > 650


def fullest(schema):
    """A value that has every field, in spellings that the package's own parsing refuses or changes."""
    if schema.get("x-kubernetes-int-or-string"):
        return 2 if "pattern" in schema else "http"
    if "properties" in schema:
        return {name: fullest(field) for name, field in schema["properties"].items()}
    if "items" in schema:
        return [fullest(schema["items"])]
    if "additionalProperties" in schema:
        return {"key": fullest(schema["additionalProperties"])}
    texts = {"date-time": "2030-01-31T12:00:00.123456789+00:00", "byte": "dGV4dA=="}
    plain = {"string": texts.get(schema.get("format"), "text"), "integer": 1, "number": 0.5, "boolean": False}
    # The last two fields are required where a CompositePodGroupTemplate contains itself.
    anything = {"anyThing": [1, {"at_all": "x"}], "name": "inner", "schedulingPolicy": {}}
    return plain.get(schema.get("type"), anything)


def test_each_model_installs_without_a_warning_and_keeps_all_that_it_admits(server, holders, compiled):
    names = sorted(holders)
    for number, start in enumerate(range(0, len(names), 40)):
        batch = names[start : start + 40]
        spec = create_model("Spec", __base__=kw.Model, **{n.lower(): (holders[n], ...) for n in batch})
        kind = type(kw.Resource)(
            f"Batch{number}", (kw.Resource[spec],), {}, api_version="all.kubewright.io/v1"
        )
        project = Project("all", Path(), [Registration(kw.kind_of(kind), kind)])
        (crd,) = build_crds(project, lambda _: {})
        server.kube.create(crd, fieldValidation="Strict")
        assert server.kube.warnings == []
        server.kube.wait(
            "CustomResourceDefinition",
            crd["metadata"]["name"],
            lambda made: condition(made, "Established").get("status") == "True",
        )
        given = {name.lower(): {"value": fullest(compiled[name])} for name in batch}
        stored = eventually(
            lambda kind=kind, given=given: server.kube.create(
                kw.kind_of(kind).new("all", spec=given), dryRun="All"
            )
        )
        assert stored["spec"] == given
        assert kind.from_json(stored).to_json()["spec"] == given


def with_nulls(value):
    """Each value in which one field or item, near the top, is null."""
    if isinstance(value, dict):
        yield from (value | {key: None} for key in value)
        for key, item in value.items():
            if isinstance(item, list):
                yield value | {key: [None]}
            elif isinstance(item, dict) and "key" in item:
                yield value | {key: {"key": None}}


def test_a_null_or_a_gap_in_any_stored_field_parses(compiled):
    def shallow(value):
        return {key: [] if isinstance(item, list) else item for key, item in value.items()}

    for name, model in every_model().items():
        assert isinstance(parse(model, {}), model)
        for stored in with_nulls(shallow(fullest(compiled[name]))):
            obj = parse(model, stored)
            lists = [
                n for n, f in model.model_fields.items() if f.is_required() and "List" in str(f.annotation)
            ]
            assert all(isinstance(getattr(obj, each), list) for each in lists), name


def test_each_kind_that_the_server_publishes_is_one(published):
    for name, model in every_model().items():
        schema = published.schemas.get(published.key_of(name), {})
        if "ObjectMeta" in reference_in(schema.get("properties", {}).get("metadata", {})):
            for named in schema.get("x-kubernetes-group-version-kind", ()):
                kind = kw.kind_of(model)
                assert (kind.group, kind.version, kind.name) == (
                    named["group"],
                    named["version"],
                    named["kind"],
                )


def test_each_kind_has_the_path_that_the_package_calls():
    """This covers the kinds that are newer than the server."""
    source = "".join(path.read_text() for path in Path(kubernetes.client.__path__[0], "api").glob("*.py"))
    paths = set(re.findall(r"resource_path='([^']+)'", source))
    subresources = {"V1Scale", "V1Eviction", "AuthenticationV1TokenRequest"}
    for name, model in every_model().items():
        has_envelope = model.openapi_types.get("metadata") == "V1ObjectMeta" and "kind" in model.model_fields
        if has_envelope and "APIGroupDiscovery" not in name:
            kind = kw.kind_of(model)
            scope = "/namespaces/{namespace}" if kind.namespaced else ""
            assert f"{kind.root}{scope}/{kind.plural}" in paths or name in subresources, name
            assert kind.namespaced or f"{kind.root}/namespaces/{{namespace}}/{kind.plural}" not in paths
        else:
            with pytest.raises(TypeError, match="is not a kind"):
                kw.kind_of(model)
