"""A controller's series, under the names that controller-runtime gives them."""

import time

from kubewright.controller.queue import WorkQueue
from kubewright.controller.record import PassRecord
from kubewright.metrics import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_ONE, _QUEUE = ["controller"], ["name", "controller"]
_RUNTIME = "controller_runtime_"

_TOTAL = Counter(_RUNTIME + "reconcile", "Passes, by how they ended.", [*_ONE, "result"])
_ERRORS = Counter(_RUNTIME + "reconcile_errors", "Passes that failed.", _ONE)
_TERMINAL = Counter(_RUNTIME + "terminal_reconcile_errors", "Failed passes that are not retried.", _ONE)
_PANICS = Counter(_RUNTIME + "reconcile_panics", "Passes that raised an unexpected exception.", _ONE)
_TIMEOUTS = Counter(_RUNTIME + "reconcile_timeouts", "Passes that ran out of time.", _ONE)
_TIME = Histogram(_RUNTIME + "reconcile_time_seconds", "Length of a pass.", _ONE, buckets=_SECONDS)
_WORKERS = Gauge(_RUNTIME + "max_concurrent_reconciles", "Passes that may run at once.", _ONE)
_ACTIVE = Gauge(_RUNTIME + "active_workers", "Passes running now.", _ONE)
_DEPTH = Gauge("workqueue_depth", "Keys waiting for a worker.", [*_QUEUE, "priority"])
_ADDS = Counter("workqueue_adds", "Keys queued.", _QUEUE)
_RETRIES = Counter("workqueue_retries", "Keys queued again after a failure.", _QUEUE)
_WAIT = Histogram("workqueue_queue_duration_seconds", "Wait for a worker.", _QUEUE, buckets=_SECONDS)
_WORK = Histogram("workqueue_work_duration_seconds", "Time a key is held.", _QUEUE, buckets=_SECONDS)
_UNFINISHED = Gauge("workqueue_unfinished_work_seconds", "Total age of running passes.", _QUEUE)
_LONGEST = Gauge("workqueue_longest_running_processor_seconds", "Age of the oldest running pass.", _QUEUE)


class Metrics:
    """The series of one controller."""

    def __init__(self, name: str, workers: int, queue: WorkQueue) -> None:
        self.adds = _ADDS.labels(name, name)
        self.retries = _RETRIES.labels(name, name)
        self.wait = _WAIT.labels(name, name)
        results = ("success", "error", "requeue", "requeue_after")
        self._results = {result: _TOTAL.labels(name, result) for result in results}
        self._errors = _ERRORS.labels(name)
        self._terminal = _TERMINAL.labels(name)
        self._panics = _PANICS.labels(name)
        self._timeouts = _TIMEOUTS.labels(name)
        self._time = _TIME.labels(name)
        self._work = _WORK.labels(name, name)

        def ages() -> list[float]:
            return [time.monotonic() - since for since in list(queue.held.values())]

        _WORKERS.labels(name).set(workers)
        _ACTIVE.labels(name).set_function(lambda: len(queue.held))
        _DEPTH.labels(name, name, "0").set_function(lambda: queue.depth(urgent=True))
        _DEPTH.labels(name, name, "-100").set_function(lambda: queue.depth(urgent=False))
        _UNFINISHED.labels(name, name).set_function(lambda: sum(ages()))
        _LONGEST.labels(name, name).set_function(lambda: max(ages(), default=0))

    def count_pass(self, record: PassRecord, seconds: float, *, runs_again: bool) -> None:
        self._time.observe(seconds)
        self._work.observe(seconds)
        failures = record.failures
        if record.ended_in_hidden_conflict:
            self._results["requeue"].inc()
        elif failures:
            self._results["error"].inc()
            self._errors.inc()
            if all(failure.terminal for failure in failures):
                self._terminal.inc()
            if any(failure.unexpected for failure in failures):
                self._panics.inc()
            if any(failure.reason == "TimedOut" for failure in failures):
                self._timeouts.inc()
        elif runs_again:
            self._results["requeue_after"].inc()
        else:
            self._results["success"].inc()
