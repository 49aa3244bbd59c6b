"""What the API server makes of a Whisk, with its schema and the webhook. No controller runs."""

from tests.kinds.whisk.support import NAME, lean, only, reference
from tests.support import fields, refusal

ADMITTED = [
    *("eks-whisk", "generic-whisk", "k3s-whisk-full", "kind-whisk", "kind-whisk-full", "kind-whisk-minimal"),
    *("kind-whisk-slim", "lks-whisk-full", "microk8s-whisk"),
]


def test_upstream_samples_are_admitted_or_refused_for_their_fault(kube):
    for name in ADMITTED:
        assert kube.create(reference(name), dryRun="All")
    for name, field in {
        "invalid-k3s-minimal": "spec.minio.admin",
        "invalid-whisk": "spec.postgres.admin.replica-password",
        "openshift-whisk-full": "spec.nuvolaris.apihost",
    }.items():
        assert field in fields(refusal(kube.create, reference(name)))
    assert kube.create(reference("openshift-whisk-full", nuvolaris={"apihost": "api.example.test"}))


def test_an_edit_that_breaks_the_schema_is_denied_with_its_path(kube):
    auth = {"username": "user", "password": "password"}
    registry = {"mode": "remote", "volume-size": 1, "hostname": "auto", "auth": auth}
    kube.create(lean())
    assert kube.warnings == []
    for path, change in (
        ("components", {"components": None}),
        ("components.monitoring", {"components": {"monitoring": "yes"}}),
        ("registry.mode", {"components": {"registry": True}, "registry": registry}),
    ):
        assert f"spec.{path}" in fields(refusal(kube.patch, "Whisk", NAME, {"spec": change})), change


def test_the_schema_takes_an_external_registry_with_a_port_and_components_without_blocks(kube):
    auth = {"username": "user", "password": "password"}
    registry = {"mode": "external", "volume-size": 1, "hostname": "registry.example.com:5000", "auth": auth}
    assert kube.create(only("mongodb", "quota", "registry", registry=registry), dryRun="All")


def test_all_faults_are_reported_at_once_and_no_secret_is_echoed(kube):
    keys = {"namespaces": {"nuvolaris": "top-secret:key"}}
    error = refusal(kube.create, lean(openwhisk=keys, redis={"volume-size": 0}, components={"kafka": True}))
    assert set(fields(error)) == {
        *("spec.openwhisk.namespaces.nuvolaris", "spec.redis.volume-size", "spec.components.kafka")
    }
    assert "top-secret" not in str(error.status)


def test_unused_blocks_are_not_checked_and_nothing_is_added_or_lost(kube):
    extra = {"etcd": {"replicas": "many"}, "s3": {"bucket": 1}, "scheduler": {"schedule": "never"}}
    obj = lean(**extra, components={"cosi": True, "tls": True}, nuvolaris={"kube": "kind"})
    assert kube.create(obj)["spec"] == obj["spec"]
