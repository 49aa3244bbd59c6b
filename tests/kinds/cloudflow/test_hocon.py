import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controllers.cloudflow.hocon import MAX_BYTES, MAX_HANDWRITTEN, HoconError, parse
from controllers.cloudflow.settings import Settings
from controllers.cloudflow.status import pod_state
from controllers.cloudflow.topics import read_connection
from kubewright import Terminal
from tests.support import reference_objects


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("", {}),
        ('a.b = 1\na { c: true }\n"a.d" = x y // note', {"a.b": "1", "a.c": "true", "a.d": "x y"}),
        ('{"a": {"b": 1.50, "c": null, "d": false}}', {"a.b": "1.50", "a.d": "false"}),
        ('a = 1, a = 2 # later wins\nb = """x\n"y""""', {"a": "2", "b": 'x\n"y"'}),
        ("a { b = 1 }\na = 2\nc = 1\nc.d = 2", {"a": "2", "c.d": "2"}),
        ("a = [1,\n {b.c = 2}\n 3,]", {"a": ["1", {"b.c": "2"}, "3"]}),
        ('a = ${h}":"${p}\nh = kafka\np = 9092', {"a": "kafka:9092", "h": "kafka", "p": "9092"}),
        ("a {x = 1}\nb = ${a} {y = 2}\nb.z = ${b.x}", {"a.x": "1", "b.x": "1", "b.y": "2", "b.z": "1"}),
        ("a.b = x\na.b = ${a.b}y\nl += 1\nl += 2", {"a.b": "xy", "l": ["1", "2"]}),
        ('include = "${HOME}"', {"include": "${HOME}"}),
    ],
)
def test_hocon_is_read(text, values):
    assert parse(text.encode()) == values


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('include file("{file}")', "includes"),
        ('a { include required("{file}") }', "includes"),
        ('include\n url("file://{file}")', "includes"),
        ("a = ${PLANTED}", "outside"),
        ("a = 1\na = ${?PLANTED}", "outside"),
        ("a = ${b}\nb = ${a}", "cycle"),
        ("a { b = ${a} }", "cycle"),
        ("a = " + "[" * 5000, "nested"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "nested"),
        ("a." * 5000 + "a = 1", "nested"),
        ("a0 = x\n" + "".join(f"a{n + 1} = ${{a{n}}}${{a{n}}}\n" for n in range(40)), "too much"),
        ("{}" + " " * MAX_BYTES, "larger"),
        ("#" * (MAX_HANDWRITTEN + 1), "not JSON"),
        ('a = "\\ud800"', "surrogate"),
        ("a = 1\npassword = planted:x", "line 2"),
    ],
    ids=lambda value: value[:20],
)
def test_hocon_reaches_nothing_outside_and_is_bounded(text, problem, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "planted")
    (file := tmp_path / "other.conf").write_text("a = planted")
    with pytest.raises(HoconError, match=problem) as caught:
        parse(text.replace("{file}", str(file)).encode())
    assert "planted" not in str(caught.value)


@given(
    st.lists(st.sampled_from([*'ab.{}[]=:,"\n #\\1', "${a}", "${a.b}", "${?b}", "+=", '"""', "null"])).map(
        "".join
    )
)
def test_any_text_is_read_or_refused(text):
    with suppress(HoconError):
        assert isinstance(parse(text.encode()), dict)


_LEAVES = st.text(max_size=4) | st.booleans() | st.integers() | st.none()
_VALUES = st.recursive(
    _LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.text(max_size=3), v), max_leaves=8
)


@given(st.dictionaries(st.text(max_size=3), _VALUES, max_size=4))
def test_json_reads_the_same_as_hocon(tree):
    assert parse(b"# not JSON\n" + json.dumps(tree).encode()) == parse(json.dumps(tree).encode())


def test_upstreams_cluster_secret_is_read():
    settings = Settings.of(reference_objects("samples/cloudflow/kafka-secret.yaml")[0], "secret.conf")
    assert (settings.number("partitions", 100), settings.number("replicas", 100)) == (53, 2)
    assert read_connection(settings).servers == "cloudflow-strimzi-kafka-bootstrap.cloudflow:9092"


def test_a_mechanism_that_would_use_the_managers_identity_is_refused():
    values = {"connection-config.security.protocol": "SASL_SSL", "connection-config.sasl.mechanism": "GSSAPI"}
    with pytest.raises(Terminal, match=r"sasl\.mechanism must be"):
        read_connection(Settings(values | {"bootstrap.servers": "127.0.0.1:9092"}, "here"))


@pytest.mark.parametrize(
    ("phase", "states", "word"),
    [
        ("Failed", [{"terminated": {}}], "Failed"),
        ("Running", [{"terminated": {}}], "Terminated"),
        ("Running", [{"running": {}}, {"waiting": {"reason": "ErrImagePull"}}], "ErrImagePull"),
        ("Pending", [], "Pending"),
    ],
)
def test_a_pods_state_is_one_word(phase, states, word):
    status = {"phase": phase, "containerStatuses": [{"state": each} for each in states]}
    assert pod_state({"metadata": {}, "status": status}) == word
    assert pod_state({"metadata": {"deletionTimestamp": "now"}, "status": status}) == "Terminating"
