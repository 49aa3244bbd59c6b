"""Passes in memory, against the stand-in for Azure."""

import asyncio

from controllers.aks.aksclusterconfig import AKSClusterConfigController
from kubewright.testing import run_pass
from tests.kinds.aks.support import KIND


class Passes:
    """One controller and one AKSClusterConfig, with all that exists from pass to pass."""

    def __init__(self, *given):
        self.controller = AKSClusterConfigController()
        self.config = None
        self.objects = list(given)
        self.events = []
        self.result = None

    async def once(self):
        self.result = await run_pass(self.controller, self.config, given=self.objects)
        self.config, self.objects = self.result.obj, list(self.result.objects)
        self.events += self.result.events
        return self.config

    async def until(self, check):
        """The object, after the first pass that leaves `check` true of it."""
        for _ in range(30):
            if check(await self.once()):
                return self.config
            if self.result.outcome.state == "failed":  # the controller makes no call during its backoff
                await asyncio.sleep(min(self.result.requeue_after or 0, 0.5))
        raise AssertionError(f"it never came about: {self.result.outcome}, {self.result.status}")

    def create(self, config):
        self.config = config

    def edit(self, **spec):
        self.config["spec"] |= spec
        self.config["metadata"]["generation"] += 1

    def delete(self):
        self.config["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"

    async def until_gone(self):
        await self.until(lambda config: not self.result.find(KIND, config["metadata"]["name"]))

    def put(self, obj):
        self.objects.append(obj)

    def remove_secret(self, name):
        self.objects.remove(self.result.get("Secret", name))

    async def restart(self):
        await self.controller.close()
        self.controller = AKSClusterConfigController()
