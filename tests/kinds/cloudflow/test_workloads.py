"""Streamlets without topics, which need no broker."""

import pytest

from apis.cloudflow.v1alpha1.cloudflowapplication import CloudflowApplication
from controllers.cloudflow import objects
from kubewright import secret_data, to_json
from kubewright.testing import eventually
from tests.kinds.cloudflow.support import (
    KIND,
    application,
    names,
    running,
    state,
    streamlet,
    streamlet_secret,
)
from tests.support import owned_by, pod_spec

pytestmark = pytest.mark.usefixtures("operator")


def deploy(kube, *streamlets, **spec):
    app = application(*(each | {"port_mappings": {}} for each in streamlets or [streamlet()]), **spec)
    for each in app["spec"]["streamlets"]:
        kube.apply(streamlet_secret(each["name"]))
    return kube.apply(app)


def test_an_endpoint_brings_a_service_and_rolling_updates(kube, operator):
    app = deploy(kube, streamlet(endpoint={"container_port": 3001}))
    kube.wait(KIND, "shop", running)
    (port,) = kube.get("Service", "shop-ingress-service")["spec"]["ports"]
    assert port == {"name": "c-port-3001", "targetPort": "c-port-3001", "port": 3001, "protocol": "TCP"}
    assert kube.get("Deployment", "shop-ingress")["spec"]["strategy"]["type"] == "RollingUpdate"
    assert secret_data(kube.get("Secret", "cloudflow-protocol-version")) == {"protocol-version": b"7"}
    assert "finalizers" not in kube.get(KIND, "shop")["metadata"]
    operator.assert_stable(app)
    deploy(kube)
    kube.wait_gone("Service", "shop-ingress-service")
    kube.wait("Deployment", "shop-ingress", lambda obj: obj["spec"]["strategy"] == {"type": "Recreate"})


def test_a_changed_secret_rolls_its_streamlet_alone(kube, operator):
    app = deploy(kube, streamlet(), streamlet("audit"))
    kube.wait(KIND, "shop", running)
    pods = """kubernetes.pods.pod {
      labels { "app.kubernetes.io/name" = hijack, team = a }
      volumes.extra.config-map { name = extra, items."app.conf".path = app.conf }
      containers.container {
        resources { limits.memory = 1Gi, requests.cpu = 0.1 }
        env = [{name = JAVA_OPTS, value = "-Xmx512m"}]
        ports = [{container-port = 8558, name = management}]
        volume-mounts.extra.mount-path = /extra
      }
    }"""
    kube.patch("Secret", "audit", {"metadata": {"labels": {"touched": "yes"}}})
    kube.apply(streamlet_secret(pods=pods))
    rolled = kube.wait("Deployment", "shop-ingress", lambda obj: obj["metadata"]["generation"] > 1)
    (container,) = pod_spec(rolled)["containers"]
    assert container["resources"] == {
        "limits": {"memory": "1Gi"},
        "requests": {"cpu": "100m", "memory": "128M"},
    }
    assert container["env"] == [{"name": "JAVA_OPTS", "value": "-Xmx512m"}]
    assert [port["containerPort"] for port in container["ports"]] == [8558, 2050]
    assert container["volumeMounts"][-1] == {"name": "extra", "mountPath": "/extra", "readOnly": True}
    assert pod_spec(rolled)["volumes"][-1]["configMap"]["items"] == [{"key": "app.conf", "path": "app.conf"}]
    labels = rolled["spec"]["template"]["metadata"]["labels"]
    assert (labels["team"], labels[objects.NAME], labels["app.kubernetes.io/version"]) == (
        "a",
        "shop-ingress",
        "1.0-b",
    )
    eventually(lambda: "StreamletConfigurationChanged" in [event["reason"] for event in kube.events(app)])

    kube.apply(streamlet_secret(pods='include "other.conf"'))
    kube.wait(KIND, "shop", state("Error", "pods-config.conf of Secret ingress: line 1: includes"))
    kube.delete("Secret", "ingress")
    kube.wait(KIND, "shop", state("Pending", "ingress does not exist"))
    assert kube.get("Deployment", "shop-ingress")["spec"] == rolled["spec"]
    assert kube.get("Deployment", "shop-audit")["metadata"]["generation"] == 1


