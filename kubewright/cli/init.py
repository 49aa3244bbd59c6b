"""The commands that make a project, and keep its copy of kubewright."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kubewright.cli.editing import ProjectFolder, report_changes, then_sync
from kubewright.codegen.advice import advice_on_project
from kubewright.codegen.init import add_github_workflow, complete_project, init_project, next_step_of_a_port
from kubewright.codegen.tree import Tree
from kubewright.codegen.vendor import vendor as vendor_into
from kubewright.model.errors import InputError
from kubewright.project.locate import locate_project

app = typer.Typer()


class CiService(StrEnum):
    GITHUB = "github"


@app.command()
def init(
    domain: Annotated[str, typer.Option(help="The suffix of the project's API groups.")] = "",
    project_name: Annotated[str, typer.Option(help="Names the manager's objects; default: the folder.")] = "",
    repo: Annotated[str, typer.Option(help="The prefix of `path` in PROJECT's entries.")] = "",
    project: Annotated[Path, typer.Option(help="The folder to make it in.")] = Path(),
    ci: Annotated[
        CiService | None, typer.Option(help="Add a workflow for this service, also to an existing project.")
    ] = None,
) -> None:
    """Make a new project in the working directory, or add the files that a kubebuilder project lacks."""
    root = project.resolve()
    if not (root / "PROJECT").exists():
        with then_sync(root) as tree:
            init_project(tree, domain, project_name, repo)
            if ci:
                add_github_workflow(tree)
        print("Next: add an entry to PROJECT and run `kubewright sync`, or run `kubewright create api`.")
        return

    # No sync: its first drafts of the models would be in the way of `import`.
    with Tree(root) as tree:
        is_port = complete_project(tree, domain, project_name, repo)
        port_begins = is_port and bool(tree.changes)
        if ci:
            add_github_workflow(tree)
        elif not tree.changes:
            raise InputError(f"{root / 'PROJECT'} already exists; to add a kind, use `kubewright create api`")
    report_changes(tree, advice_on_project(root))
    if port_begins:
        print(next_step_of_a_port(root))


@app.command()
def vendor(project: ProjectFolder = None) -> None:
    """Put the kubewright that is running into the project, in place of the one that it required."""
    with Tree(locate_project(project, to_edit=True)) as tree:
        vendor_into(tree)
    report_changes(tree, [])
    if tree.changes:
        print("Next: run `make manifests test`, and commit.")
    else:
        print("The project has this kubewright already.")
