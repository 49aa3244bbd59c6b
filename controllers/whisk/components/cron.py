"""The runner of actions that are annotated `cron` or `autoexec`."""

from controllers.whisk import objects, steps
from controllers.whisk.components import couchdb
from controllers.whisk.site import Component, Published, Site
from kubewright import Context

_NAME = "cron-init"


async def deploy(site: Site, ctx: Context) -> Published:
    schedule = site.spec.scheduler.schedule
    values = {
        "couchdb": couchdb.connection(site, "controller"),
        "controller": "http://controller:3233",
        "schedule": schedule,
    }
    settings = objects.settings(_NAME, values)
    runner = objects.program(
        site, "cron", settings, {"JOB_NAME": objects.from_field("metadata.labels['job-name']")}
    )
    template = objects.pod(site, {"app": _NAME}, runner)
    await steps.apply(ctx, settings, objects.cron_job(_NAME, schedule, template, deadline=600))
    return {}


COMPONENT = Component("cron", deploy, needs=["couchdb", "openwhisk"])
