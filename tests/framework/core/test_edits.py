"""Scaling, subresources, JSON Patches, delete options, field selectors and plain requests."""

import orjson
import pytest
from aiohttp import web

from kubewright import ALL_NAMESPACES, ApiError, Conflict, Kind, KubewrightError, NotServed, Permission
from kubewright.controller.base import access_of, permissions_of
from kubewright.model.errors import InputError
from kubewright.testing import eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, DEPLOYMENT, WIDGET, controller, deployment, says, widget
from tests.support import open_crd

POD, JOB, ACCOUNT = Kind("v1", "Pod"), Kind("batch/v1", "Job"), Kind("v1", "ServiceAccount")
GATE = {"type": "example.com/gate", "status": "True"}


def pod(name, node="elsewhere", **spec):
    """On a node that does not exist, so that only the test changes it."""
    return POD.new(name, spec={"nodeName": node, "containers": [{"name": "main", "image": "none"}], **spec})


def sent(manager):
    return [str(each) for each in manager.proxy.writes if each.resource != "widgets" and each.status < 300]


@controller(subresources={DEPLOYMENT: ["scale"], POD: ["status"]}, edits=(CONFIG_MAP,))
async def edits(obj, ctx):
    await ctx.scale(await ctx.require(DEPLOYMENT, "d"), obj.spec.size)
    assert (await ctx.require(DEPLOYMENT, "d"))["spec"]["replicas"] == obj.spec.size
    await ctx.patch(await ctx.require(POD, "p"), {"status": {"conditions": [GATE]}}, subresource="status")
    operations = [{"op": "replace", "path": "/data/size", "value": str(obj.spec.size)}]
    patched = await ctx.patch(await ctx.require(CONFIG_MAP, "c"), operations)
    obj.status.note = patched["data"]["size"]


def subjects():
    paused = deployment()
    paused["spec"]["paused"] = True
    return [paused, pod("p"), CONFIG_MAP.new("c", data={"size": "0", "other": "kept"})]


async def test_edits_in_memory():
    result = await run_pass(edits, widget(size=3), given=subjects())
    assert result.get(DEPLOYMENT, "d")["spec"]["replicas"] == 3
    assert result.get(POD, "p")["status"] == {"conditions": [GATE]}
    assert result.get(CONFIG_MAP, "c")["data"] == {"size": "3", "other": "kept"}


def test_edits_are_made_once_with_derived_rights(kube, start_manager):
    for each in subjects():
        kube.create(each)
    manager = start_manager(edits, namespaces=(kube.namespace,))
    kube.create(widget(size=3))
    assert kube.wait(WIDGET, "w")["status"]["note"] == "3"
    manager.settle()
    assert kube.get(DEPLOYMENT, "d")["spec"]["replicas"] == 3
    assert kube.get(POD, "p")["status"]["conditions"][0].items() >= GATE.items()
    assert kube.get(CONFIG_MAP, "c")["data"] == {"size": "3", "other": "kept"}
    manager.assert_quiet()
    assert sent(manager) == ["patch deployments/d/scale", "patch pods/p/status", "patch configmaps/c"]


@pytest.mark.long
def test_a_custom_kind_is_scaled_wherever_it_keeps_its_number(kube, start_manager, install_crd):
    pool = Kind("scale.kubewright.io/v1", "Pool")
    crd = open_crd(pool.group, "v1", "Pool", "pools")
    paths = {"specReplicasPath": ".spec.members", "statusReplicasPath": ".status.members"}
    crd["spec"]["versions"][0]["subresources"] = {"scale": paths}
    install_crd(crd)

    @controller(subresources={pool: ["scale"]})
    async def scales(obj, ctx):
        await ctx.scale(await ctx.require(pool, "p"), obj.spec.size)

    kube.create(pool.new("p", spec={"members": 1, "replicas": 0}))
    manager = start_manager(scales, namespaces=(kube.namespace,))
    kube.create(widget(size=0))
    kube.wait(WIDGET, "w")
    manager.assert_quiet()
    assert kube.get(pool, "p")["spec"] == {"members": 0, "replicas": 0}


def test_a_json_patch_never_hits_another_item_than_the_one_that_was_read(kube, start_manager):
    first = "/metadata/finalizers/0"
    remove = {"op": "remove", "path": first}

    @controller(edits=(CONFIG_MAP,))
    async def patches(obj, ctx):
        if obj.status.note:
            return
        for operations in ([remove], [{"op": "test", "path": first, "value": "a.io/a"}, remove]):
            with pytest.raises(Conflict):
                await ctx.patch(stale, operations)
        present = await ctx.get(CONFIG_MAP, "c", live=True)
        with pytest.raises(ApiError, match=r"does not fit ConfigMap .*: remove fails at /data/absent"):
            await ctx.patch(present, [{"op": "remove", "path": "/data/absent"}])
        with pytest.raises(TypeError, match="operation 0 of the JSON Patch is malformed"):
            await ctx.patch(present, [{"op": "delete", "path": first}])
        assert present["metadata"]["finalizers"] == ["b.io/b", "a.io/a"]
        await ctx.patch(stale, [{"op": "test", "path": "/kind", "value": "ConfigMap"}, remove])
        obj.status.note = "patched"

    held = CONFIG_MAP.new("c")
    held["metadata"]["finalizers"] = ["a.io/a"]
    stale = kube.create(held)
    kube.patch(CONFIG_MAP, "c", {"metadata": {"finalizers": ["b.io/b", "a.io/a"]}})
    start_manager(patches, namespaces=(kube.namespace,))
    kube.create(widget())
    assert kube.wait(WIDGET, "w")["status"]["note"] == "patched"
    kube.patch(CONFIG_MAP, "c", {"metadata": {"finalizers": None}})


