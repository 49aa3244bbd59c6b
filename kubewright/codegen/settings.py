"""The reference page of a project's settings."""

from kubewright.codegen.config import NOTICE
from kubewright.codegen.deployment import namespace_of
from kubewright.project.registry import Project
from kubewright.project.setting_fields import Setting

PAGE = "docs/settings-reference.md"


def generate_settings_page(project: Project) -> dict[str, str]:
    if not project.settings:
        return {}
    name = project.object_name("settings")
    lines = [
        f"<!-- {NOTICE} -->",
        f"# Settings of {project.name}",
        "",
        "Give each to the manager as a variable or as a flag.",
        "The flag wins, and an empty variable counts as unset.",
        f"In a cluster, the defaults are in the ConfigMap `{name}` in `{namespace_of(project)}`,",
        "and a variable in the Deployment's `env` wins over them.",
    ]
    if any(setting.secret for setting in project.settings):
        lines.append(f"Put each secret in the Secret `{name}` there, under the name of its variable.")
    lines += ["", "| Variable | Flag | Type | Default | Meaning |", "|---|---|---|---|---|"]
    lines += [_row(setting) for setting in project.settings]
    return {PAGE: "\n".join(lines) + "\n"}


def _row(setting: Setting) -> str:
    default = f"`{setting.default_text}`" if setting.default_text else ""
    cells = [
        f"`{setting.variable}`",
        f"`{setting.flag}`",
        f"{setting.type_name}, secret" if setting.secret else setting.type_name,
        "required" if setting.required else default,
        setting.description,
    ]
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
