"""Makes a plan: puts the question to an overlay, and runs the controllers until they have answered it."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from kubewright.cache.informer import NotServed
from kubewright.client.errors import ApiError
from kubewright.manager.options import Options
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import Touched
from kubewright.plan.question import Question, ask
from kubewright.plan.report import PlanWriter
from kubewright.plan.result import Plan
from kubewright.plan.survey import Survey
from kubewright.plan.versions import resource_of
from kubewright.plan.world import Setup, World
from kubewright.project.metrics import allow_redefinition
from kubewright.project.registry import Project


async def make_plan(
    project: Project,
    options: Options,
    client: DryRunClient,
    question: Question,
    on_pass: Callable[[int], None] = lambda remaining: None,
) -> Plan:
    """Raises an InputError if the question itself is refused. A pass that fails is part of the plan."""
    allow_redefinition()  # a survey makes a second instance of each controller, and so of its metrics
    setup = Setup(project, options, client, question.namespaces, await _user(client), on_pass)
    async with World.opened(setup) as world, AsyncExitStack() as stack:
        _check_lists(world)
        for controller in world.controllers:
            controller.on_child = world.include
        survey = None if question.is_about_everything else Survey(setup, world, stack)
        await ask(world, setup, question)
        hastened: set[Touched] = set()
        while True:
            await world.run_until_quiet()
            if survey and await survey.wake_readers():
                continue
            if not await _hasten_deletions(world, hastened):
                break
        asked_about = None if question.is_about_everything else question.only or ()
        return await PlanWriter(world, setup).write(asked_about)


async def _user(client: DryRunClient) -> Json:
    try:
        review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    except ApiError as error:
        if error.code in (403, 404):
            return {}
        raise
    return dict(review["status"]["userInfo"])


def _check_lists(world: World) -> None:
    """Objects that could not be listed would seem to need no change."""
    kinds = {controller.kind for controller in world.controllers}
    informers = [informer for informer in world.cache.running() if informer.kind in kinds]
    if informers and all(isinstance(informer.problem, NotServed) for informer in informers):
        raise InputError("this cluster serves none of the project's kinds; are its CRDs installed?")
    for informer in informers:
        if informer.problem and not isinstance(informer.problem, NotServed):
            raise InputError(
                f"{informer.problem}\nTo plan without that kind, end with `-- --controllers=NAME,...`."
            )


async def _hasten_deletions(world: World, hastened: set[Touched]) -> bool:
    """Show what goes once a deletion that has to wait is over. Returns whether that changed anything."""
    waiting = [touched for touched in world.ledger if touched.is_leaving and touched not in hastened]
    for touched in waiting:
        hastened.add(touched)
        for controller in world.controllers:
            if resource_of(controller.kind) == resource_of(touched.kind):
                await controller.skip_finalize(touched.key)
    world.collector.give_up_waiting()
    return bool(waiting)
