"""Changes that a plain apply cannot make: immutable fields, defaults in the way, and others' keys."""

import copy

import pytest

from kubewright import ApiError, Kind, Waiting, secret_data
from kubewright.model.merge import merge_patch
from kubewright.testing import condition, eventually, run_pass
from tests.framework.widgets import CONFIG_MAP, DEPLOYMENT, SECRET, controller, deployment, says, uid, widget
from tests.support import open_crd, secret

POD, SERVICE, CLAIM = Kind("v1", "Pod"), Kind("v1", "Service"), Kind("v1", "PersistentVolumeClaim")
STATEFUL_SET, DAEMON_SET = Kind("apps/v1", "StatefulSet"), Kind("apps/v1", "DaemonSet")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
DISK = Kind("changes.example.com/v1", "Disk")
RECREATE = {"spec": {"strategy": {"type": "Recreate"}}}


class Stage:
    """One manager, and a Widget for each child. The test says what that child is to be."""

    def __init__(self, kube, start_manager, *kinds, way="apply", **arguments):
        self.kube, self.bodies = kube, {}

        @controller(owns=kinds)
        async def parent(obj, ctx):
            await getattr(ctx, way)(copy.deepcopy(self.bodies[obj.name]), **arguments)

        self.manager = start_manager(parent)

    def want(self, *bodies):
        """The children as they are when the manager has had its turn."""
        for body in bodies:
            name = body["metadata"]["name"]
            self.bodies[name] = body
            before = self.kube.find("Widget", name) or {"spec": {"size": 0}}
            made = self.kube.apply(widget(name, size=before["spec"]["size"] + 1))
            self.kube.wait("Widget", name, lambda obj, made=made: self._has_seen(obj, made))
        return [self.kube.find(self.kube.kind(body), body["metadata"]["name"]) for body in bodies]

    def _has_seen(self, obj, made):
        ready = condition(obj)
        is_waiting = "is being replaced" in ready.get("message", "")
        return ready.get("observedGeneration") == made["metadata"]["generation"] and not is_waiting

    def problems(self):
        found = {obj["metadata"]["name"]: condition(obj) for obj in self.kube.list("Widget")}
        return {name: ready["message"] for name, ready in found.items() if ready["status"] != "True"}


def pod(name, **container):
    containers = [{"name": "main", "image": "one", **container}]
    return POD.new(name, spec={"containers": containers, "terminationGracePeriodSeconds": 0})


def service(name, port=None, **spec):
    return SERVICE.new(name, spec={"ports": [{"port": 80, **(port or {})}], **spec})


def workload(kind, name, **spec):
    template = deployment(name=name, nodeSelector={"no": "node"})["spec"]
    return kind.new(name, spec={"selector": template["selector"], "template": template["template"], **spec})


def claim(name, size, mode="ReadWriteOnce"):
    return CLAIM.new(name, spec={"accessModes": [mode], "resources": {"requests": {"storage": size}}})


def is_refused(kube, obj, code):
    try:
        kube.create(obj, dryRun="All")
    except ApiError as error:
        return error.code == code
    return False


@pytest.mark.long
def test_any_immutable_change_replaces_the_child(kube, start_manager, install_crd):
    crd = open_crd(DISK.group, "v1", "Disk", "disks")
    zone = {
        "type": "string",
        "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "no moving"}],
    }
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"zone": zone}
    install_crd(crd)
    stage = Stage(kube, start_manager, POD, SERVICE, PRIORITY_CLASS, DISK, recreate=True)
    changes = [
        (pod("args", args=["a"]), pod("args", args=["b"])),
        (service("headless"), service("headless", clusterIP="None")),
        (service("headed", clusterIP="None"), service("headed")),
        (PRIORITY_CLASS.new(kube.namespace, value=1), PRIORITY_CLASS.new(kube.namespace, value=2)),
        (DISK.new("disk", zone="a"), DISK.new("disk", zone="b")),
    ]
    *before, exposed = stage.want(*(first for first, _ in changes), service("exposed", type="NodePort"))
    # It keeps its node port, which the old one holds until it goes.
    port = {"nodePort": exposed["spec"]["ports"][0]["nodePort"]}
    moved = service("exposed", port, type="NodePort", ipFamilies=["IPv6"])
    after = stage.want(*(second for _, second in changes), moved)
    assert stage.problems() == {}
    assert not set(map(uid, [*before, exposed])) & set(map(uid, after))
    assert after[0]["spec"]["containers"][0]["args"] == ["b"]
    assert after[1]["spec"]["clusterIP"] == "None" != after[2]["spec"]["clusterIP"]
    assert (after[3]["value"], after[4]["zone"], after[5]["spec"]["ipFamilies"]) == (2, "b", ["IPv6"])
    stage.manager.assert_quiet()


