"""Objects in memory, for tests whose story takes many passes over several objects."""

from controllers.rabbitmq.rabbitmq import RabbitMqController
from controllers.rabbitmq.rabbitmqpolicy import RabbitMQPolicyController
from controllers.rabbitmq.rabbitmquser import RabbitMQUserController
from controllers.rabbitmq.rabbitmqvhost import RabbitMQVhostController
from controllers.rabbitmq.transporturl import TransportURLController
from kubewright import now
from kubewright.model.merge import merge_patch
from kubewright.model.scalars import format_time
from kubewright.testing import condition, is_ready, run_pass
from tests.in_memory import bring_up

_MOST_ROUNDS = 20


class World:
    """Reads and edits are spelled as in `kube`. Passes run only in `settle`, `ready` and `unready`.

    There is no validation and no garbage collection.
    """

    def __init__(self):
        self.objects = []
        self.controllers = {
            "RabbitMq": RabbitMqController,
            "RabbitMQVhost": RabbitMQVhostController,
            "RabbitMQUser": RabbitMQUserController,
            "RabbitMQPolicy": RabbitMQPolicyController,
            "TransportURL": TransportURLController,
        }
        self.pods_come_up = True

    def create(self, *objects):
        self.objects += objects

    def list(self, kind):
        return [obj for obj in self.objects if obj["kind"] == kind]

    def find(self, kind, name):
        return next((obj for obj in self.list(kind) if obj["metadata"]["name"] == name), None)

    def get(self, kind, name):
        found = self.find(kind, name)
        assert found, f"{kind} {name} does not exist"
        return found

    def patch(self, kind, name, patch):
        old = self.get(kind, name)
        self.objects[self.objects.index(old)] = merge_patch(old, patch)

    def delete(self, kind, name):
        if self.get(kind, name)["metadata"].get("finalizers"):
            self.patch(kind, name, {"metadata": {"deletionTimestamp": format_time(now())}})
        else:
            self.objects.remove(self.get(kind, name))

    async def settle(self):
        """Give every object a pass, round after round, until a round changes nothing."""
        for _ in range(_MOST_ROUNDS):
            before = self.objects
            for kind, controller in self.controllers.items():
                for name in [obj["metadata"]["name"] for obj in self.list(kind)]:
                    await self._run_pass(controller, self.get(kind, name))
            if self.objects == before:
                return
        raise AssertionError(f"still changing after {_MOST_ROUNDS} rounds")

    async def _run_pass(self, controller, obj):
        others = [other for other in self.objects if other is not obj]
        result = await run_pass(controller, obj, given=others)
        self.objects = result.objects
        if self.pods_come_up:
            for child in result.children:
                bring_up(child)

    async def ready(self, kind, name):
        """Settle, and return the object, which must be Ready."""
        await self.settle()
        obj = self.get(kind, name)
        assert is_ready(obj), condition(obj)
        return obj

    async def unready(self, kind, name, reason, text, type="Ready"):
        """Settle, and return the object, whose condition must be False with this reason and text."""
        await self.settle()
        obj = self.get(kind, name)
        found = condition(obj, type)
        assert (found["status"], found["reason"]) == ("False", reason), found
        assert text in found["message"]
        return obj
