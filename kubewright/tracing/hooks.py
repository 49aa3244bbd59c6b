"""What the rest of the framework knows of tracing. This module never imports OpenTelemetry.

While traces are off, `tracer` is None. A caller checks that first, and then uses `NO_SPAN`.
"""

from collections.abc import Mapping, MutableMapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from kubewright.text.redaction import Redactor

if TYPE_CHECKING:
    from kubewright.tracing.tracer import Tracer

Attributes = Mapping[str, str | int | bool]

tracer: "Tracer | None" = None


class Span:
    """A span, which is the current one within its `with` block. This base class records nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        pass

    def headers(self) -> Sequence[tuple[str, str]]:
        """The HTTP headers by which a server continues the trace."""
        return ()

    def rename(self, name: str) -> None:
        pass

    def set(self, attributes: Attributes) -> None:
        pass

    def fail(self, error_type: str, message: str = "") -> None:
        """Give the span the status Error."""

    def add_exception(self, error: BaseException) -> None:
        """Add an event with the error's traceback."""

    def scrub_with(self, redactor: Redactor) -> None:
        """Hide what this redactor knows when the pass or review ends, in all the spans of that."""


NO_SPAN = Span()


def add_trace_ids(_: Any, __: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor: adds the ids of the current span, if there is one."""
    if tracer:
        line.update(tracer.current_ids())
    return line
