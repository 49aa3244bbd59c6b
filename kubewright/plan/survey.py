"""Who else a plan concerns."""

from contextlib import AsyncExitStack

from kubewright.model.objects import Key
from kubewright.plan.ledger import Touched
from kubewright.plan.passes import Passes
from kubewright.plan.world import Setup, World


class Survey:
    """Finds the objects that read what the plan changes, although it was not asked about them.

    What an object reads shows only in a pass. So each gets one in a world of its own, whose writes are no
    part of the plan. The plan's changes are then made there too, to see whom they wake.

    In other namespaces, only those controllers are asked that declare the kind of a changed object.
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
        if self._surveyed is None:
            self._surveyed = await self._stack.enter_async_context(World.opened(self._setup))
        surveyed = self._surveyed
        await self._survey(surveyed)
        for twin in surveyed.controllers:
            twin.due.clear()
        for touched in self._untold:
            there = surveyed.ledger.find(*touched.ref) or Touched(
                *touched.ref, touched.stored, touched.stored
            )
            planned = touched.planned and surveyed.overlay.versions.copy_as(there.kind, touched.planned)
            surveyed.ledger.enter(there, planned)
        self._untold.clear()
        await surveyed.deliver_changes()
        pairs = list(zip(self._world.controllers, surveyed.controllers, strict=True))
        for controller, twin in pairs:
            controller.due |= {key: None for key in twin.due if key not in controller.counts}
        for controller, twin in pairs:
            controller.due |= dict.fromkeys(await _helped_at_a_retry(controller, twin))
        return any(controller.due for controller in self._world.controllers)

    async def _survey(self, surveyed: World) -> None:
        """Give a pass to each object that may read one of the latest changes, and has had none."""
        changed = {(touched.kind, touched.was_asked_for) for touched in self._untold}
        for controller, twin in zip(self._world.controllers, surveyed.controllers, strict=True):
            # Of a kind that it owns, a controller may read what a person made, but seldom another's child.
            looks_far = any(twin.declares(kind, as_owned=is_by_hand) for kind, is_by_hand in changed)
            unseen = [
                key for key in twin.objects() if key not in controller.counts and key not in twin.counts
            ]
            twin.due = {key: None for key in unseen if looks_far or self._setup.covers(key[0])}
        await surveyed.run_round()


async def _helped_at_a_retry(controller: Passes, twin: Passes) -> list[Key]:
    """An object that is stuck, and keeps trying, finds a change without being woken by it."""
    stuck = {
        key: [problem.message for problem in ending.problems]
        for key, ending in twin.endings.items()
        if ending.is_retried and key not in controller.counts and key not in controller.due
    }
    twin.due = dict.fromkeys(stuck)
    await twin.run_due(lambda: None)
    return [key for key in stuck if stuck[key] != [problem.message for problem in twin.endings[key].problems]]
