"""The chart on a real API server. No pod runs, so the manager is started here as its Deployment says."""

import asyncio
import base64
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
import urllib3

from kubewright import Kind
from kubewright.client.client import Client
from kubewright.local.processes import Process, free_port
from kubewright.manager.certificates import CertificateKeeper
from kubewright.manager.command_line import CommandLine
from kubewright.manager.tls import ServingCertificate
from kubewright.testing import eventually
from kubewright.text import yamlio
from tests.framework.faults.test_certificates import served
from tests.framework.shipping.helm import (
    CONFIGURATIONS,
    CRD,
    Helm,
    chart_of,
    invocation,
    kustomize,
    of_kind,
    overlay_of,
)
from tests.framework.shipping.projects import CRATES, shop
from tests.support import ROOT, open_crd

pytestmark = pytest.mark.servers
MEMCACHED = Kind("memcached.openstack.org/v1beta1", "Memcached")


@pytest.fixture(params=[3, 4], ids="helm{}".format)
def helm(request, own_cluster, tmp_path):
    yield Helm(tmp_path, request.param, own_cluster.kubeconfig)
    kinds = ",".join([*CONFIGURATIONS, CRD])
    assert own_cluster.kubectl("delete", kinds, "--all").returncode == 0


@contextmanager
def running(cluster, deployment):
    """Gives the port of its webhooks, once it is ready and nothing that it watches is forbidden."""
    arguments, env = invocation(deployment)
    namespace, account = (
        deployment["metadata"]["namespace"],
        deployment["spec"]["template"]["spec"]["serviceAccountName"],
    )
    config = cluster.config(cluster.account_token(account, namespace), namespace=namespace)
    health, webhooks = f"127.0.0.1:{free_port()}", free_port()
    arguments += [f"--kubeconfig={cluster.write_kubeconfig('manager', config)}", f"--project={ROOT}"]
    arguments += [f"--health-probe-bind-address={health}", "--metrics-bind-address=0"]
    arguments += ["--webhook-host=127.0.0.1", f"--webhook-port={webhooks}"]
    log = cluster.folder / f"{namespace}.log"
    process = Process([sys.executable, "-m", "kubewright", "run", *arguments], log, env)

    def is_ready():
        try:
            return all(
                urllib3.request("GET", f"http://{health}/{path}").status == 200
                for path in ("readyz", "readyz/serving")
            )
        except urllib3.exceptions.HTTPError:
            assert process.exit_code is None
            return False

    try:
        eventually(is_ready, 60, "the manager is ready")
        yield webhooks
        assert is_ready() and "is forbidden: User" not in log.read_text()
    finally:
        process.stop()
        print(log.read_text())


async def keep_certificate(cluster, project, deployment):
    """Runs that part of the manager until it has a certificate in place."""
    arguments, env = invocation(deployment)
    options = replace(
        CommandLine(arguments).apply([]), webhook_cert_service=env["KUBEWRIGHT_WEBHOOK_SERVICE"]
    )
    serving = ServingCertificate()
    async with Client(cluster.config(namespace=env["POD_NAMESPACE"])) as client, asyncio.timeout(30):
        keeping = asyncio.create_task(CertificateKeeper(client, project, options, serving).run())
        await serving.loaded.wait()
        keeping.cancel()


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_one_kind_in_one_namespace_works_with_just_the_rights_that_the_release_gives(
    helm, own_cluster, project
):
    system, inside, outside = (own_cluster.new_namespace() for _ in range(3))
    release = ["blue", chart_of(project, helm.folder), "--namespace", system.namespace]
    notes = helm.ok("install", *release, kinds=["Memcached"], scope={"namespaces": [inside.namespace]})
    assert "Memcached can also use Topology" in notes
    own_cluster.install_crds([], collect=True)
    (deployment,) = system.list("Deployment")
    with running(own_cluster, deployment) as port:
        for kind in CONFIGURATIONS:
            (configuration,) = own_cluster.kube.list(kind)
            client = configuration["webhooks"][0]["clientConfig"]
            host = "{name}.{namespace}.svc".format(**client["service"])
            assert served(port, base64.b64decode(client["caBundle"]), host)

        # Helm still knows a Secret that the manager has put back, and leaves its content alone.
        secret = "blue-kubewright-webhook-certificate"
        system.delete("Secret", secret)
        restored = system.wait_exists("Secret", secret)
        assert restored["metadata"]["annotations"]["meta.helm.sh/release-name"] == "blue"
        helm.ok("upgrade", *release, "--reuse-values", "--set=replicas=3")
        assert system.get("Secret", secret)["data"]["tls.key"] == restored["data"]["tls.key"]

        for kind in CONFIGURATIONS:  # the API server cannot reach this manager through a Service
            (configuration,) = own_cluster.kube.list(kind)
            assert configuration["webhooks"][0]["clientConfig"]["caBundle"]
            own_cluster.kube.delete(kind, configuration["metadata"]["name"])
        cache = MEMCACHED.new("cache", spec={"containerImage": "memcached:1"})
        outside.create(cache)
        eventually(lambda: inside.create(cache))
        inside.wait(MEMCACHED, "cache", timeout=60)
        assert "status" not in outside.get(MEMCACHED, "cache")
        inside.delete(MEMCACHED, "cache", wait=True)
    helm.ok("uninstall", "blue", "--namespace", system.namespace)
    assert outside.get(MEMCACHED, "cache") and not system.find("Secret", secret)


