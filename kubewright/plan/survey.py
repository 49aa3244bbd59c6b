"""Who else a plan concerns."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from kubewright.model.objects import Key
from kubewright.plan.ledger import Ref, Touched
from kubewright.plan.passes import Passes
from kubewright.plan.versions import resource_of
from kubewright.plan.world import Setup, World


class Survey:
    """Finds the objects that read what the plan changes, although it was not asked about them.

    What an object reads shows only in a pass. So each gets one in a world of its own, whose writes are no
    part of the plan. The plan's changes are then made there too, to see whom they wake.

    In other namespaces, only those controllers are asked that may read one of the objects in `given`.
    """

    def __init__(self, setup: Setup, world: World, stack: AsyncExitStack, given: Collection[Ref]) -> None:
        self._setup = setup
        self._world = world
        self._stack = stack
        self._given = {resource_of(ref.kind) for ref in given}
        self._surveyed: World | None = None
        self._untold: dict[Touched, None] = {}
        world.ledger.on_change.append(lambda touched, _: self._untold.setdefault(touched))

    async def wake_readers(self) -> bool:
        """Returns whether there were any."""
        if not self._untold:
            return False
        surveyed = self._surveyed = self._surveyed or await self._survey()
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

    async def _survey(self) -> World:
        surveyed = await self._stack.enter_async_context(World.opened(self._setup))
        left_out = set()
        for controller, twin in zip(self._world.controllers, surveyed.controllers, strict=True):
            reads_the_given = not self._given.isdisjoint(map(resource_of, twin.other_kinds))
            for key in twin.objects():
                if key in controller.counts:
                    continue
                if reads_the_given or self._setup.covers(key[0]):
                    twin.due[key] = None
                else:
                    left_out.add((twin.kind, key))
        if left_out:
            self._world.ledger.note(
                f"Objects in other namespaces ({len(left_out):,}) may read what changes; -A asks them too."
            )
        await surveyed.run_round()
        return surveyed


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
