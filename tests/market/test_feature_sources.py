"""The market's features, features that are dates, outdated fundamentals, and the import of features."""

import io
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pytest

from memtrader import check_data
from memtrader.analysis.audit.scrambling import OtherFutures
from memtrader.analysis.staleness import _data_digest
from memtrader.config import Config
from memtrader.engine.inheritance import begin
from memtrader.market.dataset import Dataset
from memtrader.market.features import Feature
from memtrader.market.layout import DatasetLayout
from memtrader.market.view import MarketView, Timeline
from memtrader.rules import Moment
from tests.datasets import DAYS, news, snapshot, walk, write_dataset

FORTNIGHT = DAYS[:10]


def dataset(files, tickers=("ACME",), settings="", documents=None):
    folder = write_dataset(Path("data"), dict.fromkeys(tickers, walk(FORTNIGHT)), documents, settings)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def view(day, ticker="ACME", history=None):
    timeline = Timeline(history or Dataset(Path("data")).history(ticker), Moment.BEFORE_OPEN, DAYS[0])
    return MarketView(timeline, timeline.decided_at(date(2025, 3, day)))


def values(day, ticker="ACME"):
    return {name: feature.value for name, feature in view(day, ticker).features().items()}


def test_the_markets_features_reach_every_ticker_and_yield_their_names_to_its_own():
    files = {
        "features/MARKET.csv": "available_at,vix,pe\n2025-03-03,18,22\n2025-03-20,99,99\n",
        "features/ACME.csv": "available_at,pe\n2025-03-03,41\n",
    }
    folder = dataset(files, ["ACME", "BOLT"])
    market = {"vix": Feature(18, 1, "market"), "market_pe": Feature(22, 1, "market")}
    assert view(5).features() == {"pe": Feature(41, 1, "own"), **market}
    assert view(5).features_frame().to_dict("list") == {"pe": [41], "vix": [18], "market_pe": [22]}
    assert view(5, "BOLT").features_frame().to_dict("list") == {"vix": [18], "pe": [22]}
    assert folder / "features/MARKET.csv" in DatasetLayout(folder).files_of(["BOLT"])
    assert check_data(folder).findings == []


def test_a_ticker_that_is_called_market_keeps_its_features_to_itself():
    dataset({"features/MARKET.csv": "available_at,pe\n2025-03-03,7\n"}, ["ACME", "MARKET"], 'calendar = "XNYS"')
    assert (view(4).features(), view(4, "MARKET").features()) == ({}, {"pe": Feature(7, 0, "own")})


def test_a_dated_row_of_the_market_waits_in_tokyo_until_new_yorks_day_has_ended():
    dataset({"features/MARKET.csv": "available_at,vix\n2025-03-04,18\n"}, ["ACME", "7203.T"])
    assert (values(5), values(5, "7203.T"), values(6, "7203.T")) == ({"vix": 18}, {}, {"vix": 18})


@pytest.mark.parametrize(
    "written",
    [
        *("2025-03-14", "3/14/2025", "14.03.2025", "14-Mar-25", "March 14, 2025", "2025-03-14 00:00:00", "2025/03/14"),
        *("2025-03-14T00:00:00Z", "2025-03-15T01:00:00Z", "20250314", "45730", "1741982400"),
    ],
)
def test_a_date_in_any_usual_spelling_is_counted_in_trading_days(written):
    dataset({"features/ACME.csv": f'available_at,next_results\n2025-03-03,"{written}"\n'})
    assert [view(day).features()["next_results"].days_ahead for day in (4, 13, 14)] == [8, 1, 0]
    assert values(4) == {"next_results": float(written) if written.isdigit() else written}


def test_a_date_in_a_workbook_is_counted():
    frame = pd.DataFrame({"available_at": [date(2025, 3, 3)], "results": [date(2025, 3, 14)]})
    frame.to_excel(book := io.BytesIO(), index=False)
    dataset({"features/ACME.xlsx": book.getvalue()})
    assert view(4).features()["results"].days_ahead == 8


@pytest.mark.parametrize(
    ("day", "written", "ahead"),
    [
        (7, "2025-03-08", 1),  # A Saturday
        (10, "2025-03-08", -1),
        (10, "2025-03-06", -2),
        (4, "2026-01-05", 250 - 40 - 1 + 2),  # 2025 had 250 trading days, 40 of them before March 4.
        (4, "2023-12-29", -(40 + 252 + 1)),
    ],
)
def test_days_ahead_skip_closed_days_even_beyond_the_calendar(day, written, ahead):
    dataset({"features/ACME.csv": f"available_at,results\n2025-03-03,{written}\n"})
    assert view(day).features()["results"].days_ahead == ahead


def test_what_is_no_date_in_a_column_of_dates_is_left_out_with_a_warning():
    rows = "2025-03-03,2025-03-14,45730,buy\n2025-03-05,late April 2025,,\n2025-03-07,TBD,,\n"
    folder = dataset({"features/ACME.csv": f"available_at,next_results,dow,next_step\n{rows}"})
    assert [feature.days_ahead for feature in view(4).features().values()] == [8, None, None]
    assert values(6) == values(10) == {"dow": 45730, "next_step": "buy"}
    assert [finding.place.number for finding in check_data(folder).findings] == [3, 4]


def test_fundamentals_are_left_out_once_blanked_while_the_users_own_columns_carry_over():
    rows = "2025-03-03,200,0.1,\n2025-03-04,,,1\n2025-03-05,250,0.2,0\n2025-03-06,90,,0\n"
    header, own = "available_at,revenue,margin,quarter_figures_are_outdated\n", "available_at,pe\n2025-03-03,7\n"
    dataset({"fundamentals/ACME.csv": header + rows, "features/ACME.csv": f"{own}2025-03-05,\n"})
    assert [values(day) for day in (4, 5, 6, 7)] == [
        {"pe": 7, "revenue": 200, "margin": 0.1},
        {"pe": 7, "quarter_figures_are_outdated": 1},
        {"pe": 7, "revenue": 250, "margin": 0.2},
        {"pe": 7, "revenue": 90},
    ]
    assert [feature.source for feature in view(7).features().values()] == ["own", "fundamentals"]


