"""A new project, or the files that a kubebuilder project lacks."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kubewright.codegen.source import render
from kubewright.codegen.tree import Tree
from kubewright.codegen.vendor import add_wheel
from kubewright.model.errors import InputError
from kubewright.model.names import check_dns_label, check_dns_subdomain
from kubewright.project.file import read_project_file
from kubewright.project.loader import default_name

_FILES = {
    **{
        name: name for name in ("PROJECT", "main.py", "pyproject.toml", "Makefile", "Dockerfile", "README.md")
    },
    ".gitignore": "gitignore",
    ".dockerignore": "dockerignore",
    "tests/test_manager.py": "test_manager.py",
}
_WORKFLOW = ".github/workflows/operator.yml"


def init_project(tree: Tree, domain: str, name: str, repo: str) -> None:
    if not domain:
        raise InputError(
            "--domain: is needed for a new project, as in `kubewright init --domain example.com`"
        )
    name = name or default_name(tree.root)
    for flag, text, problem in (
        ("--domain", domain, check_dns_subdomain(domain)),
        ("--project-name", name, check_dns_label(name, 40)),
    ):
        if problem:
            raise InputError(f"{flag}: {text!r} {problem}")
    _add_files(tree, domain, name, repo)


def complete_project(tree: Tree, domain: str, name: str, repo: str) -> bool:
    """Add the files that are missing beside a PROJECT that kubewright did not make. Says if it is one."""
    file = read_project_file(tree.root / "PROJECT")
    file.raise_problems()
    header = file.header
    for flag, given, present in (
        ("--domain", domain, header.domain),
        ("--project-name", name, header.project_name or default_name(tree.root)),
        ("--repo", repo, header.repo),
    ):
        if given and given != present:
            tree.notes.append(f"{flag} {given} has no effect, since PROJECT is kept; it means {present!r}")
    is_port = file.is_kubebuilders or not file.layout
    if is_port:
        _add_files(tree, header.domain, header.project_name or default_name(tree.root), header.repo)
        tree.notes += _advice_on_kept_files(tree.root)
    return is_port


def _advice_on_kept_files(root: Path) -> Iterator[str]:
    """Go's `.dockerignore` lets no Python file into the image."""
    for_go = [name for name in ("Makefile", "Dockerfile", ".dockerignore") if _is_for_go(root / name)]
    if for_go:
        yield f"for kubewright's {', '.join(for_go)}, move Go's away and run `kubewright init` again"
    if b".venv" not in (root / ".gitignore").read_bytes():
        yield "add .venv/, __pycache__/ and .*_cache/ to .gitignore"


def _is_for_go(path: Path) -> bool:
    return bool(re.search(rb"\bgo(lang)?\b", path.read_bytes()))


def next_step_of_a_port(root: Path) -> str:
    if any(root.glob("config/crd/bases/*.yaml")):
        return (
            "Next: sync writes its own config/, so move the old one away, and import its CRDs:\n"
            "  mv config config.old && kubewright import config.old/crd/bases/*.yaml"
        )
    return "Next: run `kubewright import` on the project's CRDs, or `kubewright sync` for blank models."


def _add_files(tree: Tree, domain: str, name: str, repo: str) -> None:
    values = {"domain": domain, "name": name, "repo": repo or f"{domain}/{name}", "wheel": ""}
    if not (
        tree.root / "pyproject.toml"
    ).exists():  # one that is kept says itself where kubewright comes from
        values["wheel"] = add_wheel(tree)
    for path, template in _FILES.items():
        if (tree.root / path).exists() and path != "PROJECT":
            tree.notes.append(f"{path} was there already, and is kept")
        tree.create(path, render(f"project/{template}", **values))
    for package in ("apis", "controllers", "webhooks"):
        tree.create(f"{package}/__init__.py", "")
    if "Dockerfile" in tree.changes and b"**/.*" not in (tree.root / ".dockerignore").read_bytes().split():
        tree.notes.append(
            "the Dockerfile copies all that .dockerignore does not list, and so would put .git, .venv and "
            "credentials into the image; add the lines **/.*, **/*.key and **/*kubeconfig to .dockerignore"
        )


def add_github_workflow(tree: Tree) -> None:
    if (tree.root / _WORKFLOW).exists():
        tree.notes.append(f"{_WORKFLOW} was there already, and is kept")
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    tree.create(_WORKFLOW, render("project/github.yml", python=python))
    repository = next(
        (folder for folder in (tree.root, *tree.root.parents) if (folder / ".git").exists()), None
    )
    if repository and repository != tree.root:
        tree.notes.append(
            f"GitHub reads workflows only at the top of a repository: move {_WORKFLOW} to {repository}, "
            f"and set its defaults.run.working-directory to {tree.root.relative_to(repository)}"
        )
