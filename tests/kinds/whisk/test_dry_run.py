"""A dry pass, in memory. It runs outside the manager's pod, and so does not know the manager's image."""

import pytest

from controllers.whisk.whisk import WhiskController
from kubewright.testing import run_pass
from tests.in_memory import serving
from tests.kinds.whisk.memory import install, platform
from tests.kinds.whisk.support import container, everything, only

SETTING = "RELATED_IMAGE_WHISK_PROGRAMS"


@pytest.mark.parametrize("obj", [only("couchdb"), everything()], ids=["jobs", "cron jobs"])
async def test_the_jobs_keep_their_image_unless_the_setting_names_another(obj, monkeypatch):
    monkeypatch.setenv(SETTING, "registry.example/manager:1")
    whisk = await install(obj, given=platform())

    stored = serving(whisk.result.objects)
    monkeypatch.delenv(SETTING)
    planned = await run_pass(WhiskController, whisk.result, on_request=stored, dry_run=True)
    assert planned.outcome.done and planned.objects == whisk.result.objects

    monkeypatch.setenv(SETTING, "registry.example/manager:2")
    planned = await run_pass(WhiskController, whisk.result, on_request=stored, dry_run=True)
    assert container(planned.get("Job", "couchdb-init"))["image"] == "registry.example/manager:2"
