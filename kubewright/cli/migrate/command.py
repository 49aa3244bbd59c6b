"""The command line of `kubewright migrate`."""

import asyncio
import signal
import sys
from typing import Annotated

import typer

from kubewright.cli.flags import ContextName, Kubeconfig
from kubewright.client.config import load_config

app = typer.Typer()


@app.command()
def migrate(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="As for kubectl, or the name of its CRD.")],
    allow_loss: Annotated[
        bool, typer.Option("--allow-loss", help="Go on if the storage version has no place for a value.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: ContextName = "",
) -> None:
    """Rewrite a kind's objects in its storage version, and trim storedVersions. It needs no project."""
    from kubewright.cli.migrate.migration import run_migration

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job would ignore it
    try:
        asyncio.run(run_migration(load_config(kubeconfig, context), kind, allow_loss=allow_loss))
    except KeyboardInterrupt:
        print("Interrupted. No object is half written; run it again to finish.", file=sys.stderr)
        raise typer.Exit(130) from None
