"""`kubewright deploy` and `undeploy`, and the manager's own check of the stored versions."""

import asyncio
import base64
import re
from dataclasses import replace

import pytest

from kubewright import Kind, kind_of
from kubewright.cli import deploy as deploying
from kubewright.cli.undeploy import generated_objects, overlay_objects, undeploy
from kubewright.client.client import Client
from kubewright.codegen.deployment import IMAGE
from kubewright.manager.options import Options
from kubewright.manager.stored_versions import refuse_unconvertible_versions
from kubewright.model.errors import InputError
from kubewright.testing import eventually
from kubewright.text import yamlio
from tests.framework.shipping.helm import CONFIGURATIONS, CRD, kustomize, of_kind, overlay_of
from tests.framework.shipping.projects import CRATES, OldCrate, shop
from tests.support import ROOT, open_crd

pytestmark = pytest.mark.long


@pytest.fixture
def cluster(own_cluster):
    yield own_cluster
    kinds = ",".join([*CONFIGURATIONS, CRD, "Deployment"])
    assert own_cluster.kubectl("delete", kinds, "--all", "--all-namespaces").returncode == 0


@pytest.fixture
def deploy(cluster, tmp_path):
    def run(project, image, change=lambda objects: None, **overlay):
        objects = kustomize(overlay_of(project, tmp_path, **overlay))
        change(objects)
        (file := tmp_path / "install.yaml").write_text(yamlio.dump(*objects).replace(IMAGE, image))
        flags = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={tmp_path}/kubectl"]
        deploying.deploy(file, [str(cluster.binaries["kubectl"]), *flags])

    return run


def images(cluster):
    deployments = cluster.kube.within("").list("Deployment")
    return [each["spec"]["template"]["spec"]["containers"][0]["image"] for each in deployments]


def test_a_dropped_stored_version_stops_everything_until_it_is_migrated(cluster, deploy):
    kube = cluster.kube
    deploy(shop("v1"), "shop:1")
    deploy(shop("v1", "v2"), "shop:2")
    bundle = base64.b64encode(cluster.authority).decode()
    conversion = {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}
    before = kube.patch(CRD, CRATES, {"spec": conversion}, fieldManager="cert-manager-cainjector")

    def add_a_crd(objects):
        objects.insert(0, open_crd("shop.example.com", "v1", "Box", "boxes"))

    with pytest.raises(
        InputError, match=r"(?s)stored in v1.*`kubewright migrate Crate`.*Nothing was deployed"
    ):
        deploy(shop("v2"), "shop:3", add_a_crd)
    assert images(cluster) == ["shop:2"]
    assert [crd["spec"] for crd in kube.list(CRD)] == [before["spec"]]

    kube.patch(CRD, CRATES, {"status": {"storedVersions": ["v2"]}}, status=True)
    deploy(shop("v2"), "shop:3")
    assert images(cluster) == ["shop:3"]
    assert kube.get(CRD, CRATES)["spec"]["conversion"] == {"strategy": "None"}


@pytest.mark.parametrize(
    "fields",
    [{"scope": "Cluster"}, {"names": {"kind": "Box", "plural": "crates"}}, {"versions": []}],
    ids=str,
)
def test_so_does_any_other_refusal(cluster, deploy, fields, capfd):
    deploy(shop("v1"), "shop:1")
    with pytest.raises(InputError, match="Nothing was deployed"):
        deploy(shop("v1"), "shop:2", lambda objects: of_kind(objects, CRD)[0]["spec"].update(fields))
    assert images(cluster) == ["shop:1"] and "is invalid" in capfd.readouterr().err


def test_so_does_a_crd_that_is_stored_but_not_served(cluster, deploy, monkeypatch):
    monkeypatch.setattr(deploying, "_SECONDS_TO_ESTABLISH", 2)
    cluster.install_crds([open_crd("shop.example.com", "v1", "Crate", "boxes")])
    with pytest.raises(InputError, match=f"CRD {CRATES} is not served: .*already in use"):
        deploy(shop("v1"), "shop:1")
    assert images(cluster) == []


