"""The commands that change an existing project's tree."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from kubewright.cli.against.check import Against
from kubewright.cli.migrate import command as migrate
from kubewright.codegen import create as creation
from kubewright.codegen.entries import Identity, editing
from kubewright.codegen.importer.crds import import_crds
from kubewright.codegen.pitfalls import dropped_arguments
from kubewright.codegen.plurals import keep_kubebuilders_plurals
from kubewright.codegen.sync import sync as sync_tree
from kubewright.codegen.tree import Tree
from kubewright.model.errors import InputError
from kubewright.project.locate import locate_project
from kubewright.project.registry import Project

app = typer.Typer()
create = typer.Typer(help="Add to PROJECT, then sync.", no_args_is_help=True)
app.add_typer(create, name="create")
app.add_typer(migrate.app)

ProjectFolder = Annotated[Path | None, typer.Option("--project", help="The folder that holds PROJECT.")]
Group = Annotated[str, typer.Option(help="The API group, without the domain; `core` for Pods and Services.")]
Version = Annotated[str, typer.Option(help="The API version, such as v1.")]
KindName = Annotated[str, typer.Option(help="The kind, such as CronJob.")]
Plural = Annotated[str, typer.Option(help="The plural, if it is irregular.")]
Domain = Annotated[str | None, typer.Option(help="The group's domain; default: the project's.")]
External = Annotated[str | None, typer.Option(help="The domain of a kind that somebody else defines.")]
GoPath = Annotated[str, typer.Option(hidden=True)]


@contextmanager
def then_sync(root: Path, *, check: bool = False, against: Against | None = None) -> Iterator[Tree]:
    """The block's edits and the sync after them happen together, or not at all."""
    with Tree(root) as tree:
        yield tree
        keep_kubebuilders_plurals(tree)
        project, notes = sync_tree(tree)
        dropped = list(dropped_arguments(root))
        if check:
            _refuse_any(tree, dropped, project, against)
    report_changes(tree, [*notes, *dropped])
    if not tree.changes:
        print("Everything matches PROJECT.")


def _refuse_any(tree: Tree, dropped: list[str], project: Project, against: Against | None) -> None:
    """Fail with all that `--check` finds."""
    problems = [f"{name} would be {change}" for name, change in sorted(tree.changes.items())]
    if problems:
        problems.append("The tree does not match PROJECT; run `kubewright sync`.")
    problems += dropped
    tree.undo()  # before git or a cluster is waited for
    if against:
        problems += against.problems(project)
    if problems:
        raise InputError("\n".join(problems))


def report_changes(tree: Tree, notes: list[str]) -> None:
    for name, change in sorted(tree.changes.items()):
        if not name.endswith("__init__.py"):
            print(f"{change:8}{name}")
    for note in dict.fromkeys([*notes, *tree.notes]):
        print(f"note: {note}")


@app.command()
def sync(
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if anything would change.")
    ] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REF",
            help="With --check, also fail on what breaks the CRDs of a git ref, or of `cluster`; repeatable.",
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(help="With --against cluster. Default: $KUBECONFIG, or ~/.kube/config.")
    ] = None,
    context: Annotated[str, typer.Option(help="With --against cluster. Default: the current one.")] = "",
    project: ProjectFolder = None,
) -> None:
    """Scaffold what PROJECT asks for and the tree lacks, and regenerate config/."""
    if against and not check:
        raise InputError("--against goes with --check")
    earlier = Against(against or [], kubeconfig, context)
    with then_sync(locate_project(project, to_edit=True), check=check, against=earlier):
        pass


@create.command()
def api(
    *,
    group: Group = "",
    version: Version,
    kind: KindName,
    plural: Plural = "",
    domain: Domain = None,
    namespaced: Annotated[bool, typer.Option(help="Whether its objects live in a namespace.")] = True,
    resource: Annotated[bool, typer.Option(help="Define the kind; off for a controller alone.")] = True,
    controller: Annotated[bool, typer.Option(help="Give it a controller.")] = True,
    controller_name: Annotated[str, typer.Option(help="Names one of several controllers.")] = "",
    external_api_domain: External = None,
    external_api_path: GoPath = "",
    project: ProjectFolder = None,
) -> None:
    """Add a kind, a version of one, or a controller."""
    external = external_api_domain is not None
    identity = Identity(group, version, kind, external_api_domain if external else domain, plural)
    section = {"crdVersion": "v1", "namespaced": namespaced} if resource and not external else None
    with then_sync(locate_project(project, to_edit=True)) as tree, editing(tree) as entries:
        creation.create_api(
            entries, identity, api=section, controller=controller, name=controller_name, external=external
        )


@create.command()
def webhook(
    *,
    group: Group = "",
    version: Version,
    kind: KindName,
    plural: Plural = "",
    domain: Domain = None,
    defaulting: Annotated[bool, typer.Option(help="Serve `default`.")] = False,
    programmatic_validation: Annotated[bool, typer.Option(help="Serve `validate`.")] = False,
    conversion: Annotated[bool, typer.Option(help="Make this version the hub of conversion.")] = False,
    spoke: Annotated[list[str] | None, typer.Option(help="The other versions, comma-separated.")] = None,
    defaulting_path: Annotated[str, typer.Option(help="A URL path in place of the usual one.")] = "",
    validation_path: Annotated[str, typer.Option(help="A URL path in place of the usual one.")] = "",
    external_api_domain: External = None,
    external_api_path: GoPath = "",
    project: ProjectFolder = None,
) -> None:
    """Add defaulting, validation or conversion to a kind."""
    external = external_api_domain is not None
    identity = Identity(group, version, kind, external_api_domain if external else domain, plural)
    flags = {"defaulting": defaulting, "validation": programmatic_validation, "conversion": conversion}
    paths = {"defaultingPath": defaulting_path, "validationPath": validation_path}
    spokes = [name.strip() for names in spoke or () for name in names.split(",")]
    with then_sync(locate_project(project, to_edit=True)) as tree, editing(tree) as entries:
        creation.create_webhook(entries, identity, flags | paths, spokes, external=external)


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(help="YAML or JSON files that hold CRDs.")],
    controller: Annotated[bool, typer.Option(help="Also scaffold a controller for each kind.")] = False,
    project: ProjectFolder = None,
) -> None:
    """Turn CRDs into models and PROJECT entries."""
    with then_sync(locate_project(project, to_edit=True)) as tree, editing(tree) as entries:
        import_crds(tree, entries, files, controller=controller)
