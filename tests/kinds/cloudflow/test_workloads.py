"""Streamlets on a cluster: their lives, what wakes them, and takeover. None needs a real broker."""

from apis.cloudflow.v1alpha1.cloudflowapplication import CloudflowApplication
from controllers.cloudflow import objects
from controllers.cloudflow.cloudflowapplication import CloudflowApplicationController
from kubewright import secret_data, to_json
from kubewright.testing import eventually, run_pass
from tests.in_memory import assert_accepted
from tests.kinds.cloudflow.support import (
    KIND,
    WRITABLE_CLAIM,
    application,
    cluster_secret,
    names,
    running,
    state,
    streamlet,
    streamlet_secret,
)
from tests.support import owned_by, pod_spec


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
    kube.delete(KIND, "shop", wait=True)
    kube.wait_gone("Deployment", "shop-ingress")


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


async def test_the_server_accepts_a_streamlet_with_its_own_account_a_claim_and_a_topic(
    kube, fake_kafka, monkeypatch
):
    monkeypatch.setenv("POD_NAMESPACE", "default")
    app = application(service_account="mine", mounts=[WRITABLE_CLAIM])
    result = await run_pass(
        CloudflowApplicationController, app, given=[cluster_secret(fake_kafka.address), streamlet_secret()]
    )
    assert_accepted(
        kube, [app, result.get("Deployment", "shop-ingress"), result.get("ConfigMap", "topic-orders")]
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
