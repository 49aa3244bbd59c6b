"""Two clusters start side by side: three brokers of version 4 with TLS, and one of version 3 without."""

import json
from urllib.parse import urlsplit

import pytest

from kubewright.manager.pki import issue
from kubewright.testing import eventually
from tests.e2e.images.rabbitmq import AMQP_CLIENT, RABBITMQ_3, RABBITMQ_4
from tests.kinds.rabbitmq.helpers import policy, rabbitmq, set_finalizers, transport, user, values, vhost
from tests.support import secret

SMALL = {
    "delayStartSeconds": 2,
    "resources": {"limits": {"memory": "1Gi"}},
    "rabbitmq": {"additionalConfig": "disk_free_limit.absolute = 50MB\n"},
}
ADMINISTRATOR = {"username": "admin", "password": "p@ss/w:rd% \"x\" 'y'"}
CLIENT = """
import base64, json, ssl, urllib.error, urllib.request, pika
from urllib.parse import unquote, urlsplit
context = ssl.create_default_context(cadata=AUTHORITY)

def channel(url):
    parts = urlsplit(url)
    credentials = pika.PlainCredentials(unquote(parts.username), unquote(parts.password))
    tls = pika.SSLOptions(context, parts.hostname) if parts.query == "ssl=1" else None
    where = parts.hostname, parts.port, unquote(parts.path[1:]) or "/"
    return pika.BlockingConnection(pika.ConnectionParameters(*where, credentials, ssl_options=tls)).channel()

def signs_in(url):
    try:
        return channel(url).is_open
    except (pika.exceptions.ProbableAuthenticationError, pika.exceptions.ProbableAccessDeniedError):
        return False

def publish(url, text):
    sender = channel(url)
    sender.confirm_delivery()
    sender.queue_declare("jobs", durable=True, arguments={"x-queue-type": "quorum"})
    sender.basic_publish("", "jobs", text, pika.BasicProperties(delivery_mode=2))

def receive(url):
    return (channel(url).basic_get("jobs", auto_ack=True)[2] or b"").decode()

def api(root, account, method, path):
    headers = {"Authorization": "Basic " + base64.b64encode(account.encode()).decode()}
    request = urllib.request.Request(f"{root}/api/{path}", method=method, headers=headers)
    try:
        return json.loads(urllib.request.urlopen(request, timeout=30, context=context).read() or "null")
    except urllib.error.HTTPError as error:
        return error.code
"""


class Site:
    def __init__(self, cluster):
        self.kube = kube = cluster.new_namespace()
        issued = issue([f"rabbitmq.{kube.namespace}.svc"])
        pair = {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority}
        kube.create(secret("c", pair))
        for name in ("rabbitmq", "old"):
            kube.create(secret(f"{name}-default-user", ADMINISTRATOR))
        kube.create(rabbitmq("old", containerImage=cluster.image(RABBITMQ_3), targetVersion="3.10", **SMALL))
        kube.create(
            rabbitmq(containerImage=cluster.image(RABBITMQ_4), replicas=3, tls={"secretName": "c"}, **SMALL)
        )
        self._python = cluster.start_client(kube, AMQP_CLIENT)
        self._preamble = f"AUTHORITY = {issued.authority.decode()!r}\n{CLIENT}"

    def call(self, function, *arguments):
        code = f"{self._preamble}\nprint(json.dumps([{function}(*{arguments!r})]))"
        return eventually(lambda: json.loads(self._python(code)), 90, f"{function} succeeds")[0]

    def api(self, name, method, path):
        scheme, port = ("https", 15671) if name == "rabbitmq" else ("http", 15672)
        root = f"{scheme}://{name}.{self.kube.namespace}.svc:{port}"
        return self.call("api", root, ":".join(ADMINISTRATOR.values()), method, path)

    def make(self, *objects):
        for each in objects:
            self.kube.create(each)
        for each in objects:
            self.kube.wait(each["kind"], each["metadata"]["name"], timeout=300)

    def url(self, name):
        status = self.kube.wait("TransportURL", name, timeout=120)["status"]
        return values(self.kube, status["secretName"])["transport_url"]


