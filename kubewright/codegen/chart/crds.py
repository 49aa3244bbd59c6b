"""The CRDs as templates.

They are not in the chart's `crds` folder, since Helm never upgrades what is there. Nor are they data that a
template reads, since Helm would round their large integers.
"""

from kubewright.codegen.crd import build_crds
from kubewright.model.base import Json
from kubewright.project.registry import Project
from kubewright.text import yamlio

_KEPT = {
    # Deleting a CRD deletes every object of its kind.
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false,ServerSideApply=true",
    # Argo CD then stops at a refused CRD.
    "argocd.argoproj.io/sync-wave": "-1",
}
_SERVICE, _NAMESPACE, _INJECTION = "RELEASE_SERVICE", "RELEASE_NAMESPACE", "RELEASE_INJECTION"


def crd_templates(project: Project) -> dict[str, str]:
    """By their paths under `templates`."""
    kinds = {family[0].kind.name + family[0].kind.group: name for name, family in project.kinds.items()}
    crds = build_crds(
        project, lambda path: {"service": {"name": _SERVICE, "namespace": _NAMESPACE, "path": path}}
    )
    return {
        f"crds/{crd['metadata']['name']}.yaml": _template(
            project, kinds[crd["spec"]["names"]["kind"] + crd["spec"]["group"]], crd
        )
        for crd in crds
    }


def _template(project: Project, kind: str, crd: Json) -> str:
    annotations = _KEPT | crd["metadata"].get("annotations", {})
    if "conversion" in crd["spec"]:
        annotations[_INJECTION] = _INJECTION
    text = yamlio.dump(crd | {"metadata": crd["metadata"] | {"annotations": annotations}})
    # A description or a default may hold braces.
    text = text.replace("{{", '{{ "{{" }}')
    if "conversion" in crd["spec"]:
        injection = (
            "{{- if .Values.certManager.enabled }}\n"
            f'    cert-manager.io/inject-ca-from: {{{{ include "{project.name}.certificate" . }}}}\n'
            "    {{- end }}"
        )
        service = f'{{{{ include "{project.name}.fullname" . }}}}-webhook-service'
        text = text.replace(f"{_INJECTION}: {_INJECTION}", injection, 1)
        text = text.replace(f"name: {_SERVICE}", f"name: {service}", 1)
        text = text.replace(f"namespace: {_NAMESPACE}", "namespace: {{ .Release.Namespace | quote }}", 1)
    return f'{{{{- if and .Values.crds.install (has "{kind}" .Values.kinds) }}}}\n{text}{{{{- end }}}}\n'
