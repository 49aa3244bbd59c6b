from controllers.common.kinds import CONFIG_MAP, SECRET
from controllers.common.nodesets import NODE_SET, secrets_in_sync
from kubewright import Controller


class Asker(Controller):
    kind = CONFIG_MAP
    reads = (SECRET, NODE_SET)

    async def reconcile(self, obj, ctx):
        if obj["metadata"]["name"] == "answers":
            answers = {"key": await secrets_in_sync(ctx, "key"), "all": await secrets_in_sync(ctx)}
            await ctx.patch(obj, {"data": {name: str(answer) for name, answer in answers.items()}})
