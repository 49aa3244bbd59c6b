"""The commands that show and run a project."""

import json
from enum import StrEnum
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from kubewright.cli import editing, init, shipping
from kubewright.cli.editing import ProjectFolder
from kubewright.cli.flags import ContextName, Kubeconfig
from kubewright.cli.why import command as why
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
app.add_typer(init.app)
app.add_typer(editing.app)
app.add_typer(shipping.app)
app.add_typer(why.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"kubewright {metadata.version('kubewright')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"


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


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARN = "warn"
    ERROR = "error"


def _with_context(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="On your own cluster")


@app.command()
def dev(
    manager_flags: Annotated[
        list[str] | None, typer.Argument(help="After `--`: flags and settings for the manager.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit once the samples have settled.")] = False,
    samples: Annotated[bool | None, typer.Option(help="Apply config/samples.")] = None,
    crds: Annotated[
        list[Path] | None, typer.Option(help="A file or folder with more CRDs to install; repeatable.")
    ] = None,
    log_level: Annotated[LogLevel | None, typer.Option(help="Of the manager's log; default: info.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where the kubeconfig and logs go.")] = None,
    timeout: Annotated[float, typer.Option(help="With --once, seconds to wait for the samples.")] = 120,
    project: ProjectFolder = None,
    context: Annotated[str | None, _with_context(help="Use this context's cluster, not a local one.")] = None,
    kubeconfig: Annotated[str | None, _with_context(help="Default: $KUBECONFIG, or ~/.kube/config.")] = None,
    yes: Annotated[bool, _with_context("--yes", help="Do not ask at the terminal.")] = False,
    update_crds: Annotated[
        bool,
        _with_context("--update-crds", help="Change CRDs that others installed, or that would lose data."),
    ] = False,
    beside_manager: Annotated[
        bool, _with_context("--beside-manager", help="Run although another manager of the project does.")
    ] = False,
    stand_ins: Annotated[bool, _with_context("--stand-ins", help="Start those in dev/.")] = False,
) -> None:
    """Run the project's manager and samples on a local control plane, and reload on each save."""
    from kubewright.cli.dev.command import develop
    from kubewright.cli.dev.request import DevRequest

    if manager_flags and not manager_flags[0].startswith("-"):
        raise InputError(f"dev takes no argument {manager_flags[0]!r}; see --help")
    level = [f"--zap-log-level={log_level}"] if log_level else []
    request = DevRequest(
        root=locate_project(project),
        manager_flags=[*level, *(manager_flags or ())],
        once=once,
        timeout=timeout,
        samples=samples,
        crds=crds or [],
        state_dir=state_dir,
        context=context,
        kubeconfig=kubeconfig,
        yes=yes,
        update_crds=update_crds,
        beside_manager=beside_manager,
        stand_ins=stand_ins,
    )
    raise typer.Exit(develop(request))


@app.command()
def plan(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND[/NAME]] [-- FLAG...]", help="What to plan; then the manager's flags."),
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", help="A file or folder to apply, or - for stdin; repeatable."),
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Plan the deletion of those objects.")] = False,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Default: the context's.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Plan them all.")] = False,
    manager_namespace: Annotated[
        str, typer.Option(help="Take the settings of the manager there; default: PROJECT-system.")
    ] = "",
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show each new object in full.")] = False,
    output: Annotated[Form, typer.Option("--output", "-o")] = Form.TEXT,
    kubeconfig: Kubeconfig = None,
    context: ContextName = "",
    project: ProjectFolder = None,
) -> None:
    """Show what the controllers would do, and change nothing. Exit 0: no change; 1: changes; 2: error."""
    from kubewright.cli.plan.command import run_plan
    from kubewright.cli.plan.question import PlanRequest

    words = words or []
    targets = list(takewhile(lambda word: not word.startswith("-"), words))
    request = PlanRequest(
        targets=targets,
        files=files or [],
        delete=delete,
        namespace=namespace,
        all_namespaces=all_namespaces,
        as_json=output is Form.JSON,
        verbose=verbose,
        project=project,
        kubeconfig=kubeconfig,
        context=context,
        manager_namespace=manager_namespace,
        manager_flags=words[len(targets) :],
    )
    run_plan(request)


@app.command()
def run() -> None:
    """Run the manager against the current cluster; `run --help` lists its flags."""


@app.command()
def kubectl() -> None:
    """Run kubectl, fetching it if there is none on PATH."""
