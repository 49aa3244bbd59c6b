"""A new project."""

import json
from importlib import metadata

from kubewright.codegen.source import render
from kubewright.codegen.tree import Tree
from kubewright.model.errors import InputError
from kubewright.model.names import check_dns_label, check_dns_subdomain
from kubewright.project.loader import default_name

_FILES = {
    **{
        name: name for name in ("PROJECT", "main.py", "pyproject.toml", "Makefile", "Dockerfile", "README.md")
    },
    ".gitignore": "gitignore",
    ".dockerignore": "dockerignore",
    "tests/test_manager.py": "test_manager.py",
}


def init_project(tree: Tree, domain: str, name: str, repo: str) -> list[str]:
    """Returns a note for each file that was there already, and is kept."""
    if (tree.root / "PROJECT").exists():
        raise InputError(
            f"{tree.root / 'PROJECT'} already exists; to add a kind, use `kubewright create api`"
        )
    name = name or default_name(tree.root)
    for flag, text, problem in (
        ("--domain", domain, check_dns_subdomain(domain)),
        ("--project-name", name, check_dns_label(name, 40)),
    ):
        if problem:
            raise InputError(f"{flag}: {text!r} {problem}")
    kept = [f"{path} was there already, and is kept" for path in _FILES if (tree.root / path).exists()]
    values = {"domain": domain, "name": name, "repo": repo or f"{domain}/{name}", "origin": _origin()}
    for path, template in _FILES.items():
        tree.create(path, render(f"project/{template}", **values))
    for package in ("apis", "controllers", "webhooks"):
        tree.create(f"{package}/__init__.py", "")
    return kept


def _origin() -> str:
    """What follows `kubewright` in a requirement for the very copy that is running."""
    distribution = metadata.distribution("kubewright")
    if not (record := distribution.read_text("direct_url.json")):
        return f">={distribution.version}"
    source = json.loads(record)
    url = source["url"]
    if vcs := source.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # pip before 24 demands a host here
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f" @ {url}" + (f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else "")
