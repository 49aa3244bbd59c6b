"""Addresses, ingresses and certificates on each kind of cluster, in memory."""

import copy
import json

from controllers.common.kinds import SERVICE
from controllers.whisk.kinds import CLUSTER_ISSUER, MIDDLEWARE, OLD_MIDDLEWARE
from tests.kinds.whisk.memory import install, platform
from tests.kinds.whisk.support import (
    EKS,
    ISSUER,
    K3S,
    KIND,
    TLS,
    container,
    lean,
    only,
    reference,
    states,
)
from tests.support import env

NGINX = "nginx.ingress.kubernetes.io/"


def path_of(ingress):
    path = ingress["spec"]["rules"][0]["http"]["paths"][0]
    return path["path"], path["pathType"]


async def test_with_tls_the_ingresses_have_certificates_from_an_issuer():
    whisk = await install(reference("eks-whisk"), given=platform(EKS))
    host, ingress = "nuvolaris.ftt.eks.n9s.cc", whisk.get("Ingress", "apihost")
    assert (whisk.published["apihost"], whisk.published["redis_prefix"]) == (f"https://{host}", "nuv:")
    assert whisk.get(CLUSTER_ISSUER, ISSUER)["spec"]["acme"]["email"] == "admin@example.com"
    assert ingress["spec"]["tls"] == [{"hosts": [host], "secretName": "nuvolaris-crt"}]
    assert ingress["metadata"]["annotations"][f"{NGINX}proxy-read-timeout"] == "300"
    assert whisk.hosts["apihost-www-my"] == f"www.{host}"
    assert whisk.secret("postgres-nuvolaris-secret")["replicationUserPassword"] == "0therPa55RR"


