import pytest

from dev.cloudflow import Broker
from tests.kinds.cloudflow.support import Tansu, cluster_secret


@pytest.fixture
def home(kube, monkeypatch):
    """Makes the test's namespace the operator's."""
    monkeypatch.setenv("POD_NAMESPACE", kube.namespace)


@pytest.fixture
def operator(home, start_manager):
    return start_manager("cloudflowapplication")


@pytest.fixture
def new_kafka(tmp_path):
    started = []
    yield lambda: started.append(Tansu(tmp_path).start()) or started[-1]
    for broker in started:
        broker.stop()


@pytest.fixture
def kafka(kube, new_kafka):
    """A real broker, as the default cluster."""
    kube.create(cluster_secret((broker := new_kafka()).address))
    return broker


@pytest.fixture
def fake_kafka():
    with Broker() as broker:
        yield broker
