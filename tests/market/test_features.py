from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pytest

from memtrader import DataError, check_data
from memtrader.market.dataset import Dataset
from memtrader.market.features import Feature
from memtrader.market.view import MarketView, Timeline
from memtrader.rules import Moment
from tests.datasets import DAYS, walk, write_dataset

CLEAN = "available_at,pe,rating\n2025-03-03,-1234.5,buy\n2025-03-13,0.052,\n"


def dataset(content, settings="", name="ACME.csv"):
    folder = write_dataset(Path("data"), {"ACME": walk(DAYS[:12])}, settings=settings)
    (folder / "features").mkdir()
    (folder / "features" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def views(folder, moment=Moment.BEFORE_OPEN):
    timeline = Timeline(Dataset(folder).history("ACME"), moment, DAYS[0])
    return [MarketView(timeline, timeline.decided_at(day)) for day in DAYS[:12]]


@pytest.mark.parametrize(
    ("available_at", "settings", "before_open", "at_close"),
    [
        ("2025-03-04T14:00:00Z", "", 4, 4),  # 09:00 in New York
        ("2025-03-04T14:00:01Z", "", 5, 4),
        ("2025-03-04T21:00:01Z", "", 5, 5),
        ("2025-03-04", "", 5, 5),
        ("2025-03-04 00:00:00", "", 5, 5),
        ("2025-03-04 08:00", "", 5, 4),  # 20:00 in UTC
        ("2025-03-04 08:00", 'timezone = "America/New_York"', 4, 4),
        ("2025-03-08T12:00:00Z", "", 10, 10),  # A Saturday
    ],
)
def test_a_value_is_seen_from_the_first_decision_after_its_time(available_at, settings, before_open, at_close):
    folder = dataset(f"available_at,pe\n{available_at},7\n", settings)
    for moment, first in ((Moment.BEFORE_OPEN, before_open), (Moment.CLOSE, at_close)):
        start = DAYS.index(date(2025, 3, first))
        expected = [{}] * start + [{"pe": Feature(7.0, age)} for age in range(12 - start)]
        assert [view.features() for view in views(folder, moment)] == expected
        assert [len(view.features_frame()) for view in views(folder, moment)] == list(map(len, expected))


def test_each_column_has_its_own_latest_value_whatever_the_order_of_the_rows():
    rows = "2025-03-05,NaN,,3\n2025-03-20,9,sell,9\n2025-03-03,1,buy,\n2025-03-04,2,#DIV/0!,\n2025-03-04,2,,\n"
    features = views(dataset(f"available_at,z,rating,a\n{rows}"))[4].features()
    assert list(features.items()) == [("z", Feature(2.0, 2)), ("rating", Feature("buy", 3)), ("a", Feature(3.0, 1))]


def test_a_value_from_long_before_the_first_bar_has_its_true_age():
    # 2024 had 252 trading days, and 2025 had 39 before March.
    assert views(dataset("available_at,pe\n2023-12-31,7\n"))[0].features()["pe"].age == 252 + 39


def test_a_frame_holds_nothing_of_later_rows_not_even_their_type():
    days = views(dataset("available_at,pe\n2025-03-03T12:00Z,7\n2025-03-04T12:00Z,\n2025-03-05T12:00Z,withdrawn\n"))
    frame = days[1].features_frame()
    assert (frame.index.name, frame.index[0]) == ("available_at", datetime(2025, 3, 3, 12, tzinfo=UTC))
    assert (frame["pe"].dtype, frame["pe"].isna().tolist()) == (float, [False, True])
    for array in (frame["pe"].values, frame.index.asi8):
        assert array.base is None or array.base.size == 2
    frame.iloc[0, 0] = 0
    assert days[1].features_frame().iloc[0, 0] == 7
    assert days[2].features_frame()["pe"].dropna().tolist() == [7, "withdrawn"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "\ufeffMy features\n\nAvailable At;pe;rating;\n03.03.2025;-1.234,5;buy;\n13.03.2025;0,052;n/a;\n;;;\n",
        ',available_at,pe,rating\n0,2025-03-03 00:00:00,"(1,234.50)", buy \n1,2025-03-13 00:00:00,5.2%,nan\n',
        CLEAN + "Source: my own model\n",
        '{"available_at": "2025-03-03", "pe": -1234.5, "rating": "buy"}\n{"available_at": "2025-03-13", "pe": 0.052}\n',
    ],
    ids=["windows", "german spreadsheet", "pandas and accounts", "a note below", "json lines"],
)
def test_files_as_people_save_them_load_like_a_clean_one(content):
    features = Dataset(dataset(content)).history("ACME").features
    assert features.columns == ("pe", "rating")
    assert features.rows == {date(2025, 3, 3): {"pe": -1234.5, "rating": "buy"}, date(2025, 3, 13): {"pe": 0.052}}


