"""`dev` on a control plane of its own, which goes when it ends."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from kubewright.cli.dev.crds import without_conversion
from kubewright.cli.dev.sources import Tree
from kubewright.local.cluster import MANAGER_NAMESPACE, LocalCluster
from kubewright.local.kube import Kube
from kubewright.local.node import SimulatedNode
from kubewright.local.samples import Sample, apply_as_it_is
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.plan.deployed import DEV_EXTENSION
from kubewright.project.registry import Project


class LocalTarget:
    """Everything is installed, webhooks too, and the manager has the rights that its manifests give it."""

    kube: Kube
    node: SimulatedNode | None
    with_stand_ins = True
    caption = "The node is simulated: pods are marked ready, but run nothing."
    pause = 0.3

    def __init__(self, folder: Path, console: Console) -> None:
        self._folder, self._console = folder, console
        self.kubeconfig = folder / "kubeconfig"

    @contextmanager
    def opened(self, tree: Tree) -> Iterator[None]:
        self._console.print("Starting etcd, kube-apiserver and kube-controller-manager")
        with LocalCluster(self._folder) as self._cluster:
            self.kube, self.node = self._cluster.kube, self._cluster.node
            self.install(tree)
            yield

    def install(self, tree: Tree) -> None:
        self._cluster.install(tree.project, [without_conversion(crd) for crd in tree.extra_crds])

    def describe_manager(self, variables: Mapping[str, str], flags: Sequence[str]) -> None:
        """Note in the kubeconfig how the manager runs, so that a plan too talks to the stand-ins."""
        config = self._cluster.config()
        extension = {"name": DEV_EXTENSION, "extension": {"variables": dict(variables), "flags": list(flags)}}
        described = replace(config, cluster=config.cluster | {"extensions": [extension]})
        self._cluster.write_kubeconfig(self.kubeconfig.name, described)

    def manager_flags(self, project: Project) -> Json:
        cluster = self._cluster
        config = cluster.config(cluster.token_for(project), namespace=MANAGER_NAMESPACE)
        return {
            "kubeconfig": cluster.write_kubeconfig("manager.kubeconfig", config),
            "webhook-port": cluster.webhook_port,
            "webhook-cert-path": cluster.webhook_certificates,
        }

    def is_active(self, metrics: str) -> bool:
        return True

    def samples(self, tree: Tree) -> list[Sample]:
        return tree.samples

    def apply_sample(self, kube: Kube, obj: Json) -> bool:
        return apply_as_it_is(kube, obj)

    def check(self) -> None:
        for name, process in self._cluster.processes.items():
            if process.exit_code is not None:
                raise InputError(f"{name} exited with status {process.exit_code}:\n{process.tail()}")

    def announce(self) -> None:
        self._console.print(f"ready: export KUBECONFIG={self.kubeconfig}", style="bold")
        self._console.print(f"  kubectl: {self._cluster.binaries['kubectl']}")
