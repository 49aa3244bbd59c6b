"""No shipped webhook or controller is quadratic in what a user sets.

Each input needs a small part of `BUDGET` in linear work, and several times `BUDGET` in quadratic work. CPU
time is what is counted, so a busy machine fails nothing.
"""

import time
from contextlib import contextmanager
from ipaddress import ip_address

import pytest

from apis.network.v1beta1.ipset import IPSet
from apis.network.v1beta1.netconfig import NetConfig, Subnet
from apis.network.v1beta1.reservation import ReservationSpec
from benchmarks import large_cases, large_objects
from controllers.cloudflow.settings import Settings
from controllers.network.grants import assignments, mismatches, new_grants
from controllers.network.pool import Pool, Unavailable
from kubewright.model.merge import fit, merge_patch
from kubewright.testing import admit

BUDGET = 3
LONG = 80_000


@contextmanager
def within_budget():
    started = time.process_time()
    yield
    assert time.process_time() - started < BUDGET


async def test_the_benchmark_has_an_admitted_case_for_every_webhook():
    webhooks, admitted = large_objects.shipped_webhooks(), set()
    for build, _ in large_cases.CASES:
        case = build(3)
        for old in (None, case.old):
            result = await admit(webhooks[case.obj["kind"]], case.obj, old=old, given=case.given)
            assert result.allowed, result.message
        admitted.add(case.obj["kind"])
    assert admitted == webhooks.keys()


def test_the_benchmark_fails_for_a_missing_case_or_a_slow_webhook(monkeypatch):
    monkeypatch.setattr(large_objects, "CASES", large_cases.CASES[:-1])
    with pytest.raises(SystemExit, match="no case for Whisk"):
        large_objects.require_every_webhook()
    with pytest.raises(SystemExit, match="40 times as long"):
        large_objects.fail_if_slow({"webhook_growth": 40})


async def test_a_netconfig_of_4000_subnets_is_admitted_quickly():
    case, webhook = large_cases.many_subnets(4000), large_objects.shipped_webhooks()["NetConfig"]
    with within_budget():
        assert (await admit(webhook, case.obj, old=case.old)).allowed


@pytest.mark.parametrize(
    ("build", "field", "text"),
    [
        (large_cases.many_pools, "sshPublicKey", "ssh-rsa AAAAB" + " " * LONG + "\nx"),
        (large_cases.many_streamlets, "app_id", "a" + "\u0301\u0316" * LONG),
        (large_cases.many_node_labels, "storageSize", "1" * LONG + "x"),
        (large_cases.long_pattern, "pattern", "(?#" * LONG),
        (large_cases.long_texts, "scheduler.schedule", "0" * 2000 + "-" + "0" * 2000 + "! * * * *"),
        (large_cases.long_texts, "tls.acme-registered-email", "a@" + "." * LONG + " "),
        (large_cases.long_texts, "tls.acme-server-url", "https://" + "a" * LONG + " "),
    ],
    ids=["key", "accents", "quantity", "pattern", "schedule", "email", "url"],
)
async def test_a_long_text_with_a_late_fault_is_refused_quickly(build, field, text):
    patch = text
    for name in reversed(["spec", *field.split(".")]):
        patch = {name: patch}
    obj = merge_patch(build(1).obj, patch)
    webhook = large_objects.shipped_webhooks()[obj["kind"]]
    with within_budget():
        assert f"spec.{field}" in (await admit(webhook, obj)).fields


def test_a_change_to_every_item_of_a_long_list_is_carried_over_quickly():
    before = [{"name": f"n{n}"} for n in range(10_000)]
    raw = [item | {"unknown": n} for n, item in enumerate(before)]
    with within_budget():
        fitted = fit(raw, before, [item | {"added": True} for item in reversed(before)])
    assert fitted == [item | {"added": True} for item in reversed(raw)]


def test_an_ipset_on_many_networks_is_served_quickly():
    case = large_cases.many_requests(6000)
    ipset, config = IPSet.from_json(case.obj), NetConfig.from_json(case.given[0])
    with within_budget():
        grants, refusal = new_grants(ipset, config, None, {})
        held = ReservationSpec(ip_set_ref={}, reservation={name.upper(): grants[name] for name in grants})
        assert (refusal, mismatches(ipset, config, held)) == (None, [])
        assert len(assignments(ipset, config, held)) == 6000


@pytest.mark.parametrize("overlapping", [False, True])
def test_a_subnet_of_many_full_ranges_is_found_full_quickly(overlapping):
    addresses = [str(ip_address("10.0.0.1") + n) for n in range(15_000)]
    ranges = [{"start": addresses[0] if overlapping else each, "end": each} for each in addresses]
    subnet = {"name": "s1", "cidr": "10.0.0.0/8", "allocationRanges": ranges, "excludeAddresses": addresses}
    pool = Pool(Subnet.from_json(subnet))
    with within_budget():
        assert pool.count_free([]) == 0
        with pytest.raises(Unavailable):
            pool.first_free([])


def test_each_of_many_ports_finds_its_settings_quickly():
    ports = Settings({f"p{n}.config.name": str(n) for n in range(12_000)}, "test")
    with within_budget():
        assert all(ports[f"p{n}.config"].values == {"name": str(n)} for n in range(12_000))
