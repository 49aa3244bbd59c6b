"""Invokes the actions whose annotation `cron` has fired since the last run, and `autoexec` ones once."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from .views import SUBJECTS, WHISKS
from .web import CouchDB, Json, Refused, Server, basic, segment

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ANNOTATED = {
    "exec": {"$exists": True},
    "annotations": {"$elemMatch": {"key": {"$in": ["cron", "autoexec"]}}},
}


def main(settings: Json) -> None:
    couch, failures = CouchDB(**settings["couchdb"]), 0
    window = interval(settings["schedule"], scheduled_time(os.environ.get("JOB_NAME", "")))
    for action in list(couch.find(WHISKS, _ANNOTATED, ["namespace", "name", "annotations"])):
        annotations = {each["key"]: each.get("value") for each in action["annotations"]}
        once = annotations.get("autoexec") is True
        try:
            if once or is_due(annotations.get("cron"), *window):
                _invoke(couch, settings["controller"], action, once=once)
        except Refused as error:
            print(error)
            failures += 1
    if failures:
        raise Refused(f"{failures} action(s) could not be invoked")


def scheduled_time(job: str) -> datetime:
    """A CronJob names each Job for the minute that it was due in, which holds however late its pod starts."""
    minute = re.fullmatch(r"cron-init-([0-9]{8})", job)
    return datetime.fromtimestamp(int(minute[1]) * 60, UTC) if minute else datetime.now(UTC)


def _firings(expression: str, start: datetime, *, reverse: bool = False) -> CronSim:
    return CronSim(_MACROS.get(expression, expression).replace("?", "*"), start, reverse=reverse)


def interval(schedule: str, moment: datetime) -> tuple[datetime, datetime]:
    """The times of the run before this one, and of this one."""
    past = _firings(schedule, moment.replace(microsecond=0) + timedelta(seconds=1), reverse=True)
    end = next(past)
    return next(past), end


def is_due(expression: object, start: datetime, end: datetime) -> bool:
    """Whether it fires after `start`, and no later than `end`. An invalid expression never does."""
    try:
        return isinstance(expression, str) and next(_firings(expression.strip(), start)) <= end
    except (CronSimError, StopIteration, ValueError):
        print(f"skipping the invalid expression {expression!r}")
        return False


def _invoke(couch: CouchDB, url: str, action: Json, *, once: bool) -> None:
    namespace, *package = action["namespace"].split("/")
    view = f"/{SUBJECTS}/_design/subjects.v2.0.0/_view/identities"
    if not (rows := couch.call("GET", view, key=json.dumps([namespace]))["rows"]):
        print(f"skipping {action['namespace']}/{action['name']}: its namespace is blocked or gone")
        return
    controller = Server(url, basic("{uuid}:{key}".format_map(rows[0]["value"])))
    path = "/api/v1/namespaces/" + "/".join(map(segment, [namespace, "actions", *package, action["name"]]))
    controller.call("POST", path, {}, blocking="false")
    print(f"invoked {action['namespace']}/{action['name']}")
    if once:  # through the API, since the controller caches what is in the database
        spent = [
            each | {"value": False} if each["key"] == "autoexec" else each for each in action["annotations"]
        ]
        controller.call("PUT", path, {"annotations": spent}, overwrite="true")
