"""Log output: JSON lines, or columns on a terminal."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

from kubewright.guard import guarded, text_of
from kubewright.manager.options import Options
from kubewright.text.redaction import add_log_scope
from kubewright.tracing.hooks import add_trace_ids

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "error": 40, "panic": 50}


class _Forwarder(logging.Handler):
    """Gives libraries' warnings the same form, scope and redaction as our own lines."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        try:
            with guarded():
                message = record.getMessage()
        except Exception:
            message = text_of(record.msg)
        structlog.get_logger().log(level, message, logger=record.name, exc_info=record.exc_info)


class _Formatter:
    """Runs the processors that make a line's text. No value in the line can make it raise."""

    def __init__(self, processors: Sequence[Processor]) -> None:
        self._processors = processors

    def __call__(self, logger: Any, method: str, line: EventDict) -> str:
        if line.get("exc_info") is True:
            line["exc_info"] = sys.exception()  # now, since a failure below would take its place
        try:
            with guarded():
                return self._format(logger, method, dict(line), carefully=False)
        except Exception:
            return self._format(logger, method, line, carefully=True)

    def _format(self, logger: Any, method: str, line: Any, *, carefully: bool) -> str:
        for processor in self._processors:
            if carefully:
                line = _as_plain_values(line)
            line = processor(logger, method, line)
        return text_of(line)


def _as_plain_values(line: EventDict) -> EventDict:
    """The line with its traceback, and every value that JSON might refuse, as text."""
    try:
        with guarded():
            line = structlog.processors.format_exc_info(None, "", dict(line))
    except Exception:
        line["exception"] = line.pop("exc_info", None)
    return {text_of(key): _plain(key, value) for key, value in line.items()}


def _plain(key: str, value: object) -> object:
    if key in ("event", "exception", "stack", "logger", "logger_name"):  # the console takes these for text
        return text_of(value)
    if value is None or type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64):
        return value
    return text_of(value)


def _as_json(_: Any, __: str, line: Any) -> str:
    return orjson.dumps(line, default=repr, option=orjson.OPT_NON_STR_KEYS).decode()


def configure_logging(options: Options, output: Any = None) -> None:
    output = output or sys.stderr
    terminal = output.isatty()
    encoder = options.zap_encoder or ("console" if terminal or options.zap_devel else "json")
    level = options.zap_log_level or ("debug" if options.zap_devel else "info")
    console = structlog.dev.ConsoleRenderer(
        colors=terminal, exception_formatter=structlog.dev.plain_traceback
    )
    processors: list[Processor] = [
        structlog.processors.format_exc_info,
        add_log_scope,
        add_trace_ids,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso" if encoder == "json" else "%H:%M:%S"),
        _as_json if encoder == "json" else console,
    ]
    structlog.configure(
        processors=[_Formatter(processors)],
        wrapper_class=structlog.make_filtering_bound_logger(_LEVELS[level]),
        logger_factory=structlog.WriteLoggerFactory(output),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)
