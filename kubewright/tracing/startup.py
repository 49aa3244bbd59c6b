"""Switches traces on if the standard variables ask for them. No fault in those stops a manager."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import structlog

from kubewright.guard import describe_error
from kubewright.model.errors import InputError
from kubewright.tracing import hooks

log = structlog.get_logger()
FLUSH_SECONDS = 5
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def wanted_exporters(environment: Mapping[str, str]) -> list[str]:
    """Empty if traces are off. As OpenTelemetry specifies, an empty variable counts as unset."""
    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    names = environment.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split()
    if names:
        return [name for name in dict.fromkeys(names) if name != "none"]
    if any(environment.get(variable, "").strip() for variable in _ENDPOINTS):
        return ["otlp"]
    return []


@contextmanager
def tracing(project: str, seconds_left: Callable[[], float]) -> Iterator[None]:
    """Trace within the block. At its end the last spans are sent, for at most `seconds_left()`."""
    flush = _start(project)
    try:
        yield
    finally:
        if flush:
            _run_for(min(FLUSH_SECONDS, seconds_left()), flush)
            hooks.tracer = None


def _start(project: str) -> Callable[[], None] | None:
    """Gives the function that sends the last spans, if traces are now on."""
    exporters = wanted_exporters(os.environ)
    if not exporters:
        return None
    try:
        return _switch_on(project, exporters)
    except ImportError as error:
        problem = f"OTEL_* variables ask for them, but the extra kubewright[otel] is not installed ({error})"
    except InputError as error:
        problem = str(error)
    except Exception as error:
        problem = f"OpenTelemetry refuses the OTEL_* variables: {describe_error(error)}"
    log.warning("traces are off", problem=problem)
    return None


def _switch_on(project: str, exporters: list[str]) -> Callable[[], None]:
    for name, value in list(os.environ.items()):
        if name.startswith("OTEL_") and not value.strip():  # the SDK takes some of these for mistakes
            del os.environ[name]
    from kubewright.tracing.provider import install_provider, programs_provider
    from kubewright.tracing.tracer import Tracer

    provider, ours = programs_provider(), None
    if provider is None:
        provider = ours = install_provider(project, exporters)
    hooks.tracer = tracer = Tracer(provider)
    log.info("traces are on", exporters=exporters if ours else "the program's own")

    def flush() -> None:
        if tracer.provider is not ours:
            tracer.provider.force_flush()  # it is the program's to shut down
        if ours:
            ours.shutdown()

    return flush


def _run_for(seconds: float, flush: Callable[[], None]) -> None:
    """The SDK's own time limits are longer, and `force_flush` ignores the one that it is given."""
    thread = threading.Thread(target=flush, name="last spans", daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        log.warning("the last spans may be lost, since the receiver has not taken them in time")
