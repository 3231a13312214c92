from datetime import UTC, date, datetime

import pytest

from memtrader.tables.dates import DateOrder, read_moment


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-04",
        "20250304",
        "2025/3/4",
        "4 Mar 2025",
        "March 4, 2025",
        "04-Mar-25",
        "04.03.2025",
        "4/3/25",
        "20250304.0",
    ],
)
def test_a_date_without_a_time_stays_a_date(text):
    assert read_moment(text, DateOrder.DMY) == date(2025, 3, 4)


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-04T14:30:00Z",
        "2025-03-04 09:30:00-05:00",
        "Tue, 04 Mar 2025 14:30:00 GMT",
        "2025-03-04 16:30 GMT+2",
        "03/04/2025 9:30 AM ET",
        "2025-03-04 09:30 EST",
        "1741098600",
        "1741098600000",
        "1741098600000000000",
        "Mar 4, 2025 11:30 PM JST",
    ],
)
def test_spellings_of_one_moment(text):
    assert read_moment(text, DateOrder.MDY) == datetime(2025, 3, 4, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["", "14 HOURS AGO", "March 2025", "March 4", "2025-02-30", "13/03/2025", "2025"])
def test_what_is_no_whole_date_is_never_completed_by_guessing(text):
    assert read_moment(text, DateOrder.MDY) is None


@pytest.mark.parametrize("text", ["45720.5", "45720,5", "202503041200", "20250304120000", "20250304T1200"])
def test_spreadsheet_and_packed_times_have_no_zone(text):
    assert read_moment(text, DateOrder.MDY).isoformat() == "2025-03-04T12:00:00"