async def test_the_host_follows_the_load_balancer():
    balancer = SERVICE.new("balancer", spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    obj = reference("generic-whisk", nuvolaris={"ingresslb": "default/balancer"})
    waiting = states(openwhisk="on", endpoint="starting", controller="Progressing")
    whisk = await install(obj, waiting, given=[*platform(), balancer])
    assert "apihost" not in whisk.published

    whisk.get("Service", "balancer")["status"] = {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}
    await whisk.settle()
    assert whisk.obj["status"]["detected"]["apihost"] == "https://203.0.113.7.nip.io"
    assert whisk.published["apihost"] == "https://203.0.113.7.nip.io"


async def test_traefik_rewrites_with_middlewares():
    whisk = await install(reference("k3s-whisk-full"), given=platform(K3S, "traefik"))
    ingress, name = whisk.get("Ingress", "apihost-my"), "nuvolaris-apihost-my-api-ingress-add-prefix"
    assert path_of(ingress) == ("/api/my", "Prefix")
    used = ingress["metadata"]["annotations"]["traefik.ingress.kubernetes.io/router.middlewares"]
    assert used == f"default-{name}@kubernetescrd"
    rewrite = {"regex": "^/api/my(/|$)(.*)", "replacement": "/api/v1/web/nuvolaris/$2"}
    middleware = whisk.get("Middleware", name)
    assert middleware["apiVersion"] == "traefik.io/v1alpha1"
    assert middleware["spec"] == {"replacePathRegex": rewrite}
    assert env(whisk.get("StatefulSet", "controller"))["CONFIG_whisk_containerPool_userMemory"] == "51200m"


async def test_an_older_traefik_on_k3s_with_a_node_for_its_address():
    whisk = await install(only("seaweedfs", "static"), given=platform(K3S, "traefik"), unserved=[MIDDLEWARE])
    assert whisk.hosts["apihost-static-ingress"] == "127.0.0.1.nip.io"
    middleware = whisk.get("Middleware", "www-nuvolaris-static-ingress-add-prefix")
    assert middleware["apiVersion"] == OLD_MIDDLEWARE.api_version
    assert middleware["spec"] == {"addPrefix": {"prefix": "/nuvolaris-web"}}


async def test_openshift_gets_routes_and_no_issuer():
    general = {"apihost": "api.example.test", "kube": "openshift"}
    whisk = await install(reference("openshift-whisk-full", nuvolaris=general), given=platform())
    assert states(tls="off", kafka="on")(whisk.obj)
    routes = {each["metadata"]["name"]: each["spec"] for each in whisk.list("Route")}
    assert {route["tls"]["termination"] for route in routes.values()} == {"edge"}
    assert routes["apihost"]["to"]["name"] == "controller-ip"
    assert routes["www-nuvolaris-static-route"]["host"] == "www.api.example.test"
    assert not whisk.list("Ingress")
    assert not whisk.list("ClusterIssuer")
    assert container(whisk.get("StatefulSet", "couchdb"))["image"].startswith("ghcr.io/nuvolaris/couchdb:")
    assert "KAFKA_HOSTS" not in env(whisk.get("StatefulSet", "controller"))
    assert "runAsUser" not in json.dumps(whisk.templates)


async def test_nginx_rewrites_and_store_ingresses_come_and_go():
    exposed = {"s3-enabled": True, "console-enabled": True, "console-hostname": "198.51.100.1"}
    time = {"limit-min": "100ms", "limit-std": "1s", "limit-max": "1500ms"}
    general = {"apihost": "s3.example.test", "apiport": 80}
    whisk = await install(
        lean(nuvolaris=general, seaweedfs={"ingress": exposed}, configs={"limits": {"time": time}})
    )
    assert whisk.published["s3_api_url"] == "http://s3.example.test:80"
    assert whisk.published["s3_console_url"] == "http://198.51.100.1.nip.io"
    for name, path, target in (
        ("apihost", "/api/v1", None),
        ("apihost-info", "/api/info(/|$)(.*)", "/$2"),
        ("apihost-my", "/api/my(/|$)(.*)", "/api/v1/web/nuvolaris/$2"),
        ("apihost-static-ingress", "/(.*)", "/nuvolaris-web/$1"),
    ):
        ingress = whisk.get("Ingress", name)
        assert path_of(ingress) == (path, "ImplementationSpecific")
        assert ingress["metadata"]["annotations"].get(f"{NGINX}rewrite-target") == target
        assert ingress["metadata"]["annotations"][f"{NGINX}proxy-send-timeout"] == "2"

    await whisk.edit(seaweedfs={"ingress": {"s3-enabled": False, "console-enabled": False}})
    assert not [name for name in whisk.hosts if name.startswith("seaweedfs")]
    assert not whisk.published.keys() & {"s3_api_url", "s3_console_url"}


async def test_somebody_elses_issuer_is_used_and_left_as_it_is():
    whisk = await install(only(tls=TLS), given=[CLUSTER_ISSUER.new(ISSUER, spec={"selfSigned": {}})])
    foreign = copy.deepcopy(whisk.get(CLUSTER_ISSUER, ISSUER))
    await whisk.edit(components={"tls": True})
    await whisk.delete()
    assert whisk.get(CLUSTER_ISSUER, ISSUER) == foreign


async def test_on_kind_tls_is_off_and_node_ports_can_be_declined():
    obj = only("minio", "tls", tls=TLS, nuvolaris={"password": "login", "protocol": "https"})
    whisk = await install(obj, given=platform(KIND))
    assert states(tls="off")(whisk.obj)
    assert whisk.obj["status"]["detected"] == {
        "kube": "kind",
        "storageclass": "standard",
        "provisioner": "example.com/disks",
        "ingressclass": "nginx",
        "ingresslb": "ingress-nginx/ingress-nginx-controller",
        "apihost": "http://miniops.me",
    }
    assert "tls" not in whisk.get("Ingress", "minio-upload")["spec"]
    assert whisk.published["s3_api_url"] == "http://localhost:9000"
    assert [each["nodePort"] for each in whisk.get("Service", "nuvolaris-minio")["spec"]["ports"]] == [
        32090,
        32091,
    ]
    whisk.obj["metadata"]["annotations"] = {"whisks.nuvolaris.org/node-ports": "false"}
    await whisk.settle()
    assert whisk.get("Service", "nuvolaris-minio")["spec"]["type"] == "ClusterIP"


async def test_the_registry_is_served_under_its_own_name():
    auth, exposed = {"username": "me", "password": "secret"}, {"enabled": True}
    block = {
        "mode": "internal",
        "volume-size": 1,
        "auth": auth,
        "hostname": "hub.test:444",
        "ingress": exposed,
    }
    whisk = await install(only("registry", "tls", registry=block, tls=TLS))
    tls = [{"hosts": ["hub.test"], "secretName": "nuvolaris-registry-crt"}]
    assert whisk.get("Ingress", "registry")["spec"]["tls"] == tls
    assert (
        whisk.published["registry_url"]
        == f"https://{whisk.published['registry_host']}"
        == "https://hub.test:444"
    )
