"""The store against a model server, whose events, lists and replies arrive in any order."""

from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from kubewright.cache.entry import Entry
from kubewright.cache.store import Store
from kubewright.model.selector import Selector
from tests.framework.widgets import CONFIG_MAP

NAMES = st.sampled_from("ab")


def as_object(name, uid, version):
    return {"metadata": {"namespace": "n", "name": name, "uid": uid, "resourceVersion": str(version)}}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.store = Store(CONFIG_MAP, Selector(), [self.on_change], bodies=True)
        self.version, self.server = 0, {}
        self.events, self.replies, self.listing = [], [], None
        self.announced, self.newest, self.deleted = {}, {}, set()

    def on_change(self, change):
        name = change.key[1]
        assert self.announced.get(name) is change.old
        self.announced[name] = change.new
        if change.new:
            assert change.new.version >= self.newest.get(name, 0), "went back in time"
            assert change.new.uid not in self.deleted, "a deleted object returned"
            self.newest[name] = change.new.version
        if change.old and not (change.new and change.new.uid == change.old.uid):
            self.deleted.add(change.old.uid)

    @rule(name=NAMES, ours=st.booleans())
    def write(self, name, ours):
        self.version += 1
        uid = self.server[name][1] if name in self.server else f"uid-{self.version}"
        self.server[name] = state = name, uid, self.version
        self.events.append(("MODIFIED", state))
        self.replies += [partial(self.on_reply, state)] * ours

    def on_reply(self, state):
        self.store.on_reply(("n", state[0]), Entry(as_object(*state)))
        held = self.store.get(("n", state[0]))
        if self.server.get(state[0]) == state:
            assert held.version == state[2], "a write is not read back"

    @precondition(lambda self: self.server)
    @rule(data=st.data(), ours=st.booleans())
    def delete(self, data, ours):
        self.version += 1
        name, uid, _ = self.server.pop(data.draw(st.sampled_from(sorted(self.server))))
        self.events.append(("DELETED", (name, uid, self.version)))
        self.replies += [partial(self.store.on_deleted, ("n", name), uid)] * ours

    @precondition(lambda self: self.replies)
    @rule(data=st.data())
    def reply_arrives(self, data):
        self.replies.pop(data.draw(st.integers(0, len(self.replies) - 1)))()

    @precondition(lambda self: self.events and not self.listing)
    @rule()
    def event_arrives(self):
        type, state = self.events.pop(0)
        self.store.on_event(type, as_object(*state))

    @rule()
    def gap(self):
        self.events, self.listing = [], (list(self.server.values()), self.version)

    @precondition(lambda self: self.listing)
    @rule()
    def list_arrives(self):
        (states, version), self.listing = self.listing, None
        self.store.on_list({("n", s[0]): self.store.entry_for(as_object(*s)) for s in states}, version)

    @invariant()
    def converges(self):
        if not (self.events or self.listing):
            held = {key[1]: (key[1], entry.uid, entry.version) for key, entry in self.store.items()}
            assert held == self.server


TestAgainstModel = Machine.TestCase
TestAgainstModel.settings = settings(max_examples=300, stateful_step_count=25)
