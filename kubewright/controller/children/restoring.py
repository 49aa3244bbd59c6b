"""Keeps a restored owner from making anew what is about to be restored too."""

import hashlib
from collections.abc import Callable
from datetime import datetime

from kubewright.controller.children.child import Child
from kubewright.controller.marks import note_key
from kubewright.controller.outcome import Waiting
from kubewright.controller.primary import Primary
from kubewright.model.scalars import now

_UID = "uid"
"""The note: `name/uid/children` of the owner itself. A restore keeps the note, and changes the uid.

`children` has a short digest for each child with data that the owner has asked for, or `_ALL`. It only
grows, since another project's controller of the same name may add to it.
"""
_ALL, _MOST_LISTED = "*", 64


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
        self._asked_for: set[str] = set()

    def expect(self, child: Child) -> None:
        """The pass asks for this child."""
        if self._is_backed_up(child):
            self._asked_for.add(_digest(child))

    def concerns(self, child: Child) -> bool:
        """Whether the child may be on its way."""
        uid, listed = self._noted()
        if uid == self._primary.uid or self._primary.deleting or not self._is_backed_up(child):
            return False
        return _ALL in listed or _digest(child) in listed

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

    async def finish(self) -> None:
        """Bring the note up to date, for the next restore."""
        if not self._asked_for:
            return
        uid, listed = self._noted()
        if uid != self._primary.uid and self._seconds_left() > 0:
            return  # this restore may still be going on
        listed |= self._asked_for
        if _ALL in listed or len(listed) > _MOST_LISTED:
            listed = {_ALL}
        primary = self._primary
        await primary.set_note(_UID, f"{primary.key[1]}/{primary.uid}/{','.join(sorted(listed))}")

    def _noted(self) -> tuple[str, set[str]]:
        """The uid and the children. A note that came from an object of another name does not count."""
        fields = self._primary.note(_UID).split("/")
        if len(fields) != 3 or fields[0] != self._primary.key[1]:
            return self._primary.uid, set()
        return fields[1], set(fields[2].split(","))

    def _is_backed_up(self, child: Child) -> bool:
        return child.holds_data and self._primary.can_own_in(child.key[0])

    def _seconds_left(self) -> float:
        created = datetime.fromisoformat(self._primary.raw["metadata"]["creationTimestamp"])
        return self._patience - max((now() - created).total_seconds(), 0)


def _digest(child: Child) -> str:
    return hashlib.blake2b(f"{child.kind.resource}/{child.key[1]}".encode(), digest_size=3).hexdigest()
