from datetime import datetime
from typing import Literal

from kubernetes.client import V1JobTemplateSpec, V1LocalObjectReference
from kubewright import Column, Conditions, Int32, Model, Resource, omitempty
from pydantic import Field


class CronJobSpec(Model):
    schedule: str
    """When a Job is due: the five fields of a crontab line, in UTC."""
    job_template: V1JobTemplateSpec
    """What each Job is made from. Of its metadata, the labels and annotations are used."""
    suspend: bool = False
    """While true, no Job is started. Those that run are left alone."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    """If a Job is due while another runs: run both, wait for the other, or delete the other."""
    starting_deadline_seconds: Int32 | None = Field(default=None, ge=1)
    """How late a Job may start. Default: until the next is due."""
    successful_jobs_history_limit: Int32 = Field(default=3, ge=0)
    """How many Jobs that succeeded are kept."""
    failed_jobs_history_limit: Int32 = Field(default=1, ge=0)
    """How many Jobs that failed are kept."""


class CronJobStatus(Model):
    conditions: Conditions = omitempty(list)
    observed_generation: int = omitempty(0)
    active: list[V1LocalObjectReference] = omitempty(list)
    """The Jobs that have not finished."""
    last_schedule_time: datetime | None = None
    """When the latest Job was due."""
    last_missed_time: datetime | None = None
    """The latest time that got no Job, because its deadline had passed."""


class CronJob(
    Resource[CronJobSpec, CronJobStatus],
    api_version="batch.example.com/v1",
    kstatus=True,
    columns=[
        Column("Schedule", ".spec.schedule"),
        Column("Suspend", ".spec.suspend", "boolean"),
        Column("Last", ".status.lastScheduleTime", "date"),
    ],
):
    """Starts Jobs on a schedule."""

    spec: CronJobSpec
