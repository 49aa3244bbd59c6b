"""Exec, logs, port-forward and eviction, through a real API server to the simulated node."""

import asyncio

import pytest

from kubewright import ExecResult, Failure, Kind, Undeclared, Waiting
from kubewright.testing import Background, PodStandIn, condition, eventually, is_ready, run_pass
from tests.framework.widgets import SECRET, WIDGET, controller, says, widget

POD, BUDGET = Kind("v1", "Pod"), Kind("policy/v1", "PodDisruptionBudget")
EVERYTHING = {POD: ["exec", "log", "portforward", "eviction"]}
LOGS = {"main": "one\ntwo\nthree\n", "side": "aside\n"}


def pod(name="db"):
    containers = [
        {"name": "side", "image": "none"},
        {"name": "main", "image": "none", "ports": [{"name": "sql", "containerPort": 5432}]},
    ]
    default = {"kubectl.kubernetes.io/default-container": "main"}
    return POD.new(name, labels={"app": "db"}, annotations=default, spec={"containers": containers})


def running(name="db"):
    statuses = [{"name": each, "state": {"running": {}}} for each in ("side", "main")]
    return pod(name) | {"status": {"phase": "Running", "containerStatuses": statuses}}


async def program(command):
    match command.args:
        case ["cat"]:
            return command.stdin
        case ["refuse"]:
            return ExecResult(b"partly", b"bad password " + command.stdin, 3)
        case ["hang"]:
            await asyncio.Event().wait()
    return " ".join([command.container, *command.args])


@pytest.fixture(scope="module")
def stand_in():
    async def shout(reader, writer):
        while data := await reader.read(65536):
            writer.write(data.upper())
            await writer.drain()
        writer.close()

    background = Background("server")
    server = background.call(asyncio.start_server(shout, "127.0.0.1", 0))
    yield PodStandIn(exec=program, logs=LOGS, ports={5432: server.sockets[0].getsockname()[1]})
    background.loop.call_soon_threadsafe(server.close)
    background.close()


async def ask(port, question):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(question)
        return await reader.readexactly(len(question))
    finally:
        writer.close()


@controller(subresources=EVERYTHING, reads=(SECRET,))
async def exercise(obj, ctx):
    """What must hold both in memory and on a cluster."""
    db = await ctx.require(POD, "db")
    assert (await ctx.exec(db, ["echo", "a b&c=d", "é"])).text == "main echo a b&c=d é"
    assert (await ctx.exec("db", ["id"], container="side")).text == "side id"
    large = bytes(range(256)) * 2000
    assert await ctx.exec(db, ["cat"], stdin=large) == ExecResult(large)
    assert (await ctx.exec(db, ["cat"], stdin="")).text == ""

    cut = await ctx.exec(db, ["cat"], stdin=large, limit=10)
    assert (cut.stdout, cut.truncated) == (large[:10], True)
    with pytest.raises(ValueError, match="more than 10 bytes"):
        _ = cut.text
    assert await ctx.exec(db, ["refuse"], check=False) == ExecResult(b"partly", b"bad password ", 3)
    await ctx.require(SECRET, "login")
    with pytest.raises(Failure, match=r"refuse in Pod .*/db exited with 3: bad password \[redacted\]"):
        await ctx.exec(db, ["refuse"], stdin="hunter22")
    with pytest.raises(Failure, match=r"hang in Pod .*/db did not finish in 0\.1 s"):
        await ctx.exec(db, ["hang"], timeout=0.1)
    with pytest.raises(Failure, match="has no container other; it has side, main"):
        await ctx.exec(db, ["id"], container="other")
    with pytest.raises(Waiting, match="does not exist"):
        await ctx.exec("absent", ["id"])
    with pytest.raises(Waiting, match="has been replaced"):
        await ctx.exec(db | {"metadata": db["metadata"] | {"uid": "earlier"}}, ["id"])
    with pytest.raises(TypeError, match="a list of strings"):
        await ctx.exec(db, "ls /data")

    assert await ctx.logs(db) == LOGS["main"]
    assert await ctx.logs(db, tail=2, limit=6) == "two\nth"
    assert await ctx.logs(db, container="side", since=60) == "aside\n"

    async with ctx.port_forward(db, "sql") as port:
        answers = await asyncio.gather(ask(port, b"hello"), ask(port, b"x" * 300_000))
        assert answers == [b"HELLO", b"X" * 300_000]
    with pytest.raises(Failure, match=r"cannot reach port 1 of Pod .*nothing listens on port 1"):
        async with ctx.port_forward(db, 1) as port:
            await ask(port, b"hello")
    obj.status.note = "exercised"


async def test_calls_into_a_pod_in_memory(stand_in):
    given = [running(), SECRET.new("login", stringData={"password": "hunter22"})]
    result = await run_pass(exercise, widget(), given=given, pods={"d*": stand_in})
    assert (result.outcome.error, result.status["note"]) == (None, "exercised")
    assert result.commands[0].args == ["echo", "a b&c=d", "é"]


