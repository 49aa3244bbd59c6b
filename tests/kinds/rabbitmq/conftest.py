from contextlib import ExitStack

import pytest

from dev.rabbitmq import Management
from tests.kinds.rabbitmq.helpers import rabbitmq, ready_status
from tests.kinds.rabbitmq.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def stand_in(world):
    """The management API of a RabbitMq named rabbitmq, which is ready in `world` and gets no passes."""
    del world.controllers["RabbitMq"]
    with Management() as running:
        account = running.secret("rabbitmq")
        account["stringData"] |= {"host": "rabbitmq.default.svc", "port": "5672"}
        world.create(account, rabbitmq() | {"status": ready_status()})
        yield running


@pytest.fixture
def management(kube):
    """The management API that the RabbitMq named rabbitmq will lead to."""
    with Management() as running:
        kube.create(running.secret("rabbitmq"))
        yield running


@pytest.fixture
def broker(kube, management, manager):
    """The same, once that RabbitMq is ready."""
    kube.create(rabbitmq())
    kube.wait("RabbitMq", "rabbitmq")
    return management


@pytest.fixture
def sweep_with_broker(sweep):
    """The crash sweep, with a RabbitMq and a management API of its own for each run."""
    brokers = {}

    def run(obj, given=(), **arguments):
        def set_up(namespace):
            brokers[namespace] = stack.enter_context(Management())
            return [brokers[namespace].secret("rabbitmq"), rabbitmq(), *given]

        def outside(namespace):
            return {" ".join(path): body for path, body in brokers[namespace].objects.items()}

        sweep(obj, given=set_up, outside=outside, timeout=60, **arguments)

    with ExitStack() as stack:
        yield run