def test_an_import_merges_features_whatever_the_datasets_own_spellings(imported):
    own = "available_at;pe;results\n03.03.2025;41,5;04.05.2025\n"
    dataset(
        {"features/ACME.txt": own, "prices/ACME.csv": "date,close\n2025-03-03,7\n"},
        settings='decimal = "comma"\ndate_order = "dmy"',
    )
    new = 'available_at,pe,rating,results\n03/04/2025 19:00 EST,1.234,"buy, ""now""",03/14/2025\n'
    arguments = ("--ticker", "ACME", "--decimal", "point", "--date-order", "mdy")
    assert "New features" in imported(new, *arguments).out
    assert Dataset(Path("data")).history("ACME").features.rows == {
        date(2025, 3, 3): {"pe": 41.5, "results": "2025-05-04"},
        datetime(2025, 3, 5, tzinfo=UTC): {"pe": 1.234, "rating": 'buy, "now"', "results": "2025-03-14"},
    }
    before = snapshot()
    assert ("had every row" in imported(new, *arguments).out, snapshot()) == (True, before)
    assert Path("data/replaced/ACME-1.txt").read_text() == own


def test_a_conflicting_value_is_refused_unless_it_is_to_replace(imported):
    dataset({"features/ACME.csv": "available_at,pe,size\n2025-03-03,7,1\n"})
    before, done = snapshot(), imported(new := "available_at,pe\n2025-03-03,8\n", name="ACME.csv")
    assert (done.status, "but the dataset has 7" in " ".join(done.err.split()), snapshot()) == (2, True, before)
    imported(new, "--replace", name="ACME.csv")
    assert (values(4), Path("data/replaced/ACME-1.csv").exists()) == ({"pe": 8, "size": 1}, True)


def test_rows_go_to_the_tickers_that_they_name_and_a_vendors_series_to_the_market(imported):
    dataset({}, ["ACME", "BOLT"])
    imported("available_at,Symbol,pe\n2025-03-03,ACME,7\n2025-03-03,BOLT,9\n")
    fred = "observation_date,VIXCLS\n2025-03-03,22.78\n2025-03-04,.\n"
    assert not imported(fred, "--ticker", "MARKET", "--column", "available_at=observation_date").err
    assert (values(5), values(5, "BOLT")) == ({"pe": 7, "VIXCLS": 22.78}, {"pe": 9, "VIXCLS": 22.78})


def test_an_imported_time_takes_the_given_zone_or_stays_open_to_the_datasets(imported):
    dataset({})
    imported("available_at,open\n2025-03-04 08:00,1\n", "--ticker", "ACME")
    imported("available_at,given\n2025-03-04 08:00,2\n", "--ticker", "ACME", "--timezone", "America/New_York")
    assert values(4) == {"given": 2}
    Path("data/dataset.toml").write_text('timezone = "America/New_York"')
    assert values(4) == {"open": 1, "given": 2}


def plan():
    settings = {"run.tickers": ["ACME"], "run.data": "data", "run.warmup": 0, "run.end": "2025-03-10"}
    return begin(Config().with_settings(settings))[0]


@pytest.fixture
def context():
    own = [
        news("2025-03-03", "Standing", kind="note"),
        news("2025-03-03", "Passing", kind="note", withdrawn_at="2025-03-06"),
        news("2025-03-03", "Gone", kind="note", withdrawn_at="2025-03-04"),
    ]
    market = "available_at,vix,meeting\n2025-03-03,18,2025-03-19\n2025-03-06,25,2025-05-07\n"
    documents = {"ACME": own, "MARKET": [news("2025-03-06", "Later", kind="note")]}
    return dataset({"features/MARKET.csv": market}, documents=documents)


def test_the_scrambler_changes_later_market_features_notes_and_withdrawals_and_nothing_known(context):
    today = view(5)
    scrambled = OtherFutures(plan(), Moment.BEFORE_OPEN).after(today.now).histories["ACME"]
    same = view(5, history=scrambled)
    assert (same.notes(), same.features()) == (["Passing", "Standing"], today.features())
    soon = MarketView(same._timeline, today.now.replace(second=1))
    assert ("Standing" in soon.notes(), len(soon.notes()), soon.features()["vix"].value == 18) == (False, 3, False)
    later = view(7, history=scrambled)
    assert ("Passing" in later.notes(), "Later" in later.notes(), view(7).notes()) == (
        True,
        False,
        ["Standing", "Later"],
    )
    assert (later.features()["vix"].value == 25, later.features()["meeting"].days_ahead > 60) == (False, True)


@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("features/MARKET.csv", ",25,", ",26,", True),
        ("features/MARKET.csv", "05-07\n", "05-07\n2025-03-13,30,\n", False),
        ("documents/MARKET.jsonl", "Later", "Other", True),
        ("documents/ACME.jsonl", "2025-03-06", "2025-03-07", True),
        ("documents/ACME.jsonl", '"Standing"', '"Standing", "withdrawn_at": "2025-03-13"', False),
    ],
)
def test_the_digest_covers_market_features_and_notes_up_to_the_last_day(context, file, old, new, is_stale):
    before = _data_digest(plan())
    (context / file).write_text((context / file).read_text().replace(old, new))
    assert (_data_digest(plan()) != before) is is_stale
