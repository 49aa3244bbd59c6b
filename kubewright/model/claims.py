"""Which of several objects gets something that only one can have: a host name, a port, an address."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeVar

from kubewright.model.objects import Object, metadata_of

T = TypeVar("T", bound=Object)


def oldest_first(claimants: Iterable[T], *, prefer: Callable[[T], object] | None = None) -> list[T]:
    """The claimants in an order on which every pass and every manager agrees. The first one wins.

    Those for which `prefer` is true come before the others; use it for the one that already holds the thing.
    Creation times are whole seconds, so namespace and name break a tie. An object that is not stored yet,
    as in a webhook, is the youngest. One that is being deleted keeps its place, since its `finalize` may
    still be letting go.
    """

    def rank(claimant: T) -> tuple[bool, float, str, str]:
        metadata = metadata_of(claimant)
        preferred = prefer is not None and bool(prefer(claimant))
        created = _seconds(metadata.get("creationTimestamp"))
        return not preferred, created, metadata.get("namespace", ""), metadata.get("name", "")

    return sorted(claimants, key=rank)


def _seconds(created: str | datetime | None) -> float:
    if not created:
        return math.inf
    if isinstance(created, str):
        created = datetime.fromisoformat(created)
    return created.timestamp()
