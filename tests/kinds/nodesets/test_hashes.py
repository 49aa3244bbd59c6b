"""Whether Secrets have reached the compute nodes, in memory."""

from controllers.common.kinds import CONFIG_MAP
from controllers.common.nodesets import NODE_SET, secret_hash
from kubewright.testing import run_pass
from tests.kinds.nodesets.helpers import Asker
from tests.support import secret

KEY = secret("key", {"a": "b"})


def test_the_hash_covers_data_and_type_in_any_key_order():
    opaque = secret("s", {"a": "b"}) | {"type": "Opaque"}
    assert secret_hash(opaque).startswith("nbfh659h587h564h")
    assert secret_hash(secret("s", {"a": "b"})) != secret_hash(opaque)
    assert secret_hash(secret("s", {"a": "1", "b": "2"})) == secret_hash(secret("t", {"b": "2", "a": "1"}))
    assert secret_hash({"data": {}, "type": ""}) == secret_hash({})


def node_set(name, **hashes):
    return NODE_SET.new(name, status={"secretHashes": hashes})


async def answers(*node_sets, **options):
    result = await run_pass(Asker, CONFIG_MAP.new("answers"), given=[KEY, *node_sets], **options)
    return result.obj["data"]


async def test_secrets_are_in_sync_when_every_node_set_has_their_hash():
    current = secret_hash(KEY)
    first = node_set("first", key=current)
    assert await answers(unserved=[NODE_SET]) == {"key": "True", "all": "True"}
    assert await answers(first) == {"key": "True", "all": "True"}
    assert await answers(first, node_set("second", key="older")) == {"key": "False", "all": "False"}
    assert await answers(first, node_set("second", key=current, deleted=current)) == {
        "key": "True",
        "all": "False",
    }
