"""What a pass can do besides writing objects, as plain values. Only the `Executor` carries them out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from kubewright.model.objects import Key

OutsideAction = Literal["create", "update", "delete"]


@dataclass(frozen=True, slots=True)
class Exec:
    """Run a command in a container."""

    pod: Key
    uid: str
    container: str
    command: tuple[str, ...]
    stdin: bytes | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class PortForward:
    """Connect to a port of a pod."""

    pod: Key
    port: int


@dataclass(frozen=True, slots=True)
class PlainRequest:
    """Any request to the API server. The framework does not know what it changes."""

    method: str
    path: str
    body: Any = field(repr=False)
    query: Mapping[str, str]
    content_type: str


@dataclass(frozen=True, slots=True)
class OutsideChange:
    """What an author's code says, in a dry run, that it would do to a system outside the cluster."""

    action: OutsideAction
    what: str


Effect = Exec | PortForward | PlainRequest | OutsideChange
