"""Argo CD's health checks for a project's kinds, as a patch for its ConfigMap `argocd-cm`."""

from typing import Any

from kubewright.controller.base import Controller
from kubewright.controller.kstatus import follows_kstatus
from kubewright.controller.reporting import has_standard_conditions
from kubewright.model.base import Json
from kubewright.project.registry import Project, Registration

# Argo CD runs this as Lua 5.1, without the string library. Two lines that describe the kind go before it.
_SCRIPT = """\
local status = obj.status or {}
local generation = obj.metadata.generation
local function is_current(report)
  return report.observedGeneration == nil or report.observedGeneration == generation
end
local function health(state, condition)
  if condition.message == nil or condition.message == "" then
    return {status = state, message = condition.reason}
  end
  return {status = state, message = condition.message}
end
local unreported = {status = "Progressing", message = "Waiting for the controller to report"}

if obj.metadata.deletionTimestamp ~= nil then
  return {status = "Progressing", message = "Being deleted"}
end
if not is_current(status) then
  return unreported
end
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.type ~= nil and is_current(condition) then
    conditions[condition.type] = condition
  end
end
for _, name in ipairs({"Stalled", "Degraded"}) do
  if conditions[name] ~= nil and conditions[name].status == "True" then
    return health("Degraded", conditions[name])
  end
end
local pending = nil
for _, name in ipairs(summaries) do
  local summary = conditions[name]
  if summary == nil then
    pending = pending or unreported
  elseif summary.status ~= "True" then
    if failures[summary.reason or ""] then
      return health("Degraded", summary)
    end
    pending = pending or health("Progressing", summary)
  end
end
return pending or health("Healthy", conditions[summaries[1]])
"""
_FAILURES = ("Error", "InvalidObject", "Degraded", "NotValid")
"""The reasons that the framework and the shipped kinds give for a failed pass."""


def health_checks(project: Project) -> dict[str, str]:
    """A script for each of the project's own kinds that reports conditions, by its key in `argocd-cm`."""
    families = {f"{family[0].kind.group}_{family[0].kind.name}": family for family in project.defined}
    checks = {}
    for name, family in sorted(families.items()):
        summaries = sorted({summary for each in family for summary in _summaries(each)})
        if not summaries:
            continue
        # With kstatus, `Stalled` tells a lasting failure from one that is retried. Without, nothing does.
        failures = () if all(follows_kstatus(each.model) for each in family) else _FAILURES
        listed = ", ".join(f'"{summary}"' for summary in summaries)
        keyed = ", ".join(f"{reason} = true" for reason in failures)
        head = f"local summaries = {{{listed}}}\nlocal failures = {{{keyed}}}\n"
        checks[f"resource.customizations.health.{name}"] = head + _SCRIPT
    return checks


def _summaries(version: Registration) -> list[str]:
    """The `ready_condition` of each controller of this version that writes one."""
    assert version.model
    status: Any = version.model.model_fields["status"].annotation
    if "conditions" not in getattr(status, "model_fields", {}):
        return []

    def reports(cls: type[Controller[Any]]) -> bool:
        return cls.overrides("report") or (cls.kind is version.model and has_standard_conditions(status))

    return [
        cls.ready_condition for cls in version.controllers.values() if cls.ready_condition and reports(cls)
    ]


def files(project: Project) -> dict[str, list[Json]]:
    """The objects of each file in `config/argocd`: the patch, and a kustomize component that applies it."""
    checks = health_checks(project)
    if not checks:
        return {}
    patch = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": checks}
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [{"path": "health_patch.yaml", "target": {"kind": "ConfigMap", "name": "argocd-cm"}}],
    }
    return {"health_patch": [patch], "kustomization": [component]}
