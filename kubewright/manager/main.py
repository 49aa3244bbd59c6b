"""The manager as a process: flags, logs, signals, exit status."""

import asyncio
import gc
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import structlog

from kubewright.client.config import load_config
from kubewright.manager.election import LeaseLost
from kubewright.manager.logs import configure_logging
from kubewright.manager.manager import Manager
from kubewright.manager.memory import scavenge
from kubewright.manager.options import parse_options
from kubewright.model.errors import InputError
from kubewright.project.loader import load_project
from kubewright.project.locate import locate_project

try:
    from uvloop import new_event_loop
except ImportError:
    from asyncio import new_event_loop  # type: ignore[assignment]

log = structlog.get_logger()


def run(root: Path | None = None, arguments: Sequence[str] | None = None) -> int:
    """Run the project in `root` until SIGTERM or SIGINT, and return the exit status."""
    try:
        options, named = parse_options(sys.argv[1:] if arguments is None else arguments)
        configure_logging(options)
        project = load_project(locate_project(Path(named) if named else root))
        for warning in project.warnings:
            log.warning("check PROJECT", detail=warning)
        options.selected(project)
        manager = Manager(project, options, load_config(options.kubeconfig, options.context))
        # What the imports made lives for ever, so the collector need not look at it again.
        gc.freeze()
        gc.set_threshold(20_000)
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(_serve(manager))
    except InputError as error:
        print(error, file=sys.stderr)
        return 1
    except LeaseLost as error:
        log.error("no longer leading", error=str(error))
        return 1
    return 0


async def _serve(manager: Manager) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, manager.stop)
    await manager.run(scavenge)
