"""Which pod is to be the primary: a pure decision.

A pod is made the primary only while the other is known not to run PostgreSQL. And since a commit needs the
replica's confirmation, the replica has every commit, and a primary that has lost it can finish none.
"""

from typing import Literal, NamedTuple

from kubewright import Terminal

from controllers.db.members import NOT_RUNNING, Member, State

Action = Literal["initialise", "copy", "start", "promote"]


class Step(NamedTuple):
    action: Action
    member: Member
    peer: Member


def next_step(members: list[Member], last_primary: str) -> Step | None:
    """None if there is nothing to do, or nothing that is safe yet."""
    first, second = members
    if first.state is second.state is State.PRIMARY:
        raise Terminal("both pods are primaries: delete the one whose writes can go", reason="TwoPrimaries")
    if first.state is second.state is State.EMPTY:
        if last_primary:
            raise Terminal("both volumes have lost their data: restore one of them", reason="DataLost")
        return Step("initialise", first, second)
    if first.state is second.state is State.STOPPED_PRIMARY and not last_primary:
        raise Terminal("both volumes were primaries: delete the older one's claim", reason="TwoPrimaries")
    for member, peer in ((first, second), (second, first)):
        action = _action_for(member.state, peer.state, was_primary=member.name == last_primary)
        if action:
            return Step(action, member, peer)
    return None


def _action_for(state: State, peer: State, *, was_primary: bool) -> Action | None:
    match state:
        case State.STANDBY if peer in NOT_RUNNING:
            return "promote"
        case State.EMPTY | State.STOPPED_PRIMARY if peer is State.PRIMARY:
            return "copy"
        case State.STOPPED_PRIMARY if peer in (State.EMPTY, State.STOPPED_STANDBY):
            return "start"
        case State.STOPPED_PRIMARY if was_primary and peer in NOT_RUNNING:
            return "start"
        case State.STOPPED_STANDBY if peer in (State.PRIMARY, State.DOWN, State.EMPTY):
            return "start"
    return None
