"""Addresses, ingresses and certificates, on each kind of cluster."""

import json

import pytest

from controllers.common.kinds import POD, SERVICE
from controllers.whisk.kinds import CLUSTER_ISSUER, OLD_MIDDLEWARE
from kubewright.testing import eventually
from tests.kinds.whisk import support
from tests.kinds.whisk.support import NAME, TLS, Installation, container, lean, only, reference, states
from tests.support import env, open_crd

pytestmark = support.controllers
ISSUER, NGINX = "letsencrypt-issuer", "nginx.ingress.kubernetes.io/"


@pytest.fixture
def cert_manager(install_crd):
    install_crd(support.ISSUER_CRD)


def path_of(ingress):
    path = ingress["spec"]["rules"][0]["http"]["paths"][0]
    return path["path"], path["pathType"]


def test_an_installation_with_tls_from_creation_to_deletion(
    platform, cert_manager, whisk, kube, manager, node
):
    platform(support.EKS)
    kube.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config", "annotations": {"own": "1"}}}
    )
    made = whisk.create(reference("eks-whisk"))
    host, ingress = "nuvolaris.ftt.eks.n9s.cc", kube.get("Ingress", "apihost")
    assert (whisk.published["apihost"], whisk.published["redis_prefix"]) == (f"https://{host}", "nuv:")
    assert kube.get(CLUSTER_ISSUER, ISSUER)["spec"]["acme"]["email"] == "admin@example.com"
    assert ingress["spec"]["tls"] == [{"hosts": [host], "secretName": "nuvolaris-crt"}]
    assert ingress["metadata"]["annotations"][f"{NGINX}proxy-read-timeout"] == "300"
    assert whisk.hosts["apihost-www-my"] == f"www.{host}"
    assert whisk.secret("postgres-nuvolaris-secret")["replicationUserPassword"] == "0therPa55RR"

    # No password is anywhere but in Secrets and the published annotations.
    kinds = ("StatefulSet", "Deployment", "Job", "CronJob", "Pod", "Event")
    visible = [kube.list(kind) for kind in kinds] + [each.get("data") for each in kube.list("ConfigMap")]
    text = json.dumps([visible, made["status"]])
    assert not [each for each in ("some_passw0rd", "s0meP@ass3", "s0meP%40ass3", "0therPa55") if each in text]

    # A new host moves everything together.
    static = kube.get("Pod", "nuvolaris-static-0")["metadata"]["uid"]
    whisk.edit(nuvolaris={"apihost": "api.example.test"})
    assert set(whisk.hosts.values()) == {"api.example.test", "www.api.example.test"}
    assert whisk.published["apihost"] == "https://api.example.test"
    assert kube.get("Pod", "nuvolaris-static-0")["metadata"]["uid"] == static

    # Deletion needs no service to be up, and no memory of the above.
    pod = {"containers": [{"name": "action", "image": "none"}]}
    kube.create(POD.new("action", labels={"user-action-pod": "true"}, spec=pod))
    claims = whisk.names("PersistentVolumeClaim")
    node.fail(kube.namespace, "couchdb-0")
    manager.restart()
    kube.delete("Whisk", NAME, wait=True)
    eventually(
        lambda: not (kube.list("Ingress") or kube.list("StatefulSet") or kube.find("Pod", "action")), 90
    )
    assert not kube.find(CLUSTER_ISSUER, ISSUER)
    assert whisk.names("PersistentVolumeClaim") == claims
    assert kube.get("ConfigMap", "config")["metadata"]["annotations"] == {"own": "1"}


