"""Keeps a restored owner from making anew what is about to be restored too."""

from collections.abc import Callable
from datetime import datetime

from kubewright.controller.children.child import Child
from kubewright.controller.outcome import Waiting
from kubewright.controller.primary import Primary, note_key
from kubewright.model.scalars import now

_UID = "uid"
"""The note that holds the owner's own name and uid. A restore keeps the note, and gives it another uid."""


class Restoring:
    """Whether one object has just come from a backup, during one pass.

    A backup tool skips an object that exists. If it makes the owner first, and the manager then draws a
    new password or makes an empty claim, the real one never comes back.
    """

    def __init__(self, primary: Primary, patience: float, warn: Callable[[str, str], None]) -> None:
        """`patience` is for how many seconds after its creation the object waits."""
        self._primary = primary
        self._patience = patience
        self._warn = warn
        self._has_data = False
        name, _, uid = primary.note(_UID).partition("/")
        self._is_restored = name == primary.key[1] and uid != primary.uid

    def expect(self, child: Child) -> None:
        """The pass asks for this child."""
        self._has_data = self._has_data or self._is_backed_up(child)

    def concerns(self, child: Child) -> bool:
        """Whether the child may be on its way."""
        return self._is_restored and not self._primary.deleting and self._is_backed_up(child)

    def wait_for(self, child: Child) -> None:
        """Call this for such a child if it is absent. It returns once there is no point in waiting."""
        left, primary = self._seconds_left(), self._primary
        if left <= 0:
            self._warn("NotRestored", f"{child} did not come back with this object, so it is made anew")
            return
        raise Waiting(
            f"this {primary.kind.name} comes from a backup, and {child} has yet to be restored; to have it "
            f"made anew at once, remove the annotation {note_key(_UID, primary.names[0])}",
            reason="Restoring",
            retry_after=left,
        )

    async def finish(self, *, complete: bool) -> None:
        """Leave the note by which the next restore will be known, unless this one is still going on."""
        primary = self._primary
        if self._is_restored and not complete and self._seconds_left() > 0:
            return
        if self._has_data or self._is_restored:
            await primary.set_note(_UID, f"{primary.key[1]}/{primary.uid}")

    def _is_backed_up(self, child: Child) -> bool:
        return child.holds_data and self._primary.can_own_in(child.key[0])

    def _seconds_left(self) -> float:
        created = datetime.fromisoformat(self._primary.raw["metadata"]["creationTimestamp"])
        return self._patience - max((now() - created).total_seconds(), 0)
