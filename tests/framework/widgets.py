"""A kind for the framework's own tests. Its CRD admits anything, so objects can differ from the model."""

from pydantic import Field

from kubewright import Conditions, Controller, Kind, Model, Resource, omitempty
from kubewright.testing import condition
from tests.support import open_crd

CONFIG_MAP, SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
DEPLOYMENT = Kind("apps/v1", "Deployment")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
WIDGET = Kind("test.kubewright.io/v1", "Widget")
WIDGET_CRD = open_crd(WIDGET.group, "v1", "Widget", "widgets")
WIDGET_CRD["spec"]["versions"][0]["subresources"] = {"status": {}}


class WidgetSpec(Model):
    size: int = Field(default=1, ge=0)
    mode: str = omitempty("")
    children: list[str] = omitempty(list)


class WidgetStatus(Model):
    conditions: Conditions = omitempty(list)
    note: str = omitempty("")


class Widget(Resource[WidgetSpec, WidgetStatus], api_version=WIDGET.api_version):
    pass


def widget(name="w", labels=None, **spec):
    return WIDGET.new(name, labels=labels, spec=spec)


def deployment(annotations=None, container=None, *, name="d", replicas=0, **pod):
    template = {
        "metadata": {"labels": {"a": name}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "one", **(container or {})}], **pod},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"a": name}}, "template": template}
    return DEPLOYMENT.new(name, spec=spec)


class Mirror(Controller[Widget]):
    """Keeps a ConfigMap of the same name that holds the size."""

    owns = (CONFIG_MAP,)

    async def reconcile(self, obj, ctx):
        await ctx.apply(CONFIG_MAP.new(obj.name, data={"size": str(obj.spec.size)}))


def controller(**attributes):
    """Makes a Widget controller of a `reconcile(obj, ctx)` function. `passes` lists each object's name."""

    def make(function):
        async def reconcile(self, obj, ctx):
            self.passes.append(obj.name)
            await function(obj, ctx)

        defaults = {"kind": Widget, "owns": (CONFIG_MAP,), "passes": [], "reconcile": reconcile}
        return type(function.__name__, (Controller,), defaults | attributes)

    return make


def says(text, type="Ready"):
    """A check for `kube.wait`: the condition is False, with this in its message."""
    return lambda obj: (
        condition(obj, type).get("status") == "False" and text in condition(obj, type)["message"]
    )


def names(kube, kind="ConfigMap"):
    return sorted(obj["metadata"]["name"] for obj in kube.list(kind))


def uid(obj):
    return obj["metadata"]["uid"]
