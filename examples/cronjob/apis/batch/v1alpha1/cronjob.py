from kubernetes.client import V1JobTemplateSpec
from kubewright import Model, Resource

from apis.batch.v1.cronjob import CronJobStatus


class CronJobSpec(Model):
    schedule: str
    """When a Job is due: the five fields of a crontab line, in UTC."""
    job: V1JobTemplateSpec
    """What each Job is made from."""
    suspend: bool = False
    """While true, no Job is started."""
    overlap: bool = True
    """Whether a Job may start while another runs."""


class CronJob(Resource[CronJobSpec, CronJobStatus], api_version="batch.example.com/v1alpha1", kstatus=True):
    """The first form of a CronJob: it cannot replace a Job, and has no deadline or history limits."""

    spec: CronJobSpec
