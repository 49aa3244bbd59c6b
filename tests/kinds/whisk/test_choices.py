"""The pure decisions: notation, detection, images, and the table of components."""

import json
from datetime import UTC, datetime

import pytest

from apis.whisk.v1 import notation, rules
from apis.whisk.v1.unlisted import AlertManager
from apis.whisk.v1.whisk import SWITCHES, General
from controllers.whisk import detection
from controllers.whisk.components import COMPONENTS, alerting, preloader
from controllers.whisk.images import image
from controllers.whisk.publishing import KEYS, WITH_PASSWORDS
from programs.whisk import cron


def test_every_switch_has_a_component_that_comes_after_all_it_needs():
    names = [each.name for each in COMPONENTS]
    assert set(SWITCHES) <= set(names)
    for index, each in enumerate(COMPONENTS):
        assert set(each.needs) <= set(names[:index])
        assert {name for group in rules.NEEDS.get(each.name, ()) for name in group} <= set(each.needs)
    assert WITH_PASSWORDS <= KEYS


def test_sizes_and_durations_are_read_by_value():
    assert [notation.bytes_in(text) for text in ("1b", "2K", "3m", "1 GB", "1Mi", "5")] == [
        *(1, 2048, 3 << 20, 1 << 30, None, None)
    ]
    assert [notation.seconds_in(text) for text in ("500ms", "5m", "2 hours", "1.5s", "5")] == [
        *(0.5, 300, 7200, None, None)
    ]


@pytest.mark.parametrize(
    ("labels", "flavour"),
    [
        ({"k8s.io/cloud-provider-aws": "x"}, "eks"),
        ({"microk8s.io/cluster": "true"}, "microk8s"),
        ({"lke.linode.com/pool-id": "1"}, "lks"),
        ({"node.openshift.io/os_id": "rhcos"}, "openshift"),
        ({"beta.kubernetes.io/instance-type": "k3s"}, "k3s"),
        ({"cloud.google.com/gke-nodepool": "a", "nuvolaris.io/kube": "kind"}, "gke"),
        ({"kubernetes.azure.com/cluster": "a"}, "aks"),
        ({"nuvolaris.io/kube": "kind"}, "kind"),
        ({"node.kubernetes.io/instance-type": "large"}, "generic"),
    ],
)
def test_the_flavour_is_told_from_node_labels(labels, flavour):
    assert detection.flavour_of(labels) == flavour


def test_node_labels_fill_only_what_the_spec_leaves_open():
    labels = {
        "nuvolaris.io/apihost": "node.test",
        "nuvolaris.io/apiport": "8080",
        "nuvolaris.io/protocol": "https",
    }
    found = detection.with_node_overrides(General(apihost="spec.test"), labels)
    assert (found.apihost, found.apiport, found.protocol) == ("spec.test", 8080, "https")
    assert detection.with_node_overrides(General(kube="eks"), labels).apihost == "auto"


def test_classes_are_chosen_in_order_of_preference():
    choose = detection.choose_ingress_class
    assert choose(["a", "nginx", "traefik"], "k3s") == "nginx"
    assert choose(["a", "public"], "microk8s") == "public"
    assert choose(["a", "traefik"], "eks") == "a"
    assert [choose([], flavour) for flavour in ("k3s", "microk8s", "gke")] == ["traefik", "public", "nginx"]
    beta = {"storageclass.beta.kubernetes.io/is-default-class": "true"}
    classes = [{"metadata": {"name": "old", "annotations": beta}, "provisioner": "disks"}]
    assert detection.choose_storage_class("auto", classes) == ("old", "disks")
    assert detection.choose_storage_class("other", classes) == ("other", None)
    assert detection.choose_storage_class("auto", []) == (None, None)


def test_an_image_is_replaced_whole_or_by_halves(monkeypatch):
    monkeypatch.setenv("RELATED_IMAGE_WHISK_CONTROLLER", "mirror:5000/controller:1")
    assert image("controller") == "mirror:5000/controller:1"
    assert image("controller", tag="2") == "mirror:5000/controller:2"
    assert image("controller", "own:5000/ow") == "own:5000/ow:1"
    assert image("controller", "own:5000/ow:3", "2") == "own:5000/ow:3"
    assert image("controller", "ow@sha256:ab", "2") == "ow@sha256:ab"


def test_only_tagged_default_runtimes_are_preloaded():
    def family(prefix, **more):
        other = {"kind": "old", "image": {"prefix": prefix, "name": "old", "tag": "0"}}
        return [other, {"kind": "new", "default": True, "image": {"prefix": prefix, "name": "new", **more}}]

    families = {"Node.js": family("apache", tag="1"), "go": family("apache"), "ruby": family("ow", tag="2")}
    for only_apache, images in ((True, {}), (False, {"ruby": "ow/new:2"})):
        found = preloader.containers(json.dumps({"runtimes": families}), only_apache=only_apache)
        assert {each["name"]: each["image"] for each in found} == {"node-js": "apache/new:1", **images}


def test_alerts_go_to_the_default_receiver_among_those_enabled():
    def receiver(**blocks):
        return alerting.delivery(AlertManager.from_json(blocks))["route"]["receiver"]

    assert receiver(slack={"enabled": True}, gmail={"enabled": True, "default": True}) == "gmail"
    assert receiver(slack={"default": True}, gmail={"enabled": True}) == "gmail"
    assert receiver() == "nobody"


def test_each_firing_falls_into_exactly_one_run_of_the_scheduler():
    runs = [
        cron.interval("*/5 * * * *", datetime(2026, 1, 1, 16, minute, 2, tzinfo=UTC)) for minute in (0, 5, 10)
    ]
    assert [cron.is_due("5 * * * *", *run) for run in runs] == [False, True, False]
    assert [cron.is_due("6 * * * *", *run) for run in runs] == [False, False, True]
    assert not any(cron.is_due(bad, *runs[0]) for bad in ("61 * * * *", "soon", "", None, 5))