@pytest.fixture
def policy(cluster, kube):
    """Refuses, in the test's namespace, any update of a ConfigMap, and a Pod with the image `banned`."""
    group, name = "admissionregistration.k8s.io/v1", kube.namespace
    rules = [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
        for operation, resource in (("UPDATE", "configmaps"), ("CREATE", "pods"))
    ]
    check = {
        "expression": "object.kind == 'Pod' && object.spec.containers[0].image != 'banned'",
        "message": "immutable by policy",
    }
    match = {
        "resourceRules": rules,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
    }
    objects = [
        Kind(group, "ValidatingAdmissionPolicy").new(
            name, spec={"matchConstraints": match, "validations": [check]}
        ),
        Kind(group, "ValidatingAdmissionPolicyBinding").new(
            name, spec={"policyName": name, "validationActions": ["Deny"]}
        ),
    ]
    for obj in objects:
        cluster.kube.create(obj)

    eventually(lambda: is_refused(kube, pod("trial", image="banned"), 422))
    yield
    cluster.purge(objects)


def test_a_child_stays_if_its_successor_would_be_refused(kube, start_manager, policy):
    stage = Stage(kube, start_manager, POD, CONFIG_MAP, SERVICE, recreate=True)
    before = stage.want(
        pod("invalid"), pod("banned"), CONFIG_MAP.new("frozen", data={"a": "1"}), service("counted")
    )
    kube.create(Kind("v1", "ResourceQuota").new("full", spec={"hard": {"services": "0"}}))
    amounts = {"hard": {"services": "0"}, "used": {"services": "1"}}
    kube.patch("ResourceQuota", "full", {"status": amounts}, status=True)
    eventually(lambda: is_refused(kube, service("trial"), 403))
    after = stage.want(
        pod("invalid", args=["b"], ports=[{"containerPort": 70000}]),
        pod("banned", args=["b"], image="banned"),
        CONFIG_MAP.new("frozen", data={"a": "2"}),
        service("counted", clusterIP="None"),
    )
    assert list(map(uid, after)) == list(map(uid, before))
    causes = {"invalid": "65535", "banned": "by policy", "frozen": "by policy", "counted": "exceeded quota"}
    assert {name: cause in stage.problems()[name] for name, cause in causes.items()} == dict.fromkeys(
        causes, True
    )


def test_a_claim_is_not_replaced_to_shrink_it(cluster, kube, start_manager):
    stage = Stage(kube, start_manager, CLAIM, recreate=True)
    (before,) = stage.want(claim("data", "2Gi"))
    kube.wait(CLAIM, "data", lambda obj: obj["status"]["phase"] == "Bound")
    (after,) = stage.want(claim("data", "1Gi"))
    assert "spec.resources.requests.storage" in stage.problems()["data"]
    assert uid(after) == uid(before) and "deletionTimestamp" not in after["metadata"]


