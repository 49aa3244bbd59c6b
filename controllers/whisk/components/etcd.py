"""An etcd cluster with a root password, and a signing key of its own for tokens."""

import asyncio

from controllers.common.kinds import DISRUPTION_BUDGET, SECRET
from controllers.whisk import objects, steps
from controllers.whisk.images import image
from controllers.whisk.objects import Port
from controllers.whisk.site import Component, Published, Site
from kubewright import Context, Json, Keep, secret_data

_NAME, _HEADLESS, _CLAIM = "nuvolaris-etcd", "nuvolaris-etcd-headless", "nuvolaris-etc-data"
_PORTS = (Port("client", 2379), Port("peer", 2380))
_KEY_FOLDER, _KEY = "/opt/bitnami/etcd/certs/token", "jwt-token.pem"
_GENERATED = "whisks.nuvolaris.org/generated"


def members(site: Site) -> dict[str, str]:
    """Host names by pod."""
    pods = [f"{_NAME}-{ordinal}" for ordinal in range(site.spec.merged_etcd.replicas)]
    return {pod: site.address(f"{pod}.{_HEADLESS}") for pod in pods}


def _new_key() -> str:
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.TraditionalOpenSSL, form.NoEncryption()
    ).decode()


async def _signing_key(ctx: Context) -> Json:
    """Upstream's key, which all its installations share, is replaced."""
    name = f"{_NAME}-jwt-token"
    found = await ctx.get(SECRET, name)
    kept = found and _GENERATED in found["metadata"].get("annotations", ()) and secret_data(found).get(_KEY)
    key = kept.decode() if kept else await asyncio.to_thread(_new_key)
    secret = objects.secret(name, {_KEY: key}, annotations={_GENERATED: "true"})
    await ctx.apply(secret, keep=Keep.FOREVER)
    return secret


def _environment(site: Site) -> Json:
    etcd, own = site.spec.merged_etcd, site.address(f"$(MY_POD_NAME).{_HEADLESS}")
    return {
        "MY_POD_NAME": objects.from_field("metadata.name"),
        "MY_POD_IP": objects.from_field("status.podIP"),
        "MY_STS_NAME": _NAME,
        "ALLOW_NONE_AUTHENTICATION": "no",
        "ETCD_ON_K8S": "yes",
        "ETCD_CLUSTER_DOMAIN": site.address(_HEADLESS),
        "ETCD_NAME": "$(MY_POD_NAME)",
        "ETCD_DATA_DIR": "/bitnami/etcd/data",
        "ETCD_ROOT_PASSWORD": objects.from_secret(f"{_NAME}-secret", "rootPassword"),
        "ETCD_AUTH_TOKEN": f"jwt,priv-key={_KEY_FOLDER}/{_KEY},sign-method=RS256,ttl=10m",
        "ETCD_LISTEN_CLIENT_URLS": "http://0.0.0.0:2379",
        "ETCD_LISTEN_PEER_URLS": "http://0.0.0.0:2380",
        "ETCD_ADVERTISE_CLIENT_URLS": f"http://{own}:2379,http://{site.address(_NAME)}:2379",
        "ETCD_INITIAL_ADVERTISE_PEER_URLS": f"http://{own}:2380",
        "ETCD_INITIAL_CLUSTER": ",".join(f"{pod}=http://{host}:2380" for pod, host in members(site).items()),
        "ETCD_INITIAL_CLUSTER_STATE": "new",
        "ETCD_INITIAL_CLUSTER_TOKEN": "etcd-cluster-k8s",
        "ETCD_AUTO_COMPACTION_RETENTION": etcd.auto_compaction_retention,
        "ETCD_QUOTA_BACKEND_BYTES": etcd.quota_backend_bytes,
    }


def _servers(site: Site, key: Json) -> Json:
    etcd = site.spec.merged_etcd
    server = objects.container(
        "etcd",
        image("etcd"),
        env=_environment(site),
        ports=[2379, 2380],
        mounts={"/bitnami/etcd": _CLAIM, _KEY_FOLDER: "token"},
        livenessProbe=objects.probe(("/livez", 2379), 60, failureThreshold=15),
        readinessProbe=objects.probe(("/readyz", 2379), 20),
        resources={"requests": {"memory": "256Mi"}, "limits": {"memory": "384Mi"}},
    )
    labels = {"name": _NAME, "app.kubernetes.io/name": _NAME}
    template = objects.pod(
        site, labels, server, volumes={"token": key}, securityContext=objects.identity(site, 1001)
    )
    return objects.stateful_set(
        site,
        _NAME,
        template,
        claims={_CLAIM: etcd.volume_size},
        replicas=etcd.replicas,
        serviceName=_HEADLESS,
        podManagementPolicy="Parallel",
    )


async def deploy(site: Site, ctx: Context) -> Published:
    password, selector = site.passwords["etcd.root.password"], {"name": _NAME}
    await steps.apply(
        ctx,
        objects.secret(f"{_NAME}-secret", {"rootPassword": password}),
        objects.service(site, _NAME, selector, *_PORTS),
        objects.service(site, _HEADLESS, selector, *_PORTS, clusterIP="None", publishNotReadyAddresses=True),
    )
    if site.spec.merged_etcd.replicas > 1:
        await ctx.apply(
            DISRUPTION_BUDGET.new(_NAME, spec={"minAvailable": "51%", "selector": {"matchLabels": selector}})
        )
    version = await steps.serve(site, ctx, _servers(site, await _signing_key(ctx)))
    await steps.run_as_root(site, ctx, "etcd", {"url": f"http://{_NAME}:2379", "password": password})
    return version


COMPONENT = Component("etcd", deploy, publishes=[f"{_NAME}_version"])
