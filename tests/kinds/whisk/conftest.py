import contextlib

import pytest

from tests.kinds.whisk.support import ISSUER_CRD, Installation, classes


@pytest.fixture
def platform(cluster):
    """Gives the cluster node labels, an IngressClass and a default StorageClass, for one test."""
    kube, node = cluster.kube, cluster.node.name

    def dress(labels=None, ingress="nginx", *, expands=True):
        for obj in classes(ingress, expands=expands):
            undo.callback(cluster.purge, [kube.create(obj)])
        if labels:
            kube.patch("Node", node, {"metadata": {"labels": labels}})
            undo.callback(kube.patch, "Node", node, {"metadata": {"labels": dict.fromkeys(labels)}})

    with contextlib.ExitStack() as undo:
        yield dress


@pytest.fixture
def free_node_ports(cluster):
    """A Whisk's node ports are fixed, and a Service that any earlier test left may have drawn one of them."""
    services = cluster.kube.within("").list("Service")
    cluster.purge(each for each in services if each["spec"]["type"] in ("NodePort", "LoadBalancer"))


@pytest.fixture
def whisk(kube, free_node_ports):
    return Installation(kube)


@pytest.fixture
def api_warnings():
    """What the API server says in reply to the manager's writes. Any that is left fails the test."""
    yield (seen := [])
    assert seen == []


@pytest.fixture
def manager(manager, api_warnings):
    async def note(request, forward):
        reply = await forward()
        api_warnings.extend(f"{request}: {warning}" for warning in reply.headers.getall("Warning", ()))
        return reply

    manager.proxy.intercept(note, is_write=True)
    return manager


@pytest.fixture
def cert_manager(install_crd):
    install_crd(ISSUER_CRD)