@pytest.mark.parametrize("recreate", [False, True])
def test_what_the_server_defaulted_gives_way_in_place(kube, start_manager, recreate):
    stage = Stage(kube, start_manager, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, SERVICE, recreate=recreate)
    on_delete, with_volume = {"type": "OnDelete"}, {"name": "v", "configMap": {"name": "c"}}
    changes = [
        (deployment(name="plain"), merge_patch(deployment(name="plain"), RECREATE)),
        (deployment(name="tuned"), merge_patch(deployment(name="tuned"), RECREATE)),
        (
            deployment(name="volume", volumes=[{"name": "v"}]),
            deployment(name="volume", volumes=[with_volume]),
        ),
        (workload(STATEFUL_SET, "set"), workload(STATEFUL_SET, "set", updateStrategy=on_delete)),
        (workload(DAEMON_SET, "daemons"), workload(DAEMON_SET, "daemons", updateStrategy=on_delete)),
        (service("node", type="NodePort"), service("node")),
        (service("balanced", type="LoadBalancer", externalTrafficPolicy="Local"), service("balanced")),
        (service("external"), service("external", type="ExternalName", externalName="a.example")),
        (service("inner", type="ExternalName", externalName="a.example"), service("inner")),
        (service("sticky", sessionAffinity="ClientIP"), service("sticky", sessionAffinity="None")),
        (
            service("local", type="LoadBalancer", externalTrafficPolicy="Local"),
            service("local", type="NodePort"),
        ),
        (service("gone", type="NodePort"), service("gone", type="ExternalName", externalName="a.example")),
        (
            deployment(
                name="swap", container={"readinessProbe": {"httpGet": {"port": 80}}}, volumes=[with_volume]
            ),
            deployment(
                name="swap",
                container={"readinessProbe": {"tcpSocket": {"port": 80}}},
                volumes=[{"name": "v", "secret": {"secretName": "s"}}],
            ),
        ),
    ]
    before = stage.want(*(first for first, _ in changes))
    kube.patch(
        DEPLOYMENT, "tuned", {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3}}, "paused": True}}
    )
    after = stage.want(*(second for _, second in changes))
    assert stage.problems() == {}
    assert list(map(uid, after)) == list(map(uid, before))
    assert after[0]["spec"]["strategy"] == after[1]["spec"]["strategy"] == {"type": "Recreate"}
    assert after[1]["spec"]["paused"] and after[3]["spec"]["updateStrategy"] == on_delete
    assert [each["spec"]["type"] for each in after[5:9]] == [
        "ClusterIP",
        "ClusterIP",
        "ExternalName",
        "ClusterIP",
    ]
    stage.manager.assert_quiet()
    (back,) = stage.want(deployment(name="plain"))
    assert back["spec"]["strategy"]["type"] == "RollingUpdate"


@pytest.mark.parametrize("arguments", [{"adopt": True}, {"way": "co_own"}])
def test_so_it_does_in_an_object_that_somebody_else_made(kube, start_manager, arguments):
    before = kube.create(deployment())
    stage = Stage(kube, start_manager, DEPLOYMENT, **arguments)
    (after,) = stage.want(merge_patch(deployment(), RECREATE))
    assert (uid(after), after["spec"]["strategy"]) == (uid(before), {"type": "Recreate"})


