"""Quantities, durations, selectors, patches and YAML, against the API server or kubectl."""

import json

import jsonpatch
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from kubewright import ApiError, Kind, Quantity
from kubewright.admission.review import make_patch
from kubewright.model.errors import InputError
from kubewright.model.merge import fit
from kubewright.model.scalars import format_duration, parse_duration
from kubewright.model.selector import Selector
from kubewright.text import yamlio
from tests.framework.widgets import CONFIG_MAP, names
from tests.support import open_crd

with_server = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def made_of(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map("".join)


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except (ValueError, ApiError):
        return None


@with_server
@given(
    st.tuples(
        made_of("0", "1", "25", ".", most=3).filter(lambda text: text.strip(".")),
        made_of("", "m", "k", "K", "Mi", "G", "e3", "E-2", "i", " ", most=2),
    )
    .map("".join)
    .filter(lambda text: text == text.strip())
)
def test_quantities_read_as_the_server_reads_them(kube, text):
    quota = Kind("v1", "ResourceQuota").new("q", spec={"hard": {"cpu": text}})
    theirs, ours = attempt(kube.create, quota, dryRun="All"), attempt(Quantity, text)
    assert (theirs is None) == (ours is None)
    if theirs:  # the server rounds up to a thousandth
        assert 0 <= Quantity(theirs["spec"]["hard"]["cpu"]).value - ours.value < 0.001


def test_durations_read_as_the_server_reads_them(kube, install_crd):
    crd = open_crd("parse.kubewright.io", "v1", "Span", "spans")
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {
        "type": "object",
        "properties": {
            "text": {"type": "string", "maxLength": 40},
            "ours": {"type": "string", "maxLength": 40},
        },
        "x-kubernetes-validations": [
            {"rule": "duration(self.text) == duration(has(self.ours) ? self.ours : self.text)"}
        ],
    }
    install_crd(crd)

    @with_server
    @given(made_of("0", "1", "30", ".5", "h", "m", "s", "ms", "d", "-", "1h", "2m"))
    def check(text):
        ours = attempt(parse_duration, text)
        span = Kind("parse.kubewright.io/v1", "Span").new(
            "s", text=text, ours=(ours is not None and format_duration(ours)) or None
        )
        assert (attempt(kube.create, span, dryRun="All") is None) == (ours is None)

    check()


def test_selectors_match_what_the_server_lists(kube):
    labels = {"none": {}, "one": {"a": "1"}, "two": {"a": "2", "b": "x"}, "blank": {"a": "", "b": "1"}}
    for name, each in labels.items():
        kube.create(CONFIG_MAP.new(name, labels=each))
    assert names(kube) == sorted(labels)

    @settings(with_server, max_examples=400)
    @given(
        st.tuples(
            st.sampled_from(["a", "!a", "b", ""]),
            made_of(
                "a",
                "=",
                "=1",
                "!=",
                "==x",
                ">",
                "<2",
                ",",
                ",b",
                " ",
                " in (1,x)",
                " notin (2)",
                " in ()",
                "(",
                "!",
                most=3,
            ),
        ).map("".join)
    )
    def check(text):
        theirs, ours = attempt(kube.list, "ConfigMap", text), attempt(Selector.of, text)
        assert (theirs is None) == (ours is None)
        if ours is not None:
            matching = sorted(name for name, each in labels.items() if ours.matches(each))
            assert matching == [obj["metadata"]["name"] for obj in theirs]
            assert Selector.of(str(ours)).requirements == tuple(sorted(ours.requirements, key=str))

    check()


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.5, "", "a"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["a", "0", "-", "a/b", "~1", ""]), inner)
    ),
    max_leaves=10,
)


@settings(max_examples=500)
@given(VALUES, VALUES)
@example([0, 1], [False, True])
def test_a_patch_turns_the_source_into_the_target(source, target):
    patch = make_patch({"spec": source}, {"spec": target})
    result = jsonpatch.apply_patch({"spec": source}, patch)["spec"]
    assert json.dumps(result, sort_keys=True) == json.dumps(target, sort_keys=True)
    assert make_patch({"spec": target}, {"spec": target}) == []


@given(VALUES, VALUES)
def test_a_change_to_a_view_keeps_what_the_view_lacks(before, after):
    raw = {"known": before, "unknown": 1}
    assert fit(raw, {"known": before, "default": 2}, {"known": after, "default": 2}) == {
        "known": after,
        "unknown": 1,
    }


def test_yaml_is_read_and_written_as_kubectl_reads_it(cluster):
    texts = [
        "y",
        "N",
        "on",
        "1e3",
        "089",
        "0o755",
        "0755",
        "0x1F",
        "1_000",
        "1.10",
        ".5",
        "+1",
        "1234567e8",
        "12:30",
        "2024-01-01",
        "=",
        "~",
        "null",
        "true-ish",
    ]
    head = "apiVersion: test.kubewright.io/v1\nkind: Widget\nmetadata: {name: w}\n"

    def by_kubectl(text):
        return json.loads(cluster.kubectl("create", "--dry-run=client", "-ojson", "-f-", input=text).stdout)[
            "spec"
        ]

    typed = head + "spec:\n" + "".join(f"- {text}\n" for text in texts)
    assert yamlio.load_documents(typed, "test")[0].value["spec"] == by_kubectl(typed)
    assert by_kubectl(head + yamlio.dump({"spec": texts})) == texts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2\n", "f:2: 'a' is set twice, first on line 1"),
        ("a:\n\tb: 1\n", "indent with spaces"),
        ("[" * 200 + "]" * 200, "nested more than 100 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "aliases expand",
        ),
    ],
    ids=["duplicate", "tab", "deep", "aliases"],
)
def test_yaml_past_the_limits_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        yamlio.load_documents(text, "f")
