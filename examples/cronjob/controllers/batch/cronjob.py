from datetime import UTC, datetime

from kubernetes.client import V1Job, V1LocalObjectReference, V1ObjectMeta
from kubewright import Context, Controller, is_child_of, now

from apis.batch.v1.cronjob import CronJob
from controllers.batch import schedule

OWNER = "batch.example.com/cronjob"
TIME_IN_NAME = "%Y%m%d%H%M"


class CronJobController(Controller[CronJob]):
    """Each pass applies the Jobs that should exist. The others are pruned, which trims the history."""

    supports_dry_run = True
    owns = (V1Job,)

    async def reconcile(self, cronjob: CronJob, ctx: Context) -> None:
        with ctx.validating("BadSchedule") as errors:
            errors.invalid("spec.schedule", schedule.check(cronjob.spec.schedule))
        moment, status = now(), cronjob.status
        labelled = await ctx.list(V1Job, labels={OWNER: cronjob.name})
        jobs = {due_time(job): job for job in labelled if is_child_of(job, cronjob) and not is_leaving(job)}

        # A Job proves that its time was served. Store that before the Job can be pruned.
        if jobs and (status.last_schedule_time is None or max(jobs) > status.last_schedule_time):
            status.last_schedule_time = max(jobs)
            await ctx.checkpoint()

        limits = {
            "Complete": cronjob.spec.successful_jobs_history_limit,
            "Failed": cronjob.spec.failed_jobs_history_limit,
        }
        for ending, limit in limits.items():
            ended = [due for due, job in jobs.items() if ending_of(job) == ending]
            for due in sorted(ended, reverse=True)[:limit]:
                await ctx.apply(new_job(cronjob, due), once=True)

        running = sorted(due for due, job in jobs.items() if ending_of(job) is None)
        policy, starting = cronjob.spec.concurrency_policy, time_to_serve(cronjob, moment, ctx)
        if starting and not (running and policy == "Forbid"):
            while running and policy == "Replace":
                await ctx.delete(jobs[running.pop()])
            running.append(starting)
        for due in running:
            await ctx.apply(new_job(cronjob, due), once=True)
        status.active = [V1LocalObjectReference(name=job_name(cronjob, due)) for due in running]
        if starting in running:
            status.last_schedule_time = starting

        following = schedule.following(cronjob.spec.schedule, moment)
        if following and not cronjob.spec.suspend:
            ctx.requeue_after(following - moment)


def time_to_serve(cronjob: CronJob, moment: datetime, ctx: Context) -> datetime | None:
    """The latest time in the schedule, if it still wants a Job. One that is past its deadline is recorded."""
    spec, status = cronjob.spec, cronjob.status
    due = schedule.latest(spec.schedule, moment)
    settled = [cronjob.metadata.creation_timestamp, status.last_schedule_time, status.last_missed_time]
    if spec.suspend or due is None or any(time and time >= due for time in settled):
        return None
    if spec.starting_deadline_seconds and (moment - due).total_seconds() > spec.starting_deadline_seconds:
        status.last_missed_time = due
        ctx.event("Missed", f"it is too late for the Job of {due:%Y-%m-%d %H:%M}", warning=True)
        return None
    return due


def job_name(cronjob: CronJob, due: datetime) -> str:
    """It follows from the time, so no crash can start a Job twice."""
    return f"{cronjob.name}-{due:{TIME_IN_NAME}}"


def new_job(cronjob: CronJob, due: datetime) -> V1Job:
    template = cronjob.spec.job_template
    given = template.metadata or V1ObjectMeta()
    metadata = V1ObjectMeta(
        name=job_name(cronjob, due),
        labels=(given.labels or {}) | {OWNER: cronjob.name},
        annotations=given.annotations,
    )
    return V1Job(metadata=metadata, spec=template.spec)


def due_time(job: V1Job) -> datetime:
    assert job.metadata and job.metadata.name
    return datetime.strptime(job.metadata.name.rpartition("-")[2], TIME_IN_NAME).replace(tzinfo=UTC)


def is_leaving(job: V1Job) -> bool:
    return bool(job.metadata and job.metadata.deletion_timestamp)


def ending_of(job: V1Job) -> str | None:
    """`Complete`, `Failed`, or None while it runs."""
    conditions = job.status.conditions if job.status else None
    for condition in conditions or []:
        if condition.type in ("Complete", "Failed") and condition.status == "True":
            return condition.type
    return None
