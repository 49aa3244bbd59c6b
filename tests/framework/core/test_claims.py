import itertools

from kubernetes.client import V1ConfigMap

from kubewright import Terminal, oldest_first
from tests.framework.widgets import Widget, controller, says, widget


def claimant(name, second=None, namespace="a", **metadata):
    if second is not None:
        metadata["creationTimestamp"] = f"2026-01-01T00:00:0{second}Z"
    return {"metadata": {"name": name, "namespace": namespace, **metadata}}


def test_every_order_of_arrival_and_every_form_gives_the_same_order():
    wanted = [
        claimant("z", 1, "b", deletionTimestamp="2026-01-02T00:00:00Z"),
        claimant("x", 2),
        claimant("y", 2),
        claimant("a", 2, "b"),
        claimant("not-stored"),
    ]
    assert all(oldest_first(iter(given)) == wanted for given in itertools.permutations(wanted))
    for form in (Widget, V1ConfigMap):
        models = [form.model_validate(each) for each in wanted]
        assert oldest_first(reversed(models)) == models


def test_incumbents_come_first_and_by_age_among_themselves():
    old, middle, young = claimant("old", 1), claimant("middle", 2), claimant("young", 3)
    assert oldest_first([young, old, middle], prefer=lambda each: each is not old) == [middle, young, old]
    assert oldest_first([]) == []


def test_the_loser_takes_over_once_the_winner_has_gone(kube, start_manager):
    @controller(workers=1)
    async def only_one(obj, ctx):
        winner = oldest_first([obj, *await ctx.list(Widget)], prefer=lambda each: each.status.note)[0]
        if winner.name != obj.name:
            raise Terminal(f"{winner.name} has it")
        obj.status.note = "held"

    manager = start_manager(only_one)
    kube.create(widget("b") | {"metadata": {"name": "b", "finalizers": ["example.com/slow"]}})
    kube.wait("Widget", "b")
    kube.create(widget("a"))
    kube.delete("Widget", "b", wait=False)
    manager.settle()
    assert says("b has it")(kube.get("Widget", "a"))
    kube.patch("Widget", "b", {"metadata": {"finalizers": None}})
    kube.wait("Widget", "a")
