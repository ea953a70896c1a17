"""When a schedule fires, above all when the clocks change."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runstead.internal.refusals import Refusal
from runstead.run_api.schedules.timetable import Timetable, check_timetable

# In Berlin, 02:00 becomes 03:00 on 31 March 2030, and 03:00 becomes 02:00 on 27 October 2030.
BERLIN = "Europe/Berlin"


def firings(cron, after, count, zone=BERLIN):
    moment, found = datetime.fromisoformat(after), []
    for _ in range(count):
        moment = Timetable(cron, zone).next_after(moment)
        found.append(f"{moment.astimezone(ZoneInfo(zone)):%d %H:%M%z}")
    return found


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * *", "2030-03-30T00:00Z", ["30 09:00+0100", "31 09:00+0200"]),
        ("30 2 * * *", "2030-03-30T00:00Z", ["30 02:30+0100", "31 03:00+0200", "01 02:30+0200"]),
        ("0,30 2,3 * * *", "2030-03-31T00:00Z", ["31 03:00+0200", "31 03:30+0200", "01 02:00+0200"]),
        ("30 2 * * *", "2030-10-26T12:00Z", ["27 02:30+0200", "28 02:30+0100"]),
        ("30 2 * * *", "2030-10-27T02:10+01:00", ["28 02:30+0100"]),
        ("30 * * * *", "2030-03-31T00:00Z", ["31 01:30+0100", "31 03:30+0200"]),
        ("30 * * * *", "2030-10-27T00:00Z", ["27 02:30+0200", "27 02:30+0100", "27 03:30+0100"]),
        ("0 30 2 * * *", "2030-03-30T12:00Z", ["01 02:30+0200"]),
        ("0 30 2 * * *", "2030-10-26T12:00Z", ["27 02:30+0200", "27 02:30+0100"]),
        ("@Daily", "2030-01-01T12:00Z", ["02 00:00+0100"]),
        ("0 0 L feb *", "2032-01-01T00:00Z", ["29 00:00+0100"]),
        ("0 0 13 * fri", "2030-01-10T12:00Z", ["11 00:00+0100", "13 00:00+0100"]),
        ("0 0 * * MON#2", "2030-01-01T12:00Z", ["14 00:00+0100"]),
    ],
)
def test_the_firings_are_those_that_the_docs_state(cron, after, expected):
    assert firings(cron, after, len(expected)) == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    zone=st.sampled_from([BERLIN, "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"]),
    hour=st.integers(0, 3),
    minute=st.integers(0, 59),
)
def test_a_daily_schedule_fires_once_on_each_day_of_a_year(zone, hour, minute):
    timetable, local = Timetable(f"{minute} {hour} * * *", zone), ZoneInfo(zone)
    moment = start = datetime(2029, 12, 31, 12, tzinfo=local)
    for day in range(1, 366):
        moment = timetable.next_after(moment)
        assert moment.astimezone(local).date() == start.date() + timedelta(day)


def test_the_end_time_is_the_last_moment_at_which_it_may_fire():
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    timetable = Timetable("@hourly", "UTC", end_time=noon)
    assert (timetable.next_after(noon - timedelta(minutes=1)), timetable.next_after(noon)) == (noon, None)


def test_spacing_and_letter_case_do_not_matter():
    assert check_timetable(" 0  9 *\t* *\r\n", " europe/berlin ", None) == Timetable("0 9 * * *", BERLIN)


@pytest.mark.parametrize(
    ("cron", "zone", "cause"),
    [
        ("", "", "cron is required"),
        ("every day", "", "wrong number of fields"),
        ("61 * * * *", "", "bad minute"),
        ("0 0 30 2 *", "", "never fires"),
        ("0 0 */20 * MON#2", "", "never fires"),  # the 1st and the 21st are never a second Monday
        ("* * * * *", "Europe/Berlim", "did you mean 'Europe/Berlin'"),
        ("* * * * *", "../UTC", "unknown timezone"),
        ("* * * * *", "localtime", "unknown timezone"),
    ],
)
def test_a_wrong_timetable_is_refused_with_its_cause(cron, zone, cause):
    with pytest.raises(Refusal, match=cause):
        check_timetable(cron, zone, None)
