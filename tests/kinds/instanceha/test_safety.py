"""Random fleets, failures and deaths of the agent. Each change that it makes is checked as it happens."""

from collections import Counter
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from programs.instanceha.fleet import Aggregate, Stage
from tests.kinds.instanceha.cloud import Cloud, ManualClock, Run


class Death(BaseException):
    pass


SETTINGS = st.fixed_dictionaries(
    {"threshold": st.sampled_from([30, 50, 100]), "max_hosts_per_cycle": st.integers(1, 3)},
    optional=dict.fromkeys(
        ["check_heartbeat", "check_kdump", "smart_evacuation", "force_enable"], st.just(True)
    ),
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from(
            [
                "dies",
                "dies",
                "beats",
                "dumps",
                "breaks",
                "is forced down",
                "is powered on",
                "scheduler",
                "cut off",
                "waits",
            ]
        ),
        st.integers(0, 7),
        st.sampled_from([0, 45, 130]),
        st.none() | st.integers(0, 14),  # the agent dies at this point of the poll, before or after a change
    ),
    min_size=3,
    max_size=12,
)


class World:
    def __init__(self, count, limit, config):
        self.cloud, self.clock, self.config, self.limit = Cloud(count), ManualClock(), config, limit
        self.guarded = frozenset(list(self.cloud.services)[:-1])
        self.cloud.groups = [
            Aggregate("a", self.guarded, {"evacuable": "true", "instanceha:max_failures": str(limit)})
        ]
        self.cloud.instant, self.cloud.around = "smart_evacuation" in config, self.around
        self.dumped = set()
        self.restart()

    def restart(self):
        self.run, self.started, self.beats = Run(self.cloud, self.clock, **self.config), self.clock.now(), {}

    def happen(self, what, name):
        cloud = self.cloud
        if what == "dies":
            cloud.set(name, up=False)
        elif what == "beats":
            self.clock.sleep(1)
            self.run.beat(name)
            self.beats[name] = self.clock.now()
        elif what == "dumps":
            self.run.dump(name)
            self.dumped.add(name)
        elif what == "breaks":
            cloud.broken_devices ^= {name}
        elif what == "is forced down":
            cloud.set(name, forced_down=True)
        elif what == "is powered on":
            cloud.off.discard(name)
        elif what == "scheduler":
            cloud.scheduler = not cloud.scheduler
        elif what == "cut off":
            self.run.cut_off = not self.run.cut_off

    def poll(self, after, fuse=None):
        self.clock.sleep(after)
        self.before, self.polled, self.fuse, self.begun = (
            {h.name: h for h in self.cloud.hosts()},
            self.clock.now(),
            fuse,
            set(),
        )
        with suppress(Death):
            self.run.poll()
        if self.fuse is not None and self.fuse < 0:
            self.restart()

    def around(self, action):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise Death
        if action:
            assert not self.run.cut_off
        if action and action[0] == "evacuate":
            host = self.cloud.placed[action[1]]
            assert host in self.cloud.off or ("check_kdump" in self.config and host in self.dumped)
        if action and action[0] in ("off", "force") and not self.before[action[1]].interrupted:
            self.check_brakes(action[1])

    def check_brakes(self, name):
        hosts = self.before.values()
        active, guarded = [h for h in hosts if h.active], [h for h in hosts if h.name in self.guarded]
        self.begun.add(name)
        assert name in self.guarded and not self.before[name].up and self.cloud.scheduler
        assert len(active) < 3 or any(host.up for host in active)
        assert 100 * sum(not host.up for host in guarded) <= self.config["threshold"] * len(guarded)
        assert len(self.begun) + sum(host.stage is Stage.EVACUATING for host in guarded) <= self.limit
        assert len(self.begun) <= self.config["max_hosts_per_cycle"]
        if "check_heartbeat" in self.config:
            assert self.polled - self.started >= 120 and self.polled - self.beats.get(name, 0) > 120


@settings(max_examples=400)
@given(st.integers(2, 8), st.integers(1, 4), SETTINGS, STEPS)
def test_no_brake_is_passed_no_running_host_is_evacuated_and_each_vm_moves_once(count, limit, config, steps):
    world = World(count, limit, config)
    for what, number, after, fuse in steps:
        world.happen(what, f"c{number % count}")
        world.poll(after, fuse)

    cloud = world.cloud
    cloud.scheduler, cloud.broken_devices = True, set()
    interrupted = [host.name for host in cloud.hosts() if host.interrupted]
    world.restart()
    world.poll(0)
    cloud.finish_moves()
    assert set(Counter(cloud.did("evacuate")).values()) <= {1}
    assert [
        name
        for name in interrupted
        if cloud.servers(name) or cloud.services[name].stage is not Stage.COMPLETE
    ] == []
    assert not [vm for vm in cloud.vms.values() if vm.lock_reason]


def test_a_death_at_any_point_of_a_recovery_is_made_up_for():
    for mode in ({}, {"smart_evacuation": True}):
        for fuse in range(24):
            world = World(4, 4, {"threshold": 50, "max_hosts_per_cycle": 1} | mode)
            world.happen("dies", "c0")
            world.poll(0, fuse)
            world.poll(45)
            assert sorted(world.cloud.did("evacuate")) == ["c0-vm0", "c0-vm1"]
            assert world.cloud.services["c0"].stage is Stage.COMPLETE and not world.cloud.off
