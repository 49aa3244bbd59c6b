import select
import socket

import pytest

from kubewright.testing import eventually
from tests.kinds.aks.support import (
    KIND,
    SYSTEM,
    active,
    created,
    credential,
    failing,
    imported,
    phase,
    plant,
    pool,
    pools,
    subscription_of,
    writes,
)

pytestmark = pytest.mark.controllers("aksclusterconfig")


def edit(kube, **spec):
    kube.patch(KIND, "demo", {"spec": spec})


def looks_again(kube, account, manager):
    """Have it compared with Azure once more."""
    seen = len(account.calls)
    kube.patch(KIND, "demo", {"metadata": {"labels": {"look": str(seen)}}})
    eventually(lambda: len(account.calls) > seen)
    manager.settle()
    return kube.get(KIND, "demo")


def test_changes_go_one_at_a_time_and_in_order(kube, azure, account, manager):
    config = kube.create(created(azure, nodePools=[SYSTEM, pool("old")]))
    kube.wait(KIND, "demo", active)
    account.calls.clear()
    phases = set()
    account.before = lambda call: call in account.writes and phases.add(phase(kube.get(KIND, "demo")))
    edit(kube, tags={"env": "prod"}, kubernetesVersion="1.30.3", nodePools=[SYSTEM, pool("work")])
    eventually(lambda: "old" not in pools(account))
    kube.wait(KIND, "demo", active)
    assert writes(account) == ["PATCH c1", "PUT c1", "PUT work", "DELETE old"]
    assert ([call.status for call in account.writes], phases) == ([200, 200, 201, 202], {"updating"})
    put = account.writes[1]
    assert "If-Match" in put.headers
    assert "servicePrincipalProfile" not in put.body["properties"]
    assert [each["orchestratorVersion"] for each in pools(account).values()] == ["1.29.7", "1.30.3"]
    eventually(lambda: ("Warning", "DeletingPool") in [(e["type"], e["reason"]) for e in kube.events(config)])


def test_the_autoscalers_count_is_neither_compared_nor_sent(kube, azure, account, manager):
    work = pool(
        "work",
        enableAutoScaling=True,
        minCount=1,
        maxCount=5,
        count=2,
        nodeTaints=["a:NoSchedule", "b:NoExecute"],
    )
    plant(
        account,
        pools=[
            SYSTEM,
            work | {"count": 4, "nodeTaints": work["nodeTaints"][::-1], "vnetSubnetID": "/theirs"},
        ],
    )
    kube.create(imported(azure, nodePools=[SYSTEM, work]))
    kube.wait(KIND, "demo", active)
    assert active(looks_again(kube, account, manager))
    assert writes(account) == []
    edit(kube, nodePools=[SYSTEM, work | {"maxCount": 6, "nodeTaints": []}])
    sent = eventually(lambda: account.writes)[0].body["properties"]
    assert ("count" in sent, sent["maxCount"], sent["nodeTaints"], sent["vnetSubnetID"]) == (
        False,
        6,
        [],
        "/theirs",
    )


def test_monitoring_an_import_keeps_all_else(kube, azure, account, manager):
    network = {"outboundType": "userDefinedRouting"}
    plant(
        account,
        {"team": "a"},
        networkProfile=network,
        future={"x": 1},
        addonProfiles={"omsagent": {"enabled": False}},
    )
    kube.create(imported(azure, monitoring=True))
    kube.wait(KIND, "demo", lambda obj: len(account.writes) == 2 and active(kube.get(KIND, "demo")))
    assert writes(account) == ["PUT rg1-eus", "PUT c1"]
    body = account.writes[1].body
    properties, workspace = body["properties"], account.state.workspaces["rg1/rg1-eus"]
    assert (body["tags"], properties["networkProfile"], properties["future"]) == (
        {"team": "a"},
        network,
        {"x": 1},
    )
    assert workspace["name"] == "rg1-EUS"
    addon = {"enabled": True, "config": {"logAnalyticsWorkspaceResourceID": workspace["id"]}}
    assert properties["addonProfiles"] == {"omsagent": addon}