def test_a_parquet_file_indexed_by_the_time_is_read():
    frame = pd.DataFrame({"pe": [1.5, None]}, pd.DatetimeIndex(DAYS[:2], name="available_at"))
    assert views(dataset(frame.to_parquet(), name="ACME.parquet"))[2].features() == {"pe": Feature(1.5, 1)}


@pytest.mark.parametrize("content", ["", "available_at,pe\n"])
def test_a_file_with_no_rows_has_no_features(content):
    view = views(dataset(content))[-1]
    assert (view.features(), view.features_frame().empty) == ({}, True)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("date,pe\n2025-03-03,1\n", None, "has no column available_at"),
        ("available_at,pe\n2025-03-03,1\nsoon,2\n", 3, "'soon' is not a time"),
        ("available_at,pe\n,2\n", 2, "available_at is empty"),
        ("available_at,pe\n03/04/2025,2\n", 2, "month or the day first"),
        ('available_at,pe\n2025-03-03,"1,234"\n', 2, "decimals or thousands"),
        ('available_at,pe\n2025-03-03,1.5\n2025-03-04,"1,5"\n', 3, "decimal mark"),
        ("available_at,pe\n2025-03-03T14:00Z,1\n2025-03-03T09:00-05:00,2\n", 3, "pe has another value .* line 2"),
        ("available_at,pe,pe\n2025-03-03,1,2\n", 1, "several pe columns"),
        ("available_at,pe\n2025-03-03,1,2\n", 2, "3 values under 2 headings"),
        (f"available_at,note\n2025-03-03,{'x' * 501}\n", 2, "limit of 500"),
        (f"available_at,{'x' * 81}\n", 1, "limit of 80"),
        ("available_at" + "".join(f",f{n}" for n in range(101)) + "\n", 1, "limit of 100"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_line_and_cause_by_a_run_and_by_the_check(content, line, cause):
    with pytest.raises(DataError, match=rf"ACME\.csv{f', line {line}:' if line else ''} .*{cause}"):
        Dataset(folder := dataset(content)).history("ACME")
    (finding,) = check_data(folder).to_dict()["findings"]
    assert (finding["problem"], finding["severity"], finding["line"]) == ("unreadable", "error", line)


def test_doubtful_rows_and_files_bring_warnings():
    folder = dataset("available_at,pe\n2025-03-03 08:00,1\n2025-03-04T00:00Z,2O\n2025-03-05T00:00Z,3\n")
    (folder / "features/OTHER.csv").write_text(CLEAN)
    (folder / "features/ACME.xls").touch()
    found = [(finding["problem"], finding["line"]) for finding in check_data(folder).to_dict()["findings"]]
    assert found[:4] == [("no_zone", 2), ("no_time", 3), ("no_time", 4), ("mixed_column", 3)]
    assert found[4:] == [("no_prices", None), ("not_read", None)]
    (opened := Dataset(folder)).history("ACME")
    assert len(opened.warnings) == 4