def test_calls_into_a_pod_on_a_cluster(kube, node, start_manager, stand_in):
    node.stand_in(kube.namespace, "db", stand_in)
    kube.create(SECRET.new("login", stringData={"password": "hunter22"}))
    kube.create(pod())
    start_manager(exercise, namespaces=(kube.namespace,))
    kube.create(widget())
    assert kube.wait(WIDGET, "w")["status"]["note"] == "exercised"


@pytest.mark.long
def test_kubectl_takes_the_simulated_node_for_a_real_one(cluster, kube, node, stand_in):
    node.stand_in(kube.namespace, "db", stand_in)
    kube.create(pod())
    kube.wait(POD, "db")
    assert cluster.kubectl("-n", kube.namespace, "exec", "-i", "db", "--", "cat", input="hi").stdout == "hi"
    assert cluster.kubectl("-n", kube.namespace, "exec", "db", "--", "refuse").returncode == 3
    assert cluster.kubectl("-n", kube.namespace, "logs", "db", "--tail=1").stdout == "three\n"


async def test_a_pod_that_is_not_running_makes_the_pass_wait():
    @controller(subresources=EVERYTHING)
    async def early(obj, ctx):
        async with ctx.part("exec"):
            await ctx.exec("db", ["id"])
        async with ctx.part("logs"):
            await ctx.logs("db")
        async with ctx.part("port"), ctx.port_forward("db", 5432):
            pass

    result = await run_pass(early, widget(), given=[pod()])
    assert (result.outcome.state, result.requeue_after, result.commands) == ("waiting", 5, [])


async def test_each_call_names_the_declaration_that_it_lacks():
    @controller(reads=(POD,))
    async def undeclared(obj, ctx):
        db = await ctx.require(POD, "db")
        calls = {"exec": lambda: ctx.exec(db, ["id"]), "log": lambda: ctx.logs(db)}
        calls |= {"eviction": lambda: ctx.evict(db), "portforward": ctx.port_forward(db, 1).__aenter__}
        for name, call in calls.items():
            with pytest.raises(Undeclared, match=rf'add `subresources = .*: \["{name}"\]}}` to undeclared'):
                await call()
        await ctx.delete(db)

    result = await run_pass(undeclared, widget(), given=[running()])
    assert 'add `deletes = (Kind("v1", "Pod"),)`' in result.outcome.message


def test_a_refused_exec_says_what_the_server_said(kube, start_manager):
    @controller(subresources=EVERYTHING)
    async def refused(obj, ctx):
        await ctx.exec(await ctx.require(POD, "db"), ["id"])

    kube.create(pod())
    manager = start_manager(refused, namespaces=(kube.namespace,))
    with manager.proxy.fail(403, subresource="exec"):
        kube.create(widget())
        kube.wait(WIDGET, "w", says("injected 403 for get pods/db/exec"))
    kube.wait(WIDGET, "w", says("exited with 127: nothing runs in a simulated pod"))


def test_an_eviction_waits_for_its_budget_and_is_then_seen_at_once(kube, start_manager):
    afterwards = []

    @controller(subresources={POD: ["eviction"]})
    async def evicts(obj, ctx):
        db = await ctx.get(POD, "db")
        if db:
            await ctx.evict(db, grace_period=7)
            afterwards.append(await ctx.get(POD, "db"))

    held = pod()
    held["metadata"]["finalizers"] = ["example.com/hold"]
    kube.create(held)
    kube.create(BUDGET.new("guard", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}))
    kube.wait(BUDGET, "guard", lambda budget: budget["status"].get("currentHealthy") == 1)
    manager = start_manager(evicts, namespaces=(kube.namespace,))
    kube.create(widget())
    waiting = kube.wait(WIDGET, "w", says("cannot be evicted yet: The disruption budget guard needs 1"))
    assert condition(waiting, "Ready")["reason"] == "DisruptionBudget"
    assert is_ready(kube.get(POD, "db"))

    kube.delete(BUDGET, "guard")
    with manager.proxy.freeze_watches(resource="pods"):
        kube.patch(WIDGET, "w", {"spec": {"size": 2}})
        assert "deletionTimestamp" in eventually(lambda: afterwards)[0]["metadata"]
    manager.settle()
    accepted = [each for each in manager.proxy.writes if each.subresource == "eviction" and each.status < 300]
    assert [b'"gracePeriodSeconds":7' in each.body for each in accepted] == [True]
    kube.patch(POD, "db", {"metadata": {"finalizers": None}})


def test_an_eviction_spares_a_successor_of_the_same_name(kube, start_manager):
    @controller(subresources={POD: ["eviction"]})
    async def evicts(obj, ctx):
        db = await ctx.require(POD, "db")
        await ctx.evict(db | {"metadata": db["metadata"] | {"uid": "earlier"}})

    kube.create(pod())
    manager = start_manager(evicts, namespaces=(kube.namespace,))
    kube.create(widget())
    eventually(lambda: any(r.subresource == "eviction" and r.status == 409 for r in manager.proxy.writes))
    assert "deletionTimestamp" not in kube.get(POD, "db")["metadata"]
