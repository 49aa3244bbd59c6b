"""The commands and their flags."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from kubewright.codegen.sync import sync as sync_tree
from kubewright.codegen.tree import Tree
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.project.loader import load_project
from kubewright.project.locate import locate_project
from kubewright.project.registry import Registration

app = typer.Typer(
    help="Kubernetes operators in Python.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
ProjectFolder = Annotated[Path | None, typer.Option("--project", help="The folder that holds PROJECT.")]


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


def _edit_and_sync(root: Path, edit: Callable[[Tree], None] = lambda _: None, *, check: bool = False) -> None:
    with Tree(root) as tree:
        edit(tree)
        notes = sync_tree(tree)
        if check and tree.changes:
            drift = [f"{name} would be {change}" for name, change in sorted(tree.changes.items())]
            raise InputError("\n".join([*drift, "The tree does not match PROJECT; run `kubewright sync`."]))
    for name, change in sorted(tree.changes.items()):
        print(f"{change:8}{name}")
    for note in notes:
        print(f"note: {note}")
    if not tree.changes:
        print("Everything matches PROJECT.")


@app.command()
def sync(
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if anything would change.")
    ] = False,
    project: ProjectFolder = None,
) -> None:
    """Scaffold what PROJECT asks for and the tree lacks, and regenerate config/."""
    _edit_and_sync(locate_project(project, to_edit=True), check=check)


def _summary(each: Registration) -> Json:
    hooks = ["defaulting" if hook.mutating else "validation" for hook in each.hooks]
    return {
        "group": each.kind.group,
        "version": each.kind.version,
        "kind": each.kind.name,
        "plural": each.kind.plural,
        "controller": bool(each.controllers),
        "controllers": list(each.controllers),
        "webhooks": hooks + ["conversion"] * bool(each.conversions),
    }


@app.command("list")
def list_kinds(
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.TABLE, project: ProjectFolder = None
) -> None:
    """Show what PROJECT registers."""
    rows = [_summary(each) for each in load_project(locate_project(project)).registrations]
    if output is Output.JSON:
        print(json.dumps(rows, indent=2))
        return
    table = Table("KIND", "GROUP", "VERSION", "PLURAL", "CONTROLLERS", "WEBHOOKS", box=None, pad_edge=False)
    for row in rows:
        names = (row[key] for key in ("kind", "group", "version", "plural"))
        table.add_row(*names, ",".join(row["controllers"]) or "-", ",".join(row["webhooks"]) or "-")
    Console(width=200).print(table)


@app.command()
def dev(
    once: Annotated[bool, typer.Option("--once", help="Exit once the samples have settled.")] = False,
    samples: Annotated[bool, typer.Option(help="Apply config/samples.")] = True,
    state_dir: Annotated[Path | None, typer.Option(help="Where the kubeconfig and logs go.")] = None,
    timeout: Annotated[float, typer.Option(help="With --once, seconds to wait for the samples.")] = 120,
    project: ProjectFolder = None,
) -> None:
    """Run a local control plane with the project's CRDs, webhooks, manager and samples."""
    from kubewright.cli.dev import develop

    raise typer.Exit(develop(locate_project(project), state_dir, once=once, samples=samples, timeout=timeout))


@app.command()
def run() -> None:
    """Run the manager against the current cluster; `run --help` lists its flags."""


@app.command()
def kubectl() -> None:
    """Run kubectl, fetching it if there is none on PATH."""
