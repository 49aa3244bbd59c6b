import itertools

import pytest
from kubewright import Kind, Terminal
from kubewright.testing import PodStandIn, condition, eventually, is_ready, run_pass

from controllers.db import scripts
from controllers.db.database import DatabaseController
from controllers.db.members import NOT_RUNNING, Member, State
from controllers.db.roles import next_step
from dev.postgres import Postgres

EDIT = {"spec": {"template": {"metadata": {"annotations": {"restarted": "once"}}}, "databases": ["users"]}}


def pod(number, revision="new"):
    status = {"containerStatuses": [{"name": "postgres", "state": {"running": {}}}]}
    status["containerStatuses"][0] |= {"image": "", "imageID": "", "ready": True, "restartCount": 0}
    labels, spec = {"controller-revision-hash": revision}, {"containers": [{"name": "postgres"}]}
    return Kind("v1", "Pod").new(f"shop-{number}", labels=labels, spec=spec, status=status)


async def pass_with(sample, states, revisions=("new", "new")):
    """The pass after the StatefulSet has reported, with pods that answer with these states."""
    first = await run_pass(DatabaseController, sample("Database"))
    first.get("StatefulSet", "shop")["status"] = {
        "replicas": 2,
        "observedGeneration": 1,
        "updateRevision": "new",
    }
    given = [pod(number, revision) for number, revision in enumerate(revisions)]
    answers = PodStandIn(exec=lambda command: states[int(command.pod[-1])])
    return await run_pass(DatabaseController, first, given=given, pods={"*": answers})


@pytest.mark.asyncio
async def test_the_users_template_reaches_the_pods(sample):
    database = sample("Database")
    database["spec"]["template"]["metadata"] = {"labels": {"team": "sales"}}
    template = (await run_pass(DatabaseController, database)).get("StatefulSet", "shop")["spec"]["template"]
    assert template["metadata"]["labels"] == {"team": "sales", "db.example.com/database": "shop"}
    assert template["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "100m", "memory": "128Mi"}}


@pytest.mark.asyncio
async def test_a_template_without_the_container_is_refused(sample):
    database = sample("Database")
    database["spec"]["template"]["spec"]["containers"][0]["name"] = "other"
    assert (await run_pass(DatabaseController, database)).outcome.reason == "InvalidSpec"


@pytest.mark.parametrize(
    ("states", "revisions", "evicted"),
    [
        (["primary", "streaming"], ["old", "old"], ["shop-1"]),
        (["streaming", "primary"], ["old", "old"], ["shop-0"]),
        (["primary", "standby"], ["old", "new"], []),
        (["primary", "streaming"], ["old", "new"], ["shop-0"]),
        (["primary", "streaming"], ["new", "new"], []),
        (["empty", "empty"], ["old", "old"], ["shop-0"]),
        (["starting", "empty"], ["old", "old"], ["shop-1"]),
    ],
)
@pytest.mark.asyncio
async def test_the_replica_restarts_first(sample, states, revisions, evicted):
    result = await pass_with(sample, states, revisions)
    assert [each["metadata"]["name"] for each in result.deleted] == evicted


@pytest.mark.asyncio
async def test_the_replica_is_promoted_when_the_primary_has_restarted(sample):
    result = await pass_with(sample, ["stopped-primary", "standby"])
    assert (result.commands[-1].pod, result.commands[-1].stdin.decode()) == ("shop-1", scripts.PROMOTE)
    assert result.status["primary"] == "shop-1"


def test_no_pod_becomes_the_primary_while_the_other_may_be_one():
    made_primary = 0
    for first, second, last in itertools.product(State, State, ["", "a", "b"]):
        try:
            step = next_step([Member("a", first), Member("b", second)], last)
        except Terminal:
            continue
        if step and step.action != "copy" and step.member.state is not State.STOPPED_STANDBY:
            assert step.peer.state in NOT_RUNNING, (first, second, last)
            made_primary += 1
    assert made_primary


@pytest.fixture
def postgres(node, monkeypatch):
    monkeypatch.setenv("CHECK_SECONDS", "0.1")
    postgres = Postgres()
    node.stand_in("*", "shop-*", postgres.pods)
    return postgres


def test_a_new_template_moves_the_primary_once(postgres, kube, manager, sample):
    made = kube.create(sample("Database"))
    kube.wait("Database", "shop")
    kube.patch("Database", "shop", EDIT)
    kube.wait("Database", "shop", lambda obj: is_ready(obj) and obj["status"]["primary"] == "shop-1", 60)
    steps = ["initialise shop-0", "copy shop-1", "start shop-1", "promote shop-1", "copy shop-0"]
    assert postgres.history == steps
    assert postgres.server(kube.namespace, "shop-1").databases == {"orders", "users"}
    assert kube.get("Service", "shop")["spec"]["selector"]["statefulset.kubernetes.io/pod-name"] == "shop-1"
    manager.assert_stable(made, skip=["Secret"])


def test_a_plan_runs_no_command_and_foresees_no_failover(postgres, kube, manager, sample):
    made = kube.create(sample("Database"))
    kube.wait("Database", "shop")
    manager.settle()
    settled = manager.plan(kube.namespace)
    assert settled["changes"] == settled["effects"] == settled["waiting"] == []

    plan = manager.assert_planned(made, {"spec": {"databases": ["users"]}})
    [command] = plan["effects"]
    assert command["action"] == "exec" and "names=users" in command["what"]
    eventually(lambda: "users" in postgres.server(kube.namespace, "shop-0").databases)


def test_the_check_notices_that_replication_has_stopped(postgres, kube, manager, sample):
    kube.create(sample("Database"))
    kube.wait("Database", "shop")
    manager.settle()
    postgres.is_cut = True
    kube.wait("Database", "shop", lambda obj: "shop-1 is standby" in condition(obj)["message"])
    postgres.is_cut = False
    eventually(lambda: is_ready(kube.get("Database", "shop")))
    assert "promote shop-1" not in postgres.history


@pytest.fixture
def volumes(postgres):
    def in_namespace(namespace):
        servers = [postgres.server(namespace, name) for name in ("shop-0", "shop-1")]
        return sorted([server.volume, *sorted(server.databases)] for server in servers)

    return in_namespace


def test_a_crash_at_any_write_changes_nothing(sweep, sample, volumes):
    sweep(sample("Database"), edit=EDIT, outside=volumes)


def test_restores_and_deletions_lose_nothing(life_cycle, sample, volumes):
    life_cycle(sample("Database"), edit={"spec": {"databases": ["orders"]}}, outside=volumes)
