"""What a project's `dev/` modules get, to start stand-ins for outside systems."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kubewright.model.errors import InputError
from kubewright.testing.kube import Kube


@dataclass
class Stage:
    """Passed to the context manager `stand_in(stage)` of each module in the project's `dev/` folder."""

    kube: Kube
    """The cluster, with the project's CRDs installed and its manager not yet running."""
    folder: Path
    """For the stand-in's files; it goes with the cluster."""
    env: dict[str, str] = field(default_factory=dict)
    """Add here what the manager's environment needs."""


@contextmanager
def stand_ins(root: Path, stage: Stage) -> Iterator[None]:
    with ExitStack() as stack:
        for module in pkgutil.iter_modules([str(root / "dev")]):
            try:
                if hook := getattr(importlib.import_module(f"dev.{module.name}"), "stand_in", None):
                    stack.enter_context(hook(stage))
            except Exception as error:
                raise InputError(f"dev/{module.name}.py: {type(error).__name__}: {error}") from None
        yield
