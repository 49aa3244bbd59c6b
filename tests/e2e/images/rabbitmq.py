"""Brokers of both major versions, and a client with an AMQP library."""

from tests.e2e.images.build import PYTHON, Image

RABBITMQ_3 = Image("rabbitmq-3", debian=("rabbitmq-server", "sed", "grep"))
RABBITMQ_4 = Image("rabbitmq-4", debian=("bash", "sed", "grep"), conda=("rabbitmq-server=4.2",))
AMQP_CLIENT = Image(
    "amqp-client", conda=(PYTHON,), pip=("pika",), config={"Entrypoint": ["sleep", "infinity"]}
)
