"""Where a manager's process begins, before anything else of the framework is imported."""

from collections.abc import Sequence
from pathlib import Path

from kubewright._imports import lean_imports


def run(root: Path | None = None, arguments: Sequence[str] | None = None) -> int:
    """Run the project in `root` until SIGTERM or SIGINT, and return the exit status.

    It takes over the process: its logging, its signals and its collector.
    """
    with lean_imports():
        from kubewright.manager import main
    from kubewright.metrics import publish_metrics

    publish_metrics()
    return main.run(root, arguments)
