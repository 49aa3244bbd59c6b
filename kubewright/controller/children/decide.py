"""Whose an object is, and so what a pass may do to it. Two tables, and no I/O.

`decide` is asked before an object is written, and `decide_removal` before a child is pruned or cleaned up.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kubewright.cache.entry import OWNERS_ANNOTATION
from kubewright.cache.origin import Origin, stamp_on
from kubewright.controller.marks import Keep, Owner, controller_of, lifetime_of, owners_of
from kubewright.model.base import Json
from kubewright.model.objects import key_of


class Way(Enum):
    """How a controller asks for an object."""

    APPLY = auto()
    """`ctx.apply`."""
    SHARE = auto()
    """`ctx.apply` with `Keep.SHARED`."""
    CO_OWN = auto()
    """`ctx.co_own`."""
    STANDING = auto()
    """`Controller.standing_objects`."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Who asks for an object, and how."""

    way: Way
    owner: Owner
    owner_kind: str = ""
    controllers: Collection[str] = ()
    """The names of the project's controllers. A mark under any other name is from before a renaming."""
    adopt: bool = False
    once: bool = False
    former_names: Collection[str] = ()
    """Those that the controller declares."""
    lost_children: Collection[str] = ()
    """The uids of objects that were seen as this owner's children, and have lost their marks."""


class Found(Enum):
    """What has the name that is asked for."""

    NOTHING = auto()
    OURS = auto()
    """It is marked for this very owner."""
    INHERITED = auto()
    """It was made for this owner by a former operator or a renamed controller, or for a predecessor."""
    RESTORED = auto()
    """It is a copy of a child, from a backup, and the owner is a copy of that child's owner."""
    RETURNED = auto()
    """It is a child whose marks were wiped, or a person has marked it for this owner."""
    PREDECESSORS = auto()
    """A deleted owner of the same name controls it, so the garbage collector is about to take it."""
    CONTROLLED = auto()
    """Another object controls it."""
    MARKED = auto()
    """It is marked for another owner."""
    SHARED = auto()
    """It is marked as shared, and not for this owner."""
    UNCLAIMED = auto()
    """It has no controller and no marks."""


class Action(Enum):
    """What to do about a claim."""

    CREATE = auto()
    UPDATE = auto()
    ADOPT = auto()
    """Become its owner, provided that it has not changed since it was read."""
    JOIN = auto()
    """Become one of its owners, likewise."""
    USE = auto()
    """Leave it as it is, and hand it to the pass."""
    WAIT = auto()
    REFUSE = auto()


CREATE, UPDATE, ADOPT, JOIN, USE, WAIT, REFUSE = Action
_IF_ASKED = None
"""ADOPT with `adopt=True`, else USE with `once=True`, else REFUSE."""

# fmt: off
_WAYS =                 (Way.APPLY, Way.SHARE, Way.CO_OWN, Way.STANDING)
_ACTIONS = {
    Found.NOTHING:      (CREATE,    CREATE,    CREATE,     CREATE),
    Found.OURS:         (UPDATE,    UPDATE,    JOIN,       UPDATE),
    Found.INHERITED:    (ADOPT,     ADOPT,     JOIN,       UPDATE),
    Found.RESTORED:     (ADOPT,     ADOPT,     JOIN,       UPDATE),
    Found.RETURNED:     (ADOPT,     ADOPT,     JOIN,       UPDATE),
    Found.PREDECESSORS: (WAIT,      WAIT,      JOIN,       UPDATE),
    Found.CONTROLLED:   (REFUSE,    REFUSE,    JOIN,       UPDATE),
    Found.MARKED:       (REFUSE,    REFUSE,    JOIN,       UPDATE),
    Found.SHARED:       (REFUSE,    JOIN,      JOIN,       UPDATE),
    Found.UNCLAIMED:    (_IF_ASKED, _IF_ASKED, JOIN,       UPDATE),
}
# fmt: on


class Decision(NamedTuple):
    action: Action
    why: str
    """For WAIT and REFUSE: the rest of a sentence that starts with the object's name."""
    found: Found


def decide(claim: Claim, live: Json | None, origin: Origin = Origin.HERE) -> Decision:
    """What to do about `claim`, given the object that has the name now, and the `origin` of its marks."""
    found, why = _classify(claim, live, origin)
    action = _ACTIONS[found][_WAYS.index(claim.way)]
    if action is not _IF_ASKED:
        return Decision(action, why, found)
    if claim.adopt:
        return Decision(ADOPT, "", found)
    if claim.once:
        return Decision(USE, "", found)
    why = f"already exists, and was not made for this {claim.owner_kind}; {_how_to_hand_over(claim)}"
    return Decision(REFUSE, why, found)


