"""What the webhook refuses, in memory."""

from kubewright.testing import admit
from tests.kinds.instanceha.objects import instance_ha
from webhooks.instanceha.instanceha import InstanceHaWebhook


async def test_a_cloud_has_one_agent_in_a_namespace_and_no_insecure_ciphers():
    insecure = instance_ha("second", metricsTLS={"cipherSuites": "ALL:!NULL:+eNull"})
    second = await admit(InstanceHaWebhook, insecure, given=[instance_ha()])
    assert (second.code, second.fields) == (
        422,
        ["spec.openStackCloud", *["spec.metricsTLS.cipherSuites"] * 2],
    )
    assert "InstanceHa ha already" in second.message

    elsewhere = instance_ha()
    elsewhere["metadata"]["namespace"] = "elsewhere"
    for other in (instance_ha("second", openStackCloud="other"), elsewhere):
        assert (await admit(InstanceHaWebhook, other, given=[instance_ha()])).allowed


async def test_the_cloud_cannot_change():
    created = await admit(InstanceHaWebhook, instance_ha())
    assert created.allowed
    changed = await admit(InstanceHaWebhook, instance_ha(openStackCloud="other"), old=created.obj)
    assert (changed.code, changed.fields) == (422, ["spec.openStackCloud"])
