"""A project's samples, and whether each has settled as it says it will."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubewright.client.errors import ApiError
from kubewright.codegen.config import sample_files
from kubewright.local.kube import Kube, condition, is_ready
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.objects import kind_of
from kubewright.project.registry import Project
from kubewright.text.yamlio import read_objects

EXPECT = "dev.kubewright.io/expect"
"""`Ready=False` for a condition, `status.phase=active` for a field, or `exists`."""
NOTE = "dev.kubewright.io/note"
"""Shown beside the sample: what stands in for the real thing, say."""


Apply = Callable[[Kube, Json], bool]
"""Writes a sample. False means that an object of its name is somebody else's, and was left alone."""


def apply_as_it_is(kube: Kube, obj: Json) -> bool:
    kube.apply(obj, fieldValidation="Strict")
    return True


@dataclass
class Sample:
    file: Path
    obj: Json
    expect: str
    state: str = "not applied"
    detail: str = ""
    applied: bool = False
    settled: bool = False
    skipped: bool = False
    """Whether it counts as settled while the cluster does not serve its kind."""

    @property
    def note(self) -> str:
        return str((self.obj["metadata"].get("annotations") or {}).get(NOTE, ""))

    def advance(self, kube: Kube, apply: Apply = apply_as_it_is) -> None:
        """Apply it if that has not succeeded yet, and look at how it is."""
        metadata = self.obj["metadata"]
        kube = kube.within(metadata.get("namespace") or kube.namespace or "default")
        if not kube.serves(self.obj):
            self.state, self.detail, self.settled = (
                "skipped",
                "the cluster does not serve this kind",
                self.skipped,
            )
            return
        try:
            self.applied = self.applied or apply(kube, self.obj)
            if not self.applied:
                self.state, self.detail, self.settled = "left alone", "it was there already", True
                return
            live = kube.get(kube.kind(self.obj), metadata["name"])
        except ApiError as error:
            self.state, self.settled = "missing" if self.applied else "refused", False
            self.detail = f"{self.file.name}: {error}"
            return
        ready, status = condition(live), live.get("status") or {}
        readiness = ready and ("Ready" if is_ready(live) else "Not ready")
        self.state = readiness or str(status.get("phase") or _field(live, self.expect) or "admitted")
        self.detail = "" if is_ready(live) else ready.get("message", "")
        self.settled = _meets(live, self.expect)


def _meets(obj: Json, expectation: str) -> bool:
    subject, _, wanted = expectation.partition("=")
    if expectation in ("exists", "Ready=True"):
        return expectation == "exists" or is_ready(obj)
    if "." not in subject:
        return condition(obj, subject).get("status") == wanted
    return str(_field(obj, expectation)) == wanted


def _field(obj: Json, expectation: str) -> Any:
    """The value of the field that an expectation is about."""
    value: Any = obj
    for step in expectation.partition("=")[0].split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def read_samples(project: Project) -> list[Sample]:
    """By default, one with a controller and conditions is to become Ready, and any other just to exist."""
    own = [each for each in project.registrations if each.model]
    controlled = {(each.kind.group, each.kind.name) for each in own if each.controllers}
    with_conditions = {
        each.kind
        for each in own
        if each.model
        and "conditions" in getattr(each.model.model_fields["status"].annotation, "model_fields", ())
    }
    samples = []
    for file in sample_files(project.root):
        for obj in read_objects(file):
            if not (isinstance(obj.get("metadata"), dict) and isinstance(obj["metadata"].get("name"), str)):
                raise InputError(f"{file}: the {obj['kind']} needs metadata.name, as text")
            kind = kind_of(obj)
            usual = (
                "Ready=True"
                if kind in with_conditions and (kind.group, kind.name) in controlled
                else "exists"
            )
            expect = (obj["metadata"].get("annotations") or {}).get(EXPECT, usual)
            foreign = any(each.kind == kind and not each.model for each in project.registrations)
            samples.append(Sample(file, obj, expect, skipped=foreign))
    return samples
