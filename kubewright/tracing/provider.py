"""Sets up OpenTelemetry's SDK, which reads its own variables: headers, TLS, sampler, batches and limits."""

import logging
import os
from collections.abc import Sequence
from importlib.metadata import entry_points
from urllib.parse import unquote

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from kubewright.model.errors import InputError
from kubewright.tracing.scrubbing import Scrubber

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_BATCH_SIZE = 512
"""The SDK's default."""


def programs_provider() -> TracerProvider | None:
    """The provider that the program has set up by itself, if it has."""
    provider = trace.get_tracer_provider()
    return provider if isinstance(provider, TracerProvider) else None


def install_provider(project: str, exporters: Sequence[str]) -> TracerProvider:
    """Make a provider, and have `trace.get_tracer` use it. Its caller must shut it down."""
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: project}))
    uncut = SpanLimits(max_attribute_length=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
    provider = TracerProvider(
        resource=resource,
        active_span_processor=Scrubber(SpanLimits()),
        span_limits=uncut,
        shutdown_on_exit=False,  # that would wait half a minute for a dead receiver
    )
    logging.getLogger("opentelemetry.util.re").addFilter(_hide_header)
    batch_size = _batch_size()
    for exporter in [_exporter(name) for name in exporters]:
        provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=batch_size))
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        # `set_tracer_provider` works only once, and the program may yet call it, as in `on_start`.
        trace._TRACER_PROVIDER = provider
    return provider


def _batch_size() -> int | None:
    """The SDK refuses a batch that is larger than the queue, its own default too."""
    queue = os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE", "").strip()
    batch = os.environ.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "").strip()
    if not queue.isdecimal():
        return None
    if not batch:
        return min(int(queue), _BATCH_SIZE)
    if batch.isdecimal() and int(batch) > int(queue):
        raise InputError("OTEL_BSP_MAX_EXPORT_BATCH_SIZE must not be above OTEL_BSP_MAX_QUEUE_SIZE")
    return None


def _hide_header(record: logging.LogRecord) -> bool:
    """The SDK's complaint about a malformed header quotes it, and most headers are credentials."""
    record.msg = "one of OTEL_EXPORTER_OTLP_HEADERS is left out, since it is not of the form name=value"
    record.args = ()
    return True


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        name = _otlp_exporter()
    for entry_point in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry_point.load()()
        return exporter
    if name == "otlp_proto_http":
        raise ModuleNotFoundError("No module named 'opentelemetry.exporter.otlp.proto.http'")
    if name == "otlp_proto_grpc":
        raise InputError(
            "the OTLP protocol is grpc, which needs the package opentelemetry-exporter-otlp-proto-grpc: "
            "install it, or use http/protobuf, which receivers usually take on port 4318"
        )
    raise InputError(
        f"OTEL_TRACES_EXPORTER names {name!r}, which is not installed: use otlp, console or none"
    )


def _otlp_exporter() -> str:
    """The name of the exporter for the chosen protocol."""
    variable, protocol = _otlp_setting("PROTOCOL")
    protocol = protocol.lower() or "http/protobuf"
    if protocol not in _OTLP_EXPORTERS:
        raise InputError(f"{variable} is {protocol!r}: use http/protobuf or grpc")
    variable, endpoint = _otlp_setting("ENDPOINT")
    if protocol != "grpc" and endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise InputError(f"{variable} must begin with http:// or https://")
    variable, headers = _otlp_setting("HEADERS")
    if not all(unquote(header).strip().isprintable() for header in headers.split(",")):
        # Each export would fail, and log the header.
        raise InputError(f"one of {variable} has a line break or another control character in it")
    return _OTLP_EXPORTERS[protocol]


def _otlp_setting(name: str) -> tuple[str, str]:
    """The variable that counts, and its value. The one for traces goes before the general one."""
    variable = f"OTEL_EXPORTER_OTLP_TRACES_{name}"
    if not os.environ.get(variable):
        variable = f"OTEL_EXPORTER_OTLP_{name}"
    return variable, os.environ.get(variable, "").strip()
