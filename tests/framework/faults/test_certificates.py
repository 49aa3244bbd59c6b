import base64
import shutil
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest

from kubewright import Kind, Webhook
from kubewright.codegen.deployment import service_client_config
from kubewright.codegen.webhooks import webhook_configurations
from kubewright.manager import certificates, tls
from kubewright.manager.pki import issue
from kubewright.testing import RunningManager, eventually
from tests.framework.widgets import Widget, widget

SYSTEM = "kubewright-system"


class Stamp(Webhook[Widget]):
    async def default(self, obj, old, review):
        obj.spec.mode = "stamped"


@pytest.fixture(autouse=True)
def _poll_often(monkeypatch):
    for module in (certificates, tls):
        monkeypatch.setattr(module, "POLL_SECONDS", 0.1)


def served(port, authority, host):
    """The certificate that a new connection meets, provided that `authority` vouches for it."""
    context = ssl.create_default_context(cadata=authority.decode())
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", port)), server_hostname=host
    ) as connection:
        return connection.getpeercert()["serialNumber"]


def register(cluster, kube, manager):
    """The manager's webhook configurations, reached through a Service name that leads to loopback."""
    project, port = manager.project, manager.options.webhook_port

    def client_config(path):
        return {
            "service": service_client_config(project, path)["service"] | {"namespace": SYSTEM, "port": port}
        }

    service = {"type": "ExternalName", "externalName": "127.0.0.1"}
    kube.within(SYSTEM).apply(Kind("v1", "Service").new(project.object_name("webhook-service"), spec=service))
    made = webhook_configurations(project, client_config, SYSTEM)
    for configuration in made:
        configuration["webhooks"][0]["namespaceSelector"] = {
            "matchLabels": {"kubernetes.io/metadata.name": kube.namespace}
        }
    return made


def test_two_replicas_rotate_their_certificate_and_no_request_fails(cluster, kube, new_manager, request):
    first = new_manager(Stamp, webhook_cert_path="", webhook_cert_overlap=2)
    second = RunningManager(
        cluster, lambda _: first.project, enable_webhooks=True, webhook_cert_path="", webhook_cert_overlap=2
    )
    secret, host = (
        first.project.object_name("webhook-certificate"),
        f"{first.project.object_name('webhook-service')}.{SYSTEM}.svc",
    )
    for replica in (first, second):
        replica.options = replace(replica.options, webhook_cert_secret=secret)
    mutating, _ = configurations = register(cluster, kube, first)
    for each in configurations:
        kube.create(each)
        request.addfinalizer(lambda each=each: kube.delete(each["kind"], each["metadata"]["name"]))

    def serials():
        hook = kube.get(mutating["kind"], mutating["metadata"]["name"])["webhooks"][0]
        bundle = base64.b64decode(hook["clientConfig"]["caBundle"])
        return {served(replica.options.webhook_port, bundle, host) for replica in (first, second)}

    def admitted():
        return kube.create(widget(), dryRun="All")["spec"].get("mode") == "stamped"

    def load():
        while not finished.is_set():
            assert admitted()
            seen.update(serials())

    with first, second, ThreadPoolExecutor() as pool:
        eventually(lambda: admitted() and len(serials()) == 1)
        finished, seen = Event(), serials()
        running = pool.submit(load)
        try:
            kube.within(SYSTEM).patch(
                "Secret", secret, {"metadata": {"annotations": {certificates.ROTATE: ""}}}
            )
            eventually(lambda: (len(seen) == 2 and len(serials()) == 1) or running.done())
            kube.within(SYSTEM).delete("Secret", secret)
            eventually(lambda: len(seen) == 3 or running.done())
        finally:
            finished.set()
        running.result()

        kube.patch(mutating["kind"], mutating["metadata"]["name"], {"webhooks": mutating["webhooks"]})
        assert eventually(lambda: serials() and admitted())


def test_a_mounted_certificate_is_reloaded_and_a_broken_one_ignored(cluster, start_manager, tmp_path, capfd):
    shutil.copytree(cluster.webhook_certificates, folder := tmp_path / "certs")
    port = start_manager(Stamp, webhook_cert_path=str(folder)).options.webhook_port
    renewed = issue(["127.0.0.1"])
    (folder / "tls.crt").write_bytes(renewed.certificate)
    eventually(lambda: "keeping the present certificate" in capfd.readouterr().err)
    assert served(port, (folder / "ca.crt").read_bytes(), "127.0.0.1")
    (folder / "tls.key").write_bytes(renewed.key)
    assert eventually(lambda: served(port, renewed.authority, "127.0.0.1"))
