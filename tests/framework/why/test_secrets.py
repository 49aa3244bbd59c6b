"""No answer holds a value that the pass knew to be secret."""

import asyncio

from kubewright import Failure, Waiting
from kubewright.testing import eventually
from kubewright.text.redaction import LOG_SCOPE, Redactor, add_log_scope
from tests.framework.widgets import CONFIG_MAP, SECRET, WIDGET, controller, widget
from tests.support import secret

PASSWORD, TOKEN = "hunter2sesame", "tokenfromvault"


def test_reads_names_and_reasons(start_manager, kube, why):
    passes = []

    @controller(reads=(SECRET, CONFIG_MAP))
    async def careless(obj, ctx):
        passes.append(obj.name)
        if obj.spec.mode == "slow":
            await asyncio.Event().wait()
        await ctx.get(SECRET, "key", watch=False)
        ctx.hide(TOKEN)
        for value in (PASSWORD, TOKEN):
            await ctx.get(CONFIG_MAP, f"x-{value}")
            await ctx.get(CONFIG_MAP, "y", namespace=value)
            await ctx.list(CONFIG_MAP, labels={"a": value})
        ctx.hide("base64value==")
        await ctx.list(CONFIG_MAP, fields={"metadata.name": "base64value=="})
        ctx.event(PASSWORD, "a warning", warning=True)
        async with ctx.part(f"user-{PASSWORD}"):
            raise Waiting("no")
        raise Failure("bad", reason=f"wrong {PASSWORD}", retry_after=500)

    kube.create(secret("key", {"password": PASSWORD}))
    kube.create(widget())
    start_manager(careless).settle()
    eventually(lambda: len(why.json("widget/w")["warnings"]) == 2)
    report = why.json("widget/w")
    assert report["waitingFor"] == ["bad", "user-[redacted]: no"]
    assert "x-[redacted]" in [read["name"] for read in report["controllers"][0]["reads"]]
    assert not [value for value in (PASSWORD, TOKEN, "base64value") if value in str(report).lower()]

    # The reads of the last pass are still shown when the Secret has gone.
    passes.clear()
    kube.delete(SECRET, "key")
    kube.patch(WIDGET, "w", {"spec": {"mode": "slow"}})
    eventually(lambda: passes)
    assert PASSWORD not in str(why.json("widget/w")).lower()


def test_the_reason_that_a_pass_gives_for_a_wake(start_manager, kube, why):
    async def on_start(self, ctx):
        outside.append(ctx)

    outside = []

    @controller(reads=(SECRET,), on_start=on_start)
    async def waking(obj, ctx):
        if obj.name == "waker":
            await ctx.get(SECRET, "key")
            outside[0].wake(obj.namespace, "w", f"rotated to {PASSWORD}")

    kube.create(secret("key", {"password": PASSWORD}))
    kube.create(widget())
    manager = start_manager(waking)
    manager.settle()
    kube.create(widget("waker"))
    manager.settle()
    assert why.controller("widget/w")["passes"][0]["trigger"] == "woken: rotated to [redacted]"


def test_a_log_line_has_a_reason_without_what_the_woken_pass_hides():
    redactor = Redactor()
    redactor.hide(PASSWORD)
    token = LOG_SCOPE.set(({"trigger": f"woken: {PASSWORD}"}, redactor))
    try:
        assert add_log_scope(None, "info", {}) == {"trigger": "woken: [redacted]"}
    finally:
        LOG_SCOPE.reset(token)
