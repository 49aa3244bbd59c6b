"""Which project a command is about."""

import sys
from pathlib import Path

from kubewright.model.errors import InputError

_PACKAGE = Path(__file__).resolve().parent.parent


def find_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds a PROJECT."""
    return next((folder for folder in (start, *start.parents) if (folder / "PROJECT").is_file()), None)


def locate_project(named: Path | None, *, to_edit: bool = False) -> Path:
    """The named folder, else the project around the working directory, else the one in the package."""
    if named:
        if not (named / "PROJECT").is_file():
            raise InputError(f"{named}: holds no PROJECT file")
        return named.resolve()
    if root := find_root(Path.cwd()):
        return root
    # A project's own copy of kubewright comes with none.
    bundled = [root for root in (_PACKAGE / "bundled", _PACKAGE.parent) if (root / "PROJECT").is_file()]
    if to_edit or not bundled:
        raise InputError(
            f"no PROJECT at or above {Path.cwd()}; `kubewright init --domain example.com` makes one"
        )
    print("No PROJECT here: using the project that comes with kubewright.", file=sys.stderr)
    return bundled[0]
