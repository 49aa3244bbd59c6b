"""Real Helm and kustomize, and ways to read what they build."""

import json
import os
import re
import subprocess
from pathlib import Path

from kubewright.codegen.chart.files import chart_files, write_chart
from kubewright.codegen.config import generate_config
from kubewright.codegen.tree import Tree
from kubewright.local.binaries import fetch_packages, kubectl
from kubewright.text import yamlio

CRD = "CustomResourceDefinition"
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def helm_program(major=4):
    return fetch_packages(f"helm-{major}", [f"kubernetes-helm={major}"]) / "bin" / "helm"


class Helm:
    """It keeps its files in `folder`, and knows no cluster but that of `kubeconfig`."""

    def __init__(self, folder, major=4, kubeconfig=None):
        self.folder, self.major = Path(folder), major
        homes = {f"HELM_{word}_HOME": f"{folder}/helm" for word in ("CACHE", "CONFIG", "DATA")}
        kubernetes = {"KUBECONFIG": str(kubeconfig or os.devnull), "KUBECACHEDIR": f"{folder}/helm"}
        self._env = os.environ | homes | kubernetes

    def run(self, *arguments, **values):
        command = [helm_program(self.major), *arguments, *["--values=-"] * bool(values)]
        return subprocess.run(
            command, input=json.dumps(values), env=self._env, capture_output=True, text=True, timeout=400
        )

    def ok(self, *arguments, **values):
        done = self.run(*arguments, **values)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def refused(self, *arguments, **values):
        done = self.run(*arguments, **values)
        assert done.returncode, done.stdout[:2000]
        return done.stderr

    def template(self, chart, name="blue", namespace="ops", *flags, **values):
        return parse(self.ok("template", name, chart, "--namespace", namespace, *flags, **values))


def parse(text):
    return [obj for obj, _ in yamlio.load_objects(text, "the output")]


def chart_of(project, folder, image="controller:latest"):
    with Tree(folder / "chart") as tree:
        write_chart(tree, chart_files(project, image))
    return tree.root


def overlay_of(project, folder, resources=("default",), **fields):
    """The folder of an overlay on the project's `config/`, which is written anew."""
    kustomization = {"resources": [f"../{name}" for name in resources], **fields}
    with Tree(folder) as tree:
        for name, text in generate_config(project).items():
            tree.write(name, text)
        tree.write("config/overlay/kustomization.yaml", yamlio.dump(kustomization))
    return folder / "config" / "overlay"


def kustomize(folder):
    return parse(subprocess.check_output([kubectl(), "kustomize", folder], text=True))


def of_kind(objects, *kinds):
    return [obj for obj in objects if obj["kind"] in kinds]


def one(objects, kind):
    (found,) = of_kind(objects, kind)
    return found


def names(objects, *kinds):
    return {obj["metadata"]["name"] for obj in of_kind(objects, *kinds)}


def rights(*roles):
    """Each single thing that these roles allow."""
    return {
        (group, resource, name, verb)
        for role in roles
        for rule in role["rules"]
        for group in rule.get("apiGroups", [""])
        for resource in rule.get("resources", rule.get("nonResourceURLs"))
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


def invocation(deployment):
    """The arguments and variables that a kubelet would give the manager, bar those from other objects."""
    pod, env = deployment["spec"]["template"], {}
    fields = {
        f"metadata.annotations['{key}']": text for key, text in pod["metadata"].get("annotations", {}).items()
    }
    fields["metadata.namespace"] = deployment["metadata"]["namespace"]

    def expand(text):
        return re.sub(
            r"\$\$|\$\((\w+)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text
        )

    (container,) = pod["spec"]["containers"]
    for entry in container["env"]:
        if "value" in entry:
            env[entry["name"]] = expand(entry["value"])
        elif "fieldRef" in entry["valueFrom"]:
            env[entry["name"]] = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
    return [expand(word) for word in container["args"]], env


def assert_names_agree(objects):
    """Each name that one object has for another is that of an object which is there."""
    deployment, configurations = one(objects, "Deployment"), of_kind(objects, *CONFIGURATIONS)
    namespace, (arguments, env) = deployment["metadata"]["namespace"], invocation(deployment)
    account = one(objects, "ServiceAccount")["metadata"]["name"]
    assert deployment["spec"]["template"]["spec"]["serviceAccountName"] == account
    for binding in of_kind(objects, "RoleBinding", "ClusterRoleBinding"):
        assert binding["roleRef"]["name"] in names(objects, binding["roleRef"]["kind"])
        assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    for service in of_kind(objects, "Service"):
        assert re.fullmatch("[a-z][-a-z0-9]{0,62}", service["metadata"]["name"])
        assert (
            service["spec"]["selector"].items()
            <= deployment["spec"]["template"]["metadata"]["labels"].items()
        )

    holders = configurations + [crd for crd in of_kind(objects, CRD) if "conversion" in crd["spec"]]
    service = env["KUBEWRIGHT_WEBHOOK_SERVICE"]
    assert holders and service in names(objects, "Service")
    for holder in holders:
        for hook in holder.get("webhooks") or [holder["spec"]["conversion"]["webhook"]]:
            assert {"name": service, "namespace": namespace}.items() <= hook["clientConfig"][
                "service"
            ].items()
            assert "caBundle" not in hook["clientConfig"]

    if "--webhook-cert-path=/certs" in arguments:
        (serving,) = [each for each in of_kind(objects, "Certificate") if "dnsNames" in each["spec"]]
        assert serving["spec"]["dnsNames"] == [f"{service}.{namespace}.svc"]
        mounted = {"name": "certs", "secret": {"secretName": serving["spec"]["secretName"]}}
        assert mounted in deployment["spec"]["template"]["spec"]["volumes"]
        sources = {holder["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] for holder in holders}
        assert sources == {f"{namespace}/{serving['metadata']['name']}"}
        assert {each["spec"]["issuerRef"]["name"] for each in of_kind(objects, "Certificate")} == names(
            objects, "Issuer"
        )
        return
    secret = one(objects, "Secret")["metadata"]["name"]
    assert f"--webhook-cert-secret={secret}" in arguments
    for each in configurations:
        word = each["kind"].removesuffix("WebhookConfiguration").upper()
        assert env[f"KUBEWRIGHT_{word}_CONFIGURATION"] == each["metadata"]["name"]
    granted = rights(*of_kind(objects, "Role", "ClusterRole"))
    assert ("", "secrets", secret, "update") in granted
    assert {name for _, _, name, verb in granted if name and verb == "patch"} == names(
        holders, CRD, *CONFIGURATIONS
    )
