"""Whether an object works, going by its status and by what its managers say."""

from kubewright.cli.why.health import Health, health_of, other_controllers_trouble
from kubewright.cli.why.managers import Replies
from kubewright.model.base import Json

_PENDING = {
    "new": "has not finished a pass over it since the manager started",
    "conflict": "has not finished a pass over it since one that wrote on stale data",
}


def verdict_on(obj: Json, replies: Replies) -> tuple[Health, list[str]]:
    """The health, and each cause of it. One controller that is done does not speak for the others."""
    controllers = [each for answer in replies.answers for each in answer["controllers"]]
    failed, waiting = _causes(controllers, "failed"), _causes(controllers, "waiting")
    paused = [
        f"it is paused, so the controller {each['name']} leaves it alone"
        for each in controllers
        if each["outcome"] == "paused"
    ]
    pending = [
        f"the controller {each['name']} {_PENDING[each['outcome']]}"
        for each in controllers
        if each["outcome"] in _PENDING
    ]
    causes = list(dict.fromkeys([*failed, *waiting, *paused, *pending]))
    # A manager knows more than a status says, or says yet.
    if failed:
        return Health("failed", failed[0]), causes
    if waiting:
        return Health("waiting", waiting[0]), causes
    if paused:
        return Health("paused", paused[0]), causes

    health = health_of(obj)
    if pending or not controllers or replies.silent_controllers:
        health = other_controllers_trouble(obj, health)
    if health.state in ("waiting", "failed"):
        return health, [health.summary, *pending]
    if pending:
        return Health("waiting", pending[0]), pending
    if health.state == "unknown" and controllers and all(each["outcome"] == "done" for each in controllers):
        return Health("ok", "reconciled"), []
    return health, []


def _causes(controllers: list[Json], outcome: str) -> list[str]:
    """Those of the controllers whose last pass ended so."""
    causes = [cause for each in controllers if each["outcome"] == outcome for cause in each["causes"]]
    return [each["message"].strip() or each["reason"] or "its controller gives no cause" for each in causes]