def _classify(claim: Claim, live: Json | None, origin: Origin) -> tuple[Found, str]:
    if live is None:
        return Found.NOTHING, ""
    owner = claim.owner
    if our_mark(owner, live) and not origin.is_copy:
        return Found.OURS, ""

    controller = controller_of(live)
    if controller and controller["uid"] != owner.uid:
        kind, name = controller["kind"], controller["name"]
        if (kind, name) == (claim.owner_kind, owner.name):
            return Found.PREDECESSORS, f"of an earlier {kind} {name} has yet to be deleted"
        return Found.CONTROLLED, f"is controlled by {kind} {name}"

    marks = owners_of(live)
    if any(mark.is_handover and mark.qualified_name == owner.qualified_name for mark in marks):
        return Found.RETURNED, ""
    if origin is Origin.BORROWED:
        marks = []
    if not marks and live["metadata"].get("uid") in claim.lost_children:
        return Found.RETURNED, ""
    if origin is Origin.RESTORED and any(is_restored_for(claim, mark, live) for mark in marks):
        return Found.RESTORED, ""

    shared = lifetime_of(live) is Keep.SHARED and origin is not Origin.BORROWED
    for mark in marks:
        is_predecessor = _has_our_name(claim, mark) and mark.namespace == owner.namespace
        is_renamed = mark.uid == owner.uid and mark.controller not in claim.controllers
        if not (is_predecessor or is_renamed):
            why = f"belongs to {mark.qualified_name.replace('//', '/')}"
            if origin is Origin.RESTORED:
                why = f"is a copy of an object that {why}; {_how_to_hand_over(claim)}"
            return (Found.SHARED if shared else Found.MARKED), why

    if controller or marks:
        return Found.INHERITED, ""
    if shared and claim.way is Way.SHARE and not claim.once:  # somebody has removed its list of owners
        return Found.SHARED, ""
    return Found.UNCLAIMED, ""


def is_restored_for(claim: Claim, mark: Owner, live: Json) -> bool:
    """Whether a mark on a restored object is that of the owner's original, which has the same name."""
    if not _has_our_name(claim, mark):
        return False
    if mark.namespace == claim.owner.namespace:
        return True
    namespace, stamp = key_of(live)[0], stamp_on(live)
    if stamp is None or stamp.namespace == mark.namespace:
        # It lay beside its owner, or does not say. So its new owner lies beside it.
        return namespace == claim.owner.namespace
    return namespace != stamp.namespace


def _has_our_name(claim: Claim, mark: Owner) -> bool:
    owner = claim.owner
    return mark.name == owner.name and (
        mark.controller == owner.controller or mark.controller in claim.former_names
    )


def _how_to_hand_over(claim: Claim) -> str:
    mark = claim.owner._replace(uid="", part="")
    return f"to hand it over, annotate it with {OWNERS_ANNOTATION}={mark}"


def our_mark(owner: Owner, live: Json) -> Owner | None:
    """The object's mark for this very owner. It does not count while another object is the controller."""
    controller = controller_of(live)
    if controller and controller["uid"] != owner.uid:
        return None
    return next((mark for mark in owners_of(live) if mark.is_same(owner)), None)


class Occasion(Enum):
    """Why a child that this pass has not applied is being looked at."""

    NOT_REACHED = auto()
    """The pass, or the child's part, ended early."""
    DROPPED = auto()
    """It ran to its end."""
    OWNER_DELETED = auto()


class Removal(Enum):
    """What to do with such a child."""

    KEEP = auto()
    DISOWN = auto()
    """Take our mark off it, since it has other owners."""
    DELETE = auto()


_STAYS, _GOES, _GOES_UNLESS_COLLECTED = "stays", "goes", "goes, unless the garbage collector will take it"

# fmt: off
_OCCASIONS =            (Occasion.NOT_REACHED, Occasion.DROPPED, Occasion.OWNER_DELETED)
_FATES = {
    Keep.WHILE_APPLIED: (_STAYS,               _GOES,            _GOES_UNLESS_COLLECTED),
    Keep.WITH_OWNER:    (_STAYS,               _STAYS,           _GOES_UNLESS_COLLECTED),
    Keep.SHARED:        (_STAYS,               _GOES,            _GOES),
    Keep.FOREVER:       (_STAYS,               _STAYS,           _STAYS),
}
# fmt: on


def decide_removal(owner: Owner, live: Json, occasion: Occasion, *, written_by_us: bool) -> Removal:
    """`written_by_us` tells a child from a copy of one, which has the same marks."""
    mark = our_mark(owner, live)
    if not (mark and written_by_us):
        return Removal.KEEP
    fate = _FATES[lifetime_of(live)][_OCCASIONS.index(occasion)]
    # An owner reference works within one namespace, or from a cluster-scoped owner.
    collected = owner.namespace in ("", key_of(live)[0])
    if fate == _STAYS or (fate == _GOES_UNLESS_COLLECTED and collected):
        return Removal.KEEP
    lies_elsewhere = key_of(live)[0] not in ("", owner.namespace)
    if lies_elsewhere and lifetime_of(live) is Keep.SHARED and stamp_on(live) is None:
        return Removal.KEEP  # with no stamp, and never an owner reference, it looks just like a fresh copy
    if owners_of(live) != [mark]:
        return Removal.DISOWN
    return Removal.DELETE
