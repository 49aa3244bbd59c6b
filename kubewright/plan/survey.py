"""Who else a plan concerns."""

from contextlib import AsyncExitStack

from kubewright.plan.ledger import Touched
from kubewright.plan.world import Setup, World


class Survey:
    """Finds the objects that read what the plan changes, although it was not asked about them.

    What an object reads shows only in a pass. So each gets one in a world of its own, whose writes are no
    part of the plan. The plan's changes are then made there too, to see whom they wake.
    """

    def __init__(self, setup: Setup, world: World, stack: AsyncExitStack) -> None:
        self._setup = setup
        self._world = world
        self._stack = stack
        self._surveyed: World | None = None
        self._untold: dict[Touched, None] = {}
        world.ledger.on_change.append(lambda touched, _: self._untold.setdefault(touched))

    async def wake_readers(self) -> bool:
        """Returns whether there were any."""
        if not self._untold:
            return False
        surveyed = self._surveyed = self._surveyed or await self._survey()
        for controller in surveyed.controllers:
            controller.due.clear()
        for touched in self._untold:
            twin = surveyed.ledger.find(*touched.ref) or Touched(*touched.ref, touched.stored, touched.stored)
            planned = touched.planned and surveyed.overlay.versions.copy_as(twin.kind, touched.planned)
            surveyed.ledger.enter(twin, planned)
        self._untold.clear()
        await surveyed.deliver_changes()
        for controller, twin_controller in zip(self._world.controllers, surveyed.controllers, strict=True):
            controller.due |= {key: None for key in twin_controller.due if key not in controller.counts}
        return any(controller.due for controller in self._world.controllers)

    async def _survey(self) -> World:
        surveyed = await self._stack.enter_async_context(World.opened(self._setup))
        surveyed.include_all()
        for controller, twin in zip(self._world.controllers, surveyed.controllers, strict=True):
            twin.due = {key: None for key in twin.due if key not in controller.counts}
        await surveyed.run_round()
        return surveyed