def test_the_host_follows_the_load_balancer(platform, cert_manager, whisk, kube, manager):
    platform()
    manager.cluster.node.hold(kube.namespace, "balancer")
    kube.create(SERVICE.new("balancer", spec={"type": "LoadBalancer", "ports": [{"port": 80}]}))
    obj = reference("generic-whisk", nuvolaris={"ingresslb": f"{kube.namespace}/balancer"})
    whisk.create(obj, states(openwhisk="on", endpoint="starting", controller="Progressing"))
    assert "apihost" not in whisk.published

    address = {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}
    kube.patch("Service", "balancer", {"status": address}, status=True)
    assert whisk.wait()["status"]["detected"]["apihost"] == "https://203.0.113.7.nip.io"
    assert whisk.published["apihost"] == "https://203.0.113.7.nip.io"


def test_traefik_rewrites_with_middlewares(platform, install_crd, whisk, kube, manager, namespace):
    install_crd(support.MIDDLEWARE_CRD)
    platform(support.K3S, "traefik")
    whisk.create(reference("k3s-whisk-full"))
    ingress, name = kube.get("Ingress", "apihost-my"), "nuvolaris-apihost-my-api-ingress-add-prefix"
    assert path_of(ingress) == ("/api/my", "Prefix")
    used = ingress["metadata"]["annotations"]["traefik.ingress.kubernetes.io/router.middlewares"]
    assert used == f"{namespace}-{name}@kubernetescrd"
    rewrite = {"regex": "^/api/my(/|$)(.*)", "replacement": "/api/v1/web/nuvolaris/$2"}
    assert kube.get("Middleware.traefik.io", name)["spec"] == {"replacePathRegex": rewrite}
    assert env(kube.get("StatefulSet", "controller"))["CONFIG_whisk_containerPool_userMemory"] == "51200m"


def test_an_older_traefik_on_k3s_with_a_node_for_its_address(platform, install_crd, whisk, kube, manager):
    install_crd(open_crd("traefik.containo.us", "v1alpha1", "Middleware", "middlewares"))
    platform(support.K3S, "traefik")
    whisk.create(only("seaweedfs", "static"))
    assert whisk.hosts["apihost-static-ingress"] == "127.0.0.1.nip.io"
    middleware = kube.get(OLD_MIDDLEWARE, "www-nuvolaris-static-ingress-add-prefix")
    assert middleware["spec"] == {"addPrefix": {"prefix": "/nuvolaris-web"}}


def test_openshift_gets_routes_and_no_issuer(platform, install_crd, whisk, kube, manager):
    install_crd(support.ROUTE_CRD, support.ISSUER_CRD)
    platform()
    general = {"apihost": "api.example.test", "kube": "openshift"}
    assert states(tls="off", kafka="on")(whisk.create(reference("openshift-whisk-full", nuvolaris=general)))
    routes = {each["metadata"]["name"]: each["spec"] for each in kube.list("Route")}
    assert {route["tls"]["termination"] for route in routes.values()} == {"edge"}
    assert routes["apihost"]["to"]["name"] == "controller-ip"
    assert routes["www-nuvolaris-static-route"]["host"] == "www.api.example.test"
    assert not kube.list("Ingress")
    assert not kube.list(CLUSTER_ISSUER)
    assert container(kube.get("StatefulSet", "couchdb"))["image"].startswith("ghcr.io/nuvolaris/couchdb:")
    assert "KAFKA_HOSTS" not in env(kube.get("StatefulSet", "controller"))
    assert "runAsUser" not in json.dumps(whisk.templates)


