"""The order in which `dev` starts and stops things."""

import fcntl
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rich.console import Console

from kubewright.cli.dev.local import LocalTarget
from kubewright.cli.dev.remote import RemoteTarget
from kubewright.cli.dev.request import DevRequest
from kubewright.cli.dev.session import Session
from kubewright.cli.dev.sources import Sources
from kubewright.cli.dev.target import Target
from kubewright.client.config import load_config
from kubewright.client.errors import ApiError
from kubewright.local.environment import only_kubeconfig
from kubewright.local.stage import Stage, stand_ins
from kubewright.manager.logs import configure_logging
from kubewright.manager.options import Options
from kubewright.model.errors import InputError


def develop(request: DevRequest) -> int:
    """Returns the exit status."""
    configure_logging(Options(zap_log_level="error"))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    console = Console(
        highlight=False, soft_wrap=True, markup=False, width=None if sys.stdout.isatty() else 160
    )
    try:
        with suppress(KeyboardInterrupt), _state_folder(request.state_dir) as folder:
            return _run(request, folder, console)
    except ApiError as error:
        raise InputError(f"context {request.context}: {error}" if request.context else str(error)) from None
    return 130 if request.once else 0


def _run(request: DevRequest, folder: Path, console: Console) -> int:
    target: Target
    if request.context:
        target = RemoteTarget(request, load_config(request.kubeconfig, request.context), folder, console)
    else:
        target = LocalTarget(folder, console)
    with ExitStack() as stack:
        stack.enter_context(only_kubeconfig(target.kubeconfig))
        sources = Sources(request.root, request.crds, with_samples=request.samples is not False)
        if not request.once:
            stack.enter_context(sources.watched())
        tree = sources.load()
        stack.enter_context(target.opened(tree))
        stage = Stage(target.kube, folder, node=target.node)
        if target.with_stand_ins:
            stack.enter_context(stand_ins(request.root, stage))
        session = Session(request, sources, target, stage, console)
        stack.callback(session.stop_manager)
        if isinstance(target, LocalTarget):
            target.describe_manager(stage.env, request.manager_flags)
        session.start(tree)
        session.announce()
        return session.settle() if request.once else session.follow()


@contextmanager
def _state_folder(named: Path | None) -> Iterator[Path]:
    if not named:
        with tempfile.TemporaryDirectory(prefix="kubewright-dev-") as temporary:
            yield Path(temporary)
        return
    try:
        named.mkdir(parents=True, exist_ok=True)
        marker = named / ".kubewright-dev"
        if not marker.exists() and (
            taken := [name for name in ("kubeconfig", "etcd") if (named / name).exists()]
        ):
            raise InputError(
                f"--state-dir: {named / taken[0]} is not from `kubewright dev`; choose another folder"
            )
        lock = marker.open("w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"--state-dir: another `kubewright dev` is using {named}") from None
    except OSError as error:
        raise InputError(f"--state-dir: {named}: {error.strerror}") from None
    with lock:
        yield named.resolve()
