"""Tests files that would show the agent the future if their dates and times were taken literally."""

import json
from datetime import date, datetime
from pathlib import Path

import pytest

from memtrader import DataError
from memtrader.market.checking import check_data
from memtrader.market.dataset import Dataset
from memtrader.rules import Moment
from tests.datasets import DAYS, news, stored_documents, stored_prices, walk, write_dataset

ACME = ("--ticker", "ACME")
BARS = "date,open,close\n" + "".join(f"{day},{opening},{close}\n" for day, opening, close in walk(DAYS[:5]))


def known(folder="data", ticker="ACME", moment=Moment.BEFORE_OPEN):
    history = Dataset(Path(folder)).history(ticker)
    return [f"{document.known_by(history.calendar, moment):%m-%d %H:%M}" for document in history.documents]


def dataset(*documents, settings="", ticker="ACME"):
    return write_dataset(Path("data"), {ticker: walk(DAYS[:15])}, {ticker: documents}, settings)


def problems(folder="data"):
    return {finding.problem for finding in check_data(Path(folder)).findings}


def test_finnhubs_times_are_new_yorks_unless_the_publishers_are_known_to_be_utc(imported):
    stamps = {"CNBC": "2025-03-04T10:02Z", "A new wire": "2025-03-11T10:02Z", "Yahoo": "2025-03-12T10:02Z"}
    items = [
        {"datetime": int(datetime.fromisoformat(at).timestamp()), "headline": "Acme", "source": source}
        for source, at in stamps.items()
    ]
    imported(BARS, *ACME)
    assert "2 document(s) are Finnhub's" in imported(items, *ACME).err
    assert known() == ["03-04 15:02", "03-11 14:02", "03-12 10:02"]
    assert json.loads(imported(items, *ACME, "--json").out)["tickers"]["ACME"]["repeats"] == 3


def test_an_item_stored_with_finnhubs_link_is_mended_once_and_stays_the_same_document(imported):
    item = news("2025-03-04T10:02:00Z", "Acme", source="Benzinga")
    mended, other = Dataset(dataset(item | {"url": "https://finnhub.io/api/news?id=1"}, item)).history("ACME").documents
    assert known() == ["03-04 15:02", "03-04 10:02"]
    assert mended.fingerprint == other.fingerprint
    imported(BARS, *ACME, out="copy")
    imported(Path("data/documents/ACME.jsonl").read_text().splitlines()[0], *ACME, out="copy")
    assert known("copy") == ["03-04 15:02"]


@pytest.mark.parametrize(
    ("ticker", "settings", "calendar"),
    [
        ("688999.SH", "", "XSHG"),
        ("BRK.B", "", "XNYS"),
        ("ETH-USD", 'calendar = "XNYS"', "24/7"),
        ("ACME.L", 'calendar = "XNYS"', "XLON"),
        ("ETH-USD", 'calendar = "XNYS"\n[calendars]\nETH-USD = "XLON"', "XLON"),
        ("9999", 'calendar = "XTKS"', "XTKS"),
    ],
)
def test_a_tickers_own_market_beats_the_datasets_and_its_own_entry_beats_both(ticker, settings, calendar):
    assert Dataset(dataset(settings=settings, ticker=ticker)).calendar_name(ticker) == calendar


def test_prices_that_move_at_weekends_are_no_stocks_whatever_the_datasets_calendar():
    days = [date(2025, 3, n) for n in range(3, 12)]
    copied = [(day, None, min(day.day, 7) if day.day < 10 else day.day) for day in days]
    data = Dataset(write_dataset(Path("data"), {"COIN": walk(days), "ACME": copied}, settings='calendar = "XNYS"'))
    assert (data.calendar_name("COIN"), data.calendar_name("ACME")) == ("24/7", "XNYS")


@pytest.mark.parametrize("ticker", ["ACME.ZZ", "9999", "SH688999"])
def test_an_exchange_that_is_not_known_is_asked_for(imported, backtest, ticker):
    assert "--calendar" in imported(BARS, "--ticker", ticker).err
    assert "no_calendar" in problems()
    with pytest.raises(DataError, match="exchange is not known"):
        backtest(ticker, "data")
    imported(BARS, "--ticker", ticker, "--calendar", "XSHG")
    assert backtest(ticker, "data").decisions()[0]["made_at"] == "2025-03-03T01:00:00+00:00"


