"""Which pods a pass announces, and how, in memory."""

from controllers.common.kinds import ATTACHMENT
from controllers.network.announcements import FRR
from controllers.network.bgpconfiguration import BGPConfigurationController
from kubewright.testing import condition, is_ready, run_pass
from tests.kinds.network.bgp import (
    GROUP,
    attachment,
    base,
    bgp,
    internal,
    on,
    pod,
    prefixes_by_pod,
)
from tests.kinds.network.objects import state

ADDRESS = ["172.17.0.40/32"]
INTERNAL = internal("default")


def inside(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def running(name="foo", **keywords):
    return pod(name, **keywords) | {"status": {"phase": "Running"}}


async def announce(*given, **spec):
    """A pass in a site that has an attachment definition, and the base of worker-0 in namespace `frr`."""
    site = [attachment(), inside("frr", base())]
    return await run_pass(BGPConfigurationController, bgp("frr", **spec), given=[*site, *given])


def announced(result):
    ours = [each for each in result.objects if f"{GROUP}/pod-name" in each["metadata"].get("labels", ())]
    return prefixes_by_pod(each for each in ours if each["metadata"]["namespace"] == "frr")


async def test_it_waits_for_the_crds_and_names_them():
    result = await run_pass(BGPConfigurationController, bgp("frr"), unserved=[FRR, ATTACHMENT])
    assert f"{FRR.resource} and {ATTACHMENT.resource}" in condition(result.obj)["message"]
    assert state(result.obj, "ServiceConfigReady") == ("False", "Requested", "Info")


async def test_every_form_of_the_annotation_counts_whenever_it_comes():
    forms = {"bare": "internalapi", "quoted": '"internalapi"', "none": "[]", "empty": ""}
    pods = [running(name, annotations=internal("default", requested=text)) for name, text in forms.items()]
    result = await announce(*pods, running("late"), pod("pending", annotations=INTERNAL))
    assert announced(result) == {"bare": ADDRESS, "quoted": ADDRESS}
    result = await announce(*result.objects, running("late", annotations=INTERNAL))
    assert announced(result) == {"bare": ADDRESS, "quoted": ADDRESS, "late": ADDRESS}
    assert is_ready(result.obj)


async def test_a_predictable_address_comes_last():
    labels = {"predictableip": "172.67.0.102"}
    result = await announce(
        running("alone", labels=labels), running("both", labels=labels, annotations=INTERNAL)
    )
    assert announced(result) == {"alone": ["172.67.0.102/32"], "both": ["172.17.0.40/32", "172.67.0.102/32"]}


async def test_an_announcement_selects_its_pods_node_and_goes_with_the_pod():
    rack = {"matchLabels": {"rack": "one"}}
    selectors = [{"nodeName": "worker-2", "nodeSelector": rack}]
    bases = [inside("frr", base("worker-1")), inside("frr", base("worker-2", rack))]
    for node, selector in (("worker-0", on("worker-0")), ("worker-1", on("worker-1")), ("worker-2", rack)):
        placed = running(node=node, annotations=INTERNAL)
        result = await announce(*bases, placed, frrNodeConfigurationSelector=selectors)
        assert result.get(FRR, "default-foo")["spec"]["nodeSelector"] == selector
        assert announced(await announce(*bases, *result.children)) == {}
