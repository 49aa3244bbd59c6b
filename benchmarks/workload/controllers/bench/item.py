from apis.bench.v1.item import Item

from kubewright import Context, Controller, Kind, digest

CONFIG_MAP, SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")


class ItemController(Controller[Item]):
    owns = (CONFIG_MAP,)
    reads = (SECRET,)
    workers = 16

    async def reconcile(self, item: Item, ctx: Context) -> None:
        data = item.spec.settings | {"revision": str(item.spec.revision)}
        if item.spec.secret_name:
            data["secret"] = digest((await ctx.require(SECRET, item.spec.secret_name))["data"])
        await ctx.apply(CONFIG_MAP.new(item.name, data=data))
