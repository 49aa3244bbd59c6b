"""Rebuilds the status of a rotation, which a restore or an orphan deletion loses, from the Secrets."""

from urllib.parse import unquote

from apis.rabbitmq.v1beta1.rabbitmquser import RabbitMQUser
from apis.rabbitmq.v1beta1.transporturl import TransportURL
from controllers.common.secrets import text_of
from controllers.rabbitmq.transport import secrets
from controllers.rabbitmq.transport.accounts import Account, held_users
from kubewright import Context, Json, is_child_of


async def recover_status(url: TransportURL, account: Account, ctx: Context) -> None:
    """For a TransportURL that has published nothing yet."""
    status, found = url.status, await secrets.own_secrets(url, ctx)
    found = [each for each in found if is_child_of(each, url) and "deletionTimestamp" not in each["metadata"]]
    current = next((each for each in found if each.get("immutable") and _signs_in(each, account)), None)
    earlier = [each for each in found if not _signs_in(each, account)]
    earlier.sort(key=secrets.is_consumed, reverse=True)
    if current:
        await secrets.take_up(current, ctx)
    previous, user_ref = None, ""
    if earlier:
        others = [user for user in await held_users(url, ctx) if user.name != account.user_ref]
        previous, user_ref = _previous_pair(earlier, others)

    if previous and (current or user_ref):
        await secrets.take_up(previous, ctx)
        if current:
            status.previous_secret_name = previous["metadata"]["name"]
            status.previous_rabbitmq_user_ref = user_ref
        else:  # the rotation has yet to begin
            status.secret_name, status.rabbitmq_user_ref = previous["metadata"]["name"], user_ref
    if current:
        status.secret_name, status.rabbitmq_user_ref = current["metadata"]["name"], account.user_ref


def _signs_in(secret: Json, account: Account) -> bool:
    """Whether it has the account's user and vhost. A copy in another namespace has other hosts."""
    vhost = "" if account.vhost == "/" else account.vhost
    return _login(secret) == (account.username, vhost)


def _previous_pair(earlier: list[Json], users: list[RabbitMQUser]) -> tuple[Json, str]:
    """The Secret of a user that is still held, and that user's name. An orphan deletion leaves no hold."""
    for secret in earlier:
        for user in users:
            if _login(secret)[0] == user.username:
                return secret, user.name
    return earlier[0], ""


def _login(secret: Json) -> tuple[str, str]:
    """The username and the vhost in the URL."""
    rest = text_of(secret, "transport_url", "").removeprefix("rabbit://")
    return unquote(rest.partition(":")[0]), unquote(rest.partition("/")[2].partition("?")[0])