def test_crds_follow_upgrades_outlast_the_release_and_stop_an_upgrade_that_drops_a_stored_version(
    helm, own_cluster
):
    system, kube = own_cluster.new_namespace(), own_cluster.kube
    crate = Kind("shop.example.com/v1", "Crate")

    def release(*versions, image):
        return ["blue", chart_of(shop(*versions), helm.folder, image), "--namespace", system.namespace]

    def versions():
        return [each["name"] for each in kube.get(CRD, CRATES)["spec"]["versions"]]

    def image():
        return system.list("Deployment")[0]["spec"]["template"]["spec"]["containers"][0]["image"]

    helm.ok("install", *release("v1", image="shop:1"))
    made = eventually(lambda: system.create(crate.new("c", spec={})))
    assert made["spec"] == {"label": "{{ .Values.x }} {{{", "serial": 2**53 + 1}

    refusal = helm.refused("upgrade", *release("v2", image="shop:3"))
    assert "may still be stored in v1" in refusal and "kubewright migrate Crate" in refusal
    assert (versions(), image()) == (["v1"], "shop:1")

    helm.ok("upgrade", *release("v1", image="shop:1"), kinds=["Pod"])
    helm.ok("uninstall", "blue", "--namespace", system.namespace)
    assert system.get(crate, "c")["metadata"]["uid"] == made["metadata"]["uid"]
    system.delete(crate, "c")

    helm.ok("install", *release("v1", image="shop:1"))
    helm.ok("upgrade", *release("v1", "v2", image="shop:2"))
    assert (versions(), image()) == (["v1", "v2"], "shop:2")
    assert "would no longer convert them" in helm.refused("upgrade", *release(image="shop:2"), kinds=["Pod"])
    kube.patch(CRD, CRATES, {"status": {"storedVersions": ["v2"]}}, status=True)

    # The manager sets the caBundle, which must outlast an upgrade, and yet go with the conversion.
    def bundle():
        return kube.get(CRD, CRATES)["spec"]["conversion"]["webhook"]["clientConfig"].get("caBundle")

    asyncio.run(keep_certificate(own_cluster, shop(), system.list("Deployment")[0]))
    assert (before := bundle())
    helm.ok("upgrade", *release("v1", "v2", image="shop:2.1"))
    assert bundle() == before
    helm.ok("upgrade", *release("v2", image="shop:3"))
    assert (versions(), image()) == (["v2"], "shop:3")
    assert kube.get(CRD, CRATES)["spec"]["conversion"] == {"strategy": "None"}


def test_a_release_takes_over_the_crds_that_make_deploy_has_left(helm, own_cluster):
    system = own_cluster.new_namespace()
    crds = of_kind(kustomize(overlay_of(shop(), helm.folder)), CRD)
    assert own_cluster.kubectl("apply", "--server-side", "-f-", input=yamlio.dump(*crds)).returncode == 0
    uid = own_cluster.kube.get(CRD, CRATES)["metadata"]["uid"]
    release = ["install", "blue", chart_of(shop(), helm.folder), "--namespace", system.namespace]
    assert "ownership" in helm.refused(*release)
    helm.ok(*release, "--take-ownership", *["--force-conflicts"] * (helm.major > 3))
    helm.ok("uninstall", "blue", "--namespace", system.namespace)
    crd = own_cluster.kube.get(CRD, CRATES)
    assert crd["metadata"]["uid"] == uid and "deletionTimestamp" not in crd["metadata"]
    assert crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["namespace"] == system.namespace


def test_a_release_that_does_not_fit_the_clusters_crds_is_refused(helm, own_cluster):
    system = own_cluster.new_namespace()
    release = ["install", "blue", chart_of(shop(), helm.folder), "--namespace", system.namespace]
    own_cluster.install_crds([open_crd("shop.example.com", "v1", "Crate", "boxes")])
    assert "the kind Crate as boxes.shop.example.com" in helm.refused(*release)
    own_cluster.kube.delete(CRD, "boxes.shop.example.com", wait=True)

    def apply_crds(objects):
        text = yamlio.dump(*of_kind(objects, CRD))
        assert own_cluster.kubectl("apply", "--server-side", "-f-", input=text).returncode == 0

    apply_crds(kustomize(overlay_of(shop(), helm.folder)))
    refusal = helm.refused(*release, crds={"install": False})
    assert "the Service shop-system/shop-webhook-service, which does not exist" in refusal
    assert not system.list("Deployment")
    apply_crds(helm.template(release[2], "blue", system.namespace))
    helm.ok(*release, crds={"install": False})
    helm.ok("uninstall", "blue", "--namespace", system.namespace)
