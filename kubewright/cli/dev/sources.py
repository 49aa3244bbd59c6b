"""What `dev` reads from the project's tree, and how it learns of a save."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from kubewright.cli.dev.crds import read_crds
from kubewright.local.samples import Sample, read_samples
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.project.loader import PACKAGES, forget_modules, load_project
from kubewright.project.registry import Project

TICK = 0.3
_NOT_SOURCE = {"tests", "build", "dist", "node_modules", "kubewright"}


@dataclass(frozen=True)
class Tree:
    """One reading of the source."""

    project: Project
    extra_crds: list[Json]
    samples: list[Sample]


class Sources:
    """PROJECT, the samples, the extra CRDs, and every Python file of the project but its tests."""

    def __init__(self, root: Path, crds: list[Path], *, with_samples: bool) -> None:
        self._root, self._crds, self._with_samples = root, crds, with_samples
        self._data = [root / "PROJECT", root / "config" / "samples", *(path.resolve() for path in crds)]

    def load(self) -> Tree:
        forget_modules(*PACKAGES, *self._imported_packages())
        project = load_project(self._root)
        own = {each.kind.resource for each in project.registrations if each.model}
        extra = [crd for crd in read_crds(self._crds) if crd["metadata"]["name"] not in own]
        return Tree(project, extra, read_samples(project) if self._with_samples else [])

    def _imported_packages(self) -> set[str]:
        """Those that the project's folder has given this process, such as a `lib`."""
        packages = set()
        for name, module in list(sys.modules.items()):
            package, file = (
                name.partition(".")[0],
                Path(getattr(module, "__dict__", {}).get("__file__") or ""),
            )
            if self._is_code(file) and file.relative_to(self._root).parts[0].removesuffix(".py") == package:
                packages.add(package)
        return packages

    def _is_code(self, path: Path) -> bool:
        if path.suffix != ".py" or not path.is_relative_to(self._root):
            return False
        parts = path.relative_to(self._root).parts
        if parts[0] in _NOT_SOURCE or "site-packages" in parts:
            return False
        return not any(part.startswith(".") for part in parts)

    def _matters(self, _: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if path.parent in self._data and path.suffix in (".yaml", ".yml", ".json"):
            return True
        return path in self._data or self._is_code(path)

    @contextmanager
    def watched(self) -> Iterator[None]:
        self._changes = watchfiles.watch(
            self._root,
            watch_filter=self._matters,
            debounce=500,
            rust_timeout=int(TICK * 1000),
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        with closing(self._changes):
            try:
                next(self._changes)  # it starts to watch only now
            except (OSError, RuntimeError) as error:
                raise InputError(
                    f"cannot watch {self._root}: {error}; set WATCHFILES_FORCE_POLLING=1"
                ) from None
            yield

    def saved(self) -> bool:
        """Whether anything was saved since the last call. Waits a tick for that."""
        changes = next(self._changes)
        for _, name in changes:
            # Bytecode is dated to the second, so a quick second save could go unnoticed.
            for compiled in Path(name).parent.glob(f"__pycache__/{Path(name).stem}.*.pyc"):
                compiled.unlink(missing_ok=True)
        return bool(changes)
