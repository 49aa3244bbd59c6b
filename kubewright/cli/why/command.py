"""The command line of `kubewright why`."""

import asyncio
import re
import signal
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

from kubewright.cli.flags import ContextName, Kubeconfig
from kubewright.client.config import load_config
from kubewright.model.errors import InputError

app = typer.Typer()


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def why(
    target: Annotated[
        list[str], typer.Argument(metavar="KIND/NAME", help="The object, as for kubectl: memcached/cache.")
    ],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Default: the context's.")] = "",
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.TEXT,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on, and show each change.")] = False,
    kubeconfig: Kubeconfig = None,
    context: ContextName = "",
    manager_namespace: Annotated[
        str, typer.Option(help="Look for the manager's pods there, and trust them with your credentials.")
    ] = "",
) -> None:
    """Explain an object: what it waits for, its children, its last passes, and when it runs next."""
    from kubewright.cli.why.display import Display, ReaderGone
    from kubewright.cli.why.session import Request, explain

    words = target[0].split("/") if len(target) == 1 else target
    if len(words) != 2 or not all(words) or any("/" in word for word in words):
        raise InputError(
            f"why takes one object as KIND/NAME, such as memcached/cache, not {' '.join(target)!r}"
        )
    for given in (namespace, manager_namespace):
        if not re.fullmatch(r"[a-z0-9-]*", given):
            raise InputError(f"{given!r} is not the name of a namespace")
    if watch:  # a script that starts it in the background has it ignore SIGINT, and would never end it
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config = load_config(kubeconfig, context)
    request = Request(words[0], words[1], namespace or config.namespace, manager_namespace, watch)
    with Display(as_json=output is Output.JSON, watch=watch) as display, suppress(KeyboardInterrupt):
        with suppress(ReaderGone):
            asyncio.run(explain(config, request, display))
        return
    raise typer.Exit(0 if watch else 130)
