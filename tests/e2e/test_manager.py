"""The manager as `make deploy` leaves it. These run last, since they end by removing it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from kubewright import Kind
from kubewright.testing import eventually
from tests.e2e.cluster import DEPLOYMENT, SYSTEM
from tests.support import fields, refusal

MEMCACHED = Kind("memcached.openstack.org/v1beta1", "Memcached")
SCRAPE = """
import ssl, urllib.error, urllib.request
request = urllib.request.Request("https://{host}:8443/metrics", headers={headers!r})
try:
    reply = urllib.request.urlopen(request, timeout=10, context=ssl._create_unverified_context())
    print(reply.read().decode())
except urllib.error.HTTPError as error:
    print(error.code)
"""


def managers(cluster):
    pods = cluster.system.list("Pod", "control-plane=controller-manager")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def leader(cluster):
    return cluster.system.get("Lease", "kubewright-leader")["spec"]["holderIdentity"].partition("_")[0]


def reconciled(kube, name):
    """Makes an object that waits for a Secret, and so starts no pod."""
    kube.create(MEMCACHED.new(name, spec={"tls": {"secretName": "absent"}}))
    return kube.wait(MEMCACHED, name, lambda obj: obj["status"]["conditions"], timeout=90)


@contextmanager
def steady_admission(kube):
    """Submits objects throughout the block, and fails if any request does."""
    finished = Event()

    def submit():
        count = 0
        while not finished.wait(0.02):
            assert kube.create(MEMCACHED.new("load", spec={}), dryRun="All")["spec"]["containerImage"]
            count += 1
        return count

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(submit) for _ in range(2)]
        try:
            yield
        finally:
            finished.set()
        assert all(each.result() > 20 for each in running)


def test_two_restricted_pods_serve_the_webhooks(cluster, kube):
    pods = managers(cluster)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0]
    assert (
        cluster.kube.get("Namespace", SYSTEM)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
        == "restricted"
    )
    assert (
        cluster.kubectl("exec", "-n", SYSTEM, pods[0]["metadata"]["name"], "--", "id", "-u").strip()
        == "65532"
    )
    invalid = MEMCACHED.new("mc", spec={"topologyRef": {"name": "t", "namespace": "other"}})
    assert fields(refusal(kube.create, invalid)) == ["spec.topologyRef.namespace"]


def test_metrics_need_the_right_and_show_room_under_the_memory_limit(cluster, kube, python):
    def scrape(host, **headers):
        return eventually(lambda: python(SCRAPE.format(host=host, headers=headers)), 60)

    service = f"kubewright-metrics-service.{SYSTEM}.svc"
    bearer = "Bearer " + cluster.kubectl("create", "token", "-n", kube.namespace, "default").strip()
    assert (scrape(service), scrape(service, Authorization=bearer)) == ("401", "403")
    account = f"--serviceaccount={kube.namespace}:default"
    cluster.kubectl(
        "create", "clusterrolebinding", kube.namespace, "--clusterrole=kubewright-metrics-reader", account
    )
    for pod in managers(cluster):
        lines = eventually(
            lambda pod=pod: (text := scrape(pod["status"]["podIP"], Authorization=bearer)) != "403" and text
        ).splitlines()
        resident = next(
            float(line.split()[1]) for line in lines if line.startswith("process_resident_memory")
        )
        assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "256Mi"
        assert resident < 0.75 * 256 * 2**20
        assert not [
            line for line in lines if line.startswith("kubewright_cache_healthy") and line.endswith(" 0.0")
        ]


def test_a_rolling_restart_and_a_rotation_fail_no_request(cluster, kube):
    def certificate():
        return cluster.system.get("Secret", "kubewright-webhook-certificate")["data"]["tls.crt"]

    def loads(pod):
        return cluster.kubectl("logs", "-n", SYSTEM, pod["metadata"]["name"]).count(
            "webhook certificate loaded"
        )

    before, old = certificate(), {pod["metadata"]["name"] for pod in managers(cluster)}
    shorter = {
        "op": "add",
        "path": "/spec/template/spec/containers/0/args/-",
        "value": "--webhook-cert-overlap=8s",
    }
    with steady_admission(kube):
        cluster.system.patch("Deployment", DEPLOYMENT, [shorter])
        cluster.await_manager()
        eventually(lambda: not old & {pod["metadata"]["name"] for pod in cluster.system.list("Pod")}, 60)
        cluster.kubectl(
            "annotate", "-n", SYSTEM, "secret/kubewright-webhook-certificate", "kubewright.io/rotate="
        )
        eventually(lambda: certificate() != before and all(loads(pod) == 2 for pod in managers(cluster)), 90)
        reconciled(kube, "after")


def test_reconciling_resumes_when_the_leader_is_killed(cluster, kube):
    first = leader(cluster)
    status = cluster.system.get("Pod", first)["status"]["containerStatuses"][0]
    if not cluster.kill_container:
        pytest.skip("killing a container outright needs our own node")
    cluster.kill_container(status["containerID"])
    killed = time.monotonic()
    eventually(lambda: kube.create(MEMCACHED.new("mc", spec={"tls": {"secretName": "absent"}})))
    kube.wait(MEMCACHED, "mc", lambda obj: obj["status"]["conditions"], timeout=20)  # the Lease lasts 15 s
    print(f"reconciling resumed after {time.monotonic() - killed:.1f} s")
    assert (
        cluster.system.get("Pod", first)["status"]["containerStatuses"][0]["lastState"]["terminated"][
            "exitCode"
        ]
        == 137
    )
    cluster.await_manager()


def test_scaled_to_zero_and_deployed_again_it_recovers(cluster, kube):
    reconciled(kube, "mc")
    cluster.kubectl("scale", "-n", SYSTEM, f"deployment/{DEPLOYMENT}", "--replicas=0")
    eventually(lambda: not cluster.system.list("Pod"), 60)
    assert "failed calling webhook" in str(refusal(kube.create, MEMCACHED.new("refused", spec={})))
    kube.delete("ServiceAccount", "memcached-mc")
    cluster.kube.delete("MutatingWebhookConfiguration", "kubewright-mutating-webhook-configuration")
    cluster.deploy()
    kube.wait_exists("ServiceAccount", "memcached-mc")


def test_undeploy_refuses_while_objects_exist_and_then_leaves_nothing(cluster, kube):
    reconciled(kube, "mc")
    refused = cluster.make("undeploy")
    assert refused.returncode and f"Memcached {kube.namespace}/mc" in refused.stderr
    assert len(managers(cluster)) == 2
    kube.delete(MEMCACHED, "mc", wait=True)

    def undeployed():
        done = cluster.make("undeploy")
        print(done.stdout)
        assert done.returncode == 0, done.stderr
        return True

    eventually(undeployed, 120)  # earlier tests' namespaces may still be going
    kinds = "namespaces,crds,clusterroles,clusterrolebindings,"
    kinds += "mutatingwebhookconfigurations,validatingwebhookconfigurations"
    left = [obj["metadata"]["name"] for obj in json.loads(cluster.kubectl("get", kinds, "-ojson"))["items"]]
    assert not [name for name in left if name.startswith("kubewright") or name.endswith("openstack.org")]
