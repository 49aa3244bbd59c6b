"""`kubewright dev`: a local cluster, the manager, and the samples, kept in step with the source."""

import fcntl
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import urllib3
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kubewright.local.cluster import MANAGER_NAMESPACE, LocalCluster
from kubewright.local.processes import Process, free_port
from kubewright.local.samples import Sample, read_samples
from kubewright.local.stage import Stage, stand_ins
from kubewright.local.waiting import eventually
from kubewright.manager.logs import configure_logging
from kubewright.manager.options import Options
from kubewright.model.errors import InputError
from kubewright.project.loader import PACKAGES, forget_modules, load_project
from kubewright.project.registry import Project

_TICK = 0.3


def develop(root: Path, state: Path | None, *, once: bool, samples: bool, timeout: float) -> int:
    project = load_project(root)
    if samples:
        read_samples(project)
    configure_logging(Options(zap_log_level="error"))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    console = Console(
        highlight=False, soft_wrap=True, markup=False, width=None if sys.stdout.isatty() else 160
    )
    console.print("Starting etcd, kube-apiserver and kube-controller-manager")
    with (
        suppress(KeyboardInterrupt),
        _state_folder(state) as folder,
        LocalCluster(folder) as cluster,
        ExitStack() as stack,
    ):
        cluster.install(project)
        stage = Stage(cluster.kube, folder)
        stack.enter_context(stand_ins(root, stage))
        session = _Session(root, stage, cluster, console, with_samples=samples)
        stack.callback(session.stop_manager)
        session.start(project)
        console.print(f"ready: export KUBECONFIG={cluster.kubeconfig}", style="bold")
        console.print(f"  kubectl: {cluster.binaries['kubectl']}\n  manager's log: {folder / 'manager.log'}")
        return session.settle(timeout) if once else session.follow()
    return 130 if once else 0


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


class _Session:
    def __init__(
        self, root: Path, stage: Stage, cluster: LocalCluster, console: Console, *, with_samples: bool
    ) -> None:
        self._root, self._stage, self._cluster, self._console = root, stage, cluster, console
        self._with_samples = with_samples
        self._samples: list[Sample] = []
        self._manager: Process | None = None
        self._health = f"127.0.0.1:{free_port()}"
        self._stamps = self._source_stamps()

    def start(self, project: Project) -> None:
        """Start the manager, under the rights that its manifests give it."""
        cluster = self._cluster
        config = cluster.config(cluster.token_for(project), namespace=MANAGER_NAMESPACE)
        flags = {
            "project": self._root,
            "kubeconfig": cluster.write_kubeconfig("manager.kubeconfig", config),
            "health-probe-bind-address": self._health,
            "webhook-host": "127.0.0.1",
            "webhook-port": cluster.webhook_port,
            "webhook-cert-path": cluster.webhook_certificates,
            "zap-encoder": "console",
        }
        self.stop_manager()
        command = [
            sys.executable,
            "-m",
            "kubewright",
            "run",
            *(f"--{name}={value}" for name, value in flags.items()),
        ]
        env = {"ENABLE_WEBHOOKS": "true", "WATCH_NAMESPACE": ""} | self._stage.env
        self._manager = Process(command, cluster.folder / "manager.log", env)
        eventually(self._is_serving, 60, "the manager is ready")
        known = {str(sample.obj): sample for sample in self._samples}
        self._samples = (
            [known.get(str(new.obj), new) for new in read_samples(project)] if self._with_samples else []
        )
        for each in project.registrations:
            if not (each.model or cluster.kube.serves(each.kind)):
                self._console.print(
                    f"note: the cluster does not serve {each.kind.resource}; it is used once it does"
                )

    def stop_manager(self) -> None:
        if self._manager:
            self._manager.stop(grace=10)
            self._manager = None

    def _check_processes(self) -> None:
        for name, process in (self._cluster.processes | {"the manager": self._manager}).items():
            if process and process.exit_code is not None:
                raise InputError(f"{name} exited with status {process.exit_code}:\n{process.tail()}")

    def _is_serving(self) -> bool:
        self._check_processes()
        with suppress(urllib3.exceptions.HTTPError):
            return (
                urllib3.request(
                    "GET", f"http://{self._health}/readyz/serving", retries=False, timeout=5
                ).status
                == 200
            )
        return False

    def _advance(self) -> Table:
        self._check_processes()
        caption = "The node is simulated: pods are marked ready, but run nothing."
        table = Table(
            "KIND", "NAME", "STATE", "", box=None, pad_edge=False, caption=caption, caption_justify="left"
        )
        for sample in self._samples:
            sample.advance(self._cluster.kube)
        for sample in self._samples:
            if not sample.applied:  # its admission may have needed a later one
                sample.advance(self._cluster.kube)
            state = Text(sample.state, "green" if sample.settled else "yellow")
            remarks = [sample.detail, "as expected" * (sample.settled and bool(sample.detail)), sample.note]
            table.add_row(
                sample.obj["kind"],
                sample.obj["metadata"]["name"],
                state,
                Text("; ".join(filter(None, remarks))),
            )
        table.min_width = len(caption)
        return table

    def settle(self, timeout: float) -> int:
        deadline = time.monotonic() + timeout
        while True:
            table = self._advance()
            unsettled = [sample for sample in self._samples if not sample.settled]
            if not unsettled or time.monotonic() > deadline:
                break
            time.sleep(_TICK)
        self._console.print(table)
        if unsettled:
            wanted = [
                f"{sample.file.name}: {sample.obj['kind']} {sample.obj['metadata']['name']} "
                + ("was refused" if sample.state == "refused" else f"did not reach {sample.expect}")
                for sample in unsettled
            ]
            log = self._manager.tail() if self._manager else ""
            raise InputError("\n".join([*wanted, f"after {timeout:g} s. The manager's last lines:", log]))
        return 0

    def follow(self) -> int:
        self._console.print("Saving a file reloads the manager. Ctrl-C stops everything.\n")
        shown = None
        with Live(console=self._console, auto_refresh=False, transient=not self._console.is_terminal) as live:
            while True:
                try:
                    self._reload_if_changed()
                    table = self._advance()
                except InputError as error:
                    self._console.print(f"{error}\nWaiting for the next save.", style="red")
                    if any(process.exit_code is not None for process in self._cluster.processes.values()):
                        return 1
                    if self._manager and self._manager.exit_code is not None:
                        self.stop_manager()
                    continue
                rows = [(sample.state, sample.detail) for sample in self._samples]
                if self._console.is_terminal:
                    live.update(table, refresh=True)
                elif rows != shown and rows:
                    self._console.print(table)
                shown = rows
                time.sleep(_TICK * (3 if all(sample.settled for sample in self._samples) else 1))

    def _source_stamps(self) -> dict[Path, int]:
        paths = [self._root / "PROJECT", *self._root.glob("config/samples/*")]
        paths += [path for package in PACKAGES for path in self._root.glob(f"{package}/**/*.py")]
        stamps = {}
        for path in paths:
            with suppress(OSError):  # an editor may be replacing it just now
                stamps[path] = path.stat().st_mtime_ns
        return stamps

    def _reload_if_changed(self) -> None:
        if (stamps := self._source_stamps()) == self._stamps:
            return
        for path, _ in stamps.items() - self._stamps.items():
            # Bytecode is dated to the second, so a quick second save could go unnoticed.
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                compiled.unlink(missing_ok=True)
        self._stamps = stamps
        forget_modules()
        project = load_project(self._root)
        self._cluster.install(project)
        self.start(project)
        self._console.print("reloaded", style="bold")