@pytest.mark.parametrize("moment", Moment)
@pytest.mark.parametrize("revised", ["2025-03-06", "2025-03-06 00:00:00", "2025-03-06T00:00:00Z"])
def test_a_revision_with_only_a_date_counts_from_that_days_end(imported, revised, moment):
    imported(BARS, *ACME)
    imported([news("2025-03-04T10:02:00Z", "Acme", updated_at=revised)], *ACME)
    assert known(moment=moment) == ["03-07 05:00"]


def test_a_document_whose_revision_cannot_be_dated_is_left_out(imported):
    items = [news("2025-03-04", "Kept", updated_at="0"), news("2025-03-04", "Gone", updated_at="3 hours ago")]
    assert "revised at a time that cannot be read" in imported(items, *ACME).err
    assert [document["title"] for document in stored_documents()] == ["Kept"]


@pytest.mark.parametrize(("zone", "end"), [("America/Chicago", "03-05 06:00"), ("Pacific/Auckland", "03-04 15:00")])
def test_a_bare_date_ends_at_the_later_of_the_exchanges_midnight_and_the_datasets(zone, end):
    dataset(news("2025-03-04", "Acme"), settings=f'timezone = "{zone}"', ticker="ACME.T")
    assert known(ticker="ACME.T") == [end]


@pytest.mark.parametrize(
    ("ticker", "dates"), [("ACME", ["2025-03-04", "2025-03-11"]), ("ACME.T", ["2025-03-05", "2025-03-12"])]
)
def test_a_feeds_midnight_in_california_is_only_a_date(imported, ticker, dates):
    stamps = ["Tue, 04 Mar 2025 08:00:00", "Tue, 11 Mar 2025 07:00:00", "Fri, 14 Mar 2025 11:23:41"]
    items = "".join(f"<item><title>Acme</title><pubDate>{at} GMT</pubDate></item>" for at in stamps)
    imported(f"<rss><channel>{items}</channel></rss>", "--ticker", ticker)
    assert [document["published_at"] for document in stored_documents(ticker)] == [*dates, "2025-03-14T11:23:41Z"]


def test_a_time_that_many_items_share_is_a_date_unless_it_is_vouched_for(imported, backtest):
    items = [*(news(f"{day}T06:00:00Z", f"Acme {day}") for day in DAYS[:5]), news("2025-03-10T06:10:00Z", "Real")]
    assert "--exact-times" in imported(items, *ACME).err
    assert [d["published_at"] for d in stored_documents()] == [*map(str, DAYS[:5]), "2025-03-10T06:10:00Z"]
    for content in (items, BARS):
        imported(content, *ACME, "--exact-times", out="exact")
    assert known("exact")[0] == "03-03 06:00"
    assert "shared_time" in problems("exact")
    assert "5 document(s) share one time of day" in "".join(backtest("ACME", "exact").results().warnings)


def test_a_shared_time_after_the_close_stays_since_its_date_would_count_sooner(imported):
    imported(BARS, *ACME)
    imported([news(f"{day}T18:00:00-05:00", f"Acme {day}") for day in DAYS[:5]], *ACME)
    assert known(moment=Moment.CLOSE)[0] == "03-03 23:00"


@pytest.mark.parametrize(("first", "ticker"), [(6, "GBPUSD=X"), (7, "GBPUSD=X"), (6, "ES=F")])
def test_bars_stamped_in_the_evening_fall_on_monday_to_friday(imported, first, ticker):
    rows = "".join(f"2025-04-{first + n:02}T22:00:00Z,1.2,1.3\n" for n in range(5))
    imported(f"time,open,close\n{rows}", "--ticker", ticker)
    assert [row[:10] for row in stored_prices(ticker)] == [f"2025-04-{day:02}" for day in range(7, 12)]


def test_a_currency_whose_bars_open_in_the_evening_is_decided_before_then(imported, backtest):
    imported("time,open,close\n" + "".join(f"2025-04-0{n}T21:00:00Z,1.2,1.3\n" for n in (6, 7)), "--ticker", "GBPUSD=X")
    made = [line["made_at"] for line in backtest("GBPUSD=X", "data").decisions()]
    assert made == ["2025-04-06T20:30:00+00:00", "2025-04-07T21:00:00+00:00"]


