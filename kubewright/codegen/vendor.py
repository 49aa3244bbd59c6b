"""Keeps a copy of kubewright inside a project, so that the project builds wherever it is cloned.

kubewright is on no package index, where its name could be a stranger's. So a project requires it as a
wheel in its own tree, by a path that hatchling resolves.
"""

import re
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubewright.codegen.tree import Tree
from kubewright.codegen.wheel import pack_running_copy
from kubewright.model.errors import InputError

FOLDER = "third_party"
"""Not `vendor`, which Go reads in a ported project, nor `wheels`, which many a .gitignore lists."""
_ATTRIBUTES = "# A rule such as `* text eol=lf` further up would corrupt a wheel.\n*.whl binary\n"
_REQUIREMENT = re.compile(
    r"\s*(?P<name>kubewright\s*(\[[^]]*\])?)\s*(?P<source>[@<>=!~(].*?)?(?P<marker>\s*;.*)?", re.IGNORECASE
)
_WHEEL_FROM_REQUIREMENT = re.compile(
    r'\$\(BIN\)/pip wheel --quiet --no-deps --wheel-dir build/wheels \\\s+"\$\$\(sed .* pyproject.toml\)"'
)
"""The step by which the Makefile of an earlier `init` gets kubewright for the image."""


def add_wheel(tree: Tree) -> str:
    """Make the running copy the project's only one. Returns the URL by which to require it."""
    wheel = pack_running_copy()
    name = f"{FOLDER}/{wheel.name}"
    tree.write(name, wheel.content)
    tree.create(f"{FOLDER}/.gitattributes", _ATTRIBUTES)
    for other in sorted((tree.root / FOLDER).glob("kubewright-*.whl")):
        if other.name != wheel.name:
            tree.remove(f"{FOLDER}/{other.name}")
    if _git_ignores(tree.root, name):
        tree.notes.append(f"git ignores {name}, but a clone needs it; add it with `git add --force`")
    return f"{{root:uri}}/{name}"


def vendor(tree: Tree) -> None:
    """Put the running copy into an existing project, and make its files lead there."""
    path = tree.root / "pyproject.toml"
    if not path.exists():
        raise InputError(f"{path}: does not exist; `kubewright init` adds it")
    settings = _read_settings(path)
    _check_build_system(path, settings)
    requirements = _requirements(path, settings)
    if not requirements:
        raise InputError(f'{path}: project.dependencies: lacks "kubewright"; add it, and run this again')

    url = add_wheel(tree)
    content = path.read_bytes().decode()
    for old in requirements:
        marker = f" {old['marker'].strip()}" if old["marker"] else ""
        new = f"{old['name'].strip()} @ {url}{marker}"
        for quote in "\"'":
            content = _replace_requirement(path, content, f"{quote}{old[0]}{quote}", f"{quote}{new}{quote}")
    for left in _requirements_in_text(path, content):
        if left["source"] != f"@ {url}":
            raise InputError(f"{path}: cannot rewrite {left[0]!r}; write it as a plain string on one line")
    tree.write("pyproject.toml", content)
    for key in _sources_of_other_tools(settings):
        tree.notes.append(f"pyproject.toml: {key} still takes kubewright from elsewhere; remove it there")
    _update_makefile(tree)


def advice_on_requirement(root: Path) -> Iterator[str]:
    """Says if the project gets kubewright from where a colleague cannot, or should not."""
    path = root / "pyproject.toml"
    try:
        settings = _read_settings(path)
        sources = [requirement["source"] or "" for requirement in _requirements(path, settings)]
    except InputError:  # pip's to report
        return
    if not sources or _table(settings, "project").get("name") == "kubewright":  # its extras name each other
        return
    if any("file:" in source for source in sources):
        yield (
            "pyproject.toml takes kubewright from a path on this machine, so a clone elsewhere "
            "cannot be built; run `kubewright vendor`"
        )
    elif not any(source.startswith("@") for source in sources):
        yield (
            "pyproject.toml takes kubewright from a package index, where that name may be a "
            "stranger's; run `kubewright vendor`"
        )


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: is not valid TOML in UTF-8: {error}") from None


