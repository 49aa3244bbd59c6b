"""From the command line to a plan on the screen, and an exit status."""

import asyncio
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn, TextIO

from rich.console import Console

from kubewright.cli.plan.output import render_plan
from kubewright.cli.plan.progress import showing_progress
from kubewright.cli.plan.question import PlanRequest, question_of
from kubewright.client.config import load_config
from kubewright.client.errors import ApiError
from kubewright.codegen.deployment import namespace_of, pod_labels
from kubewright.manager.command_line import CommandLine
from kubewright.manager.logs import configure_logging
from kubewright.manager.options import Options
from kubewright.manager.tasks import TaskFactory
from kubewright.model.errors import InputError
from kubewright.plan.client import DryRunClient
from kubewright.plan.deployed import read_deployed
from kubewright.plan.planner import make_plan
from kubewright.plan.result import Plan
from kubewright.project.file import read_project_file
from kubewright.project.loader import Loader
from kubewright.project.locate import locate_project
from kubewright.project.registry import Project
from kubewright.threads import DefaultExecutor

_ERROR, _INTERRUPTED = 2, 130
_SHOW_CURSOR = "\x1b[?25h"


def run_plan(request: PlanRequest) -> NoReturn:
    """Ends the process. Whatever goes wrong, the status is never 1, which would say that there are changes.

    A plan leaves nothing to clean up. So no task or thread of an author's is waited for, nor, on Ctrl-C,
    code that blocks.
    """
    signal.signal(signal.SIGINT, lambda *_: _exit(_INTERRUPTED))
    try:
        output = _keep_stdout()
        plan, namespaces = asyncio.new_event_loop().run_until_complete(_plan(request))
        if request.as_json:
            text = json.dumps(plan.to_json(with_new_objects=request.verbose), indent=2) + "\n"
        else:
            console = Console(file=output, highlight=False, soft_wrap=True)
            text = render_plan(console, plan, namespaces, verbose=request.verbose)
        with suppress(BrokenPipeError):  # as under `| head`
            print(text, end="", file=output, flush=True)
    except (InputError, ApiError) as error:
        _exit(_ERROR, f"{error}\n")
    except BaseException:
        _exit(_ERROR, traceback.format_exc())
    _exit(plan.exit_status)


def _keep_stdout() -> TextIO:
    """Standard output, for the plan alone. What an author's code prints goes to standard error."""
    kept = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    return kept


def _exit(status: int, message: str = "") -> NoReturn:
    try:
        if sys.__stderr__ and sys.__stderr__.isatty():
            message += _SHOW_CURSOR  # the progress bar hides it
        print(message, end="", file=sys.__stderr__, flush=True)
    finally:
        os._exit(status)


async def _plan(request: PlanRequest) -> tuple[Plan, list[str]]:
    request.check()
    loop = asyncio.get_running_loop()  # as in a manager, an author's task or thread must not hold up the end
    loop.set_task_factory(TaskFactory())
    loop.set_default_executor(DefaultExecutor())
    configure_logging(Options(zap_log_level="error", zap_encoder="console"))
    loader = Loader(read_project_file(locate_project(request.project) / "PROJECT"))
    config = load_config(request.kubeconfig, request.context)
    async with DryRunClient(config) as client:
        try:
            project, options, notes = await _load(loader, client, request)
            question = await question_of(request, client, project)
        except ApiError as error:
            raise InputError(f"cannot plan against {config.server}: {error}") from None
        with showing_progress() as on_pass:
            plan = await make_plan(project, options, client, question, on_pass)
    plan.notes += notes
    return plan, list(question.namespaces)


async def _load(
    loader: Loader, client: DryRunClient, request: PlanRequest
) -> tuple[Project, Options, list[str]]:
    """The settings come first, so that a controller's module can read them as it is imported."""
    settings = loader.load_settings()
    named = Project(loader.name, loader.file.path.parent, [])
    namespace = request.manager_namespace or namespace_of(named)
    deployed = await read_deployed(client, namespace, pod_labels(named), settings)
    os.environ.update(deployed.variables)
    options = CommandLine([*deployed.flags, *request.manager_flags]).apply(settings)
    if options.zap_log_level:
        configure_logging(options)
    project = loader.load()
    loader.file.raise_problems()
    return project, options, deployed.notes
