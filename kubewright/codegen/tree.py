"""Edits to a project's files that can be taken back as a whole."""

import os
from pathlib import Path
from typing import Self

from kubewright.model.errors import InputError


class Tree:
    """As a context manager, it undoes its edits if the block raises."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.changes: dict[str, str] = {}
        """"created", "updated" or "removed", by path."""
        self.notes: list[str] = []
        """What the author should know about the changes."""
        self._before: dict[Path, bytes | None] = {}
        self._new_folders: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self.undo()
        if isinstance(error, OSError):
            raise InputError(f"{error.filename}: {error.strerror}") from None

    def write(self, name: str, content: str | bytes) -> None:
        path, data = self.root / name, content.encode() if isinstance(content, str) else content
        old = path.read_bytes() if path.exists() else None
        # A checkout on Windows may have changed the line ends, which is no reason to rewrite a file.
        if old is not None and data in (old, old.replace(b"\r\n", b"\n")):
            return
        for folder in [folder for folder in reversed(path.parents) if not folder.exists()]:
            folder.mkdir()
            self._new_folders.append(folder)
        self._before.setdefault(path, old)
        self.changes.setdefault(name, "created" if old is None else "updated")
        _replace(path, data)

    def create(self, name: str, content: str) -> None:
        """Write a file unless it exists."""
        if not os.path.lexists(self.root / name):
            self.write(name, content)

    def remove(self, name: str) -> None:
        path = self.root / name
        self._before.setdefault(path, path.read_bytes())
        self.changes[name] = "removed"
        path.unlink()
        for folder in path.parents:
            if folder == self.root or any(folder.iterdir()):
                break
            folder.rmdir()

    def undo(self) -> None:
        for path, data in self._before.items():
            if data is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                _replace(path, data)
        for folder in reversed(self._new_folders):
            if folder.exists() and not any(folder.iterdir()):  # `remove` may have emptied it before
                folder.rmdir()
        self._before, self._new_folders = {}, []


def _replace(path: Path, data: bytes) -> None:
    """An interruption leaves the old content or the new, never a part."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.new")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
