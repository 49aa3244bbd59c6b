import gc
import itertools

import pytest
from hypothesis import settings

from kubewright.testing import eventually
from tests.framework.widgets import WIDGET_CRD

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, two workers share the tests that need a control plane, so only two start.

    A third worker runs the rest meanwhile, on the CPU that those two leave while they wait.
    """
    turns = itertools.cycle(["one", "two"])
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("cluster")
            item.add_marker(pytest.mark.xdist_group(f"cluster-{next(turns)}"))
        else:
            item.add_marker(pytest.mark.xdist_group(item.location[0]))


def pytest_collection_finish():
    # As in the manager: what the imports made lives for ever, so the collector need not walk it again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def extra_crds():
    return [WIDGET_CRD]


@pytest.fixture
def install_crd(cluster):
    """Installs third-party CRDs for one test."""
    installed = []

    def install(*crds):
        installed.extend(crds)
        cluster.install_crds(crds)

    yield install
    for crd in installed:
        name, kube = crd["metadata"]["name"], cluster.kube
        if kube.find("CustomResourceDefinition", name):
            kube.delete("CustomResourceDefinition", name)
        eventually(lambda name=name, kube=kube: not kube.find("CustomResourceDefinition", name))
