"""What a generated CRD admits, its model reads."""

import random
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field, StringConstraints, ValidationError

import kubewright as kw
from kubewright.codegen.crd import build_crds
from kubewright.model.scalars import format_duration
from kubewright.project.registry import Project, Registration
from kubewright.testing import admit


class TimerSpec(kw.Model, markers=[kw.Rule("!has(self.same) || self.every == self.same")]):
    every: kw.Duration | None = None
    same: kw.Duration | None = None
    amount: kw.Quantity | None = None
    share: kw.IntOrString = Field(default=1, ge=1, lt=10, max_length=3, pattern=r"^\d+%$")
    shares: list[Annotated[kw.IntOrString, Field(pattern="%$")]] | None = None
    word: Annotated[str, StringConstraints(pattern=r"^\S+$", max_length=3)] | None = None
    marks: dict[str, Annotated[str, Field(pattern=r"^[^\w\s]\D\b")]] | None = None


class Timer(kw.Resource[TimerSpec], api_version="admitted.kubewright.io/v1"):
    pass


@pytest.fixture
def admits(cluster, kube, install_crd):
    project = Project("timers", Path(), [Registration(kw.kind_of(Timer), Timer)])
    install_crd(*build_crds(project, cluster.client_config()))

    def ask(**spec):
        try:
            kube.create(kw.kind_of(Timer).new("t", spec=spec), dryRun="All")
        except kw.ApiError as error:
            assert error.code == 422, error
            return False
        return True

    return ask


def read(**spec):
    try:
        return TimerSpec.from_json(spec)
    except ValidationError:
        return None


NUMBERS = ["0", "1", "30", "007"]
UNITS = ["us", "\u00b5s", "\u03bcs", "micros", "ms", "Millis", "s", "S", "sec", "seconds", "m", "min"]
UNITS += ["minutes", "h", "HR", "hours", "d", "D", "days", "w", "wk", "weeks"]
NOISE = ["", "", "", " ", "\t", "\n", ",", "x", "y", "1y", "2 months", "é", "+"]


def texts(seed, count, noise):
    pick = random.Random(seed).choice
    for _ in range(count):
        parts = (noise, NUMBERS, ["", "", " "], UNITS, noise) * pick([1, 1, 2, 3])
        yield "".join(pick(part) for part in parts)


def test_every_admitted_duration_is_read_and_can_be_written_back(admits):
    odd = ["-", ".", ".5", "P", "PT", "-P", "T", "ns", "9" * 10, "9" * 18, "9" * 30]
    admitted = [text for text in texts(1, 400, NOISE + odd) if admits(every=text)]
    assert len(admitted) > 200
    assert [text for text in admitted if read(every=text) is None] == []
    assert all(admits(**read(every=text).to_json()) for text in admitted[::4])


def test_a_duration_means_what_it_means_to_the_servers_rules(admits):
    admitted = [text for text in texts(2, 200, NOISE) if admits(every=text)]
    assert len(admitted) > 100
    for text in admitted:
        spec = read(every=text)
        assert spec and admits(every=text, same=format_duration(spec.every)), text
    assert not admits(every="1d", same="23h")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("1d", timedelta(days=1)),
        ("30 seconds", timedelta(seconds=30)),
        ("1.5d", timedelta(hours=36)),
        ("-1w", timedelta(days=-7)),
        ("P1DT2H", timedelta(hours=26)),
        ("9999999999h", timedelta(microseconds=2**63 // 1000)),
    ],
)
def test_a_duration_means_what_a_person_means(text, meaning):
    assert read(every=text).every == meaning


@pytest.mark.parametrize("text", ["", "30", "soon", "1y", "P"])
def test_text_with_no_known_unit_is_no_duration(text):
    assert read(every=text) is None


async def test_a_stored_duration_can_be_edited_and_keeps_its_spelling():
    class Defaulter(kw.Webhook[Timer]):
        async def default(self, timer, old, review):
            timer.spec.word = "set"

    stored = kw.kind_of(Timer).new("t", spec={"every": "1d"})
    result = await admit(Defaulter, stored | {"spec": {"every": "1d", "share": 2}}, old=stored)
    assert (result.message, result.obj["spec"]) == ("", {"every": "1d", "share": 2, "word": "set"})


def test_bounds_and_patterns_pass_just_what_the_server_passes(admits):
    values = {
        "amount": ["1e00003", "1E-000002", "1e", "5."],
        "share": [0, 1, 9, 10, "5%", "100%", "5"],
        "shares": [[1, "1%"], ["1"]],
        "word": ["a\u00a0b", "a\vb", "a b", "abcd"],
        "marks": [{"a": "é\u0663x"}, {"a": "e-x"}, {"a": "-1"}],
    }
    specs = [{field: value} for field in values for value in values[field]]
    assert [spec for spec in specs if read(**spec)] == [spec for spec in specs if admits(**spec)]
