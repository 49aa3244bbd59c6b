"""Specs, and a view of one installation."""

import copy
import json

import pytest

from kubewright import secret_data
from kubewright.model.merge import merge_patch
from kubewright.testing import is_ready
from kubewright.text.yamlio import read_objects
from tests.support import ROOT, open_crd, reference_objects

NAME = "controller"
KIND, EKS = {"nuvolaris.io/kube": "kind"}, {"alpha.eksctl.io/cluster-name": "one"}
K3S = {"node.kubernetes.io/instance-type": "k3s"}
ISSUER_CRD = open_crd("cert-manager.io", "v1", "ClusterIssuer", "clusterissuers", "Cluster")
MIDDLEWARE_CRD = open_crd("traefik.io", "v1alpha1", "Middleware", "middlewares")
ROUTE_CRD = open_crd("route.openshift.io", "v1", "Route", "routes")
(_SAMPLE,) = read_objects(ROOT / "config/samples/nuvolaris_v1_whisk.yaml")
KEYS = _SAMPLE["spec"]["openwhisk"]["namespaces"]
TLS = {"acme-registered-email": "admin@example.com", "acme-server-url": "https://acme.example.com/directory"}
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


class Installation:
    """The Whisk of a namespace."""

    def __init__(self, kube):
        self.kube = kube

    def create(self, obj, until=is_ready):
        self.kube.create(obj)
        return self.wait(until)

    def edit(self, until=is_ready, **spec):
        self.kube.patch("Whisk", NAME, {"spec": spec})
        return self.wait(until)

    def wait(self, until=is_ready):
        return self.kube.wait("Whisk", NAME, until, PATIENCE)

    def names(self, kind):
        return {each["metadata"]["name"] for each in self.kube.list(kind)}

    def secret(self, name):
        return decoded(self.kube.get("Secret", name))

    def settings(self, program):
        return json.loads(self.secret(f"{program}-settings")["settings.json"])

    @property
    def states(self):
        return self.kube.get("Whisk", NAME)["status"]["whisk_create"]

    @property
    def published(self):
        annotations = self.kube.get("ConfigMap", "config")["metadata"].get("annotations", {})
        return {key: value for key, value in annotations.items() if not key.startswith("kubewright.io/")}

    @property
    def templates(self):
        """The pod template of each long-running workload."""
        workloads = self.kube.list("StatefulSet") + self.kube.list("Deployment")
        return {each["metadata"]["name"]: each["spec"]["template"] for each in workloads}

    @property
    def hosts(self):
        return {
            each["metadata"]["name"]: each["spec"]["rules"][0]["host"] for each in self.kube.list("Ingress")
        }


def states(**wanted):
    """A check that the status of the present generation shows these."""

    def has_states(obj):
        status = obj["status"]
        current = status["observedGeneration"] == obj["metadata"]["generation"]
        return current and wanted.items() <= status["whisk_create"].items()

    return has_states
