"""The `kubewright` command."""

import os
import re
import sys

from kubewright._imports import lean_imports
from kubewright._run import run

with lean_imports():
    import kubewright.manager.main  # noqa: F401 - the first to import structlog
    from kubewright.model.errors import InputError

_SWITCHES = "namespaced|resource|controller|defaulting|programmatic-validation|conversion|samples"


def _as_switch(word: str) -> str:
    """kubebuilder's `--namespaced=false`, as `--no-namespaced`."""
    match = re.fullmatch(rf"--({_SWITCHES})=(true|false)", word)
    return f"--{'no-' * (match[2] == 'false')}{match[1]}" if match else word


def main() -> None:
    command, rest = sys.argv[1:2], sys.argv[2:]
    if command == ["run"]:  # the manager should not pay for importing the other commands
        sys.exit(run(None, rest))
    try:
        if command == ["kubectl"]:
            from kubewright.local.binaries import kubectl

            os.execv(program := str(kubectl()), [program, *rest])
        from kubewright.cli.commands import app

        app([_as_switch(word) for word in sys.argv[1:]], prog_name="kubewright")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
