"""Test tools for projects: passes and reviews in memory; a real control plane, injected faults and sweeps.

The fixtures come from the pytest plugin, which loads by itself.
"""

from kubewright.local.cluster import LocalCluster
from kubewright.local.kube import Kube, condition, is_ready
from kubewright.local.node import SimulatedNode
from kubewright.local.pods import Command, PodStandIn
from kubewright.local.processes import Background, free_port
from kubewright.local.stage import Stage
from kubewright.local.waiting import consistently, eventually
from kubewright.manager.pki import issue as issue_certificate
from kubewright.testing.clock import Clock
from kubewright.testing.harness import RunningManager
from kubewright.testing.life_cycle import LifeCycle
from kubewright.testing.passes import PassResult, run_pass
from kubewright.testing.proxy import FaultProxy
from kubewright.testing.reviews import AdmissionResult, admit, convert
from kubewright.testing.sweep import Sweep

__all__ = [
    "AdmissionResult",
    "Background",
    "Clock",
    "Command",
    "FaultProxy",
    "Kube",
    "LifeCycle",
    "LocalCluster",
    "PassResult",
    "PodStandIn",
    "RunningManager",
    "SimulatedNode",
    "Stage",
    "Sweep",
    "admit",
    "condition",
    "consistently",
    "convert",
    "eventually",
    "free_port",
    "is_ready",
    "issue_certificate",
    "run_pass",
]
