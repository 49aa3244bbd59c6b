"""What a receiver gets from one `kubewright run`, through the real exporter."""

import asyncio
import base64
import json
import ssl
import threading
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from kubewright import Kind, Webhook
from kubewright.local.cluster import LocalCluster
from kubewright.project.registry import Hook, Project, Registration
from kubewright.testing import FaultProxy, PodStandIn, eventually, free_port
from tests.framework.traces.managers import log_lines, running, write_project
from tests.framework.traces.receiver import Receiver
from tests.framework.widgets import WIDGET, WIDGET_CRD, widget
from tests.support import refusal, secret

pytestmark = pytest.mark.long

WORD = "alibaba sesame/1"
CALLER_TRACE, CALLER_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
APPLY = "PATCH /api/v1/namespaces/{namespace}/configmaps/{name}"


class NotingProxy(FaultProxy):
    def __init__(self, server, tls):
        self.traceparents = {}
        super().__init__(server, tls)

    async def _handle(self, incoming):
        self.traceparents.setdefault(incoming.path, []).append(incoming.headers.get("traceparent"))
        return await super()._handle(incoming)


class LikeTheProjects(Webhook):
    kind = WIDGET


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An API server gives webhooks a trace to continue only if it traces. Its own spans go nowhere."""
    cluster = LocalCluster(tmp_path_factory.mktemp("cluster"))
    tracing = {
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "TracingConfiguration",
        "endpoint": f"127.0.0.1:{free_port()}",
        "samplingRatePerMillion": 1_000_000,
    }
    file = cluster.write("tracing.json", json.dumps(tracing).encode())
    cluster._api_flags = [*cluster._api_flags, f"--tracing-config-file={file}"]
    with cluster:
        cluster.install_crds([WIDGET_CRD])
        yield cluster


@pytest.fixture(scope="module")
def traced(cluster, tmp_path_factory):
    folder, kube, port = tmp_path_factory.mktemp("traced"), cluster.new_namespace(), free_port()
    write_project(folder)
    kube.create(secret("password", {"word": WORD}))
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(Receiver()))
        proxy = NotingProxy(cluster.server, cluster.tls)
        stack.callback(proxy.stop)
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue",
            "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2000",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "ENABLE_WEBHOOKS": "true",
        }
        flags = ["--leader-elect", "--webhook-host=127.0.0.1", f"--webhook-port={port}"]
        flags.append(f"--webhook-cert-path={cluster.webhook_certificates}")
        manager = running(cluster, kube, folder, folder / "log", variables, *flags, server=proxy.url)
        process = stack.enter_context(manager)
        hooks = [Hook(LikeTheProjects, True), Hook(LikeTheProjects, False)]
        project = Project("traced", Path(), [Registration(WIDGET, hooks=hooks)])
        cluster.install_webhooks(project, port, kube.namespace)
        kube.create(widget("first", mode="mirror"))
        receiver.first("reconcile ConfigMap", name="first")  # so both controllers are at work
        yield SimpleNamespace(kube=kube, receiver=receiver, proxy=proxy, process=process, port=port)


def first_pass(traced, name, **spec):
    traced.kube.create(widget(name, **spec))
    root = traced.receiver.first("reconcile Widget", name=name)
    return root, traced.receiver.under(root)


def test_parts_steps_requests_and_the_authors_spans_nest_under_the_pass(traced):
    root, spans = first_pass(traced, "nested", mode="nest")
    assert (root.parent, root.failed) == ("", False)
    assert root.has(controller="widget", kind="Widget", outcome="done")
    assert root.attributes["k8s.namespace.name"] == traced.kube.namespace
    assert "created" in root.attributes["kubewright.trigger"]
    assert spans["part config"].parent == root.id
    assert spans["step Configured"].parent == spans["part config"].id
    assert spans["the author's"].parent == spans["step Configured"].id
    assert spans["in a thread"].parent == spans[APPLY].parent == spans["the author's"].id
    request = spans[APPLY]
    assert request.kind == "CLIENT"
    assert request.attributes["http.request.method"] == "PATCH"
    assert request.attributes["http.response.status_code"] == 201
    assert request.attributes["server.address"] == "127.0.0.1"
    path = f"/api/v1/namespaces/{traced.kube.namespace}/configmaps/nested"
    assert request.attributes["url.full"].startswith(f"{traced.proxy.url}{path}?fieldManager=")

    assert root.resource["service.name"] == "traced"
    assert root.resource["deployment.environment.name"] == "test"
    export = traced.receiver.requests[0]
    assert (export.path, export.headers["x-tenant"]) == ("/v1/traces", "blue")


def test_log_lines_carry_the_ids_of_their_span(traced):
    root, spans = first_pass(traced, "logged", mode="nest")

    def line(event):
        return eventually(lambda: [e for e in log_lines(traced.process, event) if e["name"] == "logged"])[0]

    assert (line("inside")["trace_id"], line("inside")["span_id"]) == (root.trace, spans["the author's"].id)
    assert (line("reconciled")["trace_id"], line("reconciled")["span_id"]) == (root.trace, root.id)
    assert line("reconciled")["reconcile_id"] == root.attributes["kubewright.reconcile_id"]
    assert (
        line("defaulting")["trace_id"] == traced.receiver.first("review mutate Widget", name="logged").trace
    )
    assert "trace_id" not in log_lines(traced.process, "started")[0]


def test_waiting_is_no_error(traced):
    root, spans = first_pass(traced, "waits", mode="wait")
    for span in (root, spans["part input"], spans["step InputReady"]):
        assert span.has(outcome="waiting") and "does not exist" in span.attributes["kubewright.message"]
    assert (
        spans["GET /api/v1/namespaces/{namespace}/pods/{name}"].attributes["http.response.status_code"] == 404
    )
    assert [span.name for span in (root, *spans.values()) if span.failed] == []


def test_each_sending_of_a_request_has_a_span(traced):
    traced.proxy.fail(429, retry_after=1, times=1, resource="configmaps", name="resent")
    root, _ = first_pass(traced, "resent", mode="mirror")
    refused, accepted = (span for span in traced.receiver.named(APPLY) if span.trace == root.trace)
    assert refused.failed and refused.attributes["error.type"] == "429"
    assert not accepted.failed and accepted.attributes["http.request.resend_count"] == 1
    assert not root.failed


def test_a_secret_that_the_pass_reads_last_is_in_no_span(traced, cluster):
    cluster.node.stand_in(traced.kube.namespace, "db", PodStandIn(exec=lambda command: ""))
    traced.kube.create(Kind("v1", "Pod").new("db", spec={"containers": [{"name": "c", "image": "none"}]}))
    traced.kube.wait("Pod", "db")
    root, spans = first_pass(traced, "leaks", mode="leak", word=WORD)
    sent = str([span.raw for span in (root, *spans.values())])
    assert [part for part in ("alib", "sesame", "known-to-no-secret") if part in sent] == []

    for span in (root, spans["part early"], spans["step LoggedIn"], spans["refused"]):
        assert span.failed and "[redacted] is wrong" in span.raw.status.message
    assert root.attributes["error.type"] == "ValueError"
    assert "ValueError: [redacted] is wrong" in root.events["exception"]["exception.stacktrace"]
    own = spans["log in with [redacted]"]
    assert own.events == {"tried [redacted]": {"with": "[redacted]"}}
    assert own.attributes["long"] == "x" * 1995 + "[reda"
    command = spans["GET /api/v1/namespaces/{namespace}/pods/{name}/exec"]
    assert command.attributes["url.full"].endswith("command=REDACTED")
    assert command.attributes["http.response.status_code"] == 101
    assert spans["GET"].attributes["url.full"].endswith("/version?token=[redacted]")


def test_a_pass_links_to_the_pass_of_another_controller_whose_write_woke_it(traced):
    kube, receiver = traced.kube, traced.receiver

    def woken_after(count):
        return eventually(lambda: receiver.named("reconcile ConfigMap", name="linked")[count:])[0]

    creator, _ = first_pass(traced, "linked", mode="mirror", size=1)
    assert (creator.links, woken_after(0).links) == ([], [creator.id])
    assert woken_after(0).trace != creator.trace
    assert "trace" not in json.dumps(kube.get("ConfigMap", "linked")).replace("traced", "")

    kube.patch("ConfigMap", "linked", {"metadata": {"labels": {"by": "a-user"}}})
    assert woken_after(1).links == []

    for count, size in ((2, 2), (3, 0)):  # an update, and then a deletion
        kube.patch(WIDGET, "linked", {"spec": {"size": size}})
        (link,) = woken_after(count).links
        writer = eventually(lambda link=link: [span for span in receiver.spans if span.id == link])[0]
        assert writer.name == "reconcile Widget" and writer is not creator
        assert any(name.endswith("/configmaps/{name}") for name in receiver.under(writer))


@pytest.mark.parametrize("mode", ["mirror", "generate"])
def test_the_link_holds_when_the_woken_pass_is_over_before_the_writes_reply(traced, mode):
    name, go = f"early-{mode}", threading.Event()

    async def hold_reply(request, forward):
        response = await forward()
        await asyncio.to_thread(go.wait, 60)
        return response

    def is_woken():
        return any(line["name"].startswith(name) for line in log_lines(traced.process, "seen"))

    with traced.proxy.intercept(hold_reply, times=1, resource="configmaps", is_write=True):
        traced.kube.create(widget(name, mode=mode))
        eventually(is_woken)
        go.set()
    writer = traced.receiver.first("reconcile Widget", name=name)
    (child,) = (obj for obj in traced.kube.list("ConfigMap") if obj["metadata"]["name"].startswith(name))
    woken = traced.receiver.first("reconcile ConfigMap", name=child["metadata"]["name"])
    assert woken.links == [writer.id]
    assert woken.raw.end_time_unix_nano < writer.raw.end_time_unix_nano


def test_a_request_carries_its_span_to_the_api_server(traced):
    _, spans = first_pass(traced, "carried", mode="mirror")
    (header,) = traced.proxy.traceparents[f"/api/v1/namespaces/{traced.kube.namespace}/configmaps/carried"]
    assert header.split("-")[1:3] == [spans[APPLY].trace, spans[APPLY].id]


def test_the_reviews_of_a_write_continue_the_api_servers_trace(traced):
    traced.kube.create(widget("reviewed", mode="mirror"))
    mutate = traced.receiver.first("review mutate Widget", name="reviewed")
    validate = traced.receiver.first("review validate Widget", name="reviewed")
    assert mutate.trace == validate.trace
    for span in (mutate, validate):
        assert span.kind == "SERVER" and span.parent and not span.failed
        assert span.has(**{"review.operation": "CREATE", "review.allowed": True})


def test_a_refusal_is_no_error_and_a_crash_is(traced):
    refusal(traced.kube.create, widget("refused", mode="refuse"))
    refused = traced.receiver.first("review validate Widget", name="refused")
    assert not refused.failed and refused.has(**{"review.allowed": False, "review.code": 403})

    refusal(traced.kube.create, widget("crashes", mode="crash"))
    crashed = traced.receiver.first("review validate Widget", name="crashes")
    assert crashed.failed and crashed.raw.status.message == "ValueError: [redacted]"
    assert "sesame" not in str(crashed.raw) and "exception" in crashed.events


def test_a_conversion_continues_its_callers_trace(traced, cluster):
    timer = Kind("clock.kubewright.io/v1", "Timer").new("t", spec={"seconds": 1})
    review = {"request": {"uid": "1", "objects": [timer], "desiredAPIVersion": "clock.kubewright.io/v2"}}
    headers = {"Traceparent": f"00-{CALLER_TRACE}-{CALLER_SPAN}-01"}
    request = urllib.request.Request(
        f"https://127.0.0.1:{traced.port}/convert", json.dumps(review).encode(), headers
    )
    authority = base64.b64decode(cluster.client_config()("")["caBundle"]).decode()
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request) as reply:
        assert json.load(reply)["response"]["result"] == {"status": "Success"}
    span = traced.receiver.first("review convert Timer")
    assert (span.trace, span.parent, span.kind) == (CALLER_TRACE, CALLER_SPAN, "SERVER")
    assert span.attributes["http.route"] == "/convert" and span.has(**{"review.objects": 1})


def test_watches_and_the_lease_begin_no_traces(traced):
    assert {"leases", "widgets"} <= {request.resource for request in traced.proxy.requests}
    first_pass(traced, "last", mode="mirror")
    assert {span.name.split()[0] for span in traced.receiver.spans if not span.parent} == {"reconcile"}
    assert not any("watch=" in span.attributes.get("url.full", "") for span in traced.receiver.spans)
