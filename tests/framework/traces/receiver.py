"""An OTLP receiver on loopback, which decodes what the real exporter sends."""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from kubewright.testing import Background, eventually, free_port


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@dataclass
class Span:
    raw: trace_pb2.Span
    resource: dict

    def __post_init__(self):
        raw = self.raw
        self.name, self.attributes = raw.name, plain(raw.attributes)
        self.trace, self.id, self.parent = raw.trace_id.hex(), raw.span_id.hex(), raw.parent_span_id.hex()
        self.kind = trace_pb2.Span.SpanKind.Name(raw.kind).removeprefix("SPAN_KIND_")
        self.failed = raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR
        self.links = [link.span_id.hex() for link in raw.links]
        self.events = {event.name: plain(event.attributes) for event in raw.events}

    def has(self, **wanted):
        return all(self.attributes.get(f"kubewright.{key}") == value for key, value in wanted.items())


class Receiver:
    def __init__(self):
        self.spans, self.requests = [], []
        self.hangs = False
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._background = Background("receiver")
        self._background.call(self._start(port))

    async def _start(self, port):
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port).start()

    async def _handle(self, request):
        self.requests.append(request)
        if self.hangs:
            await asyncio.Event().wait()
        message = ExportTraceServiceRequest.FromString(await request.content.read())
        self.spans += [
            Span(span, plain(group.resource.attributes))
            for group in message.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return web.Response(content_type="application/x-protobuf")

    def close(self):
        self._background.call(self._runner.cleanup())
        self._background.close()

    def named(self, span_name, /, **attributes):
        return [span for span in self.spans if span.name == span_name and span.has(**attributes)]

    def first(self, span_name, /, **attributes):
        """Waits for it. The spans under a pass or a review arrive before that one does."""
        return eventually(lambda: self.named(span_name, **attributes))[0]

    def under(self, root):
        """The other spans of its trace, by name."""
        return {span.name: span for span in self.spans if span.trace == root.trace and span is not root}