def test_a_pod_webhook_that_would_block_its_own_manager_is_not_deployed(cluster, deploy):
    namespace = Kind("v1", "Namespace").new("shop-system")
    patches = [{"patch": yamlio.dump(namespace | {"$patch": "delete"})}]
    with pytest.raises(InputError, match="spares shop-system, but its manager is in default"):
        deploy(shop(), "shop:1", namespace="default", patches=patches)
    assert not cluster.kube.list(CRD)

    # The manual's way to share a namespace.
    (patch,) = re.findall(r"```yaml\n(patches:.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    deploy(shop(), "shop:1", namespace="default", **yamlio.load_documents(patch, "")[0].value)
    assert list(cluster.kube.get("Namespace", "default")["metadata"]["labels"]) == [
        "kubernetes.io/metadata.name"
    ]
    eventually(lambda: cluster.kube.list("Pod"))


def test_a_manager_does_not_start_while_it_would_have_to_convert_a_version_that_it_lacks(cluster, deploy):
    def start(project, namespace="shop-system", token=None, **flags):
        async def check():
            async with Client(cluster.config(token, namespace=namespace)) as client:
                await refuse_unconvertible_versions(client, project, Options(**flags))

        asyncio.run(check())

    start(shop("v2"))
    deploy(shop("v1"), "shop:1")
    deploy(shop("v1", "v2"), "shop:2")
    token = cluster.account_token("shop-controller-manager", "shop-system")
    start(shop("v1", "v2"), token=token)
    for has, lacks in (("v1", "v2"), ("v2", "v1")):
        with pytest.raises(InputError, match=f"stored in {lacks}, which this manager cannot convert"):
            start(shop(has), token=token)
    # Another installation converts, or an earlier release's role cannot read the CRD.
    start(shop("v2"), "elsewhere")
    start(shop("v2"), webhook_cert_service="another")
    start(shop("v2"), token=cluster.account_token("nobody"))


def remove(cluster, project, objects, keep_crds=False):
    asyncio.run(undeploy(project, objects, cluster.config(), keep_crds=keep_crds, timeout=60))


@pytest.mark.parametrize("keep_crds", [False, True])
def test_undeploy_removes_its_namespace_only_if_nothing_else_is_in_it(cluster, deploy, capsys, keep_crds):
    project = replace(
        shop("v1"), name=f"tidy-{keep_crds}".lower(), registrations=shop("v1").registrations[1:]
    )
    system = cluster.kube.within(f"{project.name}-system")
    deploy(project, "shop:1")
    kind = kind_of(OldCrate) if keep_crds else Kind("v1", "Secret")
    made = eventually(lambda: system.create(kind.new("mine")))
    remove(cluster, project, generated_objects(project), keep_crds)
    assert (
        f"kept Namespace {system.namespace}, which also holds {kind.name} {system.namespace}/mine"
        in capsys.readouterr().out
    )
    assert system.get(kind, "mine") == made and not system.list("Deployment")

    system.delete(kind, "mine")
    system.apply(Kind("v1", "ConfigMap").new("standing", data={"a": "b"}), fieldManager="kubewright")
    deploy(project, "shop:1")
    eventually(lambda: system.list("Pod"))
    remove(cluster, project, generated_objects(project), keep_crds)
    assert not system.find("Namespace", system.namespace)


def test_a_webhook_that_the_project_no_longer_has_is_removed_but_not_anothers(cluster, deploy, tmp_path):
    def configured():
        return {obj["metadata"]["name"] for kind in CONFIGURATIONS for obj in cluster.kube.list(kind)}

    overlay = {"namePrefix": "red-", "namespace": "hooks"}
    with_both, with_one = shop("v2"), replace(shop("v2"), registrations=shop("v2").registrations[1:])
    with_none = replace(with_both, registrations=[replace(with_one.registrations[0], hooks=[])])
    deploy(with_both, "shop:1", **overlay)
    deploy(with_one, "shop:2", **overlay)
    assert configured() == {"red-shop-validating-webhook-configuration"}

    elsewhere = overlay_objects(overlay_of(with_none, tmp_path, **overlay | {"namespace": "other"}))
    remove(cluster, with_none, elsewhere, keep_crds=True)
    assert configured()
    remove(cluster, with_none, overlay_objects(overlay_of(with_none, tmp_path, **overlay)))
    assert not configured()


def test_undeploy_leaves_the_roles_that_a_manager_in_another_namespace_has_taken_over(
    cluster, deploy, tmp_path
):
    project = replace(shop("v2"), registrations=shop("v2").registrations[1:])
    deploy(project, "shop:1", namespace="blue")
    blue = overlay_objects(tmp_path / "config/overlay")
    deploy(project, "shop:2", namespace="green")
    remove(cluster, project, blue, keep_crds=True)
    assert images(cluster) == ["shop:2"]
    assert (
        cluster.kube.get("ClusterRoleBinding", "shop-manager-rolebinding")["subjects"][0]["namespace"]
        == "green"
    )
    assert cluster.kube.list("ValidatingWebhookConfiguration")


def test_undeploy_removes_an_overlays_objects_and_nothing_that_is_shared(cluster, deploy, tmp_path, capsys):
    project, kube = replace(shop("v2"), registrations=shop("v2").registrations[1:]), cluster.new_namespace()
    foreign = open_crd("other.example.com", "v1", "Box", "boxes")
    resources = {"requests": {"storage": "1Gi"}}
    claim = Kind("v1", "PersistentVolumeClaim").new(
        "data", namespace=kube.namespace, spec={"accessModes": ["ReadWriteOnce"], "resources": resources}
    )

    overlay = {"namePrefix": "blue-", "namespace": kube.namespace}
    deploy(project, "shop:1", lambda objects: objects.extend([foreign, claim]), **overlay)
    with pytest.raises(InputError, match=r"Nothing was removed.*blue-shop-controller-manager"):
        remove(cluster, project, generated_objects(project))
    assert cluster.kube.find(CRD, CRATES)

    remove(cluster, project, [*overlay_objects(tmp_path / "config/overlay"), foreign, claim])
    assert f"kept Namespace {kube.namespace}" in capsys.readouterr().out
    assert kube.get("Namespace", kube.namespace)["status"]["phase"] == "Active"
    assert "deletionTimestamp" not in kube.get("PersistentVolumeClaim", "data")["metadata"]
    assert [crd["metadata"]["name"] for crd in kube.list(CRD)] == ["boxes.other.example.com"]
    kinds = ",".join([*CONFIGURATIONS, "clusterroles,clusterrolebindings,roles,secrets,services,deployments"])
    eventually(lambda: "blue-" not in cluster.kubectl("get", kinds, "-A", "-oname").stdout)
