"""Log output: JSON lines, or columns on a terminal."""

import logging
import sys
from typing import Any

import orjson
import structlog

from kubewright.manager.options import Options
from kubewright.text.redaction import add_log_scope

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "error": 40, "panic": 50}


class _Forwarder(logging.Handler):
    """Gives libraries' warnings the same form, scope and redaction as our own lines."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)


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
    structlog.configure(
        processors=[
            structlog.processors.format_exc_info,
            add_log_scope,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso" if encoder == "json" else "%H:%M:%S"),
            _as_json if encoder == "json" else console,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(_LEVELS[level]),
        logger_factory=structlog.WriteLoggerFactory(output),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)
