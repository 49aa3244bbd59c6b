import pytest
from kubewright.testing import convert

HUB = "CronJob.batch.example.com/v1"
SPOKE = "CronJob.batch.example.com/v1alpha1"


@pytest.mark.asyncio
async def test_no_overlap_becomes_forbid(sample):
    spec = (await convert(sample(SPOKE), "v1"))["spec"]
    assert (spec["concurrencyPolicy"], spec["jobTemplate"]) == ("Forbid", sample(SPOKE)["spec"]["job"])


def test_an_edit_in_the_old_version_keeps_what_it_cannot_say(kube, sample):
    cronjob = sample(HUB)
    cronjob["spec"] |= {"concurrencyPolicy": "Replace", "startingDeadlineSeconds": 60}
    made = kube.create(cronjob)
    assert kube.patch(SPOKE, "report", {"spec": {"suspend": True}})["spec"]["overlap"] is False
    assert kube.get(HUB, "report")["spec"] == made["spec"] | {"suspend": True}
