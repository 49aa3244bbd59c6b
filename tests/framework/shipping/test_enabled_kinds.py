"""`--enable-kinds`, by which a chart tells the manager what it has installed."""

from dataclasses import replace

import pytest
import urllib3

from kubewright import Kind
from kubewright.manager.options import Options
from kubewright.model.errors import InputError
from kubewright.project.registry import Registration
from tests.framework.shipping.projects import shop


def test_it_chooses_controllers_and_a_lease(project):
    options = Options(enable_kinds=("DNSMasq", "Redis"))
    assert options.selected(project) == ["redis", "dnsmasq", "dnsmasq-services"]
    assert replace(options, controllers=("-dnsmasq-services",)).selected(project) == ["redis", "dnsmasq"]
    assert options.lease_name(project) != Options().lease_name(project) == "kubewright-leader"
    with pytest.raises(InputError, match=r"no kind 'redis'; PROJECT has: .*Redis"):
        Options(enable_kinds=("redis",)).selected(project)


def test_a_name_that_two_groups_have_takes_the_group():
    project = shop()
    project.registrations.append(Registration(Kind("fish.example.com/v1", "Pod")))
    assert list(project.kinds) == ["Pod.core", "Crate", "Pod.fish.example.com"]
    assert [each.kind.version for each in project.only(["Crate"]).registrations] == ["v1", "v2"]


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_another_kind_is_not_watched_but_its_reviews_are_answered(start_manager, kube):
    manager = start_manager(enable_kinds=("Memcached",), enable_webhooks=True)
    manager.settle()
    watched = manager.probe("/metrics")[1]
    assert "memcacheds" in watched and "redises" not in watched

    redis = Kind("redis.openstack.org/v1beta1", "Redis").new("r", namespace=kube.namespace, spec={})
    request = {"uid": "1", "operation": "CREATE", "namespace": kube.namespace, "object": redis}
    reply = urllib3.PoolManager(cert_reqs="CERT_NONE").request(
        "POST",
        f"https://127.0.0.1:{manager.options.webhook_port}/mutate-redis-openstack-org-v1beta1-redis",
        json={"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request},
    )
    assert reply.json()["response"]["allowed"] and reply.json()["response"]["patch"]