def test_a_kind_that_is_not_owned_is_deleted_with_options(kube, start_manager):
    @controller(deletes=(POD, CONFIG_MAP), owns=())
    async def deletes(obj, ctx):
        for each in await ctx.list(POD):
            await ctx.delete(each, grace_period=obj.spec.size)
        for each in await ctx.list(CONFIG_MAP, labels={"doomed": "yes"}):
            await ctx.delete(each, cascade="orphan")

    kube.create(pod("p"))
    parent = kube.create(CONFIG_MAP.new("parent", labels={"doomed": "yes"}))
    manager = start_manager(deletes, namespaces=(kube.namespace,))
    kube.create(widget(size=600))
    kube.wait(POD, "p", lambda each: each["metadata"]["deletionGracePeriodSeconds"] == 600)
    kube.wait_gone(CONFIG_MAP, "parent")
    kube.patch(WIDGET, "w", {"spec": {"size": 0}})
    kube.wait_gone(POD, "p")
    manager.settle()
    assert sent(manager) == ["delete pods/p", "delete configmaps/parent", "delete pods/p"]
    options = orjson.loads(next(each.body for each in manager.proxy.writes if each.name == "parent"))
    assert options == {"preconditions": {"uid": parent["metadata"]["uid"]}, "propagationPolicy": "Orphan"}
    verbs = {verb for each in permissions_of(deletes) if "pods" in each.resources for verb in each.verbs}
    assert verbs == {"get", "list", "watch", "delete"}


def test_fields_select_as_the_server_does_and_wake_only_for_matches(kube, start_manager):
    questions = [
        (POD, {"spec.nodeName": "a"}),
        (POD, {"spec.nodeName": "a", "spec.hostNetwork": False}),
        (POD, {"spec.hostNetwork": True}),
        (POD, {"status.podIP": "", "metadata.name": "on-b"}),
        (POD, {"spec.nodeName": "a,b=c\\"}),
        (JOB, {"status.successful": 0}),
    ]

    @controller(reads=(POD, JOB))
    async def selects(obj, ctx):
        answers = []
        for kind, fields in questions[: obj.spec.size]:
            cached = await ctx.list(kind, fields=fields)
            live = await ctx.list(kind, fields=fields, live=True, watch=False)
            names = [[each["metadata"]["name"] for each in found] for found in (cached, live)]
            assert names[0] == names[1], fields
            answers.append("+".join(names[0]))
        obj.status.note = " ".join(answers)
        if obj.spec.mode:
            await ctx.list(POD, namespace=ALL_NAMESPACES, fields={obj.spec.mode: "a"})

    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}}
    kube.create(JOB.new("job", spec={"suspend": True, "template": template}))
    for each in (pod("on-a", "a"), pod("host", "a", hostNetwork=True), pod("on-b", "b")):
        kube.create(each)
    manager = start_manager(selects, namespaces=(kube.namespace,))
    kube.create(widget(size=len(questions)))
    assert kube.wait(WIDGET, "w")["status"]["note"] == "host+on-a on-a host on-b  job"

    kube.patch(WIDGET, "w", {"spec": {"size": 1}})
    manager.settle()
    selects.passes.clear()
    kube.create(pod("also-on-b", "b"))
    manager.settle()
    assert selects.passes == []
    kube.delete(POD, "host")
    kube.create(pod("new", "a"))
    kube.wait(WIDGET, "w", lambda each: "new" in each["status"]["note"])

    kube.patch(WIDGET, "w", {"spec": {"mode": "spec.nodename"}})
    kube.wait(WIDGET, "w", says("field label not supported: spec.nodename"))


async def test_a_change_can_be_undone_with_the_copy_from_before_it():
    @controller(subresources={DEPLOYMENT: ["scale"]}, edits=(CONFIG_MAP,))
    async def undoes(obj, ctx):
        servers, config = await ctx.require(DEPLOYMENT, "d"), await ctx.require(CONFIG_MAP, "c")
        for size in (2, 0):
            await ctx.scale(servers, size)
            await ctx.patch(config, {"data": {"size": str(size)}})

    result = await run_pass(undoes, widget(), given=subjects())
    assert result.get(DEPLOYMENT, "d")["spec"]["replicas"] == 0
    assert result.get(CONFIG_MAP, "c")["data"]["size"] == "0"


