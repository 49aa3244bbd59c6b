from apis.rabbitmq.v1beta1.rabbitmq import default_user_secret
from apis.rabbitmq.v1beta1.rabbitmquser import CredentialSelectors, Permissions, RabbitMQUser
from apis.rabbitmq.v1beta1.rabbitmqvhost import RabbitMQVhost
from apis.rabbitmq.v1beta1.rules import LONGEST_USERNAME, check_broker_name, check_pattern
from apis.rabbitmq.v1beta1.transporturl import CONSUMER_PREFIX
from kubewright import Kind, Review, Webhook, check_dns_subdomain, secret_data

_SECRET = Kind("v1", "Secret")
_FINALIZER = "rabbitmquser.openstack.org/finalizer"


class RabbitMQUserWebhook(Webhook[RabbitMQUser]):
    """Its reads are live, since what a user refers to is often created in the same breath."""

    reads = (_SECRET, RabbitMQVhost)

    async def default(self, user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
        spec = user.spec
        spec.permissions = spec.permissions or Permissions()
        if not spec.secret:
            spec.username = spec.username or user.name
            return
        spec.credential_selectors = user.keys
        if not user.metadata.deletion_timestamp:
            data = await _read(spec.secret, review) or {}
            spec.username = data.get(user.keys.username, b"").decode(errors="replace") or spec.username

    async def validate(self, user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
        # A Secret or vhost that has gone must not stand in the way of labels and finalizers.
        if old and user.spec == old.spec:
            return
        for rule in (_credentials, _immutable, _patterns, _vhost, _unique, _unheld_permissions):
            await rule(user, old, review)
            if review.causes:
                return


def _is_being_restored(user: RabbitMQUser, old: RabbitMQUser | None) -> bool:
    """A new object with the controller's finalizer is from a backup. Its Secret and vhost may come later."""
    return old is None and _FINALIZER in user.metadata.finalizers


async def _read(name: str, review: Review) -> dict[str, bytes] | None:
    secret = None if check_dns_subdomain(name) else await review.get(_SECRET, name, live=True)
    return None if secret is None else secret_data(secret)


async def _credentials(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    spec = user.spec
    if spec.secret == user.generated_secret:
        return review.invalid("spec.secret", f"{spec.secret} is the name of the generated Secret")
    if spec.secret and not user.metadata.deletion_timestamp and not _is_being_restored(user, old):
        if (data := await _read(spec.secret, review)) is None:
            return review.invalid("spec.secret", f"Secret {spec.secret} does not exist")
        for field in CredentialSelectors.model_fields:
            if not data.get(key := getattr(user.keys, field)):
                return review.invalid(
                    f"spec.credentialSelectors.{field}", f"the Secret has no value at {key}"
                )
    return review.invalid("spec.username", check_broker_name(spec.username or user.name, LONGEST_USERNAME))


async def _immutable(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    if old is None:
        return
    if user.spec.rabbitmq_cluster_name != old.spec.rabbitmq_cluster_name:
        review.forbidden("spec.rabbitmqClusterName", "cannot be changed")
    elif (user.spec.username or user.name) != old.username:
        review.forbidden("spec.username", f"cannot be changed from {old.username}")
    elif user.metadata.deletion_timestamp and user.spec.vhost_ref != old.spec.vhost_ref:
        review.forbidden("spec.vhostRef", "cannot be changed while the user is being deleted")


async def _patterns(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    for field, pattern in user.spec.permissions or ():
        if problem := check_pattern(pattern):
            return review.invalid(f"spec.permissions.{field}", problem)
    return None


async def _vhost(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    if not (name := user.spec.vhost_ref) or user.metadata.deletion_timestamp or _is_being_restored(user, old):
        return
    if check_dns_subdomain(name) or not await review.get(RabbitMQVhost, name, live=True):
        review.invalid("spec.vhostRef", f"RabbitMQVhost {name} does not exist")


async def _unique(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    cluster, username = user.spec.rabbitmq_cluster_name, user.spec.username or user.name
    if old is None:
        administrator = await _read(default_user_secret(cluster), review) or {}
        if administrator.get("username") == username.encode():
            return review.invalid("spec.username", "is the name of the cluster's default user")
    wanted = cluster, user.spec.vhost_ref, username
    for other in await review.list(RabbitMQUser, live=True):
        leaving = other.metadata.deletion_timestamp or any(
            owner.kind == "TransportURL" for owner in other.metadata.owner_references
        )
        same = (other.spec.rabbitmq_cluster_name, other.spec.vhost_ref, other.username) == wanted
        if same and not leaving and other.name != user.name:
            return review.duplicate("spec.username", f"RabbitMQUser {other.name} has it on the same vhost")
    return None


async def _unheld_permissions(user: RabbitMQUser, old: RabbitMQUser | None, review: Review) -> None:
    held = any(name.startswith(CONSUMER_PREFIX) for name in user.metadata.finalizers)
    if old and held and (user.spec.permissions or Permissions()) != (old.spec.permissions or Permissions()):
        review.forbidden("spec.permissions", "cannot be changed while a TransportURL uses the user")
