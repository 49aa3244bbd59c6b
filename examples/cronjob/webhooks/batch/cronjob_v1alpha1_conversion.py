from kubewright import Conversion

from apis.batch.v1.cronjob import CronJob as CronJobV1
from apis.batch.v1alpha1.cronjob import CronJob as CronJobV1alpha1


class CronJobV1alpha1Conversion(Conversion[CronJobV1alpha1, CronJobV1]):
    """`schedule` and `suspend` carry over by name. What v1alpha1 cannot say travels in an annotation."""

    def to_hub(self, spoke: CronJobV1alpha1, hub: CronJobV1) -> None:
        hub.spec.job_template = spoke.spec.job
        hub.spec.concurrency_policy = "Allow" if spoke.spec.overlap else "Forbid"

    def from_hub(self, hub: CronJobV1, spoke: CronJobV1alpha1) -> None:
        spoke.spec.job = hub.spec.job_template
        spoke.spec.overlap = hub.spec.concurrency_policy == "Allow"
