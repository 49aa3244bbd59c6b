import json

import pytest

from kubewright import Kind
from kubewright.manager.pki import issue
from kubewright.testing import eventually
from tests.e2e.images.redis import REDIS
from tests.support import secret

TLS = ("--tls", "--cacert", "/var/lib/config-data/tls/certs/redis-ca.crt")


class Servers:
    """A Redis, reached with redis-cli from one of its own pods."""

    def __init__(self, cluster, kube, name, **spec):
        self.cluster, self.kube, self.name = cluster, kube, name
        self.options = TLS if "tls" in spec else ()
        spec["containerImage"] = cluster.image(REDIS)
        kube.create(Kind("redis.openstack.org/v1beta1", "Redis").new(name, spec=spec))

    def cli(self, pod, *arguments, options=None):
        place = ["-n", self.kube.namespace, f"{self.name}-redis-{pod}", "-c", "sentinel"]
        options = self.options if options is None else options
        return self.cluster.kubectl("exec", *place, "--", "redis-cli", *options, *arguments).strip()

    def labelled(self):
        pods = self.kube.list("Pod", f"owner={self.name},redis/master=true")
        return [int(pod["metadata"]["name"][-1]) for pod in pods]

    def await_full_set(self):
        def counts(pod):
            found = json.loads(self.cli(pod, "--json", "-p", "26379", "SENTINEL", "MASTER", "redis"))
            return found["num-slaves"], found["num-other-sentinels"], found["quorum"]

        self.kube.wait("Redis", self.name, timeout=180)
        eventually(lambda: all(counts(pod) == ("2", "2", "2") for pod in range(3)), 90, "all know each other")

    def await_service(self, pod, value):
        eventually(lambda: self.cli(pod, "-h", self.name, "GET", "key") == value, 90, "the key is there")
        eventually(lambda: self.cli(pod, "-h", self.name, "SET", "other", "x") == "OK", 90, "it takes writes")


def test_failover_over_tls_keeps_the_data_and_one_label(cluster, kube):
    issued = issue(["cache"])
    kube.create(
        secret("cert", {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority})
    )
    cache = Servers(cluster, kube, "cache", replicas=3, tls={"secretName": "cert"})
    cache.await_full_set()
    assert cache.labelled() == [0]
    for port in ("6379", "26379"):
        assert cache.cli(1, "-p", port, "PING") == "PONG"
        with pytest.raises(AssertionError, match=r"reset by peer|closed the connection"):
            cache.cli(1, "-p", port, "PING", options=())
    eventually(lambda: cache.cli(1, "-h", "cache", "SET", "key", "kept") == "OK")
    eventually(lambda: all(cache.cli(pod, "GET", "key") == "kept" for pod in (1, 2)))

    cluster.kubectl("cordon", node := kube.get("Pod", "cache-redis-0")["spec"]["nodeName"])
    try:
        kube.delete("Pod", "cache-redis-0", gracePeriodSeconds=1, wait=True)
        (successor,) = eventually(lambda: set(cache.labelled()) - {0}, 120, "another pod is labelled")
        cache.await_service(1, "kept")
    finally:
        cluster.kubectl("uncordon", node)
    cache.await_full_set()
    assert cache.labelled() == [successor]
    assert cache.cli(0, "ROLE").startswith("slave")

    # A primary that is back at once, and empty, must not empty its replicas.
    kube.delete("Pod", f"cache-redis-{successor}", gracePeriodSeconds=1, wait=True)
    (third,) = eventually(lambda: set(cache.labelled()) - {successor}, 120, "the primary is handed over")
    cache.await_service(third, "kept")
    eventually(lambda: cache.cli(successor, "GET", "key") == "kept", 90)
    assert cache.labelled() == [third]


def test_a_lone_server_is_the_primary_again_after_a_restart(cluster, kube):
    lone = Servers(cluster, kube, "lone")
    kube.wait("Redis", "lone", timeout=120)
    lone.await_service(0, "")
    lone.cli(0, "SHUTDOWN", "NOSAVE")
    kube.wait("Pod", "lone-redis-0", lambda pod: pod["status"]["containerStatuses"][0]["restartCount"], 60)
    lone.await_service(0, "")
    kube.delete("Pod", "lone-redis-0", wait=True)
    lone.await_service(0, "")
    assert lone.labelled() == [0]
