"""When a cron expression comes round, by the calendar."""

from datetime import UTC, datetime, timedelta

import pytest

from whytree.service.schemas.cron import next_run


def runs(cron, start, count, timezone="UTC"):
    moment = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [f"{(moment := next_run(cron, timezone, moment)):%m-%d %H:%M}" for _ in range(count)]


def test_a_time_in_the_repeated_hour_comes_once_whenever_it_is_asked_for():
    first = datetime(2027, 10, 31, 0, 30, tzinfo=UTC)
    for minutes in range(-120, 180, 10):
        expected = first if minutes < 0 else first + timedelta(hours=25)
        assert (
            next_run("30 2 * * *", "Europe/Berlin", first + timedelta(minutes=minutes)) == expected
        )


def test_times_in_the_missing_hour_come_once_at_its_end():
    found = runs("15,45 2 * * *", "2027-03-27T12:00", 3, "Europe/Berlin")
    assert found == ["03-28 01:00", "03-29 00:15", "03-29 00:45"]


def test_an_hourly_schedule_goes_by_elapsed_time():
    found = runs("@hourly", "2027-10-30T23:30", 3, "Europe/Berlin")
    assert found == ["10-31 00:00", "10-31 01:00", "10-31 02:00"]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * 1-1", ["01-04", "01-11", "01-18"]),
        ("0 0 5-5 * *", ["01-05", "02-05", "03-05"]),
        ("0 0 * * sat-sun", ["01-02", "01-03", "01-09"]),
        ("0 0 1 dec-feb ?", ["02-01", "12-01", "01-01"]),
        ("0 0 */10 * 1", ["01-04", "01-11", "01-18", "01-21"]),
        ("0 0 L * *", ["01-31", "02-28"]),
        ("0 0 * * L5", ["01-29", "02-26"]),
        ("0 0 * * 1#2", ["01-11", "02-08"]),
        ("@weekly", ["01-03", "01-10"]),
    ],
)
def test_days_from_friday_the_first_of_january(cron, days):
    assert runs(cron, "2027-01-01", len(days)) == [f"{day} 00:00" for day in days]


def test_a_search_that_cannot_succeed_ends():
    with pytest.raises(ValueError, match="never comes round"):
        runs("* 2 * 3 0L", "2027-01-01", 1, "Europe/Berlin")
