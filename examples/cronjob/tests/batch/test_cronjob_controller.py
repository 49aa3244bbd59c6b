from datetime import UTC, datetime, timedelta

import pytest
from kubewright.testing import Clock, eventually, is_ready, run_pass

from controllers.batch.cronjob import CronJobController

KIND = "CronJob.batch.example.com/v1"
HOUR = timedelta(hours=1)


@pytest.fixture
def clock():
    """Later than the real clock, by which the API server dates a new object. The sample is due every hour."""
    with Clock(datetime(2090, 1, 1, 0, 10, tzinfo=UTC)) as clock:
        yield clock


@pytest.fixture
def create(clock, sample):
    """Gives the result of the sample's first pass, in memory."""

    async def first_pass(**spec):
        cronjob = sample(KIND)
        return await run_pass(CronJobController, cronjob | {"spec": cronjob["spec"] | spec})

    return first_pass


@pytest.fixture
def after(clock):
    """Gives the result of another pass, some time later."""

    async def later_pass(delay, result):
        clock.advance(delay)
        result = await run_pass(CronJobController, result)
        assert result.outcome.done, result.outcome.message
        return result

    return later_pass


def hours(result):
    """The hour for which each Job was started."""
    return sorted(int(job["metadata"]["name"][-4:-2]) for job in result.objects if job["kind"] == "Job")


def finish(result, hour, ending="Complete"):
    job = result.get("Job", f"report-20900101{hour:02}00")
    job["status"] = {"conditions": [{"type": ending, "status": "True"}]}


@pytest.mark.asyncio
async def test_a_job_starts_when_it_is_due_and_only_once(create, after, sample):
    result = await create()
    assert (hours(result), result.requeue_after) == ([], 50 * 60)
    result = await after(50 * 60 - 1, result)
    assert (hours(result), result.requeue_after) == ([], 1)

    result = await after(1, result)
    (job,) = result.children
    assert job["spec"] == sample(KIND)["spec"]["jobTemplate"]["spec"]
    assert job["metadata"]["labels"]["team"] == "sales"
    assert result.status["active"] == [{"name": "report-209001010100"}]
    assert result.status["lastScheduleTime"] == "2090-01-01T01:00:00Z"

    result.objects.remove(job)
    assert hours(await after(60, result)) == []


@pytest.mark.asyncio
async def test_after_a_gap_only_the_latest_time_is_served(create, after):
    assert hours(await after(5 * HOUR, await create())) == [5]


@pytest.mark.asyncio
async def test_the_history_is_trimmed_to_its_limits(create, after):
    result = await create(successfulJobsHistoryLimit=2, failedJobsHistoryLimit=1)
    for hour, ending in enumerate(["Complete", "Failed", "Complete", "Failed", "Complete"], 1):
        result = await after(HOUR, result)
        finish(result, hour, ending)
    result = await after(0, result)
    assert hours(result) == [3, 4, 5] and "active" not in result.status


@pytest.mark.asyncio
@pytest.mark.parametrize(("policy", "running"), [("Allow", [1, 2]), ("Forbid", [1]), ("Replace", [2])])
async def test_a_job_is_due_while_another_runs(create, after, policy, running):
    result = await after(HOUR, await create(concurrencyPolicy=policy))
    result = await after(HOUR, result)
    assert hours(result) == running
    finish(result, running[0])
    assert 2 in hours(await after(60, result))


@pytest.mark.asyncio
async def test_a_time_that_is_past_its_deadline_is_missed(create, after):
    result = await after(HOUR, await create(startingDeadlineSeconds=300))
    assert hours(result) == [] and [event["reason"] for event in result.events] == ["Missed"]
    result = await after(60, result)
    assert hours(result) == [] and result.events == []
    assert hours(await after(54 * 60, result)) == [2]


@pytest.mark.asyncio
async def test_nothing_starts_while_it_is_suspended(create, after):
    result = await after(HOUR, await create(suspend=True))
    assert (hours(result), result.requeue_after) == ([], None)
    result.obj["spec"]["suspend"] = False
    assert hours(await after(60, result)) == [1]


def has_finished_a_job(cronjob):
    return is_ready(cronjob) and "lastScheduleTime" in cronjob["status"] and "active" not in cronjob["status"]


def test_jobs_run_on_a_cluster_as_the_clock_moves(clock, kube, manager, sample):
    cronjob = sample(KIND)
    cronjob["spec"]["successfulJobsHistoryLimit"] = 1
    kube.create(cronjob)
    kube.wait(KIND, "report", has_finished_a_job)

    clock.advance(HOUR)
    manager.restart()  # its timers go by the real clock
    eventually(lambda: [job["metadata"]["name"] for job in kube.list("Job")] == ["report-209001010100"])
    assert (
        kube.wait(KIND, "report", has_finished_a_job)["status"]["lastScheduleTime"] == "2090-01-01T01:00:00Z"
    )
    manager.assert_quiet()


# At the clock's ten past, this makes a second Job due, and the first one too many.
EDIT = {"spec": {"schedule": "5 * * * *", "successfulJobsHistoryLimit": 1}}


def test_a_plan_shows_the_job_that_a_lower_limit_removes(clock, kube, manager, sample):
    made = kube.create(sample(KIND))
    kube.wait(KIND, "report", has_finished_a_job)
    plan = manager.assert_planned(made, {"spec": {"successfulJobsHistoryLimit": 0}})
    assert {(each["action"], each["kind"]) for each in plan["changes"]} == {
        ("update", "CronJob"),
        ("delete", "Job"),
    }


def test_a_crash_at_any_write_changes_nothing(clock, sweep, sample):
    sweep(sample(KIND), edit=EDIT, settled=has_finished_a_job)


def test_restores_and_deletions_lose_nothing(clock, life_cycle, sample):
    life_cycle(sample(KIND), edit={"spec": {"suspend": True}}, settled=has_finished_a_job)