def _check_build_system(path: Path, settings: dict[str, Any]) -> None:
    if _table(settings, "build-system").get("build-backend") != "hatchling.build":
        raise InputError(
            f'{path}: build-system.build-backend: must be "hatchling.build", '
            "which can require a wheel by its path in the project"
        )
    if not _table(settings, "tool", "hatch", "metadata").get("allow-direct-references"):
        raise InputError(f"{path}: tool.hatch.metadata.allow-direct-references: must be true")


def _requirements(path: Path, settings: dict[str, Any]) -> list[re.Match[str]]:
    """Those for kubewright, among the dependencies and the extras."""
    groups = {"dependencies": _table(settings, "project").get("dependencies", [])}
    for extra, group in _table(settings, "project", "optional-dependencies").items():
        groups[f"optional-dependencies.{extra}"] = group
    matches = []
    for name, group in groups.items():
        if not isinstance(group, list):
            raise InputError(f"{path}: project.{name}: must be a list")
        matches += [_REQUIREMENT.fullmatch(str(requirement)) for requirement in group]
    return [match for match in matches if match]


def _table(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The table at this path; an empty one if there is none."""
    for key in keys:
        value = settings.get(key)
        settings = value if isinstance(value, dict) else {}
    return settings


def _requirements_in_text(path: Path, content: str) -> list[re.Match[str]]:
    return _requirements(path, tomllib.loads(content.removeprefix("\ufeff")))


def _replace_requirement(path: Path, content: str, old: str, new: str) -> str:
    """Only where that changes a requirement: "kubewright" may also be a keyword, or the name of a module."""

    def required(text: str) -> list[str]:
        return [match[0] for match in _requirements_in_text(path, text)]

    items = list(re.finditer(rf"(?m)(?:^|[\[,])[ \t]*({re.escape(old)})", content))
    for item in reversed(items):  # so that the positions of the others stay right
        edited = content[: item.start(1)] + new + content[item.end(1) :]
        if required(edited) != required(content):
            content = edited
    return content


def _sources_of_other_tools(settings: dict[str, Any]) -> Iterator[str]:
    """The keys outside [project] that say where kubewright comes from."""
    if "kubewright" in _table(settings, "tool", "uv", "sources"):
        yield "tool.uv.sources.kubewright"
    groups = {
        f"dependency-groups.{name}": group for name, group in _table(settings, "dependency-groups").items()
    }
    for name in _table(settings, "tool", "hatch", "envs"):
        environment = _table(settings, "tool", "hatch", "envs", name)
        groups[f"tool.hatch.envs.{name}.dependencies"] = environment.get("dependencies")
    for key, group in groups.items():
        if isinstance(group, list):
            matches = [_REQUIREMENT.fullmatch(str(requirement)) for requirement in group]
            if any(match and (match["source"] or "").startswith("@") for match in matches):
                yield key


def _update_makefile(tree: Tree) -> None:
    path = tree.root / "Makefile"
    if not path.exists():
        return
    step = f"mkdir -p build/wheels && cp {FOLDER}/kubewright-*.whl build/wheels"
    content = _WHEEL_FROM_REQUIREMENT.sub(step, path.read_bytes().decode(errors="surrogateescape"))
    tree.write("Makefile", content.encode(errors="surrogateescape"))
    if "pip wheel" in content:
        tree.notes.append(f"if `pip wheel` in the Makefile builds kubewright, replace it with `{step}`")


def _git_ignores(root: Path, name: str) -> bool:
    if not shutil.which("git"):
        return False
    done = subprocess.run(
        ["git", "check-ignore", "--quiet", name], cwd=root, capture_output=True, check=False
    )
    return done.returncode == 0
