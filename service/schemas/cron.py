"""When a cron expression next comes round."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim.cronsim import RANGES, CronSim, CronSimError, Field

NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = (Field.MINUTE, Field.HOUR, Field.DAY, Field.MONTH, Field.DOW)


def next_run(cron: str, timezone: str, after: datetime) -> datetime:
    """The first time later than `after`, in UTC. A ValueError says why there is none.

    A fixed time of day comes once on the day that the clocks change: at the first of two, or at
    the end of the gap. The search gives up after 50 years, which takes milliseconds.
    """
    try:
        for moment in CronSim(_spelt_out(cron), after.astimezone(time_zone(timezone))):
            if moment.astimezone(UTC) > after:  # in a repeated hour, the first may be past
                return moment.astimezone(UTC)
    except CronSimError as error:
        raise ValueError(f"{cron!r} is not cron: {str(error).lower()}") from None
    raise ValueError(f"{cron!r} never comes round")


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("give an IANA time zone, such as Europe/Berlin") from None


def _spelt_out(cron: str) -> str:
    """In the forms that cronsim reads."""
    texts = NAMED.get(cron.strip().lower(), cron).upper().split()
    if len(texts) != len(_FIELDS):
        raise ValueError("give five fields: minute, hour, day, month and weekday")
    if texts[2] not in ("*", "?") and re.search("[#L]", texts[4]):  # either, or both?
        raise ValueError("with # or L in the weekday, give * as the day")
    return " ".join(
        ",".join(_term(field, term) for term in text.split(","))
        for field, text in zip(_FIELDS, texts, strict=True)
    )


def _term(field: Field, term: str) -> str:
    values = RANGES[field]
    if field in (Field.DAY, Field.DOW):
        if term == "?":
            return "*"
        if term.startswith("*/"):  # after a star, cronsim would want both day and weekday to match
            return f"{values[0]}-{values[-1]}{term[1:]}"
    if field == Field.DOW and (last := re.fullmatch(r"L([0-7])", term)):
        return f"{last[1]}L"
    if field == Field.DOW and re.fullmatch(r"[0-6]/\d+", term):  # the week ends on Saturday
        return term.replace("/", "-6/")
    if ends := re.fullmatch(r"(\w+)-(\w+)", term):
        start, end = map(field.int, ends.groups())
        if start > end:  # it wraps round, as MON-SUN and 22-2 do
            return f"{start}-{values[-1]},{values[0]}-{end}"
    return term