async def test_fields_in_memory():
    @controller(reads=(POD,))
    async def selects(obj, ctx):
        for live in (False, True):
            [found] = await ctx.list(POD, fields={"spec.nodeName": "a,=\\"}, live=live)
            obj.status.note += found["metadata"]["name"]
        with pytest.raises(ValueError, match="only for equality"):
            await ctx.list(POD, fields={"status.phase!": "Failed"})

    result = await run_pass(selects, widget(), given=[pod("x", "a,=\\"), pod("y", "a")])
    assert (result.outcome.error, result.status["note"]) == (None, "xx")


def test_a_plain_request(kube, start_manager):
    rights = (
        Permission("", ["serviceaccounts/token"], ["create"]),
        Permission("", ["/metrics/slis"], ["get"]),
    )

    @controller(permissions=rights)
    async def requests(obj, ctx):
        assert (await ctx.request("GET", "/version"))["major"] == "1"
        assert "kubernetes_healthcheck" in await ctx.request("get", "/metrics/slis")
        with pytest.raises(ApiError, match=r'cannot list resource "nodes".*add the right to `permissions`'):
            await ctx.request("GET", "/api/v1/nodes", query={"limit": "1"})
        path = f"/api/v1/namespaces/{obj.namespace}/serviceaccounts/default/token"
        reply = await ctx.request("POST", path, {"spec": {}})
        raise RuntimeError(f"got {reply['status']['token']}")

    start_manager(requests, namespaces=(kube.namespace,))
    kube.create(widget())
    kube.wait(WIDGET, "w", says("got [redacted]"))


async def test_a_plain_request_in_memory():
    @controller()
    async def requests(obj, ctx):
        obj.status.note = await ctx.request("PATCH", "/somewhere", {"gone": None})

    result = await run_pass(requests, widget(), on_request=lambda *request: str(request))
    assert result.status["note"] == "('PATCH', '/somewhere', {'gone': None})"
    assert "pass on_request=" in (await run_pass(requests, widget())).outcome.message


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({POD: ["logs"]}, "Kubernetes calls it 'log'"),
        ({POD: ["pods/exec"]}, "not the name of a subresource"),
        ({DEPLOYMENT: ["exec"]}, "a Deployment has no exec"),
    ],
)
def test_a_mistaken_subresource_is_refused(declared, message):
    with pytest.raises(InputError, match=message):
        access_of(controller(subresources=declared)(lambda *_: None))


async def test_an_unserved_kind_can_be_caught():
    @controller(reads=(POD,))
    async def catches(obj, ctx):
        with pytest.raises(NotServed) as caught:
            await ctx.get(POD, "p")
        assert isinstance(caught.value, KubewrightError)
        obj.status.note = "caught"

    assert (await run_pass(catches, widget(), unserved=[POD])).status["note"] == "caught"


METRICS = Kind("metrics.k8s.io/v1beta1", "PodMetrics", plural="pods")


@pytest.mark.parametrize(
    "metadata",
    [{}, {"uid": "u", "resourceVersion": "W/abc"}, {"uid": "u", "resourceVersion": "7"}],
    ids=["no version", "not an integer", "no watch"],
)
def test_a_kind_that_cannot_be_watched_is_read_from_the_server(kube, new_manager, metadata):
    usage = {"cpu": "1m"}

    async def serve(request, _):
        item = METRICS.new("p", namespace=kube.namespace, usage=usage)
        item["metadata"] |= metadata
        if request.verb == "watch":
            return web.json_response({"kind": "Status", "message": "watch is not supported"}, status=405)
        return web.json_response(item if request.name else {"metadata": metadata, "items": [item]})

    @controller(reads=(METRICS,))
    async def reads(obj, ctx):
        assert await ctx.serves(METRICS)
        found = [await ctx.require(METRICS, "p"), *await ctx.list(METRICS)]
        obj.status.note = " ".join(each["usage"]["cpu"] for each in found)

    manager = new_manager(reads, namespaces=(kube.namespace,))
    manager.proxy.intercept(serve, resource="pods")
    with manager:
        eventually(lambda: "cannot be watched" in manager.probe()[1])
        kube.create(widget())
        assert kube.wait(WIDGET, "w")["status"]["note"] == "1m 1m"
        usage["cpu"] = "2m"
        kube.patch(WIDGET, "w", {"spec": {"size": 2}})
        kube.wait(WIDGET, "w", lambda each: each["status"]["note"] == "2m 2m")
        assert manager.probe()[0] == 200
        assert manager.metric("kubewright_cache_served", resource="pods.metrics.k8s.io/v1beta1") == 1


def test_component_statuses_are_read(kube, start_manager):
    component = Kind("v1", "ComponentStatus", namespaced=False)

    @controller(reads=(component,))
    async def reads(obj, ctx):
        assert "etcd-0" in [each["metadata"]["name"] for each in await ctx.list(component)]
        obj.status.note = (await ctx.require(component, "etcd-0"))["conditions"][0]["type"]

    manager = start_manager(reads, namespaces=(kube.namespace,))
    kube.create(widget())
    assert kube.wait(WIDGET, "w")["status"]["note"] == "Healthy"
    eventually(lambda: manager.probe()[0] == 200)