def test_nginx_rewrites_and_store_ingresses_come_and_go(whisk, kube, manager):
    exposed = {"s3-enabled": True, "console-enabled": True, "console-hostname": "198.51.100.1"}
    time = {"limit-min": "100ms", "limit-std": "1s", "limit-max": "1500ms"}
    general = {"apihost": "s3.example.test", "apiport": 80}
    whisk.create(lean(nuvolaris=general, seaweedfs={"ingress": exposed}, configs={"limits": {"time": time}}))
    assert whisk.published["s3_api_url"] == "http://s3.example.test:80"
    assert whisk.published["s3_console_url"] == "http://198.51.100.1.nip.io"
    for name, path, target in (
        ("apihost", "/api/v1", None),
        ("apihost-info", "/api/info(/|$)(.*)", "/$2"),
        ("apihost-my", "/api/my(/|$)(.*)", "/api/v1/web/nuvolaris/$2"),
        ("apihost-static-ingress", "/(.*)", "/nuvolaris-web/$1"),
    ):
        ingress = kube.get("Ingress", name)
        assert path_of(ingress) == (path, "ImplementationSpecific")
        assert ingress["metadata"]["annotations"].get(f"{NGINX}rewrite-target") == target
        assert ingress["metadata"]["annotations"][f"{NGINX}proxy-send-timeout"] == "2"

    whisk.edit(seaweedfs={"ingress": {"s3-enabled": False, "console-enabled": False}})
    assert not [name for name in whisk.hosts if name.startswith("seaweedfs")]
    assert not whisk.published.keys() & {"s3_api_url", "s3_console_url"}


def test_the_issuer_is_shared_and_goes_with_its_last_user(cert_manager, whisk, kube, cluster, manager):
    whisk.create(only("tls", tls=TLS))
    other = Installation(cluster.new_namespace(f"{kube.namespace}-later"))
    other.create(only("tls", tls=TLS | {"acme-registered-email": "later@example.com"}))
    manager.assert_quiet()
    assert kube.get(CLUSTER_ISSUER, ISSUER)["spec"]["acme"]["email"] == "admin@example.com"
    whisk.edit(components={"tls": False})
    kube.wait(CLUSTER_ISSUER, ISSUER, lambda obj: obj["spec"]["acme"]["email"] == "later@example.com")
    other.kube.delete("Whisk", NAME, wait=True)
    assert not kube.find(CLUSTER_ISSUER, ISSUER)

    foreign = kube.create(CLUSTER_ISSUER.new(ISSUER, spec={"selfSigned": {}}))
    whisk.edit(components={"tls": True})
    kube.delete("Whisk", NAME, wait=True)
    assert kube.get(CLUSTER_ISSUER, ISSUER) == foreign


def test_on_kind_tls_is_off_and_node_ports_can_be_declined(platform, whisk, kube, manager):
    platform(support.KIND)
    made = whisk.create(only("minio", "tls", tls=TLS, nuvolaris={"password": "login", "protocol": "https"}))
    assert states(tls="off")(made)
    assert made["status"]["detected"] == {
        "kube": "kind",
        "storageclass": "standard",
        "provisioner": "example.com/disks",
        "ingressclass": "nginx",
        "ingresslb": "ingress-nginx/ingress-nginx-controller",
        "apihost": "http://miniops.me",
    }
    assert "tls" not in kube.get("Ingress", "minio-upload")["spec"]
    assert whisk.published["s3_api_url"] == "http://localhost:9000"
    assert [each["nodePort"] for each in kube.get("Service", "nuvolaris-minio")["spec"]["ports"]] == [
        32090,
        32091,
    ]
    kube.patch("Whisk", NAME, {"metadata": {"annotations": {"whisks.nuvolaris.org/node-ports": "false"}}})
    kube.wait("Service", "nuvolaris-minio", lambda obj: obj["spec"]["type"] == "ClusterIP")


def test_the_registry_is_served_under_its_own_name(cert_manager, whisk, kube, manager):
    auth, exposed = {"username": "me", "password": "secret"}, {"enabled": True}
    block = {
        "mode": "internal",
        "volume-size": 1,
        "auth": auth,
        "hostname": "hub.test:444",
        "ingress": exposed,
    }
    whisk.create(only("registry", "tls", registry=block, tls=TLS))
    tls = [{"hosts": ["hub.test"], "secretName": "nuvolaris-registry-crt"}]
    assert kube.get("Ingress", "registry")["spec"]["tls"] == tls
    assert (
        whisk.published["registry_url"]
        == f"https://{whisk.published['registry_host']}"
        == "https://hub.test:444"
    )
