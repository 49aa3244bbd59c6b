import base64
import threading
from itertools import pairwise

import pytest

from dev.aks.subscription import ArmError
from kubewright import secret_data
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
    pools,
    subscription_of,
    writes,
)
from tests.support import secret

pytestmark = [pytest.mark.controllers("aksclusterconfig"), pytest.mark.usefixtures("manager")]


def refuse(account, method, error):
    def before(call):
        if method in (call.method, "*") and call.path.endswith("/c1"):
            raise error

    account.before = before


def test_a_cluster_is_created_once_and_published(kube, azure, account, manager):
    account.state.paused = True
    kube.create(created(azure))
    kube.wait(KIND, "demo", lambda obj: phase(obj) == "creating" and account.state.clusters)
    account.state.paused = False
    config = kube.wait(KIND, "demo", active)
    manager.assert_stable(config)

    assert writes(account) == ["PUT rg1", "PUT c1"]
    put = account.writes[1]
    properties = put.body["properties"]
    assert put.headers["If-None-Match"] == "*"
    network = {"networkPlugin": "kubenet", "loadBalancerSku": "standard", "outboundType": "loadBalancer"}
    assert properties["networkProfile"] == network
    assert properties["nodeResourceGroup"] == "MC_rg1_c1_eastus"
    assert properties["agentPoolProfiles"][0]["orchestratorVersion"] == "1.29.7"
    assert kube.get(KIND, "demo")["status"] == {"phase": "active", "failureMessage": "", "rbacEnabled": True}
    published = kube.get("Secret", "demo")
    data = secret_data(published)
    assert data.keys() == {"endpoint", "ca"}
    assert data["endpoint"] == b"https://c1-dns.simulated.invalid:443"
    assert base64.b64decode(data["ca"]).startswith(b"-----BEGIN CERTIFICATE")
    assert "labels" not in published["metadata"]
    assert ["controller" in owner for owner in published["metadata"]["ownerReferences"]] == [False]

    kube.patch("Secret", "demo", {"stringData": {"endpoint": "wrong", "extra": "x"}})
    kube.wait("Secret", "demo", lambda obj: obj["data"] == published["data"])
    kube.delete("Secret", "demo")
    kube.wait("Secret", "demo", lambda obj: obj["metadata"]["uid"] != published["metadata"]["uid"])


def test_an_existing_cluster_is_neither_taken_nor_deleted(kube, azure, account):
    plant(account)
    kube.create(created(azure))
    assert phase(kube.wait(KIND, "demo", failing("already exists"))) == ""
    kube.delete(KIND, "demo", wait=True)
    assert writes(account) == []


def test_a_cluster_that_appears_just_before_the_put_is_not_ours(kube, azure, account):
    account.before = lambda call: call.method == "PUT" and call.path.endswith("/c1") and plant(account)
    kube.create(created(azure))
    assert phase(kube.wait(KIND, "demo", failing("already exists"))) == ""
    kube.delete(KIND, "demo", wait=True)
    assert [call.status for call in account.writes] == [201, 412]


def test_an_error_is_not_taken_for_absence(kube, azure, account):
    refuse(account, "GET", ArmError(500, "InternalError"))
    kube.create(created(azure))
    kube.wait(KIND, "demo", failing("InternalError"))
    assert writes(account) == []


def test_a_minimal_import_only_reads(kube, azure, account):
    plant(account, {"team": "a"})
    phases = []
    account.before = lambda call: phases.append(phase(kube.get(KIND, "demo")))
    kube.create(imported(azure, nodePools=[], tags=None, dnsPrefix=""))
    kube.wait(KIND, "demo", active)
    assert phases[0] == "importing"
    assert secret_data(kube.get("Secret", "demo"))["endpoint"] == b"https://c1.invalid:443"
    account.before = lambda call: None
    kube.delete("Secret", "az")
    kube.delete(KIND, "demo", wait=True)
    assert writes(account) == []


def test_an_import_is_kept_even_if_the_flag_is_flipped_past_admission(cluster, azure):
    kube = cluster.new_namespace(webhooks=False)
    plant(account := azure.accounts[subscription_of(kube.namespace)])
    kube.create(credential(azure, kube.namespace))
    kube.create(created(azure, imported=True))
    kube.wait(KIND, "demo", active)
    kube.patch(KIND, "demo", {"spec": {"imported": False}})
    kube.wait(KIND, "demo", failing("has changed"))
    kube.delete(KIND, "demo", wait=True)
    assert writes(account) == []


def test_throttling_is_obeyed_while_others_progress(kube, azure, account):
    refuse(account, "PUT", ArmError(429, "Throttled", "Slow down.", {"Retry-After": "3"}))
    kube.create(created(azure))
    assert phase(kube.wait(KIND, "demo", failing("Throttled"))) == "creating"
    kube.patch(KIND, "demo", {"spec": {"tags": {"wakes": "it"}}})
    kube.create(created(azure, "other", clusterName="c2"))
    kube.wait(KIND, "other", active)
    account.before = lambda call: None
    kube.wait(KIND, "demo", active)
    tries = [call.at for call in account.writes if call.path.endswith("/c1")]
    assert min(later - earlier for earlier, later in pairwise(tries)) >= 3


