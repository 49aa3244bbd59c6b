"""How passes create, import and delete a cluster, in memory."""

import select
import socket

import pytest

from dev.aks.subscription import ArmError
from tests.kinds.aks.support import (
    SYSTEM,
    active,
    created,
    credential,
    failing,
    imported,
    phase,
    plant,
    pools,
    refuse,
    writes,
)
from tests.support import secret


async def test_an_existing_cluster_is_neither_taken_nor_deleted(passes, azure, account):
    plant(account)
    passes.create(created(azure))
    assert phase(await passes.until(failing("already exists"))) == ""
    passes.delete()
    await passes.until_gone()
    assert writes(account) == []


async def test_a_cluster_that_appears_just_before_the_put_is_not_ours(passes, azure, account):
    account.before = lambda call: call.method == "PUT" and call.path.endswith("/c1") and plant(account)
    passes.create(created(azure))
    assert phase(await passes.until(failing("already exists"))) == ""
    passes.delete()
    await passes.until_gone()
    assert [call.status for call in account.writes] == [201, 412]


async def test_an_error_is_not_taken_for_absence(passes, azure, account):
    refuse(account, "GET", ArmError(500, "InternalError"))
    passes.create(created(azure))
    await passes.until(failing("InternalError"))
    assert writes(account) == []


async def test_a_creation_that_is_refused_goes_back_to_the_start(passes, azure, account):
    refuse(account, "PUT", ArmError(400, "InvalidParameter"))
    passes.create(created(azure))
    await passes.until(lambda obj: failing("InvalidParameter")(obj) and phase(obj) == "")


async def test_an_import_is_kept_even_if_the_flag_is_flipped_past_admission(passes, azure, account):
    plant(account)
    passes.create(created(azure, imported=True))
    await passes.until(active)
    passes.edit(imported=False)
    await passes.until(failing("has changed"))
    passes.delete()
    await passes.until_gone()
    assert writes(account) == []


async def test_after_throttling_not_even_a_new_spec_is_sent_early(passes, azure, account):
    refuse(account, "PUT", ArmError(429, "Throttled", "Slow down.", {"Retry-After": "60"}))
    passes.create(created(azure))
    assert phase(await passes.until(failing("Throttled"))) == "creating"
    assert passes.result.requeue_after == 60
    seen = len(account.calls)
    passes.edit(tags={"wakes": "it"})
    await passes.once()
    assert len(account.calls) == seen


async def test_a_failed_deletion_is_reported_and_tried_again(passes, azure, account):
    passes.create(created(azure))
    await passes.until(active)
    account.state.next_error = {"code": "InUseSubnet", "message": "Still in use."}
    passes.delete()
    await passes.until_gone()
    assert (writes(account)[2:], account.state.clusters) == (["DELETE c1"] * 2, {})
    assert any("InUseSubnet" in event["message"] for event in passes.events)


@pytest.mark.parametrize("keeps_errors", [True, False])
async def test_a_failed_creation_is_reported_and_can_be_corrected(passes, azure, account, keeps_errors):
    account.state.next_error = {"code": "QuotaExceeded", "message": "Too many cores. Request ID: 17"}
    account.state.keeps_errors = keeps_errors
    passes.create(created(azure, nodePools=[SYSTEM | {"count": 90}]))
    status = (await passes.until(failing("QuotaExceeded")))["status"]
    assert status["phase"] == "creating"
    assert status["failureMessage"].endswith("Too many cores")
    await passes.restart()
    seen = len(account.calls)
    await passes.until(lambda _: len(account.calls) > seen + 1)
    assert passes.config["status"] == status
    assert writes(account) == ["PUT rg1", "PUT c1"]
    passes.edit(nodePools=[SYSTEM])
    await passes.until(active)
    assert pools(account)["sys"]["count"] == 1


async def test_the_finalizer_stays_until_the_cluster_has_gone(passes, azure, account, owner):
    passes.create(created(azure))
    await passes.until(active)
    refuse(account, "*", ArmError(403, "AuthorizationFailed"))
    passes.delete()
    config = await passes.until(failing("AuthorizationFailed"))
    assert config["metadata"]["finalizers"] == ["wrangler.cattle.io/aks-controller-remove"]

    passes.put(credential(azure, "elsewhere"))
    await passes.until(failing("subscription has changed"))
    passes.put(credential(azure, owner))
    account.before = lambda call: None
    await passes.until_gone()
    assert (account.state.clusters, list(account.state.groups)) == ({}, ["rg1"])


async def test_somebody_elses_secret_stays(passes, azure, account):
    plant(account)
    theirs = secret("demo", {"mine": "yes"})
    theirs["metadata"] |= {"namespace": "default", "uid": "theirs", "resourceVersion": "1", "generation": 1}
    theirs["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    passes.put(theirs)
    passes.create(imported(azure))
    assert phase(await passes.until(failing("does not belong"))) == "importing"
    assert passes.result.get("Secret", "demo") == theirs
    passes.remove_secret("demo")
    await passes.until(active)


async def test_nothing_is_sent_to_an_unlisted_server(passes, azure, account):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"https://127.0.0.1:{listener.getsockname()[1]}"
        passes.create(created(azure, authBaseUrl=address))
        await passes.until(failing("spec.authBaseUrl"))
        account.polling_url = address
        passes.edit(authBaseUrl=azure.url)
        await passes.until(active)
        assert select.select([listener], [], [], 0)[0] == []
