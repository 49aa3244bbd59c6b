"""The workqueue against a plain model, on a clock that the test moves."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from kubewright.controller.queue import LONGEST_BACKOFF, WorkQueue


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 0
        self.queue = WorkQueue(lambda: self.now)
        self.wanted = {}  # the time from which, and how urgently, each key is owed a pass
        self.held = set()

    @rule(key=st.sampled_from("abc"), urgent=st.booleans(), delay=st.sampled_from([0, 0, 1, 5]))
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
            k: urgent for k, (due, urgent) in self.wanted.items() if due <= self.now and k not in self.held
        }
        item = self.queue.take()
        assert bool(item) == bool(ready)
        if item:
            assert item.urgent == ready[item.key] == max(ready.values())
            del self.wanted[item.key]
            self.held.add(item.key)

    @precondition(lambda self: self.held)
    @rule(data=st.data())
    def done(self, data):
        self.held.remove(key := data.draw(st.sampled_from(sorted(self.held))))
        self.queue.done(key)

    @invariant()
    def no_delayed_key_is_slept_through(self):
        later = [due for due, _ in self.wanted.values() if due > self.now]
        assert not later or self.queue.next_due() <= min(later)


TestAgainstModel = Machine.TestCase


def test_keys_of_one_priority_are_first_in_first_out():
    queue = WorkQueue(lambda: 0)
    for key in "cabca":
        queue.add(key, "test")
    assert [item.key for item in iter(queue.take, None)] == ["c", "a", "b"]


def test_backoff_doubles_for_each_key_up_to_a_limit_until_forgotten():
    queue = WorkQueue(lambda: 0)
    delays = [queue.backoff("a") for _ in range(2000)]
    assert (delays[:3], delays[-1], queue.backoff("b")) == ([0.005, 0.01, 0.02], LONGEST_BACKOFF, 0.005)
    queue.forget("a")
    assert queue.backoff("a") == 0.005
