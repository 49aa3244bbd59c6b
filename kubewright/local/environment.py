"""Keeps a project's code from finding the developer's own cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_VARIABLES = ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")


@contextmanager
def only_kubeconfig(path: Path) -> Iterator[None]:
    """For this process and its children, `KUBECONFIG` is `path`, and there is no pod's account.

    Enter it before importing the project: the `kubernetes` package reads the variable on import.
    """
    before = {name: os.environ.pop(name, None) for name in _VARIABLES}
    os.environ["KUBECONFIG"] = str(path)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
