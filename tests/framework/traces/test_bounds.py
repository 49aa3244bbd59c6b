"""What tracing remembers is bounded, and holds in any order of events."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from kubewright.text.redaction import Redactor
from kubewright.tracing.causes import MOST_CAUSES, REMEMBERED_WRITES, Causes, Target, Version, when_known
from kubewright.tracing.scrubbing import MOST_HELD, Scrubber
from kubewright.tracing.tracer import Tracer

TARGET = Target("configmaps", "default", "a")


def version(number):
    return [Version("uid", str(number))]


def writers_of(causes, key):
    found = []
    when_known(causes.take(key), found.extend)
    return found


@pytest.mark.parametrize(("made", "writers"), [(version(1), ["pass"]), (version(2), []), ([], [])])
def test_a_change_seen_during_a_write_is_that_writes_only_if_the_reply_says_so(made, writers):
    causes = Causes()
    write = causes.begin_write("pass", TARGET)
    causes.note_change("key", TARGET, version(1))
    found = writers_of(causes, "key")
    assert found == []
    causes.end_write(write, made)
    assert found == writers


def test_only_the_latest_writes_and_causes_are_remembered():
    causes = Causes()
    for number in range(REMEMBERED_WRITES + 1):
        causes.end_write(causes.begin_write(number, TARGET), version(number))
        causes.note_change("busy", TARGET, version(number))
    causes.note_change("late", TARGET, version(0))
    assert writers_of(causes, "late") == []
    assert writers_of(causes, "busy") == list(range(REMEMBERED_WRITES + 1))[-MOST_CAUSES:]
    assert (causes._in_flight, causes._by_key) == ({}, {})


@pytest.fixture
def exported():
    return InMemorySpanExporter()


@pytest.fixture
def tracer(exported):
    provider = TracerProvider(active_span_processor=Scrubber(SpanLimits()), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exported))
    return Tracer(provider)


def test_a_pass_with_too_many_spans_loses_its_oldest_and_says_so(tracer, exported):
    with tracer.pass_span("pass", {}, "key"):
        for number in range(MOST_HELD + 3):
            with tracer.inner_span(str(number), {}):
                pass
        assert exported.get_finished_spans() == ()
    *inner, root = exported.get_finished_spans()
    assert (len(inner), inner[0].name) == (MOST_HELD, "3")
    assert root.attributes["kubewright.dropped_spans"] == 3


def test_a_span_from_another_thread_that_outlives_its_pass_is_scrubbed(tracer, exported):
    redactor, authors = Redactor(), tracer.provider.get_tracer("author")
    with tracer.pass_span("pass", {}, "key") as root, ThreadPoolExecutor() as threads:
        root.scrub_with(redactor)
        parent = trace.set_span_in_context(trace.get_current_span())
        late = threads.submit(authors.start_span, "late", parent).result()
        redactor.hide("271828")
    late.set_attributes({"number": 271828, "bytes": b"\xff271828", "other": 3, "odd": "\udcff"})
    late.end()
    attributes = exported.get_finished_spans()[-1].attributes
    assert attributes == {"number": "[redacted]", "bytes": "\xff[redacted]", "other": 3, "odd": "\\udcff"}


def test_a_span_that_is_never_ended_is_forgotten(tracer):
    authors = tracer.provider.get_tracer("author")
    with tracer.pass_span("pass", {}, "key"):
        authors.start_span("left open")
    gc.collect()
    assert authors.span_processor._batches == {}


def test_an_error_that_cannot_be_shown_still_gets_its_event(tracer, exported):
    class Unshowable(Exception):
        def __str__(self):
            raise SystemExit

    with tracer.pass_span("pass", {}, "key") as root:
        root.add_exception(Unshowable())
    (event,) = exported.get_finished_spans()[0].events
    assert event.attributes["exception.type"] == "Unshowable"
