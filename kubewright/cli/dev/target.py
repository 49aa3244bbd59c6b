"""What the edit loop needs of the cluster that it runs against."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from kubewright.cli.dev.sources import Tree
from kubewright.local.kube import Kube
from kubewright.local.node import SimulatedNode
from kubewright.local.samples import Sample
from kubewright.model.base import Json
from kubewright.project.registry import Project


class Target(Protocol):
    """A local control plane, or a cluster that the user has named."""

    kubeconfig: Path
    """What `KUBECONFIG` names for the project's code in this process. It exists once this is opened."""
    kube: Kube
    node: SimulatedNode | None
    with_stand_ins: bool
    caption: str
    """Shown under the samples."""
    pause: float
    """Seconds between two looks at the samples."""

    def opened(self, tree: Tree) -> AbstractContextManager[None]:
        """Start or reach the cluster, and install the tree's CRDs."""

    def install(self, tree: Tree) -> None:
        """Follow a save. If it raises an InputError, the manager that runs goes on."""

    def manager_flags(self, project: Project) -> Json:
        """They include `kubeconfig`."""

    def is_active(self, metrics: str) -> bool:
        """Whether the manager that serves these metrics may run its controllers."""

    def samples(self, tree: Tree) -> list[Sample]:
        """Those to apply."""

    def apply_sample(self, kube: Kube, obj: Json) -> bool:
        """A `samples.Apply`."""

    def check(self) -> None:
        """Called between saves. An InputError ends the command."""

    def announce(self) -> None:
        """Print the line that starts with `ready`."""