def test_a_body_with_another_fault_costs_nobody_a_field(kube, start_manager):
    stage = Stage(kube, start_manager, DEPLOYMENT)
    stage.want(deployment())
    kube.patch(DEPLOYMENT, "d", {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}})
    stage.want(merge_patch(deployment(replicas=-1), RECREATE))
    assert says("spec.replicas")(kube.get("Widget", "d"))
    (after,) = stage.want(deployment(annotations={"a": "b"}))
    assert after["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 3


def test_an_adopted_secret_keeps_its_own_keys_and_loses_those_that_we_added(kube, start_manager):
    kube.create(secret("s", {"theirs": "a", "both": "b"}))
    stage = Stage(kube, start_manager, SECRET, adopt=True)
    stage.want(secret("s", {"both": "b", "added": "c"}))
    (after,) = stage.want(SECRET.new("s"))
    assert secret_data(after) == {"theirs": b"a", "both": b"b"}


def test_exact_replaces_the_content_and_keeps_it_so(kube, start_manager):
    made = [
        kube.create(secret("s", {"theirs": "a", "both": "b"})),
        kube.create(CONFIG_MAP.new("c", labels={"their": "label"}, binaryData={"theirs": "YQ=="})),
        kube.create(CONFIG_MAP.new("fixed", immutable=True, data={"theirs": "a", "both": "b"})),
    ]
    stage = Stage(kube, start_manager, SECRET, CONFIG_MAP, adopt=True, exact=True, recreate=True)
    after = stage.want(
        secret("s", {"both": "b", "ours": "c"}),
        CONFIG_MAP.new("c", data={"ours": "c"}),
        CONFIG_MAP.new("fixed", immutable=True, data={"both": "b"}),
    )
    assert list(map(uid, after[:2])) == list(map(uid, made[:2]))
    assert secret_data(after[0]) == {"both": b"b", "ours": b"c"}
    assert "binaryData" not in after[1] and after[1]["metadata"]["labels"]["their"] == "label"
    assert after[2]["data"] == {"both": "b"}
    assert secret_data(stage.want(secret("s", {"ours": "c"}))[0]) == {"ours": b"c"}
    kube.patch("ConfigMap", "c", {"data": {"later": "d"}})
    kube.wait("ConfigMap", "c", lambda obj: obj["data"] == {"ours": "c"})
    stage.manager.assert_quiet()


@pytest.mark.parametrize(("child", "once"), [(service("s"), False), (SECRET.new("s"), True)])
async def test_exact_is_refused_where_it_has_no_meaning(child, once):
    @controller(owns=(SERVICE, SECRET))
    async def parent(obj, ctx):
        await ctx.apply(child, exact=True, once=once)

    result = await run_pass(parent, widget())
    assert "exact=True is for a Secret or a ConfigMap" in result.outcome.message and not result.children


@pytest.mark.parametrize(
    ("mode", "pruned"),
    [("silent", []), ("says", ["b", "b-inner"]), ("says, then waits", ["b", "b-inner"]), ("forgets one", [])],
)
async def test_a_dropped_part_is_pruned_beside_one_that_waits_if_the_pass_says_so(mode, pruned):
    @controller()
    async def spread(obj, ctx):
        names = obj.spec.children
        async with ctx.part("first"):
            await ctx.apply(CONFIG_MAP.new("first"))
        if obj.spec.mode.startswith("says"):
            ctx.only_parts("first", *names, *(f"{name}-inner" for name in names))
        if obj.spec.mode == "forgets one":
            ctx.only_parts(*names)
        if obj.spec.mode == "says, then waits":
            raise Waiting("not yet")
        await ctx.apply(CONFIG_MAP.new("outside"))
        for name in names:
            async with ctx.part(name):
                if obj.spec.mode:
                    raise Waiting("stuck")
                await ctx.apply(CONFIG_MAP.new(name))
                async with ctx.part(f"{name}-inner"):
                    await ctx.apply(CONFIG_MAP.new(f"{name}-inner"))

    result = await run_pass(spread, widget(children=["a", "b"]))
    result.obj["spec"] = {"children": ["a"], "mode": mode}
    result = await run_pass(spread, result)
    assert sorted(obj["metadata"]["name"] for obj in result.deleted) == pruned
    assert ("must name it" in result.outcome.message) == (mode == "forgets one")


@pytest.mark.long
def test_a_service_goes_only_for_addresses_that_can_be_had(kube, start_manager):
    other = kube.create(service("other", type="NodePort"))["spec"]
    freed = kube.create(service("freed"))["spec"]["clusterIP"]
    stage = Stage(kube, start_manager, SERVICE, recreate=True)
    before = stage.want(
        service("taken"), service("outside"), service("port", clusterIP="None"), service("free")
    )
    kube.delete(SERVICE, "freed", wait=True)
    after = stage.want(
        service("taken", clusterIP=other["clusterIP"]),
        service("outside", clusterIP="127.200.0.7"),
        service("port", {"nodePort": other["ports"][0]["nodePort"]}, type="NodePort", clusterIP=freed),
    )
    assert list(map(uid, after)) == list(map(uid, before[:3]))
    assert sorted(stage.problems()) == ["outside", "port", "taken"]
    stage.want(service("port", clusterIP="None"), service("free", clusterIP=freed))
    kube.wait(SERVICE, "free", lambda each: each["spec"]["clusterIP"] == freed)
    assert len(kube.list(SERVICE)) == 5
