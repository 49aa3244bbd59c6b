from controllers.common.kinds import CONFIG_MAP, SECRET
from controllers.common.nodesets import NODE_SET, secret_hash, secrets_in_sync
from kubewright import Controller
from tests.support import open_crd, secret


def test_the_hash_covers_data_and_type_in_any_key_order():
    opaque = secret("s", {"a": "b"}) | {"type": "Opaque"}
    assert secret_hash(opaque).startswith("nbfh659h587h564h")
    assert secret_hash(secret("s", {"a": "b"})) != secret_hash(opaque)
    assert secret_hash(secret("s", {"a": "1", "b": "2"})) == secret_hash(secret("t", {"b": "2", "a": "1"}))
    assert secret_hash({"data": {}, "type": ""}) == secret_hash({})


class Asker(Controller):
    kind = CONFIG_MAP
    reads = (SECRET, NODE_SET)

    async def reconcile(self, obj, ctx):
        if obj["metadata"]["name"] == "answers":
            answers = {"key": await secrets_in_sync(ctx, "key"), "all": await secrets_in_sync(ctx)}
            await ctx.patch(obj, {"data": {name: str(answer) for name, answer in answers.items()}})


def test_secrets_are_in_sync_when_every_node_set_has_their_hash(kube, start_manager, install_crd):
    def answers(key, every):
        kube.wait(CONFIG_MAP, "answers", lambda obj: obj["data"] == {"key": str(key), "all": str(every)})

    start_manager(Asker)
    current = secret_hash(kube.create(secret("key", {"a": "b"})))
    kube.create(CONFIG_MAP.new("answers"))
    answers(True, True)

    install_crd(open_crd(NODE_SET.group, NODE_SET.version, NODE_SET.name, NODE_SET.plural))
    kube.create(NODE_SET.new("first", status={"secretHashes": {"key": current}}))
    kube.create(NODE_SET.new("second", status={"secretHashes": {"key": "older"}}))
    answers(False, False)
    kube.patch(NODE_SET, "second", {"status": {"secretHashes": {"key": current, "deleted": current}}})
    answers(True, False)
    kube.delete(NODE_SET, "second")
    answers(True, True)
