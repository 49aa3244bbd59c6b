"""`cluster` has the manager deployed from config/default; `kube` is a client in a fresh namespace."""

import os

import pytest

from tests.e2e.cluster import Cluster, load_with_users_command
from tests.e2e.node import RealNode


def pytest_collection_modifyitems(items):
    """The chart needs a cluster without the manager, and the manager's own tests end by removing it."""
    items.sort(key=lambda item: {"test_helm.py": -1, "test_manager.py": 1}.get(item.path.name, 0))


@pytest.fixture(scope="session")
def bare_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("e2e")
    if kubeconfig := os.environ.get("E2E_KUBECONFIG"):
        yield Cluster(kubeconfig, folder, load_with_users_command)
        return
    node = RealNode(folder)
    try:
        node.start()
        yield Cluster(node.kubeconfig, folder, node.load_image, node.kill_container, node.clients)
    finally:
        node.stop()


@pytest.fixture(scope="session")
def cluster(bare_cluster):
    bare_cluster.deploy()
    return bare_cluster


@pytest.fixture
def kube(cluster):
    kube = cluster.new_namespace()
    yield kube
    kube.delete("Namespace", kube.namespace)


@pytest.fixture
def python(cluster, kube):
    """Runs Python source in a pod of the test's namespace, and returns what it prints."""
    return cluster.start_client(kube)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the pods and their last lines when a test fails."""
    report = yield
    cluster = getattr(item, "funcargs", {}).get("bare_cluster")
    if report.failed and cluster:
        lines = [
            cluster.kubectl("get", "pods,events", "-A", "--field-selector=metadata.namespace!=default")[
                -5000:
            ]
        ]
        for pod in cluster.kube.within("").list("Pod"):
            place = ["-n", pod["metadata"]["namespace"], pod["metadata"]["name"]]
            try:
                lines.append(
                    f"--- {place[-1]}\n" + cluster.kubectl("logs", *place, "--all-containers", "--tail=15")
                )
            except AssertionError:
                continue
        report.sections.append(("cluster", "\n".join(lines)))
    return report
