"""The workqueue against a plain model, on a clock that the test moves."""

import tracemalloc
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from kubewright.controller.queue import LONGEST_BACKOFF, SLOW_SECONDS, URGENT_IN_A_ROW, WorkQueue

KEYS = [("a", "1"), ("a", "2"), ("a", "3"), ("b", "1"), ("b", "2"), ("c", "1")]
LONGEST_WAIT = (URGENT_IN_A_ROW + 1) * 3 * 3  # priorities, namespaces, keys in a namespace
"""In turns, however the keys come and go."""


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 0
        self.queue = WorkQueue(lambda: self.now)
        self.wanted = {}  # the time from which, and how urgently, each key is owed a pass
        self.held = {}  # since when
        self.paused = set()
        self.passed_over = Counter()
        self.urgent_in_a_row = 0

    @initialize(workers=st.integers(1, 3))
    def start(self, workers):
        self.workers = workers

    @rule(key=st.sampled_from(KEYS), urgent=st.booleans(), delay=st.sampled_from([0, 0, 1, 5]))
    def add(self, key, urgent, delay):
        self.queue.add(key, "test", urgent=urgent, delay=delay)
        due, was_urgent = self.wanted.get(key, (float("inf"), False))
        self.wanted[key] = min(due, self.now + delay), urgent or was_urgent

    @rule(seconds=st.integers(1, 3))
    def wait(self, seconds):
        self.now += seconds

    @rule()
    def take(self):
        ready = {
            key: urgent
            for key, (due, urgent) in self.wanted.items()
            if due <= self.now and key not in self.held and key not in self.paused
        }
        extra = len(self.held) >= self.workers
        if extra:
            slow = [key for key, since in self.held.items() if self.now - since >= SLOW_SECONDS]
            counted = len(self.held) - len(slow) + len({namespace for namespace, _ in slow})
            busy = {namespace for namespace, _ in self.held}
            ready = {key: ready[key] for key in ready if counted < self.workers and key[0] not in busy}
        item = self.queue.take(self.workers)
        assert bool(item) == bool(ready)
        if not item:
            return
        assert item.urgent == ready[item.key]
        if not extra:
            self.check_turn(item, ready)
        del self.wanted[item.key], self.passed_over[item.key]
        self.held[item.key] = self.now

    def check_turn(self, item, ready):
        if len(set(ready.values())) == 2:
            assert item.urgent == (self.urgent_in_a_row < URGENT_IN_A_ROW)
        overtook = item.urgent and not all(ready.values())
        self.urgent_in_a_row = self.urgent_in_a_row + 1 if overtook else 0
        self.passed_over.update(ready.keys())
        assert max(self.passed_over.values()) <= LONGEST_WAIT

    @precondition(lambda self: self.held)
    @rule(data=st.data(), pause=st.sampled_from([False, False, True]))
    def done(self, data, pause):
        key = data.draw(st.sampled_from(sorted(self.held)))
        if pause:
            self.paused.add(key)
            self.queue.pause(key)
        del self.held[key]
        self.queue.done(key)

    @precondition(lambda self: self.paused)
    @rule(data=st.data())
    def resume(self, data):
        key = data.draw(st.sampled_from(sorted(self.paused)))
        self.paused.remove(key)
        self.queue.resume(key)

    @invariant()
    def extra_workers_are_bounded_and_one_worker_means_one(self):
        assert len(self.queue.held) <= 2 * self.workers - 1
        assert max(Counter(key[0] for key in self.queue.held).values(), default=0) <= self.workers

    @invariant()
    def no_delayed_key_is_slept_through(self):
        later = [due for due, _ in self.wanted.values() if due > self.now]
        assert not later or self.queue.next_due() <= min(later)


TestAgainstModel = Machine.TestCase
TestAgainstModel.settings = settings(stateful_step_count=80, max_examples=60)


def turns(queue, count, again=lambda item: False):
    """The keys of the next passes. Those that `again` accepts are queued anew at once."""
    keys = []
    for _ in range(count):
        item = queue.take()
        queue.done(item.key)
        if again(item):
            queue.add(item.key, "test")
        keys.append(item.key)
    return keys


def test_keys_that_are_always_urgent_leave_every_fifth_turn_to_the_first_list():
    queue = WorkQueue(lambda: 0)
    for index in range(30):
        queue.add(("a", f"old{index}"), "start", urgent=False)
        queue.add(("a", f"busy{index}"), "test")
    taken = turns(queue, 150, again=lambda item: item.urgent)
    assert taken[4::5] == [("a", f"old{index}") for index in range(30)]


def test_namespaces_take_turns():
    queue = WorkQueue(lambda: 0)
    for namespace, count in (("a", 100), ("b", 2), ("c", 1)):
        for index in range(count):
            queue.add((namespace, str(index)), "test")
    assert "".join(namespace for namespace, _ in turns(queue, 7)) == "abcabaa"


def test_one_namespace_gets_all_workers_and_another_an_extra_one_once_those_are_slow():
    now = 0
    queue = WorkQueue(lambda: now)
    for index in range(12):
        queue.add(("hung", str(index)), "test")
    assert len(list(iter(lambda: queue.take(4), None))) == 4
    for namespace in "bbcde":
        queue.add((namespace, str(queue.depth(urgent=True))), "test", urgent=True)
    assert queue.take(4) is None
    now = SLOW_SECONDS
    assert [item.key[0] for item in iter(lambda: queue.take(4), None)] == ["b", "c", "d"]


def test_ten_thousand_keys_take_little_memory_and_leave_none():
    keys = [(f"namespace{index % 100}", str(index)) for index in range(10_000)]
    queue = WorkQueue(lambda: 0)
    tracemalloc.start()
    try:
        for key in keys:
            queue.add(key, "test")
        queued = queue_memory()
        turns(queue, len(keys))
        assert queued < 250 * len(keys) and queue_memory() < queued / 20
    finally:
        tracemalloc.stop()


def queue_memory():
    """Only the queue's: other threads allocate meanwhile."""
    only_the_queue = [tracemalloc.Filter(True, "*/controller/queue.py")]
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(only_the_queue).traces)


def test_keys_of_one_priority_and_namespace_are_first_in_first_out():
    queue = WorkQueue(lambda: 0)
    for name in "cabca":
        queue.add(("namespace", name), "test")
    assert [item.key[1] for item in iter(queue.take, None)] == ["c", "a", "b"]


def test_backoff_doubles_for_each_key_up_to_a_limit_until_forgotten():
    queue = WorkQueue(lambda: 0)
    delays = [queue.backoff("a") for _ in range(2000)]
    assert (delays[:3], delays[-1], queue.backoff("b")) == ([0.005, 0.01, 0.02], LONGEST_BACKOFF, 0.005)
    queue.forget("a")
    assert queue.backoff("a") == 0.005
