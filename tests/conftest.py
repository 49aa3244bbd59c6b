import pytest
from hypothesis import settings

from kubewright.testing import eventually
from tests.framework.widgets import WIDGET_CRD

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
