import pytest
from kubewright.testing import convert

HUB = "Website.web.example.com/v1"
SPOKE = "Website.web.example.com/v1alpha1"


@pytest.mark.asyncio
async def test_the_nested_settings_become_flat(sample):
    nested = await convert(sample(SPOKE), "v1")
    nested["spec"]["dns"]["ttl"] = "2m"
    assert (await convert(nested, "v1alpha1"))["spec"]["ttlSeconds"] == 120


def test_the_flat_settings_become_nested(kube, sample):
    kube.create(sample(SPOKE))
    assert kube.get(HUB, "archive")["spec"]["dns"] == {"tokenSecret": "dns-token", "ttl": "1m30s"}


def test_an_edit_in_the_old_version_keeps_the_replicas(kube, sample):
    kube.create(sample(HUB))
    kube.patch(SPOKE, "blog", {"spec": {"ttlSeconds": 45}})
    spec = kube.get(HUB, "blog")["spec"]
    assert (spec["replicas"], spec["dns"]["ttl"]) == (2, "45s")


def test_a_file_in_the_old_version_is_planned_as_the_same_object(kube, manager, sample, provider):
    kube.create(sample("Secret"))
    made = kube.create(sample(SPOKE))
    kube.wait(HUB, "archive")
    plan = manager.assert_planned(made, {"spec": {"image": "nginx:new"}})
    changed = [(each["kind"], each["owner"]) for each in plan["changes"]]
    assert changed == [("Deployment", "Website/archive"), ("Website", None)] and plan["notes"] == []