def test_policy_tags_and_a_newer_version_cause_no_loop(kube, azure, account, manager):
    account.state.policy_tags = {"owner": "policy"}
    plant(
        account,
        {"owner": "policy"},
        kubernetesVersion="1.31.1",
        apiServerAccessProfile={"authorizedIPRanges": ["10.0.0.1"]},
    )
    config = kube.create(
        imported(azure, tags={"env": "prod"}, kubernetesVersion="1.29", authorizedIpRanges=[])
    )
    eventually(lambda: len(account.writes) == 2 and active(kube.get(KIND, "demo")))
    assert active(looks_again(kube, account, manager))
    assert writes(account) == ["PATCH c1", "PUT c1"]
    sent = account.writes[1].body["properties"]
    assert (sent["kubernetesVersion"], sent["apiServerAccessProfile"]) == (
        "1.31.1",
        {"authorizedIPRanges": []},
    )
    eventually(lambda: "NewerInAzure" in [event["reason"] for event in kube.events(config)])


def test_a_new_system_pool_comes_before_the_last_is_demoted(kube, azure, account, manager):
    plant(account)
    kube.create(imported(azure, nodePools=[pool("sys"), pool("next", mode="System")]))
    eventually(lambda: len(account.writes) == 2)
    assert writes(account) == ["PUT next", "PUT sys"]


def test_a_failed_upgrade_can_be_taken_back(kube, azure, account, manager):
    kube.create(created(azure))
    kube.wait(KIND, "demo", active)
    account.state.next_error = {"code": "UpgradeFailed", "message": "No."}
    edit(kube, kubernetesVersion="1.30.3")
    assert phase(kube.wait(KIND, "demo", failing("UpgradeFailed"))) == "updating"
    edit(kube, kubernetesVersion="1.29.7")
    kube.wait(KIND, "demo", active)
    assert [call.body["properties"]["kubernetesVersion"] for call in account.writes[1:]] == [
        "1.29.7",
        "1.30.3",
        "1.29.7",
    ]


def test_an_outside_change_is_waited_out_and_a_lost_cluster_stays_lost(kube, azure, account, manager):
    kube.create(created(azure))
    kube.wait(KIND, "demo", active)
    account.calls.clear()
    pools(account)["sys"] |= {"provisioningState": "Scaling", "count": 3}
    assert active(looks_again(kube, account, manager))
    account.state.clusters.clear()
    assert phase(kube.wait(KIND, "demo", failing("is not in group rg1"))) == "updating"
    assert writes(account) == []


def test_nothing_is_sent_to_an_unlisted_server(cluster, azure, manager):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(credential(azure, kube.namespace))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"https://127.0.0.1:{listener.getsockname()[1]}"
        kube.create(created(azure, authBaseUrl=address))
        kube.wait(KIND, "demo", failing("spec.authBaseUrl"))
        azure.accounts[subscription_of(kube.namespace)].polling_url = address
        edit(kube, authBaseUrl=azure.url)
        kube.wait(KIND, "demo", active)
        assert select.select([listener], [], [], 0)[0] == []


def test_of_two_that_slip_through_the_older_works(cluster, azure, manager):
    kube = cluster.new_namespace(webhooks=False)
    kube.create(credential(azure, kube.namespace))
    kube.create(created(azure))
    kube.create(created(azure, "twin", clusterName="C1"))
    kube.wait(KIND, "demo", active)
    kube.wait(KIND, "twin", failing("AKSClusterConfig demo has it"))
    kube.delete(KIND, "twin", wait=True)
    assert list(azure.accounts[subscription_of(kube.namespace)].state.clusters) == ["rg1/c1"]


def test_a_crash_at_any_write_leaves_one_cluster_and_then_none(azure, sweep):
    def held(namespace):
        state = azure.accounts[subscription_of(namespace)].state
        clusters = {key: each["tags"] for key, each in state.clusters.items()}
        return {"created": state.created, "clusters": clusters, "groups": list(state.groups)}

    def settled(config):
        tags = held(config["metadata"]["namespace"])["clusters"].get("rg1/c1")
        return active(config) and tags == config["spec"].get("tags", {})

    sweep(
        created(azure),
        given=lambda namespace: [credential(azure, namespace)],
        edit={"spec": {"tags": {"env": "prod"}}},
        settled=settled,
        outside=held,
        timeout=60,
    )
