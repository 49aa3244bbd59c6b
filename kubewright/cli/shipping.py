"""The commands that package a project, put it in a cluster and take it out."""

import asyncio
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from kubewright.cli.deploy import deploy as apply_in_order
from kubewright.cli.editing import ProjectFolder
from kubewright.cli.flags import ContextName, Kubeconfig
from kubewright.cli.undeploy import generated_objects, overlay_objects
from kubewright.cli.undeploy import undeploy as remove
from kubewright.client.config import load_config
from kubewright.codegen.chart.files import chart_files, write_chart
from kubewright.codegen.deployment import IMAGE
from kubewright.codegen.tree import Tree
from kubewright.local import binaries
from kubewright.manager.command_line import check_names
from kubewright.model.errors import InputError
from kubewright.project.loader import load_project
from kubewright.project.locate import find_root, locate_project

app = typer.Typer()


@app.command()
def chart(
    image: Annotated[str, typer.Option(help="The manager's image, as the default in its values.")] = IMAGE,
    version: Annotated[str, typer.Option(help="Of the chart; default: that in pyproject.toml.")] = "",
    project: ProjectFolder = None,
) -> None:
    """Write the project's Helm chart to dist/chart."""
    root = locate_project(project)
    loaded = load_project(root)
    check_names(loaded.settings)
    files = chart_files(loaded, image, version)
    is_bundled = not project and not find_root(Path.cwd())
    folder = (Path.cwd() if is_bundled else root) / "dist" / "chart"
    with Tree(folder) as tree:
        write_chart(tree, files)
    print(f"Wrote {os.path.relpath(folder)}. Its values.yaml describes what an installation can choose.")


@app.command()
def deploy(
    file: Annotated[Path, typer.Argument(help="The manifests, as `make build-installer` writes them.")],
    kubectl: Annotated[str, typer.Option(help="The command for kubectl, with flags such as --context.")] = "",
) -> None:
    """Apply the CRDs, and the rest only once the cluster serves them."""
    try:
        command = shlex.split(kubectl)
    except ValueError as error:
        raise InputError(f"--kubectl: {error}") from None
    apply_in_order(file, command or [str(binaries.kubectl())])


@app.command()
def undeploy(
    overlay: Annotated[
        Path | None, typer.Option("--kustomize", "-k", help="The kustomize overlay that was deployed.")
    ] = None,
    keep_crds: Annotated[bool, typer.Option("--keep-crds", help="Leave the CRDs and their objects.")] = False,
    kubeconfig: Kubeconfig = None,
    context: ContextName = "",
    timeout: Annotated[float, typer.Option(help="Seconds to wait for the objects to go.")] = 120,
    project: ProjectFolder = None,
) -> None:
    """Remove the manager and the CRDs from a cluster. Refuses while objects still need them."""
    loaded = load_project(locate_project(project))
    objects = overlay_objects(overlay) if overlay else generated_objects(loaded)
    config = load_config(kubeconfig, context)
    asyncio.run(remove(loaded, objects, config, keep_crds=keep_crds, timeout=timeout))
