"""The spans of passes, steps and parts. While traces are off, each function here returns at once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from kubewright.cache.store import Change
from kubewright.client.errors import Conflict
from kubewright.controller.outcome import Outcome
from kubewright.controller.record import PassRecord
from kubewright.guard import text_of
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key
from kubewright.text.redaction import LOG_SCOPE
from kubewright.tracing import hooks
from kubewright.tracing.causes import DELETED, Target, Version
from kubewright.tracing.hooks import NO_SPAN, Span

if TYPE_CHECKING:
    from kubewright.tracing.tracer import Tracer


def note_cause(controller: str, key: Key, change: Change) -> None:
    """A change has queued `key`. If a pass made that change, the key's next pass links to it."""
    old, new = change.old, change.new
    if hooks.tracer is None or old is new:
        return
    seen = []
    if new:
        seen.append(Version(new.uid, str(new.version)))
    if old and (not new or new.uid != old.uid or new.deleting != old.deleting):
        seen.append(Version(old.uid, DELETED))
    hooks.tracer.causes.note_change((controller, key), Target(change.kind.plural, *change.key), seen)


def pass_span(controller: str, kind: Kind, record: PassRecord) -> AbstractContextManager[object]:
    """Put this around a pass. The span says what the record holds at the end."""
    if hooks.tracer is None:
        return NO_SPAN
    return _pass_span(hooks.tracer, controller, kind, record)


@contextmanager
def _pass_span(tracer: "Tracer", controller: str, kind: Kind, record: PassRecord) -> Iterator[None]:
    namespace, name = record.key
    scope = LOG_SCOPE.get()
    log_fields = scope[0] if scope else {}
    attributes = {
        "kubewright.controller": controller,
        "kubewright.kind": kind.name,
        "kubewright.name": name,
        "kubewright.trigger": record.trigger,
        "kubewright.reconcile_id": log_fields.get("reconcile_id", ""),
    }
    if namespace:
        attributes["k8s.namespace.name"] = namespace
    with tracer.pass_span(f"reconcile {kind.name}", attributes, (controller, record.key)) as span:
        span.scrub_with(record.redactor)
        log_fields.update(tracer.current_ids())  # for the lines that are logged after the span has ended
        yield
        span.set({"kubewright.writes": len(record.writes)})
        show_outcome(span, record.outcome, record)
        for failure in record.failures:
            if failure.error is not None and failure.unexpected:
                span.add_exception(failure.error)


def block_span(what: str, name: str) -> Span:
    """The span of a "step" or a "part"."""
    if hooks.tracer is None:
        return NO_SPAN
    name = text_of(name)
    return hooks.tracer.inner_span(f"{what} {name}", {f"kubewright.{what}": name})


def show_outcome(span: Span, outcome: Outcome, record: PassRecord) -> None:
    """Waiting is no error. Nor is a write conflict, for as long as it is retried without being reported."""
    if span is NO_SPAN:
        return
    is_hidden = record.hide_conflicts and isinstance(outcome.error, Conflict)
    attributes: dict[str, str] = {"kubewright.outcome": "conflict" if is_hidden else outcome.state}
    if outcome.reason:
        attributes["kubewright.reason"] = outcome.reason
    if outcome.message:
        attributes["kubewright.message"] = outcome.message
    span.set(attributes)
    if outcome.state == "failed" and not is_hidden:
        span.fail(type(outcome.error).__name__, outcome.message)
