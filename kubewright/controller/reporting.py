"""The default way to show a pass in a status: standard conditions."""

from functools import cache
from typing import Any

from kubewright.controller.outcome import Report
from kubewright.model.base import Model
from kubewright.model.meta import Condition, set_condition
from kubewright.model.resource import Resource

_REASONS = {"done": "Reconciled", "waiting": "Waiting", "failed": "Error"}


@cache
def has_standard_conditions(status: Any) -> bool:
    field = getattr(status, "model_fields", {}).get("conditions")
    return field is not None and field.annotation == list[Condition]


def report_conditions(obj: Any, report: Report, summary: str | None) -> None:
    if not (isinstance(obj, Resource) and isinstance(obj.status, Model)):
        return
    if not has_standard_conditions(type(obj.status)):
        return
    conditions: list[Condition] = vars(obj.status)["conditions"]
    generation = obj.metadata.generation
    outcomes = {summary: report.outcome} if summary else {}
    for name, outcome in (outcomes | dict(report.steps)).items():
        reason = outcome.reason or _REASONS[outcome.state]
        set_condition(conditions, name, outcome.done, reason, outcome.message, generation=generation)
    if report.outcome.done:
        # What is left from an earlier spec belongs to a step that this one no longer takes.
        conditions[:] = [c for c in conditions if (c.observed_generation or generation) >= generation]


def observe_generation(obj: Any) -> None:
    status = obj.status if isinstance(obj, Resource) else None
    if isinstance(status, Model) and "observed_generation" in vars(status):
        vars(status)["observed_generation"] = obj.metadata.generation