@pytest.fixture(scope="module")
def site(cluster):
    site = Site(cluster)
    yield site
    for name in ("rabbitmq", "old"):
        site.kube.delete("RabbitMq", name, wait=True)
    site.kube.delete("Namespace", site.kube.namespace)


@pytest.mark.parametrize("name", ["old", "rabbitmq"])
def test_vhosts_users_and_policies_come_are_repaired_and_go(bare_cluster, site, name):
    kube, here = site.kube, {"rabbitmqClusterName": name}
    kube.wait("RabbitMq", name, timeout=300)
    kube.apply(secret("own", {"username": "bob", "password": "p@ss/w%rd \"'\nx"}))
    objects = [
        vhost("v", name="openstack", **here),
        user("bob", secret="own", vhostRef="v", **here),
        policy("limits", vhostRef="v", definition={"max-length": 10000}, **here),
        transport("bob", userRef="bob", **here),
    ]
    site.make(*objects)
    paths = ["policies/openstack/limits", "users/bob", "vhosts/openstack"]
    assert site.api(name, "GET", paths[0])["definition"] == {"max-length": 10000}
    first = site.url("bob")
    assert site.call("signs_in", first)

    for path in paths:
        assert site.api(name, "DELETE", path) is None
    eventually(lambda: site.call("signs_in", first) and site.api(name, "GET", paths[0]) != 404, 150)

    kube.apply(secret("own", {"username": "bob", "password": "second"}))
    second = eventually(lambda: urlsplit(url := site.url("bob")).password == "second" and url)
    eventually(lambda: site.call("signs_in", second) and not site.call("signs_in", first))

    for each, path in zip(reversed(objects), [None, *paths], strict=True):
        kube.delete(each["kind"], each["metadata"]["name"], wait=True)
        assert path is None or site.api(name, "GET", path) == 404


def test_three_brokers_are_one_cluster_and_a_message_outlives_a_pod(bare_cluster, site):
    kube = site.kube
    kube.wait("RabbitMq", "rabbitmq", timeout=300)
    nodes = [f"rabbit@rabbitmq-server-{index}.rabbitmq-nodes.{kube.namespace}" for index in range(3)]

    def running_nodes():
        return sorted(each["name"] for each in site.api("rabbitmq", "GET", "nodes") if each["running"])

    eventually(lambda: running_nodes() == nodes, 60)
    site.make(transport("jobs", username="worker", vhost="work"))
    site.call("publish", url := site.url("jobs"), "durable")
    leader = site.api("rabbitmq", "GET", "queues/work/jobs")["node"]
    pod = leader.removeprefix("rabbit@").partition(".")[0]
    before = kube.get("Pod", pod)["metadata"]["uid"]
    kube.delete("Pod", pod)
    kube.wait("Pod", pod, lambda found: found["metadata"]["uid"] != before, 120)
    kube.wait("Pod", pod, timeout=180)
    eventually(lambda: running_nodes() == nodes, 60)
    assert site.call("receive", url) == "durable"


def test_through_a_rotation_the_old_user_works_until_its_consumer_lets_go(bare_cluster, site):
    kube, consumer = site.kube, ["openstack.org/nova-transport-consumer"]
    site.make(transport("t", username="nova", vhost="nova"))
    old = site.url("t")
    set_finalizers(kube, "Secret", "rabbitmq-transport-url-t", add=consumer)
    kube.patch("TransportURL", "t", {"spec": {"username": "nova2"}})
    new = site.url("t")
    assert urlsplit(new).username == "nova2"
    site.call("publish", old, "from the old user")
    assert site.call("signs_in", new)

    set_finalizers(kube, "Secret", "rabbitmq-transport-url-t", remove=consumer)
    eventually(lambda: not site.call("signs_in", old), 60)
    assert site.call("receive", site.url("t")) == "from the old user"
