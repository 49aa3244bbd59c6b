"""What a project's `dev/` modules get, to start stand-ins for outside systems."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from kubewright.local.kube import Kube
from kubewright.local.node import SimulatedNode
from kubewright.model.errors import InputError


@dataclass
class Stage:
    """Passed to the context manager `stand_in(stage)` of each module in the project's `dev/` folder."""

    kube: Kube
    """The cluster, with the project's CRDs installed and its manager not yet running."""
    folder: Path
    """For the stand-in's files; it goes with the cluster."""
    env: dict[str, str] = field(default_factory=dict)
    """Add here what the manager's environment needs."""
    node: SimulatedNode | None = None
    """The simulated node, for `node.stand_in`. None on a cluster that the user named."""


def find_stand_ins(root: Path) -> dict[str, Callable[[Stage], Any]]:
    """The `stand_in` functions in the project's `dev/` folder, by file."""
    if (root / "dev").is_dir() and not (root / "dev/__init__.py").exists():
        # A bare folder would lose to any installed package called `dev`, such as a kubewright checkout's.
        spec = ModuleSpec("dev", None, is_package=True)
        spec.submodule_search_locations = [str(root / "dev")]
        sys.modules["dev"] = module_from_spec(spec)
    found = {}
    for module in pkgutil.iter_modules([str(root / "dev")]):
        file = f"dev/{module.name}.py"
        with _blaming(file):
            if hook := getattr(importlib.import_module(f"dev.{module.name}"), "stand_in", None):
                found[file] = hook
    return found


@contextmanager
def stand_ins(root: Path, stage: Stage) -> Iterator[None]:
    with ExitStack() as stack:
        for file, hook in find_stand_ins(root).items():
            with _blaming(file):
                if not hasattr(context := hook(stage), "__enter__"):
                    raise TypeError("stand_in must be a plain `def` under @contextlib.contextmanager")
                stack.enter_context(context)
        yield


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{file}: {type(error).__name__}: {error}") from None