def test_a_crashing_pod_shows(kube, node):
    node.hold(kube.namespace)
    deploy(kube, streamlet(replicas=2))
    good, bad = eventually(
        lambda: len(pods := [p for p in kube.list("Pod") if p["status"].get("podIP")]) == 2 and pods
    )
    crashed = {"ready": False, "restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    for pod, change in ((good, {"ready": True}), (bad, crashed)):
        containers = [pod["status"]["containerStatuses"][0] | change]
        kube.patch("Pod", pod["metadata"]["name"], {"status": {"containerStatuses": containers}}, status=True)
    (status,) = kube.wait(KIND, "shop", state("CrashLoopBackOff"))["status"]["streamlet_statuses"]
    assert status["expected_pod_count"] == 2
    shown = [(pod["status"], pod["ready"], pod["restarts"]) for pod in status["pod_statuses"]]
    assert shown == [("Running", "True", 0), ("CrashLoopBackOff", "False", 4)]


def test_an_own_account_needs_no_role_and_a_writable_claim_sets_the_group(kube):
    mount = {"name": "data", "access_mode": "ReadWriteMany", "pvc_name": "files", "path": "/mnt/data"}
    deploy(kube, service_account="mine", mounts=[mount])
    pod = pod_spec(kube.wait_exists("Deployment", "shop-ingress"))
    assert (pod["serviceAccountName"], pod["securityContext"]) == ("mine", {"fsGroup": 185})
    assert pod["volumes"][-1] == {"name": "data", "persistentVolumeClaim": {"claimName": "files"}}
    assert pod["containers"][0]["volumeMounts"][-1] == {"name": "data", "mountPath": "/mnt/data"}
    assert kube.list("Role") + kube.list("RoleBinding") == []


def test_applications_share_the_role_and_leave_a_given_account_alone(kube, operator):
    account = kube.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": objects.ACCOUNT}}
    )
    deploy(kube)
    deploy(kube, streamlet(app="till"), name="till")
    kube.wait("RoleBinding", objects.BINDING, lambda obj: len(obj["metadata"]["ownerReferences"]) == 2)
    operator.settle()
    assert kube.get("ServiceAccount", objects.ACCOUNT) == account
    deploy(kube, service_account=objects.ACCOUNT)
    kube.wait(
        "Role", objects.ROLE, lambda obj: [o["name"] for o in obj["metadata"]["ownerReferences"]] == ["till"]
    )


def test_what_upstream_left_is_taken_over_and_a_strangers_object_is_not(kube, operator):
    operator.kill()
    app = deploy(kube, streamlet(endpoint={}), streamlet("audit"))
    model = CloudflowApplication.from_json(app)
    ingress, audit = model.spec.deployments
    dropped = ingress.model_copy(update={"name": "shop.dropped", "streamlet_name": "dropped"})
    old = [objects.deployment(model, each, streamlet_secret()) for each in (ingress, dropped)]
    old[0]["spec"]["template"]["metadata"]["labels"][objects.CONFIG_UPDATE] = "1600000000000"
    old += [objects.service(model, ingress, 3000), objects.role(model), objects.binding(model)]
    left = [kube.create(owned_by(to_json(each), app), fieldManager="okhttp") for each in old]
    kube.create(to_json(objects.deployment(model, audit, streamlet_secret())))
    operator.start()
    kube.wait(KIND, "shop", state("Error", "shop-audit already exists"))
    kube.wait_gone("Deployment", "shop-dropped")
    kube.delete("Deployment", "shop-audit")
    kube.wait(KIND, "shop", running, 60)
    del left[1]
    now = [kube.get(each["kind"], each["metadata"]["name"]) for each in left]
    assert [each["metadata"]["uid"] for each in now] == [each["metadata"]["uid"] for each in left]
    assert now[0]["spec"]["template"]["metadata"]["labels"][objects.CONFIG_UPDATE] != "1600000000000"
    assert now[1]["spec"]["clusterIP"] == left[1]["spec"]["clusterIP"]
    assert names(kube, "Deployment") == ["shop-audit", "shop-ingress"]
