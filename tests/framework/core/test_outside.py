"""What controllers of outside systems use."""

import asyncio
import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import pytest

from kubewright import Clients, Controller, Cooldown, Failure, Kind, retry_after
from kubewright.testing import eventually

CONFIG_MAP, TEMPLATE = Kind("v1", "ConfigMap"), Kind("v1", "LimitRange")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("3", 3),
        (" 0 ", 0),
        ("9" * 400, 86400),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("-1", None),
        ("²", None),
    ],
)
def test_retry_after_is_read(text, seconds):
    assert retry_after({"retry-after": text}) == seconds


def test_retry_after_may_be_a_date_or_absent():
    assert 3000 < retry_after({"Retry-After": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert retry_after({}) is None


def test_a_client_is_shared_and_replaced_but_never_closed_in_use():
    log = []

    @asynccontextmanager
    async def connect(name):
        await asyncio.sleep(0)
        log.append(f"+{name}")
        yield name
        log.append(f"-{name}")

    async def use(clients, key, version):
        async with clients.use(key, version, lambda: connect(f"{key}{version}")) as client:
            return client

    async def play():
        clients = Clients()
        assert await asyncio.gather(use(clients, "a", 1), use(clients, "a", 1)) == ["a1", "a1"]
        async with clients.use("a", 1, None):
            assert await use(clients, "a", 2) == "a2"
            assert log == ["+a1", "+a2"]
        await clients.close()
        hasty = Clients(idle=0)
        await use(hasty, "b", 1)
        await use(hasty, "c", 1)
        assert log == ["+a1", "+a2", "-a1", "-a2", "+b1", "+c1", "-b1"]
        await hasty.close()

    asyncio.run(play())


def test_a_cooldown_yields_to_new_inputs_unless_a_time_was_given():
    cooldown = Cooldown(100, 300)
    assert [cooldown.failed(Failure("no"), "old").retry_after for _ in range(3)] == [100, 200, 300]
    with pytest.raises(Failure, match="no"):
        cooldown.check("old")
    cooldown.check("new")
    cooldown.failed(Failure("throttled", retry_after=50), "new")
    with pytest.raises(Failure, match="throttled"):
        cooldown.check("newer")
    cooldown.succeeded()
    cooldown.check("new")


def test_a_co_owned_object_follows_its_first_owner_and_goes_with_its_last(kube, start_manager):
    gone = []

    class Sharer(Controller):
        kind, owns = TEMPLATE, (CONFIG_MAP,)

        async def reconcile(self, obj, ctx):
            if not obj["metadata"].get("labels"):
                await ctx.co_own(CONFIG_MAP.new("joint", data={obj["metadata"]["name"]: "x"}))
            elif joint := await ctx.get(CONFIG_MAP, "joint"):
                await ctx.leave(joint)

        def report(self, obj, report):
            pass

        def standing_objects(self):
            return [CONFIG_MAP.new("hello", namespace=kube.namespace, data={"version": "7"})]

        def on_deleted(self, obj, event):
            gone.append(obj["metadata"]["name"])
            event("Gone", "farewell", warning=True)

    manager = start_manager(Sharer, namespaces=(kube.namespace,))
    assert kube.wait_exists(CONFIG_MAP, "hello")["data"] == {"version": "7"}
    first = kube.create(TEMPLATE.new("a"))
    kube.wait_exists(CONFIG_MAP, "joint")
    kube.create(TEMPLATE.new("b"))
    joint = kube.wait(CONFIG_MAP, "joint", lambda obj: len(obj["metadata"]["ownerReferences"]) == 2)
    assert (joint["data"], joint["metadata"].get("labels")) == ({"a": "x"}, None)
    manager.assert_quiet()

    kube.delete(TEMPLATE, "a")
    kube.wait(CONFIG_MAP, "joint", lambda obj: obj["data"] == {"b": "x"})
    eventually(lambda: [(e["type"], e["reason"]) for e in kube.events(first)] == [("Warning", "Gone")])
    assert gone == ["a"]
    kube.patch(TEMPLATE, "b", {"metadata": {"labels": {"leave": "yes"}}})
    kube.wait_gone(CONFIG_MAP, "joint")
