"""Takes secrets out of spans, an author's as well as ours, before any exporter sees them.

A pass may use a value before it reads the Secret that holds it. So its spans are held until it ends.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

import structlog
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanLimits, SynchronousMultiSpanProcessor
from opentelemetry.trace import Link, Status

from kubewright.guard import text_of
from kubewright.text.redaction import LOG_SCOPE, Redactor

log = structlog.get_logger()
TRACER_NAME = "kubewright"
MOST_HELD = 1500
"""For one pass. They are released at once, and the SDK's queue takes 2,048 by default."""

Scrub = Callable[[str], str]
Release = Callable[[ReadableSpan, Scrub], None]


class Batch:
    """The ended spans of one pass or review, and its secrets. Any thread may add a span.

    When it is full the oldest span is dropped. A span ends after its children, so none loses its parent.
    """

    def __init__(self, redactor: Redactor, *, holding: bool = True) -> None:
        self.redactor = redactor
        self.dropped = 0
        self._lock = threading.Lock()
        self._holding = holding
        self._held: deque[tuple[ReadableSpan, Release]] = deque(maxlen=MOST_HELD)

    def add(self, span: ReadableSpan, release: Release) -> None:
        with self._lock:
            if self._holding:
                if len(self._held) == MOST_HELD:
                    self.dropped += 1
                self._held.append((span, release))
                return
        release(span, self.redactor.scrub)

    def release(self) -> None:
        """Pass on what is held. A span that ends later, as in an abandoned thread, is passed on at once."""
        with self._lock:
            self._holding = False
        scrub = cache(self.redactor.scrub)  # the spans of one pass repeat most of their texts
        while self._held:
            span, release = self._held.popleft()
            release(span, scrub)


BATCH: ContextVar[Batch | None] = ContextVar("batch", default=None)


class Scrubber(SynchronousMultiSpanProcessor):
    """Stands before the processors that are added to it, and gives them only scrubbed copies.

    It applies the length limits of `limits` itself: a cut before scrubbing could leave half of a secret.
    """

    def __init__(self, limits: SpanLimits) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._limits = limits
        self._batches: dict[int, Batch] = {}  # by the id of each span that has not ended

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        batch = BATCH.get()
        if batch is None and span.parent:  # in a thread that was handed only the parent
            batch = self._batches.get(span.parent.span_id)
        if batch is None:
            scope = LOG_SCOPE.get()  # a background task has one
            batch = Batch(scope[1] if scope else Redactor(), holding=False)
        span_id = span.get_span_context().span_id
        self._batches[span_id] = batch
        weakref.finalize(span, self._batches.pop, span_id, None)  # it may never be ended
        super().on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        self._batches.pop(span.context.span_id).add(span, self._release)

    def _release(self, span: ReadableSpan, scrub: Scrub) -> None:
        try:
            copy = _scrubbed(span, scrub, self._limits)
        except Exception as error:
            log.warning("a span is dropped, since it cannot be scrubbed", error=type(error).__name__)
        else:
            super().on_end(copy)


def _scrubbed(span: ReadableSpan, scrub: Scrub, limits: SpanLimits) -> ReadableSpan:
    scope = span.instrumentation_scope
    is_ours = scope is not None and scope.name == TRACER_NAME

    def text(value: object) -> str:
        return text_of(scrub(str(value)))  # what cannot be encoded would cost the exporter's whole request

    def attributes(given: Mapping[str, Any] | None, longest: int | None) -> Mapping[str, Any]:
        if is_ours:  # our keys and numbers come from no Secret, although one may hold "http" or a port
            clean = {
                key: text(value) if isinstance(value, str) else value for key, value in (given or {}).items()
            }
        else:
            clean = _scrubbed_value(given or {}, text)
        return clean if longest is None else BoundedAttributes(attributes=clean, max_value_len=longest)

    status = span.status
    if status.description:
        status = Status(status.status_code, text(status.description))
    longest = limits.max_attribute_length
    return ReadableSpan(
        name=text(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=attributes(span.attributes, limits.max_span_attribute_length),
        events=[Event(text(e.name), attributes(e.attributes, longest), e.timestamp) for e in span.events],
        links=[Link(link.context, attributes(link.attributes, longest)) for link in span.links],
        kind=span.kind,
        status=status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=scope,
    )


def _scrubbed_value(value: Any, scrub: Scrub) -> Any:
    """Bytes or a number that held a secret become text."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, Mapping):
        return {scrub(key): _scrubbed_value(each, scrub) for key, each in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return tuple(_scrubbed_value(each, scrub) for each in value)
    if value is None or isinstance(value, bool):
        return value
    shown = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    scrubbed = scrub(shown)
    return value if scrubbed == shown else scrubbed
