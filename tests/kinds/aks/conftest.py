import json

import pytest

from dev.aks.server import Azure
from tests.kinds.aks.support import credential, subscription_of


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with Azure(tmp_path_factory.mktemp("azure")) as azure, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AKS_ENDPOINTS", json.dumps([azure.endpoints]))
        patch.setenv("AKS_POLL_SECONDS", "0.05")
        yield azure


@pytest.fixture
def account(azure, kube):
    """The namespace's own subscription, with its credential in Secret `az`."""
    kube.create(credential(azure, kube.namespace))
    return azure.accounts[subscription_of(kube.namespace)]
