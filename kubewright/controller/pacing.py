"""Keeps passes away from an outside system that has refused, whatever wakes them meanwhile."""

import time
from collections.abc import Hashable

from kubewright.controller.outcome import Failure
from kubewright.guard import Seconds, seconds_of


class Cooldown:
    """Backoff for one call to an outside system. The queue's own yields to every change in the cluster."""

    def __init__(self, first: Seconds, longest: Seconds) -> None:
        self._first, self._longest = seconds_of(first, "first"), seconds_of(longest, "longest")
        self._delay = self._until = 0.0
        self._failure: Failure | None = None
        self._inputs: Hashable = None

    def check(self, inputs: Hashable = None) -> None:
        """Raise the last failure again, unless its time is up or the call's `inputs` have changed."""
        left = self._until - time.monotonic()
        if self._failure and left > 0 and self._inputs in (None, inputs):
            raise Failure(str(self._failure), reason=self._failure.reason, retry_after=left)

    def failed(self, failure: Failure, inputs: Hashable = None) -> Failure:
        """Record a failure, and return it for raising. Its own `retry_after` holds for any inputs."""
        delay = failure.retry_after
        if delay is None:
            delay = min(2 * self._delay or self._first, self._longest)
            self._delay = failure.retry_after = delay
            self._inputs = inputs
        else:
            self._inputs = None
        self._failure = Failure(str(failure), reason=failure.reason)  # without the traceback and its frames
        self._until = time.monotonic() + delay
        return failure

    def succeeded(self) -> None:
        self._delay, self._failure = 0, None
