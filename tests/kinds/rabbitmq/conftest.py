import socket
from contextlib import ExitStack

import pytest

from dev.rabbitmq import Management
from tests.kinds.rabbitmq.helpers import rabbitmq, ready_status
from tests.kinds.rabbitmq.world import World
from tests.support import secret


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


@pytest.fixture
def life_cycle_with_broker(life_cycle, monkeypatch):
    """The life-cycle sweep with a RabbitMq. Its Service leads to a management API for each namespace."""
    brokers, resolve = {}, socket.getaddrinfo

    def broker_in(namespace):
        if namespace not in brokers:
            brokers.setdefault(namespace, stack.enter_context(Management()))
        return brokers[namespace]

    def resolve_services(host, port, *rest, **options):
        if isinstance(host, str) and host.endswith(".svc"):
            host, port = "127.0.0.1", broker_in(host.split(".")[1]).server_port
        return resolve(host, port, *rest, **options)

    def outside(namespace):
        return {" ".join(path): body for path, body in broker_in(namespace).objects.items()}

    def run(obj, given=(), **arguments):
        account = secret("rabbitmq-default-user", {"password": "stand-in"})
        life_cycle(obj, given=[account, rabbitmq(), *given], outside=outside, **arguments)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_services)
    with ExitStack() as stack:
        yield run
