import pytest
from kubewright import ApiError
from kubewright.testing import admit

from webhooks.batch.cronjob import CronJobWebhook

KIND = "CronJob.batch.example.com/v1"


@pytest.mark.asyncio
@pytest.mark.parametrize("schedule", ["hourly", "61 * * * *", "0 0 30 2 *", "* * * * * *"])
async def test_a_bad_schedule_is_refused(sample, schedule):
    cronjob = sample(KIND)
    cronjob["spec"]["schedule"] = schedule
    assert (await admit(CronJobWebhook, cronjob)).fields == ["spec.schedule"]


@pytest.mark.asyncio
async def test_what_no_job_could_be_made_from_is_refused(sample):
    cronjob = sample(KIND) | {"metadata": {"name": "a" * 51}}
    del cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["restartPolicy"]
    faults = (await admit(CronJobWebhook, cronjob)).fields
    assert faults == ["metadata.name", "spec.jobTemplate.spec.template.spec.restartPolicy"]


def test_the_server_checks_the_template(kube, sample):
    cronjob = sample(KIND)
    (container,) = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    container["resources"]["limits"]["cpu"] = "lots"
    with pytest.raises(ApiError, match=r"limits\.cpu"):
        kube.create(cronjob)
