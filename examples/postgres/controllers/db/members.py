"""What PostgreSQL is doing in each pod."""

from dataclasses import dataclass
from enum import StrEnum

from kubernetes.client import V1Pod
from kubewright import ApiError, Context, Failure, TaskContext, Waiting

from apis.db.v1.database import Database
from controllers.db import scripts

CONTAINER = "postgres"


class State(StrEnum):
    # Its container does not run, and the next one will wait for an order.
    DOWN = "down"
    # It waits for an order, with this on its volume.
    EMPTY = "empty"
    STOPPED_PRIMARY = "stopped-primary"
    STOPPED_STANDBY = "stopped-standby"
    # PostgreSQL answers.
    PRIMARY = "primary"
    STANDBY = "standby"
    STREAMING = "streaming"
    # It may be anything, also a primary.
    STARTING = "starting"
    LEAVING = "leaving"
    UNREACHABLE = "unreachable"


NOT_RUNNING = (State.DOWN, State.EMPTY, State.STOPPED_PRIMARY, State.STOPPED_STANDBY)


@dataclass(frozen=True)
class Member:
    name: str
    state: State
    pod: V1Pod | None = None


async def members_of(database: Database, ctx: Context | TaskContext) -> list[Member]:
    members = []
    for name in (f"{database.name}-0", f"{database.name}-1"):
        pod = await ctx.get(V1Pod, name, namespace=database.namespace)
        members.append(Member(name, await _state_of(pod, database.status.members.get(name), ctx), pod))
    return members


async def _state_of(pod: V1Pod | None, last_seen: str | None, ctx: Context | TaskContext) -> State:
    if pod is None:
        return State.DOWN
    if pod.metadata and pod.metadata.deletion_timestamp:
        return State.LEAVING
    statuses = (pod.status and pod.status.container_statuses) or []
    if not any(each.name == CONTAINER and each.state and each.state.running for each in statuses):
        return State.DOWN
    if ctx.dry_run:  # a plan runs no command, not even one that only asks
        return State(last_seen or State.STARTING)
    try:
        answer = await ctx.exec(pod, scripts.ASK, container=CONTAINER, timeout=10)
    except (ApiError, Failure, Waiting) as error:
        ctx.log.info("a pod does not answer", error=str(error))
        return State.UNREACHABLE
    return State(answer.text.strip())
