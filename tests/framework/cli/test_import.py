import json
import sys
import types

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kubewright.codegen.built_in import INT_OR_STRING, PRESERVE
from kubewright.codegen.importer.module import Module
from kubewright.codegen.schema import compile_schema
from kubewright.model.scalars import QUANTITY_PATTERN
from tests.support import crd_parity, open_crd, shared

NAMES = [
    "class",
    "None",
    "json",
    "copy",
    "schema",
    "model_config",
    "str",
    "list",
    "name",
    "fooBar",
    "foo_bar",
]
NAMES += [
    "foo-bar",
    "FooBar",
    "foo.bar",
    "_x",
    "1st",
    "$ref",
    "é",
    "podCIDRs",
    'a"\n',
    "Field",
    "items",
    "self",
]
TEXT = st.text("a \"'\\\n\t\0{é", max_size=8)


def node(always, /, **optional):
    common = {"description": TEXT, "nullable": st.just(True)}
    return st.fixed_dictionaries(
        {key: st.just(value) if isinstance(value, str | bool) else value for key, value in always.items()},
        optional=common | optional,
    )


RULES = {
    "x-kubernetes-validations": st.lists(
        st.fixed_dictionaries({"rule": TEXT}, optional={"message": TEXT}), min_size=1, max_size=2
    )
}
LEAVES = st.one_of(
    node(
        {"type": "string"},
        pattern=st.sampled_from(["^a+$", r"\Qa\E", "{"]),
        maxLength=st.just(9),
        format=st.sampled_from(["byte", "duration", "date-time"]),
        **RULES,
    ),
    node(
        {"type": "string", "enum": st.sampled_from([["a", 'b"'], ["a", None]])},
        default=st.just("a"),
        minLength=st.just(1),
    ),
    node(
        {"type": "integer"},
        minimum=st.sampled_from([0, 0.5]),
        exclusiveMinimum=st.just(True),
        format=st.just("int32"),
        default=st.just(1),
    ),
    node({"type": "number"}, maximum=st.just(2.5), enum=st.just([1, 1.5]), multipleOf=st.just(0.5)),
    node({"type": "boolean"}, default=st.booleans()),
    node(
        {"x-kubernetes-int-or-string": True},
        anyOf=st.just(INT_OR_STRING["anyOf"]),
        pattern=st.sampled_from([QUANTITY_PATTERN, "%"]),
        default=st.just("1"),
    ),
    node({PRESERVE: True}, type=st.just("object"), default=st.just({"a": None})),
    node({"type": "object"}, additionalProperties=st.booleans(), required=st.just(["a"])),
)


def objects(children):
    fields = st.dictionaries(st.sampled_from([*NAMES, "spec", "status"]), children, min_size=1, max_size=5)
    more = {PRESERVE: st.just(True), "oneOf": st.just([{"required": ["a"]}]), "default": st.just({})} | RULES
    return fields.flatmap(
        lambda found: node(
            {"type": "object", "properties": st.just(found)},
            required=st.lists(st.sampled_from([*found, "absent"]), min_size=1, unique=True),
            **more,
        )
    )


SCHEMAS = st.recursive(
    LEAVES,
    lambda children: (
        objects(children)
        | node(
            {"type": "array", "items": children},
            maxItems=st.just(3),
            default=st.just([]),
            **{"x-kubernetes-list-type": st.just("atomic")},
        )
        | node({"type": "object", "additionalProperties": children}, minProperties=st.just(1))
    ),
    max_leaves=8,
)


