"""The times at which a crontab line is due."""

from datetime import datetime, timedelta

from cronsim import CronSim, CronSimError


def check(schedule: str) -> str | None:
    """What is wrong with the schedule, or None."""
    if len(schedule.split()) != 5:
        return "must have five fields: minute, hour, day of month, month and day of week"
    try:
        CronSim(schedule, datetime.min)
    except CronSimError as error:
        return str(error)
    return None


def latest(schedule: str, moment: datetime) -> datetime | None:
    """The last time that is not after `moment`."""
    return next(CronSim(schedule, moment + timedelta(seconds=1), reverse=True), None)


def following(schedule: str, moment: datetime) -> datetime | None:
    """The first time that is after `moment`."""
    return next(CronSim(schedule, moment), None)
