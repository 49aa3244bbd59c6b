"""Compares a project's CRDs with earlier ones, and says what breaks."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from kubewright.cli.against.baseline import Baseline
from kubewright.cli.against.cluster import read_cluster
from kubewright.cli.against.git import read_commit
from kubewright.client.config import load_config
from kubewright.codegen.compatibility.crds import Break, breaks, versions_of
from kubewright.codegen.crd import build_crds
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.project.registry import Project
from kubewright.text.yamlio import read_text

CLUSTER = "cluster"
ACCEPTED = "config/accepted-breaks.txt"


@dataclass(frozen=True)
class Against:
    """The flags `--against`, `--kubeconfig` and `--context`."""

    refs: list[str]
    kubeconfig: str | None = None
    context: str = ""

    def __post_init__(self) -> None:
        if any(not ref.strip() for ref in self.refs):
            raise InputError("--against is empty; name a git ref, or say `--against cluster`")
        if (self.kubeconfig or self.context) and CLUSTER not in self.refs:
            raise InputError("--kubeconfig and --context go with `--against cluster`")

    def problems(self, project: Project) -> list[str]:
        """The lines of the report, if a change breaks something. What passes is printed."""
        if not self.refs:
            return []
        crds = build_crds(project, lambda _: {})
        accepted = _read_accepted(project.root)
        lines = []
        for ref in self.refs:
            lines += _judge(self._baseline(project, crds, ref), crds, accepted)
        return lines

    def _baseline(self, project: Project, crds: list[Json], ref: str) -> Baseline:
        if ref == CLUSTER:
            return asyncio.run(read_cluster(load_config(self.kubeconfig, self.context), project.name, crds))
        return read_commit(project.root, project.name, ref)


def _read_accepted(root: Path) -> set[str]:
    """A comment is a line like any other, which no break has."""
    if not (root / ACCEPTED).exists():
        return set()
    return {line.strip() for line in read_text(root / ACCEPTED).split("\n")}


def _judge(baseline: Baseline, crds: list[Json], accepted: set[str]) -> list[str]:
    found = breaks(baseline.crds, crds)
    refused = [each for each in found if not (each.can_be_accepted and each.line in accepted)]
    for note in [*baseline.notes, *_migrations_taken_on_trust(baseline, crds)]:
        print(f"note: {note}")
    for each in found:
        if each not in refused:
            print(f"accepted: {each.line}")
    if refused:
        return _report(baseline, refused)
    compared = "1 CRD" if len(baseline.crds) == 1 else f"{len(baseline.crds)} CRDs"
    print(f"No {'other ' if found else ''}breaking change against {baseline.name} ({compared} compared).")
    return []


def _migrations_taken_on_trust(baseline: Baseline, crds: list[Json]) -> list[str]:
    """A commit cannot say what clusters have stored."""
    present = {crd["metadata"]["name"]: versions_of(crd) for crd in crds}
    notes = []
    for crd in baseline.crds:
        name = crd["metadata"]["name"]
        if "status" not in crd and name in present:
            for version in sorted(versions_of(crd).keys() - present[name].keys()):
                notes.append(f"{version} is gone, so each cluster needs `kubewright migrate {name}` first")
    return notes


def _report(baseline: Baseline, refused: list[Break]) -> list[str]:
    count = "1 breaking change" if len(refused) == 1 else f"{len(refused)} breaking changes"
    lines = [f"{count} against {baseline.name}:", ""]
    for each in refused:
        lines += [each.line, f"    {each.safe_way}"]
    if any(each.can_be_accepted for each in refused):
        lines += [
            "",
            f"To accept a break, copy its first line into {ACCEPTED}, under a # comment that says why.",
        ]
    return lines
