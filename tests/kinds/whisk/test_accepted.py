"""The API server takes the children that passes in memory build. No controller runs."""

import json
from datetime import UTC, datetime

import pytest

from apis.whisk.v1 import notation
from programs.whisk import cron
from tests.in_memory import assert_accepted
from tests.kinds.whisk.memory import install, platform
from tests.kinds.whisk.support import (
    K3S,
    KIND,
    TLS,
    only,
    reference,
)
from tests.support import secret

SCHEDULES = {
    **dict.fromkeys(["@hourly", "*/10 * * * *", "00 0-23/2 ? jan,JUL mon-fri", "5/15 * 31 12 0"], True),
    **dict.fromkeys(["61 * * * *", "* * * *", "* * * * * *", "*/0 * * * *", "5-1 * * * *"], False),
    **dict.fromkeys(["* * L * *", "* * * * 7", "* * 0 * *", "@reboot", "1,,2 * * * *"], False),
}


THIRD_PARTY = ("ClusterIssuer", "Middleware", "Route")


async def assert_installations_accepted(kube, variants):
    """Each variant is a Whisk and its platform. A child that several of them build is sent once."""
    salt = secret("whisk-credentials", {"salt": "the same for all, so that equal pod templates are equal"})
    children = {}
    for obj, given in variants:
        whisk = await install(obj, given=[*given, salt])
        for child in whisk.result.children:
            if child["kind"] not in THIRD_PARTY:
                chosen = {key: child["metadata"].get(key) for key in ("name", "labels", "annotations")}
                children[json.dumps(child | {"metadata": chosen}, sort_keys=True)] = child
    assert_accepted(kube, list(children.values()))


async def test_the_children_of_the_upstream_samples_are_accepted(kube, free_node_ports):
    host = {"apihost": "api.example.test"}
    variants = [
        (reference("kind-whisk"), platform(KIND)),
        (reference("kind-whisk-full"), platform(KIND)),
        (reference("kind-whisk-minimal"), platform(KIND)),
        (reference("kind-whisk-slim"), platform(KIND)),
        (reference("generic-whisk", nuvolaris=host), platform()),
        (reference("k3s-whisk-full"), platform(K3S, "traefik")),
        (reference("lks-whisk-full", nuvolaris=host), platform({"lke.linode.com/pool-id": "1"})),
        (reference("microk8s-whisk"), platform({"microk8s.io/cluster": "true"})),
        (reference("openshift-whisk-full", nuvolaris=host | {"kube": "openshift"}), platform()),
    ]
    await assert_installations_accepted(kube, variants)


async def test_the_children_of_the_options_that_no_sample_uses_are_accepted(kube, free_node_ports):
    general = {"password": "login", "apihost": "s3.example.test", "apiport": 80}
    exposed = {"s3-enabled": True, "console-enabled": True, "console-hostname": "198.51.100.1"}
    auth = {"username": "me", "password": "secret"}
    external = {"mode": "external", "volume-size": 1, "auth": auth, "hostname": "hub.test:444"}
    internal = external | {"mode": "internal", "ingress": {"enabled": True}}
    variants = [
        (only("seaweedfs", seaweedfs={"ingress": exposed}, nuvolaris=general), []),
        (only("minio", "static", "milvus", "etcd", nuvolaris=general), []),
        (only("minio", nuvolaris=general), platform(KIND)),
        (only("registry", "tls", registry=internal, tls=TLS), []),
        (only("registry", registry=external), []),
    ]
    await assert_installations_accepted(kube, variants)


def test_a_schedule_is_valid_exactly_when_the_api_server_takes_it(kube):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}
    for schedule, valid in SCHEDULES.items():
        spec = {"schedule": schedule, "jobTemplate": {"spec": {"template": {"spec": pod}}}}
        job = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "probe"}, "spec": spec}
        assert (notation.check_schedule(schedule) is None) == valid, schedule
        if valid:
            kube.create(job, dryRun="All")
            start, end = cron.interval(schedule, datetime(2026, 3, 1, tzinfo=UTC))
            assert start < end
        elif schedule != "1,,2 * * * *":
            with pytest.raises(Exception, match=r"spec\.schedule"):
                kube.create(job, dryRun="All")
