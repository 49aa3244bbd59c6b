"""Specs, and a view of one installation."""

import copy
import json

import pytest

from controllers.common.kinds import POD, STATEFUL_SET
from kubewright import Kind, secret_data
from kubewright.model.merge import merge_patch
from kubewright.testing import is_ready
from kubewright.text.yamlio import read_objects
from tests.support import ROOT, open_crd, reference_objects

NAME = "controller"
KIND, EKS = {"nuvolaris.io/kube": "kind"}, {"alpha.eksctl.io/cluster-name": "one"}
K3S = {"node.kubernetes.io/instance-type": "k3s"}
ISSUER_CRD = open_crd("cert-manager.io", "v1", "ClusterIssuer", "clusterissuers", "Cluster")
MIDDLEWARE_CRD = open_crd("traefik.io", "v1alpha1", "Middleware", "middlewares")
OLD_MIDDLEWARE_CRD = open_crd("traefik.containo.us", "v1alpha1", "Middleware", "middlewares")
ROUTE_CRD = open_crd("route.openshift.io", "v1", "Route", "routes")
(_SAMPLE,) = read_objects(ROOT / "config/samples/nuvolaris_v1_whisk.yaml")
KEYS = _SAMPLE["spec"]["openwhisk"]["namespaces"]
TLS = {"acme-registered-email": "admin@example.com", "acme-server-url": "https://acme.example.com/directory"}
ISSUER = "letsencrypt-issuer"
DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
PATIENCE = 120

controllers = pytest.mark.controllers("whisk")


def edited(obj, **spec):
    return merge_patch(copy.deepcopy(obj), {"spec": spec})


def lean(**spec):
    """The project's sample: openwhisk, couchdb, redis, seaweedfs and static."""
    return edited(_SAMPLE, **spec)


def only(*switches, **spec):
    """A Whisk with just these components, and no blocks but those given."""
    components = {"openwhisk": False, "couchdb": False} | dict.fromkeys(switches, True)
    return _SAMPLE | {"spec": {"components": components, **spec}}


def everything(**spec):
    """All that can be on together with SeaweedFS, TLS aside."""
    more = "invoker kafka zookeeper mongodb postgres cron quota etcd milvus registry monitoring"
    return edited(lean(components=dict.fromkeys(more.split(), True)), **spec)


def reference(name, **spec):
    (obj,) = reference_objects(f"samples/whisk/{name}.yaml")
    obj["metadata"].pop("namespace", None)
    return edited(obj, **spec)


def decoded(secret):
    return {key: value.decode() for key, value in secret_data(secret).items()}


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def classes(ingress="nginx", *, expands=True):
    """A default StorageClass and an IngressClass."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return [
        Kind("storage.k8s.io/v1", "StorageClass").new(
            "standard", annotations=default, provisioner="example.com/disks", allowVolumeExpansion=expands
        ),
        Kind("networking.k8s.io/v1", "IngressClass").new(ingress, spec={"controller": "example.com/in"}),
    ]


def action_pod():
    spec = {"containers": [{"name": "action", "image": "none"}]}
    return POD.new("action", labels={"user-action-pod": "true"}, spec=spec)


def upstream_workload(name, labels, claim=None, **server):
    pod = {"containers": [{"name": name, "image": "old", **server}]}
    spec = {"serviceName": "old", "selector": {"matchLabels": labels}}
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": claim}, "spec": DISK}] if claim else []
    return STATEFUL_SET.new(name, labels=labels, spec=spec)


def upstream_postgres(index, role):
    labels = {"app": "nuvolaris-postgres", "index": str(index), "replicationRole": role}
    return upstream_workload(f"nuvolaris-postgres-{index}", labels, "postgres-db")


class View:
    """Reads an installation through a subclass's `get(kind, name)` and `list(kind)`."""

    def names(self, kind):
        return {each["metadata"]["name"] for each in self.list(kind)}

    def secret(self, name):
        return decoded(self.get("Secret", name))

    def settings(self, program):
        return json.loads(self.secret(f"{program}-settings")["settings.json"])

    @property
    def states(self):
        return self.get("Whisk", NAME)["status"]["whisk_create"]

    @property
    def published(self):
        annotations = self.get("ConfigMap", "config")["metadata"].get("annotations", {})
        return {key: value for key, value in annotations.items() if not key.startswith("kubewright.io/")}

    @property
    def templates(self):
        """The pod template of each long-running workload."""
        workloads = self.list("StatefulSet") + self.list("Deployment")
        return {each["metadata"]["name"]: each["spec"]["template"] for each in workloads}

    @property
    def hosts(self):
        return {each["metadata"]["name"]: each["spec"]["rules"][0]["host"] for each in self.list("Ingress")}


class Installation(View):
    """The Whisk of a namespace, on the cluster."""

    def __init__(self, kube):
        self.kube = kube

    def get(self, kind, name):
        return self.kube.get(kind, name)

    def list(self, kind):
        return self.kube.list(kind)

    def create(self, obj, until=is_ready):
        self.kube.create(obj)
        return self.wait(until)

    def edit(self, until=is_ready, **spec):
        self.kube.patch("Whisk", NAME, {"spec": spec})
        return self.wait(until)

    def wait(self, until=is_ready):
        return self.kube.wait("Whisk", NAME, until, PATIENCE)


def states(**wanted):
    """A check that the status of the present generation shows these."""

    def has_states(obj):
        status = obj["status"]
        current = status["observedGeneration"] == obj["metadata"]["generation"]
        return current and wanted.items() <= status["whisk_create"].items()

    return has_states
