"""What programs may rely on, pinned in surface.txt. `python -m tests.framework.test_surface` prints it."""

import inspect
import re
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import typer
from prometheus_client import REGISTRY

import controllers.instanceha.agent.reporting  # noqa: F401 - for its metrics
import kubewright
import kubewright.manager.certificates  # for its metric
from kubewright import testing
from kubewright.cli.commands import app
from kubewright.manager.options import Options
from kubewright.testing import plugin
from tests.support import ROOT

MANUAL = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in ("api", "testing", "cli"))
SOURCE = "".join(path.read_text() for path in sorted(ROOT.glob("kubewright/**/*.py")))


def signature(function):
    """Names, kinds and whether there is a default."""
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=")


def members(cls):
    """Those that the manual names."""
    if issubclass(cls, Enum):
        yield from (f".{each.name} = {each.value}" for each in cls)
        return
    if is_dataclass(cls) or (issubclass(cls, Exception) and inspect.isfunction(cls.__init__)):
        yield signature(cls)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("kubewright")]
    names = {name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    for name in sorted(names):
        if name == "__call__" or (name[0] != "_" and re.search(rf"[`. ]{name}[`(]", MANUAL)):
            member = getattr(cls, name, None)
            called = signature(member) if inspect.isroutine(member) else ""
            yield f".{name}{called}" + " async" * inspect.iscoroutinefunction(member)


def commands(command, path):
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for name, below in getattr(command, "commands", {}).items():
        yield f"{path} {name}"
        yield from commands(below, f"{path} {name}")


def surface():
    for module in (kubewright, testing):
        for name in module.__all__:
            thing, title = getattr(module, name), f"{module.__name__}.{name}"
            yield title + (signature(thing) if inspect.isfunction(thing) else "")
            if inspect.isclass(thing) and thing.__module__.startswith("kubewright"):
                yield from (title + member for member in members(thing))
    yield from (
        f"fixture {name}" for name in re.findall(r"@pytest.fixture.*\ndef (\w+)", inspect.getsource(plugin))
    )
    yield from commands(typer.main.get_command(app), "command kubewright")
    yield from (f"command kubewright run --{flag.name.replace('_', '-')}" for flag in fields(Options))
    own = {
        family.name for family in REGISTRY.collect() if not family.name.startswith(("python_", "process_"))
    }
    yield from (f"metric {name}" for name in own | set(re.findall(r'Family\(\s*"(\w+)"', SOURCE)))
    yield from (
        f"stored {mark}"
        for mark in set(re.findall(r'"((?:dev\.)?kubewright\.io/(?:[\w-]+|\{name\}))"', SOURCE))
    )


def test_the_surface_is_the_pinned_one():
    assert sorted(set(surface())) == Path(__file__).with_name("surface.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
