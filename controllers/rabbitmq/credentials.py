"""Reading credentials from Secrets."""

from apis.rabbitmq.v1beta1.rabbitmquser import RabbitMQUser
from kubewright import Json, Terminal, secret_data


def text_of(secret: Json, key: str, default: str | None = None) -> str:
    """The value at `key`, which must be text, and must be there unless a default is given."""
    name = secret["metadata"]["name"]
    try:
        value = secret_data(secret).get(key, b"").decode() or default
    except UnicodeDecodeError:
        raise Terminal(f"{key} in Secret {name} is not UTF-8") from None
    if value is None:
        raise Terminal(f"Secret {name} has no value at {key}")
    return value


def password_of(user: RabbitMQUser, secret: Json) -> str:
    if "\0" in (password := text_of(secret, user.keys.password)):
        raise Terminal(
            f"the password in Secret {secret['metadata']['name']} has a NUL, which AMQP cannot carry"
        )
    return password
