"""Test tools for projects: a real control plane, a simulated node, injected faults and crash sweeps.

The fixtures come from the pytest plugin, which loads by itself.
"""

from kubewright.manager.pki import issue as issue_certificate
from kubewright.local.cluster import LocalCluster
from kubewright.testing.harness import RunningManager
from kubewright.local.kube import Kube, condition, is_ready
from kubewright.local.node import SimulatedNode
from kubewright.local.processes import Background, free_port
from kubewright.testing.proxy import FaultProxy
from kubewright.local.stage import Stage
from kubewright.testing.sweep import Sweep
from kubewright.local.waiting import consistently, eventually

__all__ = [
    "Background",
    "FaultProxy",
    "Kube",
    "LocalCluster",
    "RunningManager",
    "SimulatedNode",
    "Stage",
    "Sweep",
    "condition",
    "consistently",
    "eventually",
    "free_port",
    "is_ready",
    "issue_certificate",
]