def normal(schema):
    if not isinstance(schema, dict):
        return schema
    result = {key: value for key, value in schema.items() if key != "description"}
    nested = {key: normal(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    fields = {name: normal(field) for name, field in schema.get("properties", {}).items()}
    return result | nested | {"properties": fields, "required": sorted(schema.get("required", ()))}


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(objects(SCHEMAS))
def test_any_schema_compiles_back_to_itself(root):
    root = {key: value for key, value in root.items() if key not in ("default", "nullable")}
    source = Module("Thing").source(json.loads(json.dumps(root)), ['api_version="example.com/v1"'])
    sys.modules["imported"] = module = types.ModuleType("imported")
    exec(source, vars(module))
    compiled = compile_schema(module.Thing)
    for envelope in ("apiVersion", "kind", "metadata"):
        del compiled["properties"][envelope]
    assert normal(compiled) == normal(root), source


def test_the_reference_crds_come_back_exactly(shop):
    folders = [shared(f"reference/{name}") for name in ("crds", "third-party", "import-corpus")]
    shop.ok("import", *(file for folder in folders for file in sorted(folder.iterdir())))
    for folder in folders:
        crd_parity(shop.path / "config/crd", folder, "--exact")
    shop.lint()
    assert "conditions: Conditions" in shop.read("apis/gateway/v1/gatewayclass.py").replace("Annotated[", "")


def crd(kind="Rule", **spec):
    made = open_crd("net.example.org", "v1", kind, f"{kind.lower()}z")
    root = {
        "type": "object",
        "properties": {"spec": {"type": "object", "required": ["from"], "properties": spec}},
    }
    made["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = root
    return made


def test_a_kubectl_dump_becomes_a_working_kind(shop):
    port = {
        "type": "object",
        "required": ["port"],
        "properties": {"port": {"type": "integer", "minimum": 80}},
    }
    text = 'ends the docstring """\nimport os\\'
    dumped = crd(**{"from": port | {"description": text}, "to": port})
    dumped["metadata"] |= {
        "uid": "1",
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
    }
    listed = {"apiVersion": "v1", "kind": "List", "items": [dumped | {"status": {"conditions": None}}]}
    shop.write("dump.json", json.dumps(listed).encode("utf-16"))
    shop.ok("import", "dump.json", "--controller")

    assert shop.read("apis/net/v1/rule.py").count("port: int") == 1
    (made,) = shop.objects("config/crd/bases/*.yaml")
    assert made["metadata"] == {
        "name": "rulez.net.example.org",
        "annotations": {"kubewright.io/project": "shop"},
    }
    fields = made["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    assert fields["from"]["description"] == text.replace("\n", " ")
    assert shop.objects("config/samples/net*")[0]["spec"] == {"from": {"port": 80}}
    assert "2 passed" in shop.ok("-q", "-k", "children", module="pytest")
    assert "apis/net/v1/rule.py already exists" in shop.refused("import", "dump.json")


def test_bad_files_are_refused_with_the_cause(shop):
    old = crd() | {"apiVersion": "apiextensions.k8s.io/v1beta1"}
    for content, cause in (
        ("apiVersion: v1\nkind: Pod\n", "in.yaml: holds no CustomResourceDefinition"),
        (json.dumps(old), "in.yaml: apiVersion: Invalid value"),
        (
            json.dumps(crd(a={"type": "array"})),
            "properties.spec.properties.a: Invalid value: an array needs `items`",
        ),
        (json.dumps(crd(a={"type": "string", "maxLength": "5"})), "a.maxLength: Invalid value"),
        (json.dumps(crd("../../Evil")), "must be a name like CronJob"),
    ):
        shop.write("in.yaml", content)
        assert cause in shop.refused("import", "in.yaml")
    assert "absent.yaml: No such file" in shop.refused("import", "absent.yaml")


def test_mypy_checks_the_arguments_of_imported_and_built_in_models(shop):
    number = {"type": "integer"}
    shop.write("in.yaml", json.dumps(crd(**{"from": number, "podCIDRs": number, "$ref": number})))
    shop.ok("import", "in.yaml")
    uses = """\
        from kubernetes.client import V1ContainerPort, V1ExecAction, V1Probe

        from apis.net.v1.rule import RuleResource, RuleSpec

        RuleResource(spec=RuleSpec(from_=1, pod_cidrs=2, ref=3))
        V1Probe(var_exec=V1ExecAction(command=["true"]), period_seconds=5)
        V1ContainerPort(container_port=80)
    """
    shop.write("controllers/uses.py", uses)
    shop.ok(module="mypy")
    shop.edit("controllers/uses.py", "=80", '="80"')
    shop.edit("controllers/uses.py", "=2", '="2"')
    found = shop.run(module="mypy").stdout
    assert 'Argument "container_port"' in found and 'Argument "pod_cidrs"' in found