def test_a_failed_deletion_is_reported_and_tried_again(kube, azure, account):
    kube.create(created(azure))
    config = kube.wait(KIND, "demo", active)
    account.state.next_error = {"code": "InUseSubnet", "message": "Still in use."}
    kube.delete(KIND, "demo", wait=True)
    assert (writes(account)[2:], account.state.clusters) == (["DELETE c1"] * 2, {})
    eventually(lambda: any("InUseSubnet" in event["message"] for event in kube.events(config)))


@pytest.mark.parametrize("keeps_errors", [True, False])
def test_a_failed_creation_is_reported_and_can_be_corrected(kube, azure, account, manager, keeps_errors):
    account.state.next_error = {"code": "QuotaExceeded", "message": "Too many cores. Request ID: 17"}
    account.state.keeps_errors = keeps_errors
    kube.create(created(azure, nodePools=[SYSTEM | {"count": 90}]))
    status = kube.wait(KIND, "demo", failing("QuotaExceeded"))["status"]
    assert status["phase"] == "creating"
    assert status["failureMessage"].endswith("Too many cores")
    manager.restart()
    seen = len(account.calls)
    eventually(lambda: len(account.calls) > seen + 1)
    assert kube.get(KIND, "demo")["status"] == status
    assert writes(account) == ["PUT rg1", "PUT c1"]
    kube.patch(KIND, "demo", {"spec": {"nodePools": [SYSTEM]}})
    kube.wait(KIND, "demo", active)
    assert pools(account)["sys"]["count"] == 1


def test_a_creation_that_is_refused_goes_back_to_the_start(kube, azure, account):
    refuse(account, "PUT", ArmError(400, "InvalidParameter"))
    kube.create(created(azure))
    kube.wait(KIND, "demo", lambda obj: failing("InvalidParameter")(obj) and phase(obj) == "")


@pytest.mark.parametrize("accepted", [True, False])
def test_a_crash_at_the_put_makes_one_cluster(kube, azure, account, manager, accepted):
    killed = threading.Event()

    def before(call):
        if call.method == "PUT" and call.path.endswith("/c1") and not killed.is_set():
            manager.kill()
            killed.set()
            if not accepted:
                raise ArmError(503, "Unavailable")

    account.before = before
    config = kube.create(created(azure))
    assert killed.wait(60)
    manager.start()
    kube.wait(KIND, "demo", active)
    assert account.state.created == 1
    assert not [event for event in kube.events(config) if "exists" in event["message"]]


def test_the_finalizer_stays_until_the_cluster_has_gone(kube, azure, account):
    kube.create(created(azure))
    kube.wait(KIND, "demo", active)
    refuse(account, "*", ArmError(403, "AuthorizationFailed"))
    kube.delete(KIND, "demo")
    config = kube.wait(KIND, "demo", failing("AuthorizationFailed"))
    assert config["metadata"]["finalizers"] == ["wrangler.cattle.io/aks-controller-remove"]

    kube.apply(credential(azure, "elsewhere"))
    kube.wait(KIND, "demo", failing("subscription has changed"))
    kube.apply(credential(azure, kube.namespace))
    account.before = lambda call: None
    kube.wait_gone(KIND, "demo")
    assert (account.state.clusters, list(account.state.groups)) == ({}, ["rg1"])


def test_work_starts_when_the_credential_is_right(kube, azure):
    kube.create(created(azure))
    kube.wait(KIND, "demo", failing(f"Secret {kube.namespace}/az"))
    kube.create(credential(azure, kube.namespace, clientSecret="mistaken"))
    message = kube.wait(KIND, "demo", failing("AADSTS7000215"))["status"]["failureMessage"]
    assert "Trace" not in message
    repaired = kube.apply(credential(azure, kube.namespace, tenantId=""))
    kube.wait(KIND, "demo", active)
    assert kube.get("Secret", "az") == repaired


def test_somebody_elses_secret_stays(kube, azure, account):
    plant(account)
    theirs = kube.create(secret("demo", {"mine": "yes"}))
    kube.create(imported(azure))
    assert phase(kube.wait(KIND, "demo", failing("does not belong"))) == "importing"
    assert kube.get("Secret", "demo") == theirs
    kube.delete("Secret", "demo")
    kube.wait(KIND, "demo", active)


def test_what_upstream_left_is_taken_over(kube, azure, account, manager):
    manager.kill()
    plant(account)
    config = created(azure, tags=None, monitoring=None, authorizedIpRanges=None)
    config["metadata"]["finalizers"] = ["wrangler.cattle.io/aks-controller-remove"]
    config = kube.create(config)
    kube.patch(KIND, "demo", {"status": {"phase": "updating", "failureMessage": "old"}}, status=True)
    left = secret("demo", {"endpoint": "https://c1.invalid:443", "ca": account.state.authority})
    owner = {
        "apiVersion": config["apiVersion"],
        "kind": KIND,
        "name": "demo",
        "uid": config["metadata"]["uid"],
    }
    left["metadata"]["ownerReferences"] = [owner]
    left = kube.create(left)
    manager.start()
    kube.wait(KIND, "demo", active)
    assert (kube.get("Secret", "demo"), writes(account)) == (left, [])
    kube.delete(KIND, "demo", wait=True)
    assert writes(account) == ["DELETE c1"]
