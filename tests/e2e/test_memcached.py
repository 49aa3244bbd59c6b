from kubewright import Kind
from kubewright.manager.pki import issue
from kubewright.testing import eventually
from tests.e2e.images.base import MEMCACHED
from tests.support import secret

CLIENT = """
import pathlib, socket, ssl
def ask(address, command, authority=None, identity=None):
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), 5)
    if authority:
        context = ssl.create_default_context(cadata=authority)
        if identity:
            pathlib.Path("/tmp/identity.pem").write_text(identity)
            context.load_cert_chain("/tmp/identity.pem")
        connection = context.wrap_socket(connection, server_hostname=host)
    try:
        connection.sendall(command.encode() + b"\\r\\n")
        reply = b""
        while not reply.endswith(b"END\\r\\n") and (more := connection.recv(65536)):
            reply += more
        return reply.decode() or "turned away"
    except OSError:
        return "turned away"
"""
SET_AND_GET = "set greeting 0 0 5\r\nhello\r\nget greeting"


def memcached(cluster, **spec):
    spec = {"containerImage": cluster.image(MEMCACHED), "cacheSize": 64, **spec}
    return Kind("memcached.openstack.org/v1beta1", "Memcached").new("mc", spec=spec)


def ask(python, *arguments):
    return eventually(lambda: python(f"{CLIENT}\nprint(ask(*{arguments!r}))"), 60)


def test_each_listed_server_answers_with_its_settings(cluster, kube, python):
    kube.create(memcached(cluster, replicas=2, maxConn=100))
    servers = kube.wait("Memcached", "mc", timeout=120)["status"]["serverList"]
    assert len(servers) == 2
    for server in servers:
        assert "hello" in ask(python, server, SET_AND_GET)
    settings = ask(python, servers[0], "stats settings").splitlines()
    assert {"STAT maxbytes 67108864", "STAT maxconns 100"} <= set(settings)


def test_tls_and_then_client_certificates(cluster, kube, python):
    host = f"mc-0.mc.{kube.namespace}.svc"
    issued = issue([host])
    authority, identity = issued.authority.decode(), (issued.certificate + issued.key).decode()
    kube.create(memcached(cluster, tls={"secretName": "cert"}))
    kube.create(
        secret("cert", {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority})
    )
    assert kube.wait("Memcached", "mc", timeout=120)["status"]["serverList"] == [f"{host}:11212"]
    assert "hello" in ask(python, f"{host}:11212", SET_AND_GET, authority)
    assert "hello" in ask(python, f"{host}:11211", "get greeting")

    mtls = {"sslVerifyMode": "Require", "authCertSecret": {"secretName": "cert"}}
    kube.patch("Memcached", "mc", {"spec": {"tls": {"mtls": mtls}}})
    assert kube.wait("Memcached", "mc", timeout=120)["status"]["mtlsCert"] == "cert"
    assert [port["port"] for port in kube.get("Service", "mc")["spec"]["ports"]] == [11212]
    assert "hello" in ask(python, f"{host}:11212", SET_AND_GET, authority, identity)
    assert ask(python, f"{host}:11212", SET_AND_GET, authority) == "turned away"
