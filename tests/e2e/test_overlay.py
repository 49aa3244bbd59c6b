"""examples/cronjob under a `namePrefix` in another namespace, until it has dropped its old version.

Its code comes from a ConfigMap, and runs in this repository's image.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubewright import Kind
from kubewright.testing import eventually
from kubewright.text import yamlio
from tests.e2e.images.base import MANAGER
from tests.framework.cli.folder import Folder
from tests.framework.shipping.helm import CONFIGURATIONS, CRD
from tests.support import ROOT, fields, refusal

NAMESPACE, DEPLOYMENT = "batch", "blue-cronjob-controller-manager"
CRONJOBS = "cronjobs.batch.example.com"
OLD, NEW = (Kind(f"batch.example.com/{version}", "CronJob") for version in ("v1alpha1", "v1"))


def write_overlay(project):
    paths = [
        name
        for name in project.files()
        if name.split("/")[0] in ("PROJECT", "apis", "controllers", "webhooks")
    ]
    items = [{"key": path.replace("/", "."), "path": path} for path in paths]
    additions = {
        "containers/0/args/-": "--project=/project",
        "containers/0/volumeMounts/-": {"name": "code", "mountPath": "/project"},
        "volumes/-": {"name": "code", "configMap": {"name": "code", "items": items}},
    }
    patch = [
        {"op": "add", "path": f"/spec/template/spec/{at}", "value": value} for at, value in additions.items()
    ]
    for item in items:
        project.write(f"config/prod/{item['key']}", project.read(item["path"]).encode())
    overlay = {
        "resources": ["../default"],
        "namePrefix": "blue-",
        "namespace": NAMESPACE,
        "configMapGenerator": [
            {"name": "code", "namespace": "cronjob-system", "files": [item["key"] for item in items]}
        ],
        "patches": [{"target": {"kind": "Deployment"}, "patch": yamlio.dump(patch)}],
    }
    project.write("config/prod/kustomization.yaml", yamlio.dump(overlay).encode())


@pytest.fixture
def project(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("cronjob"))
    project.ok("init", "--domain", "example.com")
    for name, content in Folder(ROOT / "examples/cronjob").files().items():
        project.write(name, content)
    return project


def test_it_admits_converts_and_is_not_replaced_until_its_objects_are_migrated(bare_cluster, project):
    cluster, kube, system = bare_cluster, bare_cluster.new_namespace(), bare_cluster.kube.within(NAMESPACE)

    def make(target):
        write_overlay(project)
        variables = [
            f"IMG={cluster.image(MANAGER)}",
            "CONFIG=config/prod",
            f"BIN={Path(sys.executable).parent}",
        ]
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "KUBECACHEDIR": f"{project.path}/build"}
        command = ["make", "-o", "venv", target, *variables]
        return subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True, check=False)

    def deploy():
        done = make("deploy")
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        cluster.kubectl("rollout", "status", "-n", NAMESPACE, f"deployment/{DEPLOYMENT}", "--timeout=180s")

    def pods():
        return {pod["metadata"]["name"] for pod in system.list("Pod")}

    deploy()
    (sample,) = project.objects("config/samples/*v1alpha1*")
    eventually(lambda: kube.create(sample), 60, "the webhooks answer")
    converted = kube.wait(NEW, "tidy", timeout=60)["spec"]
    assert converted["concurrencyPolicy"] == "Forbid"
    invalid = NEW.new("bad", spec=converted | {"schedule": "never"})
    assert fields(refusal(kube.create, invalid)) == ["spec.schedule"]

    # As if the old version had once been the storage version, and its author dropped it too early.
    cluster.kube.patch(CRD, CRONJOBS, {"status": {"storedVersions": ["v1alpha1", "v1"]}}, status=True)
    text = project.read("PROJECT")
    project.write("PROJECT", text[: text.index("    conversion: true")].encode())
    for path in project.path.glob("config/samples/*v1alpha1*"):
        path.unlink()
    old, generation = pods(), system.get("Deployment", DEPLOYMENT)["metadata"]["generation"]
    refused = make("deploy")
    assert refused.returncode and "kubewright migrate CronJob" in refused.stderr
    assert system.get("Deployment", DEPLOYMENT)["metadata"]["generation"] == generation

    # kubectl alone goes on to the Deployment, whose new pod then declines to take over.
    with pytest.raises(AssertionError, match="storedVersions"):
        cluster.kubectl(
            "apply", "--server-side", "--force-conflicts", "-f", project.path / "dist/install.yaml"
        )
    (new,) = eventually(lambda: pods() - old)
    eventually(lambda: "stored in v1alpha1" in cluster.kubectl("logs", "-n", NAMESPACE, new), 60)
    assert old < pods() and kube.get(OLD, "tidy")["spec"]["overlap"] is False

    project.ok("migrate", CRONJOBS, f"--kubeconfig={cluster.kubeconfig}")
    system.delete("Pod", new)  # sooner than its back-off
    deploy()
    assert cluster.kube.get(CRD, CRONJOBS)["spec"]["conversion"] == {"strategy": "None"}
    assert kube.get(NEW, "tidy")["spec"] == converted

    kube.delete(NEW, "tidy", wait=True)
    done = make("undeploy")
    assert done.returncode == 0, done.stderr
    kinds = ",".join([*CONFIGURATIONS, "crds,clusterroles,clusterrolebindings,roles,secrets,services"])
    left = cluster.kubectl("get", kinds, "--all-namespaces", "--output=name")
    assert "blue-cronjob" not in left and CRONJOBS not in left
