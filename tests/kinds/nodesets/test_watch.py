"""NodeSets against a real control plane."""

import pytest

from controllers.common.kinds import CONFIG_MAP
from controllers.common.nodesets import NODE_SET
from tests.kinds.nodesets.helpers import Asker
from tests.support import open_crd, secret


@pytest.mark.long
def test_node_sets_wake_a_pass_even_if_their_crd_comes_later(kube, start_manager, install_crd):
    def answers(key, every):
        kube.wait(CONFIG_MAP, "answers", lambda obj: obj["data"] == {"key": str(key), "all": str(every)})

    start_manager(Asker)
    kube.create(secret("key", {"a": "b"}))
    kube.create(CONFIG_MAP.new("answers"))
    answers(True, True)

    install_crd(open_crd(NODE_SET.group, NODE_SET.version, NODE_SET.name, NODE_SET.plural))
    kube.create(NODE_SET.new("computes", status={"secretHashes": {"key": "older"}}))
    answers(False, False)
    kube.delete(NODE_SET, "computes")
    answers(True, True)
