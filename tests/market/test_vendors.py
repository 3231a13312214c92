"""Tests the import of files with the quirks of particular vendors and terminals."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from memtrader.market.checking import check_data
from memtrader.market.dataset import Dataset
from memtrader.market.markup import quick_to_parse
from tests.datasets import news, stored_documents, stored_prices, walk, write_dataset

ACME = ("--ticker", "ACME")
TWO_BARS = ["2025-06-02,20,22,19,21,", "2025-06-03,21,23,20,22,"]
HEADLINES = {
    "big5": "青山科技第三季營收創下歷史新高",
    "gbk": "青山科技第三季度营收创下历史新高",
    "shift_jis": "青山電機、今期の純利益が過去最高に",
    "cp1251": "Выручка завода выросла на треть",
    "euc_kr": "청산전자 삼분기 매출 사상 최대",
    "utf-16": "青山科技上半年營收創新高",
    "utf-32": "青山科技上半年營收創新高",
}


@pytest.mark.parametrize("english_rows", [0, 40_000])
@pytest.mark.parametrize("encoding", HEADLINES)
def test_news_is_read_in_its_own_encoding(imported, encoding, english_rows):
    text = (
        "date,title\n" + "2025-06-01,Acme reports its results\n" * english_rows + f"2025-06-02,{HEADLINES[encoding]}\n"
    )
    done = imported(text.encode(encoding), *ACME)
    assert stored_documents()[-1]["title"] == HEADLINES[encoding]
    assert ("--encoding" in done.err) != encoding.startswith("utf")


def test_an_encoding_can_be_named(imported):
    content = "date,title\n2025-06-02,Zysk spółki wzrósł\n".encode("cp1250")
    assert "is not an encoding" in imported(content, *ACME, "--encoding", "polish").err
    assert "not all of it is in utf-8" in imported(content, *ACME, "--encoding", "utf-8").err
    imported(content, *ACME, "--encoding", "cp1250")
    assert stored_documents()[0]["title"] == "Zysk spółki wzrósł"


@pytest.mark.parametrize(
    "content",
    [
        "2025.06.02,00:00,20,22,19,21\n2025.06.03,00:00,21,23,20,22\n",
        "2025-06-02\t20\t22\t19\t21\n2025-06-03\t21\t23\t20\t22\n",
        "Date,Open,High,Low,Close\n,ACME,ACME,ACME,ACME\n2025-06-02,20,22,19,21\n2025-06-03,21,23,20,22\n",
        "Date,Open,High,Low,Close,Close\n,ACME,ACME,ACME,ZED,ACME\n2025-06-02,20,22,19,5,21\n2025-06-03,21,23,20,5,22\n",
        "open_time,o,h,l,c,close_time\n1748822400000,20,22,19,21,1748908799999\n1748908800000,21,23,20,22,1748995199999\n",
        "Exchange Date,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST\n02-Jun-2025,20,22,19,21\n03-Jun-2025,21,23,20,22\n",
        "PERMNO,date,OPENPRC,high,low,PRC\n1,20250602,20,22,19,21\n1,20250603,21,23,20,22\n",
        "ts_code,trade_date,o,h,l,c\nACME,20250602,20,22,19,21\nZED,20250602,5,5,5,5\nACME,20250603,21,23,20,22\n",
    ],
)
def test_two_bars_are_read_from(imported, content):
    assert imported(content, *ACME).status == 0
    assert stored_prices() == TWO_BARS


def test_prices_without_a_header_are_refused_if_their_order_is_in_doubt(imported):
    assert "no columns for a date" in imported("2025-06-02,20,21,22,19\n2025-06-03,21,22,23,20\n", *ACME).err


@pytest.mark.parametrize("per_second", [1, 1000])
def test_unix_times_around_1970_are_no_spreadsheets_dates(imported, per_second):
    rows = "".join(f"{(day * 86400 + 52200) * per_second},9\n" for day in (-2, 0, 1, 4))
    imported(f"time,close\n{rows}", *ACME)
    assert [row[:10] for row in stored_prices()] == ["1969-12-30", "1970-01-01", "1970-01-02", "1970-01-05"]


@pytest.mark.parametrize(("heading", "options"), [("Adj Close", ()), ("Adj Close", ("--column", "close=Adj Close"))])
def test_plain_opens_are_not_kept_beside_adjusted_closes(imported, heading, options):
    done = imported(f"Date,Open,{heading}\n2025-06-02,50,40\n2025-06-03,50,40\n", *ACME, *options)
    assert "2 open(s) stand beside an adjusted close" in done.err
    assert stored_prices() == ["2025-06-02,,,,40,", "2025-06-03,,,,40,"]


def test_a_post_is_about_the_symbols_that_it_lists(imported):
    posts = [{"body": t, "created_at": "2025-06-02T15:07:00Z", "symbols": [{"symbol": t}]} for t in ("ACME", "ZED")]
    assert "1 row(s) are about other tickers" in imported({"symbol": {"symbol": "ACME"}, "messages": posts}, *ACME).err
    assert [document["text"] for document in stored_documents()] == ["ACME"]


@pytest.mark.parametrize(
    ("item", "stored"),
    [
        ({"content": "Log in. Acme sa… [+912 chars]", "description": "Acme grew."}, {"text": "Acme grew."}),
        ({"content": "Acme said... [912 chars]"}, {"text": "Acme said..."}),
        ({"text": "Acme fell. (sentiment:negative)"}, {"text": "Acme fell.", "sentiment": "negative"}),
        ({"text": "Acme grew.", "kind": "merger"}, {"text": "Acme grew."}),
    ],
)
def test_a_text_comes_without_its_vendors_marks(imported, item, stored):
    imported([{"date": "2025-06-02", **item}], *ACME, "--kind", "news")
    assert stored_documents() == [{"published_at": "2025-06-02", "kind": "news", **stored}]


@pytest.mark.parametrize("item", [{"created_utc": 1748876820.0}, {"seendate": "20250602T150700Z"}])
def test_a_time_is_found_under(imported, item):
    imported({"articles": [{"title": "Acme", **item}]}, *ACME)
    assert stored_documents()[0]["published_at"] == "2025-06-02T15:07:00Z"


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("Tag,Open,Close\n2025-06-02,1,1\n", ("no column for a date", "Tag, Open, Close")),
        ("Date,Open,Schluss\n2025-06-02,1,1\n", ("no column for a close", "Date, Open, Schluss")),
        ({"items": [{"stamp": "2025-06-02", "title": "A"}]}, ("no column for a date", "stamp")),
    ],
)
def test_the_field_that_is_missing_is_named_with_the_headings_seen(imported, content, says):
    done = imported(content, *ACME)
    assert [words for words in says if words not in done.err] == []


@pytest.mark.slow
@pytest.mark.parametrize(("ticker", "first"), [("ACME.NS", date(1996, 12, 23)), ("ACME.SI", date(2061, 3, 7))])
def test_bars_outside_the_years_of_a_calendar_are_traded_with_a_warning(backtest, ticker, first):
    days = [day for n in range(16) if (day := first + timedelta(days=n)).weekday() < 5]
    run = backtest(ticker, write_dataset(Path("data"), {ticker: walk(days)}, settings="fictional = true"))
    assert [line["date"] for line in run.decisions()] == list(map(str, days))
    assert "are not known, first on" in "".join(run.results().warnings)
    assert check_data(Path("data")).passed


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("date,close\n2025-06-02,1e-320\n", "from 1e-15 to 1e+15"),
        ("date,close\n2025-06-02,1e300\n", "from 1e-15 to 1e+15"),
        ([news("2025-06-02", "A", text="<div>" * 3000 + "x")], "limit of 2,000 levels"),
        ([news("2025-06-02", "A", text="word " * 1_000_001)], "limit of 5,000,000"),
    ],
    ids=["tiny price", "huge price", "deep markup", "long text"],
)
def test_input_past_a_limit_is_refused(imported, content, says):
    done = imported(content, *ACME)
    assert (done.status, says in done.err, Path("data").exists()) == (2, True, False)


def test_crsps_minus_sign_marks_a_quote_and_is_no_part_of_the_price(imported):
    imported("date,PRC\n2025-03-03,20.5\n2025-03-04,-20.75\n", "--ticker", "ACME")
    assert [bar.close for bar in Dataset(Path("data")).bars("ACME")] == [20.5, 20.75]


def test_markup_that_is_never_closed_reaches_the_parser_as_text():
    assert quick_to_parse("<p>a<br>b<!-- c --><!-- d > <e") == "<p>a<br />b<!-- c -->&lt;!-- d > &lt;e"
