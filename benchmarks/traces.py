"""What the hooks for traces cost, off and on: `python -m benchmarks.traces`.

On, spans are scrubbed of one secret and encoded as for OTLP, but not sent.
"""

import timeit
from collections.abc import Callable, Sequence

from aiohttp.test_utils import make_mocked_request
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from yarl import URL

from kubewright.admission.spans import review_span, show_admission, span_in_hand
from kubewright.client.spans import request_span
from kubewright.controller.outcome import Outcome
from kubewright.controller.record import PassRecord
from kubewright.controller.spans import block_span, pass_span, show_outcome
from kubewright.model.kinds import Kind
from kubewright.text.redaction import Redactor
from kubewright.tracing import hooks
from kubewright.tracing.scrubbing import Scrubber
from kubewright.tracing.tracer import Tracer

_KIND, _SERVER, _DONE = Kind("v1", "ConfigMap"), URL("https://127.0.0.1:6443"), Outcome()
_RECORD = PassRecord(("default", "a"), "ConfigMap default/a changed", Redactor())
_REVIEW = make_mocked_request("POST", "/validate")
_REPLY = {"metadata": {"uid": "1", "resourceVersion": "1"}}
_IN_A_PASS, _CALLS = 10, 40


class _Encoder(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def _pass(inner: Callable[[], None] | None = None) -> None:
    with pass_span("configmap", _KIND, _RECORD):
        if inner:
            for _ in range(_IN_A_PASS):
                inner()


def _step() -> None:
    with block_span("step", "Ready") as span:
        show_outcome(span, _DONE, _RECORD)


def _request() -> None:
    with request_span(_SERVER, "PATCH", "/api/v1/namespaces/default/configmaps/a", None) as span:
        span.headers()
        span.answered(200, _REPLY)


def _review() -> None:
    with review_span(_REVIEW) as span:
        span_in_hand().scrub_with(_RECORD.redactor)
        show_admission("ConfigMap", {"uid": "1"}, {"allowed": True}, mutating=False)
        span.set({"http.response.status_code": 200})


def _measure(provider: TracerProvider) -> dict[str, float]:
    def microseconds(work: Callable[[], None]) -> float:
        def run() -> None:
            for _ in range(_CALLS):
                work()
            if hooks.tracer:
                provider.force_flush()

        return min(timeit.repeat(run, number=1, repeat=50)) / _CALLS * 1e6

    empty = microseconds(_pass)
    return {
        "pass": empty,
        "step or part": (microseconds(lambda: _pass(_step)) - empty) / _IN_A_PASS,
        "request": (microseconds(lambda: _pass(_request)) - empty) / _IN_A_PASS,
        "review": microseconds(_review),
    }


def main() -> None:
    _RECORD.redactor.hide("a password")
    provider = TracerProvider(active_span_processor=Scrubber(SpanLimits()))
    provider.add_span_processor(BatchSpanProcessor(_Encoder()))
    off = _measure(provider)
    hooks.tracer = Tracer(provider)
    for name, on in _measure(provider).items():
        print(f"{name:14} off {off[name]:.1f} µs, on {on:.0f} µs")


if __name__ == "__main__":
    main()
