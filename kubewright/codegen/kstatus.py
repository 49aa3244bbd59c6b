"""What a CRD needs so that kstatus does not take a new object for a ready one."""

from collections.abc import Iterator, Sequence

from kubewright.controller.base import summaries_of
from kubewright.controller.kstatus import follows_kstatus
from kubewright.model.base import Json
from kubewright.project.registry import Project, Registration

_UNOBSERVED = -1


def mark_unobserved(crd: Json, family: Sequence[Registration]) -> None:
    """Give the status a default, since kstatus takes an object without one to be ready.

    `family` holds the kind's versions. Where no controller would replace the default, a wait would never
    end, so there is none.
    """
    controllers = [cls for each in family for cls in each.controllers.values()]
    if not (
        all(follows_kstatus(each.model) for each in family) and summaries_of(family[0].kind, controllers)
    ):
        return
    for version in crd["spec"]["versions"]:
        status = version["schema"]["openAPIV3Schema"]["properties"]["status"]
        status["properties"]["observedGeneration"]["default"] = _UNOBSERVED
        status["default"] = status.get("default", {}) | {"observedGeneration": _UNOBSERVED}


def half_opted_in(project: Project) -> Iterator[str]:
    """Models that keep `kstatus=True` from working."""
    models = [each.model for each in project.registrations if each.model]
    opted_in = {model.__kind__.resource for model in models if model.__definition__.kstatus}
    for model in models:
        if model.__kind__.resource not in opted_in or follows_kstatus(model):
            continue
        if model.__definition__.kstatus:
            lack = (
                "says kstatus=True, so its status needs `conditions: Conditions = omitempty(list)` "
                "and `observed_generation: int = omitempty(0)`, with the wire name observedGeneration"
            )
        else:
            lack = "needs kstatus=True, as another of its versions has"
        source = model.__module__.replace(".", "/") + ".py"
        yield f"{source}: {model.__name__} {lack}; until then Flux and Helm take a new object to be ready"
