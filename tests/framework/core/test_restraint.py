"""The ways in which a controller holds back: pausing, and deleting only what has not changed."""

from kubewright import Controller, Kind
from kubewright.testing import eventually

CONFIG_MAP, SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")


def test_a_paused_object_is_neither_reconciled_nor_finalized(kube, start_manager, namespace):
    class Copier(Controller):
        kind, owns, finalizer = CONFIG_MAP, (SECRET,), "example.com/copier"

        def is_paused(self, obj):
            return obj["metadata"]["namespace"] != namespace or "paused" in obj["metadata"].get("labels", {})

        async def reconcile(self, obj, ctx):
            await ctx.apply(SECRET.new(obj["metadata"]["name"], stringData=obj.get("data")))

    manager = start_manager(Copier)
    kube.create(CONFIG_MAP.new("a", data={"key": "one"}))
    copy = kube.wait_exists("Secret", "a")
    kube.patch("ConfigMap", "a", {"metadata": {"labels": {"paused": ""}}, "data": {"key": "two"}})
    manager.settle()
    kube.delete("ConfigMap", "a")
    manager.settle()
    assert kube.get("Secret", "a") == copy
    assert kube.get("ConfigMap", "a")["metadata"]["finalizers"] == ["example.com/copier"]
    kube.patch("ConfigMap", "a", {"metadata": {"labels": None}})
    kube.wait_gone("ConfigMap", "a")


def test_a_guarded_delete_spares_an_object_that_changed_after_it_was_read(kube, start_manager, namespace):
    seen = []

    class Collector(Controller):
        kind, owns = CONFIG_MAP, (SECRET,)

        async def reconcile(self, obj, ctx):
            if (obj["metadata"]["namespace"], obj["metadata"]["name"]) != (namespace, "a"):
                return
            found = await ctx.require(SECRET, "spare")
            seen.append(used := "used" in found["metadata"].get("labels", {}))
            if not used:
                kube.patch("Secret", "spare", {"metadata": {"labels": {"used": ""}}})
                await ctx.delete(found, if_unchanged=True)

    kube.create(SECRET.new("spare"))
    kube.create(CONFIG_MAP.new("a"))
    start_manager(Collector)
    eventually(lambda: seen[:2] == [False, True])
    assert kube.find("Secret", "spare")
