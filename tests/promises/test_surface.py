"""What programs may rely on.

Each release's surface must still be there. surface.txt pins today's, so that an addition is deliberate;
`python -m tests.promises.test_surface` prints it.
"""

import inspect
import re
import shutil
from dataclasses import fields
from pathlib import Path

import griffe
import pytest
import typer
from prometheus_client import REGISTRY

import kubewright.manager.certificates  # noqa: F401 - for its metric
import programs.instanceha.reporting  # noqa: F401 - for its metrics
from kubewright.cli.commands import app
from kubewright.manager.options import Options
from kubewright.metrics import OWN_REGISTRY
from kubewright.testing import plugin
from tests.promises.api import breaking_changes, public_api, public_members
from tests.support import ROOT

_PREFIXES = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


def signature(function):
    """Names, kinds and whether there is a default."""
    words = []
    for each in function.parameters:
        if each.kind is griffe.ParameterKind.keyword_only and not any(word[0] == "*" for word in words):
            words.append("*")
        if each.kind in _PREFIXES:
            words.append(_PREFIXES[each.kind] + each.name)
        else:
            words.append(each.name if each.required else f"{each.name}=")
    return f"({', '.join(words)})"


def python_lines(name, thing):
    if thing.is_function:
        yield name + signature(thing)
        if "async" in thing.labels:
            yield f"async {name}"
        return
    yield name
    if thing.is_class:
        for member_name, member in public_members(thing):
            yield from python_lines(f"{name}.{member_name}", member)


def commands(command, path):
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for name, below in getattr(command, "commands", {}).items():
        yield f"{path} {name}"
        yield from commands(below, f"{path} {name}")


def other_lines():
    """Fixtures, commands, flags, metrics, and the marks that are stored in clusters."""
    source = "".join(path.read_text() for path in sorted(ROOT.glob("kubewright/**/*.py")))
    for name in re.findall(r"@pytest.fixture.*\ndef ([a-z]\w*)", inspect.getsource(plugin)):
        yield f"fixture {name}"
    yield from commands(typer.main.get_command(app), "command kubewright")
    for flag in fields(Options):
        yield f"command kubewright run --{flag.name.replace('_', '-')}"
    registered = [family.name for registry in (REGISTRY, OWN_REGISTRY) for family in registry.collect()]
    for name in registered + re.findall(r'Family\(\s*"(\w+)"', source):
        if not name.startswith(("python_", "process_")):
            yield f"metric {name}"
    for mark in re.findall(r'"((?:dev\.)?kubewright\.io/(?:[\w-]+|\{name\}))"', source):
        yield f"stored {mark}"


def surface(api):
    python = [line for name, thing in api.items() for line in python_lines(name, thing)]
    return sorted({*python, *other_lines()})


@pytest.fixture(scope="module")
def today():
    return public_api(ROOT)


@pytest.fixture(scope="module")
def released(release):
    return public_api(release)


def test_the_surface_is_the_pinned_one(today):
    assert surface(today) == Path(__file__).with_name("surface.txt").read_text().splitlines()


def test_no_released_function_class_or_argument_has_changed(released, today):
    assert breaking_changes(released, today) == []


def test_what_was_a_coroutine_still_is_and_nothing_else_has_become_one(released, today):
    before, after = set(surface(released)), set(surface(today))
    names = {line.partition("(")[0] for line in before}
    assert {name for name in names if (f"async {name}" in before) != (f"async {name}" in after)} == set()


def test_every_released_fixture_command_flag_metric_and_mark_is_still_there(release):
    (pinned,) = release.glob("tests/*/surface.txt")
    kinds = ("fixture ", "command ", "metric ", "stored ")
    promised = {line for line in pinned.read_text().splitlines() if line.startswith(kinds)}
    assert len(promised) > 100
    assert promised - set(other_lines()) == set()


def test_a_renamed_attribute_constructor_argument_or_class_argument_is_noticed(today, tmp_path):
    renames = {
        "self.code =": "ApiError: code",
        "self.dry_run:": "Review: dry_run",
        "self.proxy =": "RunningManager: proxy",
        "longest: Seconds)": "Cooldown: longest",
        "idle: float =": "Clients: idle",
        "short_names: Sequence": "Definition: short_names",
    }
    shutil.copytree(ROOT / "kubewright", tmp_path / "kubewright", ignore=shutil.ignore_patterns("*.pyc"))
    for path in tmp_path.rglob("*.py"):
        text = path.read_text()
        for old in renames:
            text = text.replace(old, re.sub(r"(\w+)( =|:)", r"\1_renamed\2", old, count=1))
        path.write_text(text)
    found = "\n".join(breaking_changes(today, public_api(tmp_path)))
    assert [name for name in renames.values() if name not in found] == []


if __name__ == "__main__":
    print(*surface(public_api(ROOT)), sep="\n")
