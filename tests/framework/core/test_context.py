import pytest

from kubewright import Controller, Failure, Kind
from kubewright.testing import eventually
from tests.support import secret

TEMPLATE, SECRET = Kind("v1", "PodTemplate"), Kind("v1", "Secret")


@pytest.fixture
def subject():
    return TEMPLATE.new("subject", template={"spec": {"containers": [{"name": "main", "image": "none"}]}})


def test_dropping_a_former_finalizer_keeps_the_one_just_stored(kube, start_manager, subject):
    seen = []

    class Successor(Controller):
        kind = TEMPLATE
        finalizer = "example.com/new"

        async def reconcile(self, obj, ctx):
            await ctx.remove_finalizer(obj, "example.com/old")
            seen.append((await ctx.get(TEMPLATE, "subject", live=True))["metadata"].get("finalizers"))

    subject["metadata"]["finalizers"] = ["example.com/old"]
    kube.create(subject)
    start_manager(Successor, namespaces=(kube.namespace,))
    assert eventually(lambda: seen)[0] == ["example.com/new"]
    kube.delete(TEMPLATE, "subject", wait=True)


def test_a_revealed_value_is_shown_unless_it_is_hidden_too(kube, start_manager, subject):
    class Talker(Controller):
        kind = TEMPLATE
        reads = (SECRET,)

        async def reconcile(self, obj, ctx):
            await ctx.require(SECRET, "login")
            ctx.reveal("db.example")
            ctx.reveal("admin")
            ctx.hide("admin")
            raise Failure("db.example refused admin with hunter2")

    kube.create(secret("login", {"host": "db.example", "user": "admin", "password": "hunter2"}))
    made = kube.create(subject)
    start_manager(Talker, namespaces=(kube.namespace,))
    assert (
        eventually(lambda: kube.events(made))[0]["message"] == "db.example refused [redacted] with [redacted]"
    )
