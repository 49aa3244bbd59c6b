from contextlib import ExitStack, contextmanager

import pytest

from dev.rabbitmq import Management
from kubewright import ApiError
from kubewright.project.registry import Project
from kubewright.testing import eventually
from tests.kinds.rabbitmq.helpers import rabbitmq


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
def without_admission(cluster, project, kube):
    """A context in which the webhooks are not in force."""

    def admits(obj):
        try:
            return bool(kube.create(obj, dryRun="All"))
        except ApiError:
            return False

    @contextmanager
    def switched_off():
        refused = rabbitmq("with.dot", containerImage="image")
        cluster.install_webhooks(Project(project.name, project.root, []))
        try:
            eventually(lambda: admits(refused))
            yield
        finally:
            cluster.install_webhooks(project, cluster.webhook_port)
            eventually(lambda: not admits(refused))

    return switched_off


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
