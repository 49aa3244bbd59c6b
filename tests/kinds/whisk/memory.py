"""An installation in memory, in the namespace `default`."""

from controllers.common.kinds import NODE
from controllers.whisk.whisk import WhiskController
from kubewright.testing import is_ready, run_pass
from tests.in_memory import converge
from tests.kinds.whisk.support import View, classes, edited


def platform(labels=None, ingress="nginx"):
    """A node with these labels, an IngressClass and a default StorageClass."""
    status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
    return [NODE.new("node", labels=labels or {}, status=status), *classes(ingress)]


class InMemory(View):
    """What the passes came to. Its objects are the test's to change before the next `settle`."""

    def __init__(self, result):
        self.result = result

    @property
    def obj(self):
        return self.result.obj

    def get(self, kind, name):
        return self.result.get(kind, name)

    def find(self, kind, name):
        return self.result.find(kind, name)

    def list(self, kind):
        return [each for each in self.result.objects if each["kind"] == kind]

    async def settle(self, expect=is_ready, **options):
        """Run passes until nothing changes. Then `expect` must hold for the Whisk."""
        self.result = await converge(WhiskController, self.result, **options)
        assert expect(self.obj), self.obj["status"]

    async def edit(self, expect=is_ready, hold=(), **spec):
        self.obj["spec"] = edited(self.obj, **spec)["spec"]
        await self.settle(expect, hold=hold)

    async def delete(self):
        self.obj["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
        self.result = await run_pass(WhiskController, self.result)
        assert not self.find("Whisk", self.obj["metadata"]["name"]), self.result.outcome


async def install(obj, expect=is_ready, **options):
    """Run passes until nothing changes. Then `expect` must hold for the Whisk. Options are `converge`'s."""
    whisk = InMemory(await converge(WhiskController, obj, **options))
    assert expect(whisk.obj), whisk.obj["status"]
    return whisk
