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
from kubewright import Context, Json, Keep, ObjectMeta, Terminal, Waiting, check_dns_subdomain, kind_of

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
        await _obtain(url, RabbitMQVhost(metadata=metadata, spec=wanted), ctx)
    spec = RabbitMQUserSpec(
        rabbitmq_cluster_name=cluster.name, username=username, vhost_ref=vhost_ref, permissions=Permissions()
    )
    return await _obtain(url, RabbitMQUser(metadata=user_metadata, spec=spec), ctx)


def _shared(url: TransportURL, cluster: RabbitMq, field: str, name: str) -> ObjectMeta:
    if problem := check_dns_subdomain(name):
        raise Terminal(f"spec.{field} becomes part of an object's name, which {problem}; or use spec.userRef")
    owner = {"apiVersion": kind_of(cluster).api_version, "kind": "RabbitMq", "name": cluster.name}
    return ObjectMeta.from_json(
        {
            "name": name,
            "finalizers": [holds.consumer_finalizer(url.name)],
            "ownerReferences": [owner | {"uid": cluster.metadata.uid}],
        }
    )


async def _obtain(url: TransportURL, wanted: Held, ctx: Context) -> Held:
    kind = type(wanted)
    found = await ctx.get(kind, wanted.name) or await ctx.get(kind, wanted.name, live=True)
    found = found or await ctx.apply(wanted, once=True, keep=Keep.FOREVER)
    if _identity(found) != _identity(wanted):
        raise Terminal(f"{kind.__name__} {found.name} exists, but for another cluster or name")
    await _claim(url, found, ctx)
    return found


def _identity(obj: RabbitMQUser | RabbitMQVhost) -> tuple[str, str]:
    return obj.spec.rabbitmq_cluster_name, obj.username if isinstance(obj, RabbitMQUser) else obj.spec.name


async def _claim(url: TransportURL, obj: RabbitMQUser | RabbitMQVhost, ctx: Context) -> None:
    finalizer, finalizers = holds.consumer_finalizer(url.name), obj.metadata.finalizers
    if obj.metadata.deletion_timestamp and finalizer not in finalizers:
        raise Waiting(f"{kind_of(obj).name} {obj.name} is being deleted")
    claimed: Json = {"finalizers": list(dict.fromkeys([*finalizers, finalizer]))}
    if holds.ORPHANED_LABEL in obj.metadata.labels:
        claimed["labels"] = {holds.ORPHANED_LABEL: None}
    await ctx.patch(obj, {"metadata": claimed}, if_unchanged=True)


async def _users_and_vhosts(ctx: Context) -> list[RabbitMQUser | RabbitMQVhost]:
    """A project may register TransportURL without these kinds."""
    if not (await ctx.serves(RabbitMQUser) and await ctx.serves(RabbitMQVhost)):
        return []
    return [*await ctx.list(RabbitMQUser, watch=False), *await ctx.list(RabbitMQVhost, watch=False)]


async def _drop_remains(url: TransportURL, cluster: RabbitMq, ctx: Context) -> None:
    """What was collected with an earlier cluster of this name must go, to be made for the new one."""
    for obj in await _users_and_vhosts(ctx):
        owners = [each for each in obj.metadata.owner_references if each.kind == "RabbitMq"]
        outdated = any(each.name == cluster.name and each.uid != cluster.metadata.uid for each in owners)
        if obj.metadata.deletion_timestamp and outdated:
            await ctx.remove_finalizer(obj, holds.consumer_finalizer(url.name))


def is_legacy(obj: RabbitMQUser | RabbitMQVhost, url: TransportURL) -> bool:
    """Whether it is from the time when each TransportURL owned its user and vhost."""
    return any(owner.uid == url.metadata.uid for owner in obj.metadata.owner_references)


async def release_accounts(url: TransportURL, ctx: Context, users: Collection[str], vhost: str) -> None:
    """Let go of everything but these objects. Goes by the finalizers, which no crash can lose."""
    finalizer, everything = holds.consumer_finalizer(url.name), await _users_and_vhosts(ctx)
    for obj in everything:
        kept = obj.name in users if isinstance(obj, RabbitMQUser) else obj.name == vhost
        legacy = is_legacy(obj, url)
        dropped = {*holds.LEGACY_FINALIZERS * legacy, *[finalizer] * (not kept)}
        if len(rest := [name for name in obj.metadata.finalizers if name not in dropped]) < len(
            obj.metadata.finalizers
        ):
            patch: Json = {"finalizers": rest}
            last = not any(name.startswith(CONSUMER_PREFIX) for name in rest)
            if last and isinstance(obj, RabbitMQUser) and holds.is_shared(obj):
                patch["labels"] = {holds.ORPHANED_LABEL: "true"}
            await ctx.patch(obj, {"metadata": patch}, if_unchanged=True)
        if legacy and not kept and (isinstance(obj, RabbitMQUser) or _is_replaced(obj, everything, vhost)):
            await ctx.delete(obj)


def _is_replaced(legacy: RabbitMQVhost, everything: list[RabbitMQUser | RabbitMQVhost], vhost: str) -> bool:
    """Whether the vhost in use names the same one in the broker, so that its queues stay."""
    return any(each.name == vhost and each.spec == legacy.spec for each in everything)
