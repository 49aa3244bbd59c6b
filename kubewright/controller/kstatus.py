"""The conditions `Reconciling` and `Stalled`, by which kstatus tells Flux and Helm how an object is doing.

kstatus takes an object to be in progress while `status.observedGeneration` is not its generation, and
otherwise goes by the first of these two conditions that is True. So at most one of them is ever present.

A summary is the `ready_condition` of one controller. Several controllers may keep the two conditions of one
object. Each derives them from the stored summaries in the same way, so none undoes what another wrote.
"""

from collections.abc import Sequence
from typing import Any, TypeGuard

from kubewright.controller.outcome import Outcome, Report
from kubewright.controller.reporting import has_standard_conditions, report_conditions
from kubewright.model.meta import Condition, find_condition, set_condition
from kubewright.model.resource import Resource

RECONCILING, STALLED = "Reconciling", "Stalled"


def follows_kstatus(model: object) -> TypeGuard[type[Resource[Any, Any]]]:
    """Whether it is a model that says `kstatus=True`, and whose status has the fields for that."""
    if not (isinstance(model, type) and issubclass(model, Resource) and model.__definition__.kstatus):
        return False
    status: Any = model.model_fields["status"].annotation
    if not has_standard_conditions(status):
        return False
    field = status.model_fields.get("observed_generation")
    return field is not None and field.alias == "observedGeneration"


def report_progress(obj: Any, own: str, summaries: Sequence[str], report: Report) -> None:
    """Set or remove the two conditions, once the controller whose summary is `own` has reported a pass."""
    _date_summary(obj, own, report.outcome)
    conditions: list[Condition] = obj.status.conditions
    generation = obj.metadata.generation
    summaries = sorted({own, *summaries})
    current = {each.type: each for each in conditions if each.observed_generation == generation}
    unready = [name for name in summaries if name not in current or current[name].status != "True"]
    terminal = [each for each in (report.outcome, *report.parts.values()) if each.terminal]

    def show(type: str, summary: str, reason: str, message: str) -> None:
        if len(summaries) > 1:
            message = f"{summary}: {message}"  # which also says whose stall it is
        set_condition(conditions, type, True, reason, message, generation=generation)

    stall = current.get(STALLED)
    if stall and any(stall.message.startswith(f"{name}: ") for name in unready if name != own):
        shown = STALLED
    elif terminal and own in unready:
        shown = STALLED
        show(STALLED, own, terminal[0].reason or "Error", terminal[0].message)
    elif unready:
        shown = RECONCILING
        cause = current.get(unready[0])
        if cause:
            show(RECONCILING, cause.type, cause.reason, cause.message)
        else:
            show(RECONCILING, unready[0], "Waiting", "its controller has not reported on the latest change")
    else:
        shown = None
    obsolete = {RECONCILING, STALLED} - {shown}
    conditions[:] = [each for each in conditions if each.type not in obsolete]


def _date_summary(obj: Any, name: str, outcome: Outcome) -> None:
    """An author's own `report` may leave the summary out, or not say which generation it describes."""
    summary = find_condition(obj.status.conditions, name)
    if summary is None or summary.observed_generation not in (None, obj.metadata.generation):
        report_conditions(obj, Report(outcome, {}, {}), name)
    else:
        summary.observed_generation = obj.metadata.generation
