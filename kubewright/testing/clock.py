"""A clock that a test moves by hand."""

from datetime import UTC, datetime, timedelta
from typing import Self

from kubewright.model.scalars import TEST_CLOCKS


class Clock:
    """Within its `with` block, `kubewright.now()` reads this clock: in memory, and in a manager under test.

    It starts at `start`, or at the present, and stands still until it is moved. Timers, such as that of
    `ctx.requeue_after`, and the API server's timestamps go by the real clock.
    """

    def __init__(self, start: datetime | None = None) -> None:
        self.set(start or datetime.now(UTC))

    def __enter__(self) -> Self:
        TEST_CLOCKS.append(self.now)
        return self

    def __exit__(self, *_: object) -> None:
        TEST_CLOCKS.remove(self.now)

    def now(self) -> datetime:
        return self._moment.replace(microsecond=0)

    def set(self, moment: datetime) -> None:
        if moment.tzinfo is None:
            raise ValueError(f"{moment} needs a time zone, such as tzinfo=UTC")
        self._moment = moment.astimezone(UTC)

    def advance(self, by: float | timedelta) -> None:
        """Move on by a number of seconds, or a timedelta."""
        self._moment += by if isinstance(by, timedelta) else timedelta(seconds=by)
