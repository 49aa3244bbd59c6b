from kubewright import Review, Webhook, check_dns_label

from apis.batch.v1.cronjob import CronJob
from controllers.batch import schedule

LONGEST_NAME = 50  # a Job's name has 13 characters more, and may have 63


class CronJobWebhook(Webhook[CronJob]):
    async def validate(self, cronjob: CronJob, old: CronJob | None, review: Review) -> None:
        review.invalid("metadata.name", check_dns_label(cronjob.name, LONGEST_NAME))
        review.invalid("spec.schedule", schedule.check(cronjob.spec.schedule))
        job = cronjob.spec.job_template.spec
        if job is None or job.template.spec is None:
            review.required("spec.jobTemplate.spec.template.spec")
        elif job.template.spec.restart_policy not in ("Never", "OnFailure"):
            review.unsupported("spec.jobTemplate.spec.template.spec.restartPolicy", "use Never or OnFailure")
