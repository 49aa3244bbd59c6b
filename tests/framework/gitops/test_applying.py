"""What docs/gitops.md says of applying the manifests again and again."""

import os
import re
import subprocess

import pytest

from kubewright import Conversion, Model, Resource, Webhook, kind_of
from kubewright.codegen.config import generate_config
from kubewright.local.binaries import fetch_packages
from kubewright.local.cluster import MANAGER_NAMESPACE
from kubewright.project.registry import Hook, Project, Registration
from kubewright.testing import RunningManager, eventually
from kubewright.text import yamlio
from tests.support import ROOT, open_crd

SECRET = "synced-webhook-certificate"
FILLED = (
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "Secret",
)


class Spec(Model):
    size: int = 1


class Thing(Resource[Spec], api_version="synced.kubewright.io/v1"):
    pass


class OldThing(Resource[Spec], api_version="synced.kubewright.io/v1beta1", kind="Thing"):
    pass


class Things(Conversion[OldThing, Thing]):
    pass


class Hooks(Webhook[Thing]):
    pass


def documents(text):
    return [document.value for document in yamlio.load_documents(text, "output")]


def from_the_manual(words):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/gitops.md").read_text(), re.DOTALL)
    (block,) = (each for each in blocks if words in each)
    return block


class Installation:
    """Those objects of a small project that its manager fills in."""

    def __init__(self, cluster, root):
        hub = Registration(kind_of(Thing), Thing, {}, [Hook(Hooks, True), Hook(Hooks, False)], [Things])
        self.project = Project("synced", root, [hub, Registration(kind_of(OldThing), OldThing)])
        self.cluster, self.root = cluster, root
        for name, text in generate_config(self.project).items():
            self.write(name, text.replace("synced-system", MANAGER_NAMESPACE))
        self.objects = self.build("config/default")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def build(self, folder):
        done = self.cluster.kubectl("kustomize", self.root / folder)
        assert done.returncode == 0, done.stderr
        return [obj for obj in documents(done.stdout) if obj["kind"] in FILLED]

    def kubectl(self, *arguments):
        done = self.cluster.kubectl(*arguments, "-f", "-", input=yamlio.dump(*self.objects))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def filled_in(self):
        """The three bundles and the certificate, as far as they are there."""
        live = yamlio.dump(documents(self.kubectl("get", "-o", "json")))
        return re.findall(r"(?:caBundle|tls\.crt): (\S+)", live)

    def run_manager(self):
        options = {"enable_webhooks": True, "webhook_cert_path": "", "webhook_cert_secret": SECRET}
        return RunningManager(self.cluster, lambda _: self.project, **options)

    def let_manager_fill_in(self):
        with self.run_manager():
            eventually(lambda: len(self.filled_in()) == 4)
        return self.filled_in()


@pytest.fixture
def installation(cluster, tmp_path):
    made = Installation(cluster, tmp_path)
    yield made
    made.kubectl("delete", "--ignore-not-found")


@pytest.mark.long
@pytest.mark.parametrize("flags", [[], ["--server-side"], ["--server-side", "--force-conflicts"]], ids=str)
def test_an_apply_keeps_what_the_manager_filled_in(installation, flags):
    installation.kubectl("apply", *flags)
    assert installation.filled_in() == []
    before = installation.let_manager_fill_in()
    assert installation.kubectl("diff", *flags) == ""
    for obj in installation.objects:
        obj["metadata"].setdefault("labels", {})["release"] = "next"
        for hook in obj.get("webhooks", ()):
            hook["timeoutSeconds"] = 7
    installation.kubectl("apply", *flags)
    assert installation.filled_in() == before


@pytest.mark.long
def test_a_replace_wipes_it_and_the_manager_puts_it_back(installation):
    installation.kubectl("create")
    installation.let_manager_fill_in()
    installation.kubectl("replace")
    assert installation.filled_in() == []
    installation.let_manager_fill_in()


@pytest.mark.long
def test_a_bundle_in_the_manifests_is_fought_over(installation):
    hook = next(obj for obj in installation.objects if "webhooks" in obj)["webhooks"][0]
    hook["clientConfig"]["caBundle"] = "Cg=="
    installation.kubectl("apply", "--server-side")
    assert "Cg==" not in installation.let_manager_fill_in()
    installation.kubectl("apply", "--server-side", "--force-conflicts")
    assert "Cg==" in installation.filled_in()


def test_the_overlay_for_argo_marks_the_crds_alone(installation):
    installation.write("config/production/kustomization.yaml", from_the_manual("sync-wave"))
    objects = installation.build("config/production")
    marked = [
        obj for obj in objects if "argocd.argoproj.io/sync-wave" in obj["metadata"].get("annotations", ())
    ]
    assert [obj["metadata"]["name"] for obj in marked] == ["things.synced.kubewright.io"]


@pytest.mark.servers
def test_flux_sees_no_drift_in_what_the_manager_filled_in(cluster, kube, installation, install_crd):
    install_crd(open_crd("kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations"))
    kustomization = from_the_manual("sourceRef").replace("flux-system", kube.namespace)
    installation.write("flux.yaml", kustomization)
    kube.create(documents(kustomization)[0])

    def flux(verb, *flags):
        program = fetch_packages("flux", ["flux=2"]) / "bin/flux"
        command = [program, verb, "kustomization", "operator", f"--kubeconfig={cluster.kubeconfig}"]
        command += ["--path=config/default", "--kustomization-file=flux.yaml", "-n", kube.namespace, *flags]
        env = {"HOME": str(installation.root), "PATH": os.defpath}
        return subprocess.run(command, cwd=installation.root, env=env, capture_output=True, text=True)

    built = flux("build", "--dry-run")
    assert built.returncode == 0, built.stderr
    assert "image: registry.example.com/operator:v1.0.0" in built.stdout
    installation.objects = [obj for obj in documents(built.stdout) if obj["kind"] in FILLED]
    (crd,) = (obj for obj in installation.objects if obj["kind"] == "CustomResourceDefinition")
    assert crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
    installation.kubectl("apply", "--server-side", "--field-manager=kustomize-controller")
    installation.let_manager_fill_in()
    diff = flux("diff", "--progress-bar=false")
    assert "Deployment/kubewright-system/synced-controller-manager created" in diff.stdout, diff.stderr
    assert [kind for kind in FILLED if f"{kind}/" in diff.stdout] == [], diff.stdout
