"""Decides what to do about each CRD on a cluster that others use too. Nothing here writes."""

from dataclasses import dataclass
from typing import Literal

from kubewright.cli.dev.crds import dropped_fields, meaning, storage_version, without_conversion
from kubewright.cli.dev.remote_kube import RemoteKube
from kubewright.client.errors import ApiError
from kubewright.codegen.compatibility.crds import converts
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.objects import describe, key_of

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


@dataclass(frozen=True)
class Step:
    action: Literal["create", "update", "keep"]
    crd: Json
    remark: str = ""

    @property
    def name(self) -> str:
        return str(self.crd["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.action} CRD {self.name}" + (f" ({self.remark})" if self.remark else "")


def plan_crds(kube: RemoteKube, own: list[Json], extra: list[Json], *, update: bool) -> list[Step]:
    """A step for each CRD, or an InputError with every objection. `update` is `--update-crds`."""
    steps, problems = [], []
    for crd in own + extra:
        try:
            live = kube.find(CRD, crd["metadata"]["name"])
            if live and crd in extra and not kube.made(live):
                steps.append(Step("keep", live, "installed by somebody else"))
            else:
                steps.append(_step(kube, crd, live, update))
        except (InputError, ApiError) as error:
            problems.append(f"CRD {crd['metadata']['name']}: {error}")
    if problems:
        raise InputError("\n".join([*problems, "No CRD was changed."]))
    return steps


def _step(kube: RemoteKube, crd: Json, live: Json | None, update: bool) -> Step:
    stored = storage_version(crd).get("name")
    ours = live is None or kube.made(live)
    wanted = without_conversion(crd)
    remark = f"only {stored} is served, since nothing converts" if converts(crd) else ""
    if live and converts(live):
        # Whoever installed it serves its conversion. That part is not in our apply, so it stays.
        wanted = crd | {"spec": {key: value for key, value in crd["spec"].items() if key != "conversion"}}
        remark = "its conversion webhook stays, and other versions work only while that answers"
    result = kube.apply(wanted, dryRun="All")
    if live is None:
        return Step("create", wanted, remark)
    if live["metadata"].get("deletionTimestamp"):
        raise InputError("it is being deleted")
    if meaning(result) == meaning(live):
        return Step("keep", live, remark)
    others = [name for name in live["status"].get("storedVersions", ()) if name != stored]
    if converts(crd) and not converts(live) and others:
        raise InputError(
            f"objects may be stored as {', '.join(others)}, and the cluster cannot call this machine to "
            f"convert them to {stored}; deploy the manager once, or use a local cluster"
        )
    if not (update or ours):
        writers = ", ".join(sorted(kube.other_writers(live))) or "somebody else"
        raise InputError(f"it was written by {writers}, and differs from yours; --update-crds overwrites it")
    if not update:
        _refuse_to_drop_fields(kube, result, live)
    return Step("update", wanted, remark)


def _refuse_to_drop_fields(kube: RemoteKube, new: Json, live: Json) -> None:
    """The next write to an object would remove, for good, each field that the schema no longer has."""
    spec, stored = live["spec"], storage_version(live)["name"]
    kind = Kind(f"{spec['group']}/{stored}", spec["names"]["kind"], spec["names"]["plural"])
    schema = storage_version(new)["schema"]["openAPIV3Schema"]
    for obj in kube.list_if_served(kind):
        fields = list(dropped_fields(obj, schema))
        if fields and not kube.made(obj, also="kubewright"):  # a sample is in its file
            raise InputError(
                f"{describe(kind, key_of(obj))} would lose {', '.join(fields[:5])}; --update-crds allows that"
            )
