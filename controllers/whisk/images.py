"""Every image of an installation. `RELATED_IMAGE_WHISK_<NAME>` in the manager's environment replaces one."""

import os
import re
from pathlib import Path

from controllers.common.kinds import POD
from kubewright import Context

_OPENWHISK = "3.1.0-mastrogpt.2402101445"
IMAGES = {
    "alertmanager": "quay.io/prometheus/alertmanager:v0.25.0",
    "controller": f"ghcr.io/nuvolaris/openwhisk-controller:{_OPENWHISK}",
    "couchdb": "apache/couchdb:2.3",
    "couchdb_openshift": "ghcr.io/nuvolaris/couchdb:2.3.1-nuvolaris.23101915",
    "etcd": "bitnamilegacy/etcd:3.5.17-debian-12-r0",
    "ferretdb": "ghcr.io/nuvolaris/ferretdb:1.6.0",
    "invoker": f"ghcr.io/nuvolaris/openwhisk-invoker:{_OPENWHISK}",
    "kafka": "ghcr.io/nuvolaris/kafka:2.3.1.2311011621",
    "kube_state_metrics": "registry.k8s.io/kube-state-metrics/kube-state-metrics:v2.8.0",
    "milvus": "milvusdb/milvus:v2.5.2",
    "minio": "bitnamilegacy/minio:2025.6.13",
    "nginx": "nginxinc/nginx-unprivileged:1.24",
    "postgres": "pgvector/pgvector:pg16",
    "prometheus": "quay.io/prometheus/prometheus:v2.43.1",
    "redis": "bitnamilegacy/redis:8.2.1",
    "registry": "registry:3.0.0",
    "seaweedfs": "chrislusf/seaweedfs:3.97",
    "volume_exporter": "ghcr.io/nuvolaris/volume_exporter:1.0.0.2311032017",
    "zookeeper": "ghcr.io/nuvolaris/zookeeper:3.4.14",
}
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def _override(name: str) -> str | None:
    return os.environ.get(f"RELATED_IMAGE_WHISK_{name.upper()}")


def image(name: str, repository: str = "", tag: str = "") -> str:
    """The table's image, with either half replaced. A repository that holds a tag or digest is whole."""
    usual = _override(name) or IMAGES[name]
    if repository and _split(repository)[1]:
        return repository
    usual_repository, version = _split(usual)
    return (repository or usual_repository) + (f":{tag}" if tag else version)


def _split(reference: str) -> tuple[str, str]:
    """A colon before the last slash belongs to a registry's port."""
    version = re.compile(r"[:@][^/]*").search(reference, reference.rfind("/") + 1)
    return (reference[: version.start()], version[0]) if version else (reference, "")


async def programs_image(ctx: Context) -> str:
    """The image that holds `programs/whisk`, which is the manager's own."""
    if chosen := _override("programs"):
        return chosen
    if _OWN_NAMESPACE.exists():
        name, namespace = os.environ.get("HOSTNAME", ""), _OWN_NAMESPACE.read_text().strip()
        if pod := await ctx.get(POD, name, namespace=namespace, live=True, watch=False):
            containers = pod["spec"]["containers"]
            return str(
                next((each for each in containers if each["name"] == "manager"), containers[0])["image"]
            )
    return "controller:latest"
