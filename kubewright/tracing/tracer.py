"""Makes the framework's spans with OpenTelemetry. It is imported only when traces are on."""

import time
import traceback
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextvars import ContextVar
from importlib.metadata import version
from types import TracebackType
from typing import Self

from opentelemetry import context, propagate, trace
from opentelemetry.sdk import trace as sdk
from opentelemetry.trace import SpanContext, SpanKind, StatusCode

from kubewright.guard import text_of
from kubewright.text.redaction import Redactor
from kubewright.tracing.causes import Candidate, Causes, when_known
from kubewright.tracing.hooks import NO_SPAN, Attributes, Span
from kubewright.tracing.scrubbing import BATCH, TRACER_NAME, Batch, Scrubber

_ROOT: ContextVar["_RootSpan | None"] = ContextVar("root_span", default=None)


class Tracer:
    """Starts spans. A pass and a review each have a root span, and all others need a span to be under.

    They go to the program's own provider as soon as it has set one, and until then to `provider`.
    """

    def __init__(self, provider: sdk.TracerProvider) -> None:
        self.causes: Causes[SpanContext] = Causes()
        self._use(provider)

    def _use(self, provider: sdk.TracerProvider) -> None:
        self.provider = provider
        self._tracer = tracer = provider.get_tracer(TRACER_NAME, version("kubewright"))
        if isinstance(tracer, sdk.Tracer) and not isinstance(tracer.span_processor, Scrubber):
            scrubber = Scrubber(sdk.SpanLimits())
            scrubber.add_span_processor(tracer.span_processor)
            tracer.span_processor = scrubber

    def _follow_the_program(self) -> None:
        provider = trace.get_tracer_provider()
        if provider is not self.provider and isinstance(provider, sdk.TracerProvider):
            self._use(provider)

    def pass_span(self, name: str, attributes: Attributes, key: Hashable) -> Span:
        """It begins a trace, and links to the passes that `causes` knows to have woken `key`."""
        self._follow_the_program()
        candidates = self.causes.take(key)
        return _RootSpan(self._tracer, name, SpanKind.INTERNAL, attributes, context.Context(), candidates)

    def review_span(self, name: str, attributes: Attributes, headers: Mapping[str, str]) -> Span:
        """It continues the caller's trace, if the headers name one."""
        self._follow_the_program()
        parent = propagate.extract(headers, context.Context())
        return _RootSpan(self._tracer, name, SpanKind.SERVER, attributes, parent, ())

    def inner_span(self, name: str, attributes: Attributes) -> Span:
        return _RecordedSpan(self._tracer, name, SpanKind.INTERNAL, attributes, context.get_current())

    def request_span(self, name: str, attributes: Attributes) -> Span:
        return _RecordedSpan(self._tracer, name, SpanKind.CLIENT, attributes, context.get_current())

    def root_span(self) -> Span:
        """That of the pass or review in hand."""
        return _ROOT.get() or NO_SPAN

    def writer(self) -> SpanContext | None:
        """What a pass links to if a write that is sent now wakes it."""
        root = _ROOT.get()
        return root.span_context if root else None

    def is_in_span(self) -> bool:
        return trace.get_current_span().get_span_context().is_valid

    def current_ids(self) -> dict[str, str]:
        """The fields that tie a log line to the current span."""
        ids = trace.get_current_span().get_span_context()
        if not ids.is_valid:
            return {}
        return {"trace_id": trace.format_trace_id(ids.trace_id), "span_id": trace.format_span_id(ids.span_id)}


class _RecordedSpan(Span):
    def __init__(
        self, tracer: trace.Tracer, name: str, kind: SpanKind, attributes: Attributes, parent: context.Context
    ) -> None:
        self._tracer = tracer
        self._name = name
        self._kind = kind
        self._attributes = attributes
        self._parent = parent

    def __enter__(self) -> Self:
        self._span = self._tracer.start_span(self._name, self._parent, self._kind, self._attributes)
        self._token = context.attach(trace.set_span_in_context(self._span, self._parent))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        context.detach(self._token)
        if error is not None and not isinstance(error, Exception):
            self.set({"kubewright.outcome": "cancelled"})
        self._end()

    def _end(self) -> None:
        self._span.end()

    @property
    def span_context(self) -> SpanContext:
        return self._span.get_span_context()

    def headers(self) -> Sequence[tuple[str, str]]:
        headers: dict[str, str] = {}
        propagate.inject(headers)
        return list(headers.items())

    def rename(self, name: str) -> None:
        self._span.update_name(name)

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def fail(self, error_type: str, message: str = "") -> None:
        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR, message or None)

    def add_exception(self, error: BaseException) -> None:
        """The SDK's `record_exception` would raise for an author's error that cannot be shown."""
        if not self._span.is_recording():
            return
        attributes = {"exception.type": type(error).__name__, "exception.message": text_of(error)}
        try:
            attributes["exception.stacktrace"] = "".join(traceback.format_exception(error))
        except Exception:
            attributes["exception.stacktrace"] = "".join(traceback.format_tb(error.__traceback__))
        self._span.add_event("exception", attributes)


class _RootSpan(_RecordedSpan):
    """The span of a pass or a review. No span under it is exported before it is."""

    def __init__(
        self,
        tracer: trace.Tracer,
        name: str,
        kind: SpanKind,
        attributes: Attributes,
        parent: context.Context,
        candidates: Collection[Candidate[SpanContext]],
    ) -> None:
        super().__init__(tracer, name, kind, attributes, parent)
        self._candidates = candidates
        self._batch = Batch(Redactor())

    def __enter__(self) -> Self:
        self._batch_token = BATCH.set(self._batch)
        self._root_token = _ROOT.set(self)
        return super().__enter__()

    def scrub_with(self, redactor: Redactor) -> None:
        self._batch.redactor = redactor

    def _end(self) -> None:
        """A pass can be over before the write that woke it has its reply. Then its export waits for that."""
        BATCH.reset(self._batch_token)
        _ROOT.reset(self._root_token)
        ended = time.time_ns()

        def finish(writers: list[SpanContext]) -> None:
            for writer in writers:
                self._span.add_link(writer)
            self._batch.release()
            if self._batch.dropped:
                self.set({"kubewright.dropped_spans": self._batch.dropped})
            self._span.end(ended)

        when_known(self._candidates, finish)
