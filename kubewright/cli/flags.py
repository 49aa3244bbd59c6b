"""The flags that several commands have."""

from typing import Annotated

import typer

Kubeconfig = Annotated[str | None, typer.Option(help="Default: $KUBECONFIG, or ~/.kube/config.")]
ContextName = Annotated[str, typer.Option(help="The kubeconfig's context; default: its current one.")]
