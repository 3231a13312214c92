"""However an instant is written, it is never read as an earlier one."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from memtrader.tables.dates import DateOrder, read_moment, with_zone

PLACES = "UTC America/New_York America/Chicago America/Denver America/Los_Angeles Pacific/Honolulu America/Sao_Paulo "
PLACES += "Europe/London Europe/Dublin Europe/Berlin Asia/Kolkata Asia/Shanghai Asia/Tokyo Australia/Sydney"
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%B %d, %Y", "%a, %d %b %Y", "%d-%b-%Y"]
CLOCKS = ["%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%H.%M.%S", "%I:%M:%S~%p", "%I.%M.%S~%p", "%Hh%Mm%Ss"]
HALVES = [("AM", "PM"), ("am", "pm"), ("a.m.", "p.m."), ("A.M.", "P.M."), ("a. m.", "p. m."), ("a", "p")]
SPACES = [" ", "  ", "\t", "\N{NO-BREAK SPACE}", "\N{NARROW NO-BREAK SPACE}", " \N{THIN SPACE}"]
LAYOUTS = ["{d} {c}~{z}", "{d}T{c}~{z}", "{d} at {c} {z}", "{c} {z} {d}", " {d}, {c} {z} "]


def zone_spellings(local):
    offset = f"{local:%z}"
    colon = f"{offset[:3]}:{offset[3:]}"
    return [offset, colon, colon.replace("-", "\N{MINUS SIGN}"), f"GMT{colon}", f"UTC {offset}", local.tzname(), ""]


def latest_reading(text, place):
    """A bare date counts from its end, and a time with no zone is taken for the file's."""
    moment = read_moment(text, DateOrder.MDY)
    if moment and not isinstance(moment, datetime):
        moment = datetime.fromisoformat(str(moment + timedelta(days=1)))
    return moment and with_zone(moment, place).astimezone(UTC)


@pytest.mark.slow
@settings(max_examples=1500)
@given(data=st.data(), second=st.integers(1_500_000_000, 1_790_000_000), micro=st.integers(0, 999_999))
def test_an_instant_is_read_exactly_or_later_or_is_refused(data, second, micro):
    def one_of(choices):
        return data.draw(st.sampled_from(choices))

    place, clock = ZoneInfo(one_of(PLACES.split())), one_of(CLOCKS)
    instant = datetime.fromtimestamp(second, UTC).replace(microsecond=micro * ("%f" in clock))
    local, zone = instant.astimezone(place), one_of(zone_spellings(instant.astimezone(place)))
    spelled = local.strftime(clock.replace("%p", one_of(HALVES)[local.hour >= 12]))
    text = one_of(LAYOUTS).format(d=local.strftime(one_of(DATES)), c=spelled, z=zone)
    text = text.replace("~", one_of(["", " "])).replace(" ", one_of(SPACES))
    # Where the text names a zone, the file's own must not count, so it gets the earliest there is.
    read = latest_reading(text, ZoneInfo("Pacific/Kiritimati") if zone else place)
    event("refused" if read is None else "exact" if read == instant else "later")
    assert read is None or read >= instant, text


@given(second=st.integers(10**9, 1_790_000_000), milli=st.integers(0, 999))
def test_a_unix_time_keeps_its_part_of_a_second(second, milli):
    instant = datetime.fromtimestamp(second, UTC) + timedelta(milliseconds=milli)
    spellings = (f"{second}.{milli:03}", f"{second}{milli:03}", f"{second}{milli:03}000000")
    assert {read_moment(text, DateOrder.MDY) for text in spellings} == {instant}


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        (" 7:15  PM ET Wed, 9 April 2025", "2025-04-09T19:15-04:00"),
        ("12:05\N{NO-BREAK SPACE}AM ET Wed, 9 April 2025", "2025-04-09T00:05-04:00"),
        ("January 9, 2025 at 7:15\N{NARROW NO-BREAK SPACE}PM EST", "2025-01-09T19:15-05:00"),
        ("Jan 9, 2025 7:15 P.M. CT", "2025-01-09T19:15-06:00"),
        ("7.15pm GMT 9 Jan 2025", "2025-01-09T19:15+00:00"),
        ("Jan 9, 2025 7:15p PST", "2025-01-09T19:15-08:00"),
        ("19:15 GMT-05:00 9-OCT-2025", "2025-10-09T19:15-05:00"),
        ("Jan 9, 2025 7:15:00p.m.EST", "2025-01-09T19:15-05:00"),
        ("2025-01-09 07:15:00PMUTC +0100", "2025-01-09T19:15+01:00"),
        ("2025-01-09 07:15:00p+09:00", "2025-01-09T19:15+09:00"),
        ("12.28.16 GMT 2025-01-09", "2025-01-09T12:28:16+00:00"),
        ("Jan 9, 2025 19:15 HST", "2025-01-09T19:15-12:00"),
    ],
)
def test_every_part_of_a_time_counts(text, moment):
    assert read_moment(text, DateOrder.MDY) == datetime.fromisoformat(moment)


def test_the_offset_of_a_date_is_no_time_of_day():
    assert read_moment("2025-01-09-05:00", DateOrder.MDY) == date(2025, 1, 9)
