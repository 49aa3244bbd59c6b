"""The account behind a TransportURL: finding or making it, and letting go of earlier ones."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TypeVar

from apis.rabbitmq.v1beta1.rabbitmq import RabbitMq
from apis.rabbitmq.v1beta1.rabbitmquser import Permissions, RabbitMQUser, RabbitMQUserSpec
from apis.rabbitmq.v1beta1.rabbitmqvhost import RabbitMQVhost, RabbitMQVhostSpec
from apis.rabbitmq.v1beta1.rules import LONGEST_USERNAME
from apis.rabbitmq.v1beta1.transporturl import CONSUMER_PREFIX, TransportURL
from controllers.common.kinds import SECRET
from controllers.common.secrets import text_of
from controllers.rabbitmq import holds
from controllers.rabbitmq.credentials import password_of
from kubewright import (
    Context,
    Json,
    Keep,
    ObjectMeta,
    Terminal,
    Waiting,
    check_dns_subdomain,
    is_child_of,
    is_unclaimed,
    kind_of,
)

Held = TypeVar("Held", RabbitMQUser, RabbitMQVhost)


@dataclass(frozen=True)
class Account:
    username: str
    password: str = field(repr=False)
    vhost: str = "/"
    user_ref: str = ""
    vhost_ref: str = ""


async def account_of(url: TransportURL, cluster: RabbitMq, administrator: Json, ctx: Context) -> Account:
    spec = url.spec
    if not (spec.user_ref or spec.username):
        return Account(text_of(administrator, "username"), text_of(administrator, "password"))
    await _drop_remains(url, cluster, ctx)
    if spec.user_ref:
        user = await ctx.require(RabbitMQUser, spec.user_ref)
        if user.spec.rabbitmq_cluster_name != cluster.name:
            raise Terminal(
                f"RabbitMQUser {user.name} is a user of RabbitMq {user.spec.rabbitmq_cluster_name}"
            )
        if holds.is_shared(user):  # or it would go with the TransportURL that made it
            await _claim(url, user, ctx)
    else:
        user = await _shared_user(url, cluster, ctx)
    if not (user.status.vhost and user.status.secret_name):
        raise Waiting(f"the broker does not know RabbitMQUser {user.name} yet")
    if spec.vhost not in ("", user.status.vhost):
        raise Waiting(f"RabbitMQUser {user.name} is on vhost {user.status.vhost}, not on {spec.vhost}")
    password = password_of(user, await ctx.require(SECRET, user.spec.secret or user.generated_secret))
    return Account(user.username, password, user.status.vhost, user.name, user.spec.vhost_ref)


async def _shared_user(url: TransportURL, cluster: RabbitMq, ctx: Context) -> RabbitMQUser:
    username, vhost, vhost_ref = url.spec.username, url.spec.vhost or "/", ""
    if len(username) > LONGEST_USERNAME:
        raise Terminal(f"spec.username must be no more than {LONGEST_USERNAME} characters")
    user_metadata = _shared(url, cluster, "username", holds.shared_user_name(cluster.name, vhost, username))
    if vhost != "/":
        metadata = _shared(url, cluster, "vhost", vhost_ref := holds.shared_vhost_name(cluster.name, vhost))
        wanted = RabbitMQVhostSpec(rabbitmq_cluster_name=cluster.name, name=vhost)
        await _obtain(url, cluster, RabbitMQVhost(metadata=metadata, spec=wanted), ctx)
    spec = RabbitMQUserSpec(
        rabbitmq_cluster_name=cluster.name, username=username, vhost_ref=vhost_ref, permissions=Permissions()
    )
    return await _obtain(url, cluster, RabbitMQUser(metadata=user_metadata, spec=spec), ctx)


def _shared(url: TransportURL, cluster: RabbitMq, field: str, name: str) -> ObjectMeta:
    if problem := check_dns_subdomain(name):
        raise Terminal(f"spec.{field} becomes part of an object's name, which {problem}; or use spec.userRef")
    return ObjectMeta.from_json(
        {
            "name": name,
            "finalizers": [holds.consumer_finalizer(url.name)],
            "ownerReferences": [_reference_to(cluster)],
        }
    )


def _reference_to(cluster: RabbitMq) -> Json:
    api_version = kind_of(cluster).api_version
    return {"apiVersion": api_version, "kind": "RabbitMq", "name": cluster.name, "uid": cluster.metadata.uid}


async def _obtain(url: TransportURL, cluster: RabbitMq, wanted: Held, ctx: Context) -> Held:
    kind = type(wanted)
    found = await ctx.get(kind, wanted.name) or await ctx.get(kind, wanted.name, live=True)
    found = found or await ctx.apply(wanted, once=True, keep=Keep.FOREVER)
    if _identity(found) != _identity(wanted):
        raise Terminal(f"{kind.__name__} {found.name} exists, but for another cluster or name")
    found = await _claim(url, found, ctx)
    if found.metadata.deletion_timestamp:
        return found
    if not found.metadata.owner_references and not is_unclaimed(found):
        await _give_back(found, cluster, ctx)
    if is_child_of(found, url):
        await ctx.apply(wanted, once=True, keep=Keep.FOREVER)  # takes up what a predecessor made
    return found


async def _give_back(obj: RabbitMQUser | RabbitMQVhost, cluster: RabbitMq, ctx: Context) -> None:
    """For what a TransportURL made, and a restore or an orphan deletion has cut off from its RabbitMq."""
    present = await ctx.get(RabbitMq, cluster.name, live=True)
    # A reference to one that is being deleted would have the garbage collector take the object.
    if present and not present.metadata.deletion_timestamp:
        await ctx.patch(obj, {"metadata": {"ownerReferences": [_reference_to(present)]}}, if_unchanged=True)


def _identity(obj: RabbitMQUser | RabbitMQVhost) -> tuple[str, str]:
    return obj.spec.rabbitmq_cluster_name, obj.username if isinstance(obj, RabbitMQUser) else obj.spec.name


async def _claim(url: TransportURL, obj: Held, ctx: Context) -> Held:
    finalizer = holds.consumer_finalizer(url.name)
    finalizers: list[str] = obj.metadata.finalizers
    if obj.metadata.deletion_timestamp and finalizer not in finalizers:
        raise Waiting(f"{kind_of(obj).name} {obj.name} is being deleted")
    claimed: Json = {"finalizers": list(dict.fromkeys([*finalizers, finalizer]))}
    if holds.ORPHANED_LABEL in obj.metadata.labels:
        claimed["labels"] = {holds.ORPHANED_LABEL: None}
    return await ctx.patch(obj, {"metadata": claimed}, if_unchanged=True)


async def _users_and_vhosts(url: TransportURL, ctx: Context) -> list[RabbitMQUser | RabbitMQVhost]:
    """A project may register TransportURL without these kinds, but then none has ever had a user."""
    if not (await ctx.serves(RabbitMQUser) and await ctx.serves(RabbitMQVhost)):
        if url.status.rabbitmq_user_ref or url.status.previous_rabbitmq_user_ref:
            raise Waiting("the cluster does not serve both RabbitMQUser and RabbitMQVhost")
        return []
    return [*await ctx.list(RabbitMQUser, watch=False), *await ctx.list(RabbitMQVhost, watch=False)]


async def _drop_remains(url: TransportURL, cluster: RabbitMq, ctx: Context) -> None:
    """What was collected with an earlier cluster of this name must go, to be made for the new one."""
    for obj in await _users_and_vhosts(url, ctx):
        owners = [each for each in obj.metadata.owner_references if each.kind == "RabbitMq"]
        outdated = any(each.name == cluster.name and each.uid != cluster.metadata.uid for each in owners)
        if obj.metadata.deletion_timestamp and outdated:
            await ctx.remove_finalizer(obj, holds.consumer_finalizer(url.name))


def is_legacy(obj: RabbitMQUser | RabbitMQVhost, url: TransportURL) -> bool:
    """Whether it is from the time when each TransportURL owned its user and vhost."""
    return any(owner.uid == url.metadata.uid for owner in obj.metadata.owner_references)


async def held_users(url: TransportURL, ctx: Context) -> list[RabbitMQUser]:
    finalizer = holds.consumer_finalizer(url.name)
    held = [obj for obj in await _users_and_vhosts(url, ctx) if finalizer in obj.metadata.finalizers]
    return [obj for obj in held if isinstance(obj, RabbitMQUser)]


async def release_accounts(url: TransportURL, ctx: Context, users: Collection[str], vhost: str) -> None:
    """Let go of everything but these objects. Goes by the finalizers, which no crash can lose.

    On an orphan deletion the holds go, and nothing is deleted or labelled for deletion.
    """
    finalizer, everything = holds.consumer_finalizer(url.name), await _users_and_vhosts(url, ctx)
    for obj in everything:
        kept = obj.name in users if isinstance(obj, RabbitMQUser) else obj.name == vhost
        legacy = is_legacy(obj, url)
        dropped = {*holds.LEGACY_FINALIZERS * legacy, *[finalizer] * (not kept)}
        if len(rest := [name for name in obj.metadata.finalizers if name not in dropped]) < len(
            obj.metadata.finalizers
        ):
            patch: Json = {"finalizers": rest}
            last = not any(name.startswith(CONSUMER_PREFIX) for name in rest)
            if last and isinstance(obj, RabbitMQUser) and holds.is_shared(obj) and not ctx.orphaning:
                patch["labels"] = {holds.ORPHANED_LABEL: "true"}
            await ctx.patch(obj, {"metadata": patch}, if_unchanged=True)
        if kept or not legacy or ctx.orphaning:
            continue
        if isinstance(obj, RabbitMQUser) or _is_replaced(obj, everything, vhost):
            await ctx.delete(obj)


def _is_replaced(legacy: RabbitMQVhost, everything: list[RabbitMQUser | RabbitMQVhost], vhost: str) -> bool:
    """Whether the vhost in use names the same one in the broker, so that its queues stay."""
    return any(each.name == vhost and each.spec == legacy.spec for each in everything)
