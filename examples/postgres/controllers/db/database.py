import asyncio

from kubernetes.client import V1Pod, V1PodDisruptionBudget, V1Secret, V1Service, V1StatefulSet
from kubewright import Context, Controller, Keep, TaskContext, Waiting, background_task, find_condition

from apis.db.v1.database import Database
from apis.settings import PostgresSettings
from controllers.db import objects, roles, scripts
from controllers.db.members import CONTAINER, NOT_RUNNING, Member, State, members_of


class DatabaseController(Controller[Database]):
    """Each pass asks both pods what they are doing, and takes one step towards a primary and its replica."""

    supports_dry_run = True
    owns = (V1Secret, V1Service, V1StatefulSet, V1PodDisruptionBudget)
    subresources = {V1Pod: ["exec", "eviction"]}

    async def reconcile(self, database: Database, ctx: Context) -> None:
        # The volumes outlive the Database, and are of no use without their password.
        await ctx.apply(objects.password(database), once=True, keep=Keep.FOREVER)
        await ctx.apply(objects.members_service(database))
        await ctx.apply(objects.budget(database))
        servers = await ctx.apply(objects.stateful_set(database))

        members = await members_of(database, ctx)
        database.status.members = {member.name: member.state for member in members}
        step = roles.next_step(members, database.status.primary)
        primary = next((member for member in members if member.state is State.PRIMARY), None)
        if primary:
            database.status.primary = primary.name
        if database.status.primary:
            await ctx.apply(objects.primary_service(database))
        outdated = _outdated(servers, members)
        # A pod that is about to be replaced is not started: its template may be what keeps it from starting.
        if step and (step.action == "promote" or step.member not in (outdated or [])):
            await _take(step, database, ctx)

        with ctx.step("UpToDate", "both pods run the template"):
            if outdated is None:
                raise Waiting("the StatefulSet has yet to take in the template")
            if outdated:
                await _restart_one(outdated, members, ctx)
        with ctx.step("Replicating", "the replica follows the primary"):
            if not (primary and any(member.state is State.STREAMING for member in members)):
                raise Waiting(", ".join(f"{member.name} is {member.state}" for member in members))
        # A plan would list the command, although it changes nothing once it has run for this spec.
        if database.spec.databases and not (ctx.dry_run and _is_settled(database)):
            names = ",".join(database.spec.databases)
            await _run(ctx, primary, [*scripts.PSQL, "-v", f"names={names}"], scripts.CREATE_DATABASES)

    @background_task
    async def check(self, ctx: TaskContext) -> None:
        """Kubernetes does not tell when PostgreSQL has started, or when replication stops."""
        while True:
            await asyncio.sleep(PostgresSettings.current().check_seconds)
            await asyncio.gather(*(_check(database, ctx) for database in await ctx.list(Database)))


def _is_settled(database: Database) -> bool:
    ready = find_condition(database.status.conditions, "Ready")
    return bool(
        ready and ready.status == "True" and ready.observed_generation == database.metadata.generation
    )


async def _check(database: Database, ctx: TaskContext) -> None:
    for member in await members_of(database, ctx):
        if member.state != database.status.members.get(member.name):
            ctx.wake(database.namespace, database.name, f"{member.name} is {member.state}")


async def _run(ctx: Context, member: Member, command: list[str], stdin: str) -> None:
    assert member.pod, "only a pod that has answered gets a command"
    await ctx.exec(member.pod, command, container=CONTAINER, stdin=stdin)


async def _take(step: roles.Step, database: Database, ctx: Context) -> None:
    member = step.member
    if step.action == "promote":
        database.status.primary = member.name
        await ctx.checkpoint()  # if both pods restart now, this says whose volume is the newer
        await _run(ctx, member, scripts.PSQL, scripts.PROMOTE)
        ctx.event("Promoted", f"{member.name} is the primary, since {step.peer.name} is {step.peer.state}")
    else:
        order = f"{step.action} {objects.address_of(database, step.peer.name)}\n"
        await _run(ctx, member, scripts.ORDER, order)
    database.status.members[member.name] = State.STARTING  # the check wakes us when that is over
    raise Waiting(f"{member.name} has been told to {step.action}")


def _outdated(servers: V1StatefulSet, members: list[Member]) -> list[Member] | None:
    """Those that run an older template. None while that is not known."""
    status, metadata = servers.status, servers.metadata
    if not (status and metadata and status.observed_generation == metadata.generation):
        return None
    return [each for each in members if _revision_of(each) not in (None, status.update_revision)]


async def _restart_one(outdated: list[Member], members: list[Member], ctx: Context) -> None:
    """One that is idle goes first, then the replica, and the primary once it can hand over."""
    member = min(outdated, key=lambda each: (each.state not in NOT_RUNNING, each.state is State.PRIMARY))
    [peer] = [each for each in members if each is not member]
    needed = State.STREAMING if member.state is State.PRIMARY else State.PRIMARY
    if member.pod and (member.state in NOT_RUNNING or peer.state is needed):
        await ctx.evict(member.pod)
    raise Waiting(f"{member.name} is to restart with the new template")


def _revision_of(member: Member) -> str | None:
    metadata = member.pod and member.pod.metadata
    return (metadata.labels or {}).get("controller-revision-hash") if metadata else None