def test_a_time_in_its_own_column_beats_the_midnight_of_its_date(imported):
    imported("date,time,title\n2025-03-04T00:00:00Z,6  PM,A\n2025-03-04T00:00:00Z,late,B\n", *ACME, "--timezone", "UTC")
    assert [d["published_at"] for d in stored_documents()] == ["2025-03-04", "2025-03-04T18:00:00Z"]


@pytest.mark.parametrize(
    ("ticker", "calendar"),
    [("CL=F", "FX"), ("USD_JPY", "FX"), ("XAGUSD", "FX"), ("^SSEC", None), ("A035720", None), ("^NDX", "XNYS")],
)
def test_futures_pairs_and_foreign_indexes_do_not_get_new_yorks_hours(ticker, calendar):
    assert check_data(dataset(ticker=ticker)).coverage[ticker].calendar == calendar


def test_bars_stamped_by_a_foreign_clock_need_a_calendar_and_a_long_name_is_warned_of(imported):
    def bars(stamp):
        return "date,close\n" + "".join(f"{day}{stamp},10\n" for day in DAYS[:5])

    assert "Name its calendar" in imported(bars(" 00:00+05:30"), "--ticker", "INFOSYS").err
    assert imported(bars(" 00:00+05:30"), "--ticker", "INFOSYS", "--calendar", "XBOM", out="named").status == 0
    assert imported(bars(" 15:30+01:00"), "--ticker", "INFOSYS").status == 0
    (opened := Dataset(Path("data"))).history("INFOSYS")
    assert "too long for an American ticker" in "".join(opened.warnings)


@pytest.mark.parametrize(
    ("text", "visible"),
    [
        ("Datetime,Headline,Source\n1741082520,Acme,CNBC", "03-04 15:02"),
        ("datetime,headline,related\n2025-03-04 10:02:00,Acme,ACME", "03-04 15:02"),
        ("date,title,url\n2025-03-04T05:02-05:00,Acme,https://finnhub.io/api/news?id=1", "03-04 15:02"),
        ("date,title,url\n2025-03-04 08:00,Acme,https://news.google.com/a", "03-05 05:00"),
        ("date,title,lastModifiedDate\n2025-03-04T10:02Z,Acme,2025-03-06", "03-07 05:00"),
        ("date,title,revised_at\n2025-03-04T10:02Z,Acme,2025-03-06T11:03Z", "03-06 11:03"),
        ("date,title\n2025-03-04-18-42-00,Acme", "03-04 18:42"),
        ("date,time,AM/PM,title\n2025-03-04,06:42,PM,Acme", "03-04 18:42"),
        ("date,time,tz,title\n2025-03-04,06:42,PST,Acme", "03-04 14:42"),
        ("date,timezone,title\n2025-03-04 06:42,America/Denver,Acme", "03-04 13:42"),
        ("date,timezone,title\n2025-03-04 06:42,the desk's own,Acme", "03-04 18:42"),
    ],
)
def test_all_that_a_row_says_of_its_time_counts(imported, text, visible):
    dataset(settings='timezone = "UTC"')
    imported(text, *ACME)
    assert known() == [visible]


def test_an_imported_date_ends_in_the_zone_given_for_it(imported):
    dataset(ticker="6758.T")
    imported("date,title\n2025-03-04,Sony\n", "--ticker", "6758.T", "--timezone", "America/Chicago")
    assert known(ticker="6758.T") == ["03-05 05:59"]


def test_filings_at_new_yorks_midnight_and_a_few_days_at_one_time_have_only_dates(imported):
    filings = [news(f"{day}T05:00:00Z", f"Filing {day}", kind="8-K") for day in DAYS[:3]]
    stories = [news(f"{DAYS[n % 2]}T06:01:00Z", f"Story {n}") for n in range(12)]
    imported(filings, *ACME)
    imported(stories, *ACME)
    assert {len(document["published_at"]) for document in stored_documents("ACME")} == {10}


def test_what_an_earlier_import_stored_stays_the_same_document_and_is_not_added_again(imported):
    items = [news(f"{day}T09:00:00Z", f"Story {day}") for day in DAYS[:5]]
    items.append(news("2025-03-04T15:12:00Z", "Coins fall (sentiment:negative)"))
    assert Dataset(dataset(*items)).history("ACME").documents[-1].title == items[-1]["title"]
    added = json.loads(imported(items, *ACME, "--json").out)["tickers"]["ACME"]
    assert (added["news"], added["repeats"]) == (0, 6)
