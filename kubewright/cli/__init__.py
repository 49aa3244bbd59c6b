"""The `kubewright` command."""

import os
import sys

from kubewright.manager.main import run
from kubewright.model.errors import InputError


def main() -> None:
    command, rest = sys.argv[1:2], sys.argv[2:]
    if command == ["run"]:  # the manager should not pay for importing the other commands
        sys.exit(run(None, rest))
    try:
        if command == ["kubectl"]:
            from kubewright.testing.binaries import kubectl

            os.execv(program := str(kubectl()), [program, *rest])
        from kubewright.cli.commands import app

        app(prog_name="kubewright")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
