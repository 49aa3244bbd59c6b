"""Reading a user's password."""

from apis.rabbitmq.v1beta1.rabbitmquser import RabbitMQUser
from controllers.common.secrets import text_of
from kubewright import Json, Terminal


def password_of(user: RabbitMQUser, secret: Json) -> str:
    if "\0" in (password := text_of(secret, user.keys.password)):
        raise Terminal(
            f"the password in Secret {secret['metadata']['name']} has a NUL, which AMQP cannot carry"
        )
    return password
