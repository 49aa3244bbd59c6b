"""What a project's CRDs are compared with."""

from dataclasses import dataclass, field

from kubewright.model.base import Json


@dataclass
class Baseline:
    name: str
    """How messages call it."""
    crds: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be compared."""
