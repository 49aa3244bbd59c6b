"""What `init` and `sync` tell an author about the project's own files. None of it is a fault."""

from collections.abc import Iterator
from pathlib import Path

from kubewright.codegen.vendor import advice_on_requirement
from kubewright.project.file import ProjectFile, read_project_file

_ACTED_ON = (
    "kubewright.io",
    "go.kubebuilder.io",
    "base.go.kubebuilder.io",
    "kustomize.common.kubebuilder.io",
)
"""Plugins that lay out the code and config/, as sync does."""
_INSTEAD = {
    "helm.kubebuilder.io": "`kubewright chart` writes a Helm chart",
    "grafana.kubebuilder.io": "`kubewright sync` writes a dashboard to config/prometheus/dashboard.json",
    "autoupdate.kubebuilder.io": "`kubewright vendor` upgrades the project's copy of kubewright",
    "deploy-image.go.kubebuilder.io": "its kinds get plain controllers, in which you apply the Deployment",
    "manifests.sdk.operatorframework.io": "kubewright writes no OLM bundle",
    "scorecard.sdk.operatorframework.io": "kubewright writes no scorecard tests",
    "helm.sdk.operatorframework.io": "controllers are written in Python, and watches.yaml is not read",
    "ansible.sdk.operatorframework.io": "controllers are written in Python, and watches.yaml is not read",
}


def advice_on_project(root: Path) -> list[str]:
    return [*_idle_plugins(read_project_file(root / "PROJECT")), *advice_on_requirement(root)]


def _idle_plugins(file: ProjectFile) -> Iterator[str]:
    lines = {plugin: file.document.line("plugins", plugin) for plugin in file.header.plugins}
    for index, plugin in enumerate(file.layout):
        lines.setdefault(plugin, file.document.line("layout", index))
    for plugin, line in sorted(lines.items(), key=lambda item: item[1]):
        name = plugin.partition("/")[0]
        if name not in _ACTED_ON:
            instead = f"; {_INSTEAD[name]}" if name in _INSTEAD else ""
            yield f"PROJECT:{line}: the plugin {plugin} has no effect{instead}"
