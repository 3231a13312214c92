"""Tests the import of files in the layouts of vendors and benchmarks, with invented content."""

import io
import json
import math
import os
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from memtrader.market.dataset import Dataset
from tests import filings
from tests.datasets import stored_documents, stored_prices

ACME = ("--ticker", "ACME")
BARS = ["2025-03-13,10,12,9,11,1500000", "2025-03-14,11,14,10,13,2000000"]
FRAME = pd.DataFrame(
    {"Open": [10.0, 11], "High": [12, 14], "Low": [9, 10], "Close": [11, 13], "Volume": [1_500_000, 2_000_000]},
    index=pd.to_datetime(["2025-03-13", "2025-03-14"]),
)
BY_TICKER = pd.concat({"ACME": FRAME, "ZED": FRAME * 2}, axis=1, names=["Ticker", "Price"]).rename_axis("Date")
OPENS = [1741872600, 1741959000]
QUOTE = {name.lower(): values for name, values in FRAME.to_dict("list").items()}


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, startrow=2)
    return content.getvalue()


PRICES = {
    "newest first": "timestamp,open,high,low,close,volume\r\n" + "\r\n".join(BARS[::-1]),
    "investing": '\ufeff"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"03/14/2025","13","11","14","10","2.00M","18%"\n"03/13/2025","11","10","12","9","1.50M","1%"',
    "nasdaq": "Date,Close/Last,Volume,Open,High,Low\n"
    "03/14/2025,$13,2000000,$11,$14,$10\n03/13/2025,$11,1500000,$10,$12,$9",
    "stooq": "<TICKER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n"
    "ACME.US,20250313,000000,10,12,9,11,1500000\nACME.US,20250314,000000,11,14,10,13,2000000",
    "adjusted": "Date,Open,High,Low,Close,Adj Close,Volume\n"
    "2025-03-13,20,24,18,22,11,1500000\n2025-03-14,11,14,10,13,13,2000000",
    "yfinance history": FRAME.tz_localize("America/New_York").rename_axis("Date").assign(Dividends=0).to_csv(),
    "yfinance download": BY_TICKER.swaplevel(axis=1).to_csv(),
    "yfinance by ticker": BY_TICKER.to_csv(),
    "yfinance in Parquet": BY_TICKER.swaplevel(axis=1).to_parquet(),
    "unnamed index": FRAME.to_csv(),
    "Parquet": FRAME.to_parquet(),
    "workbook": workbook(Notes=pd.DataFrame({"About": ["prices"]}), Prices=FRAME),
    **{
        f"pandas {orient}": FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split", "table")
    },
    "JSON Lines": FRAME.reset_index(names="date").to_json(orient="records", lines=True, date_format="iso"),
    "Alpha Vantage": {
        "Meta Data": {"2. Symbol": "ACME", "3. Last Refreshed": "2025-03-14"},
        "Time Series (Daily)": {
            row[:10]: {f"{n}. {name}": row.split(",")[n] for n, name in enumerate(QUOTE, start=1)} for row in BARS[::-1]
        },
    },
    "Yahoo chart": {
        "chart": {
            "result": [
                {
                    "meta": {"symbol": "ACME", "exchangeTimezoneName": "America/New_York"},
                    "timestamp": OPENS,
                    "events": {"dividends": {"1741872600": {"amount": 1, "date": 1741872600}}},
                    "indicators": {"quote": [QUOTE], "adjclose": [{"adjclose": [11, 13]}]},
                }
            ]
        }
    },
    "candles": {name[0]: values for name, values in QUOTE.items()} | {"t": OPENS, "s": "ok"},
}
AT, EPOCH, TITLE, TEXT = "2025-03-14T13:30:00Z", 1741959000, "Acme café sales “soar”", "They rose, by 5%."
POLYGON = {
    "title": TITLE,
    "description": TEXT,
    "published_utc": AT,
    "tickers": ["ZED", "ACME"],
    "publisher": {"name": "W"},
}
YAHOO = {"title": TITLE, "description": "", "summary": TEXT, "pubDate": AT, "provider": {"displayName": "W"}}
NEWS = {
    "Alpaca": {
        "news": [
            {"headline": TITLE, "content": "", "summary": TEXT, "created_at": AT, "updated_at": AT, "source": "W"}
        ],
        "next_page_token": None,
    },
    "Alpha Vantage": {
        "items": "1",
        "feed": [
            {
                "title": TITLE,
                "summary": TEXT,
                "time_published": "20250314T133000",
                "source": "W",
                "ticker_sentiment": [{"ticker": "ACME", "ticker_sentiment_label": "Bullish"}],
            }
        ],
    },
    "Finnhub": [
        {"category": "company", "datetime": EPOCH - 4 * 3600, "headline": TITLE, "summary": TEXT, "source": "W"}
    ],
    "Polygon": {"results": [POLYGON], "status": "OK"},
    "pages of Polygon": f"{json.dumps({'items': [POLYGON]})}\n{json.dumps({'items': [POLYGON]})}",
    "Yahoo": {
        "data": {"stream": [{"id": "1", "content": YAHOO | {"storyline": [{"content": YAHOO | {"title": "Old"}}]}}]}
    },
    "Yahoo search": {
        "response": {
            "headers": {"date": "Fri, 14 Mar 2025 20:00:00 GMT"},
            "body": {
                "news": [
                    {"title": TITLE, "text": TEXT, "providerPublishTime": EPOCH, "publisher": "W", "type": "VIDEO"}
                ]
            },
        }
    },
    "one row number too many": ",headline,text,publisher,date,stock\n"
    f'0,0,{TITLE},"{TEXT}",W,2025-03-14 13:30:00+00:00,ACME',
    "RSS": f'<?xml version="1.0"?><rss><channel><title>Feed</title><pubDate>Sat, 15 Mar 2025 00:00 GMT</pubDate><item>'
    f"<title>{TITLE}</title><description><![CDATA[{TEXT}]]></description><source>W</source>"
    "<pubDate>Fri, 14 Mar 2025 13:30:00 GMT</pubDate></item></channel></rss>",
    "Atom": f'<feed xmlns="http://www.w3.org/2005/Atom"><title>Feed</title><updated>{AT}</updated><entry><title>{TITLE}'
    f"</title><summary>{TEXT}</summary><source>W</source><updated>{AT}</updated></entry></feed>",
}
DAYS = {
    date(2025, 3, 13): {
        "price": {"ACME": np.float64(11)},
        "news": {"ACME": ["One", "Two"]},
        "filing_k": {},
        "filing_q": {},
    },
    date(2025, 3, 14): {
        "price": {"ACME": 13},
        "news": {},
        "filing_k": {"ACME": "Year"},
        "filing_q": {"ACME": "Quarter"},
    },
}
TASK_ROWS = [
    {"id": "1", "date": str(day), **{key: json.dumps(part or {"ACME": "null"}) for key, part in parts.items()}}
    for day, parts in DAYS.items()
]
BENCHMARKS = {
    **{f"FinMem, protocol {protocol}": pickle.dumps(DAYS, protocol) for protocol in (0, 2, 5)},
    "FinMem's tuples": pickle.dumps(
        {day: tuple({key.replace("fil", "fill"): part} for key, part in parts.items()) for day, parts in DAYS.items()}
    ),
    "InvestorBench": {
        "2025-03-13": {"prices": 11.0, "news": ["One", "Two"], "10k": [], "10q": []},
        "2025-03-14": {"prices": 13.0, "news": [], "10k": ["Year"], "10q": ["Quarter"]},
    },
    "Task 3 objects": "\n".join(json.dumps({"date": str(day), **parts}) for day, parts in DAYS.items()),
    "Task 3 strings": pd.DataFrame(TASK_ROWS).to_parquet(),
    "Task 3 saved by pandas": pd.DataFrame(
        json.loads(json.dumps([{"date": str(d), **p} for d, p in DAYS.items()]))
    ).to_csv(),
}


@pytest.mark.parametrize("shape", PRICES)
def test_prices_import_from(imported, shape):
    assert imported(PRICES[shape], *ACME).status == 0
    assert stored_prices() == BARS


@pytest.mark.parametrize("shape", NEWS)
def test_news_imports_from(imported, shape):
    assert imported(NEWS[shape], *ACME, "--timezone", "UTC").status == 0
    at = "2025-03-14T09:30:00-04:00" if shape == "Finnhub" else AT
    assert stored_documents() == [{"published_at": at, "kind": "news", "title": TITLE, "text": TEXT, "source": "W"}]


@pytest.mark.parametrize("shape", BENCHMARKS)
def test_prices_news_and_reports_import_together_from(imported, shape):
    assert imported(BENCHMARKS[shape], name="acme.json").status == 0
    assert stored_prices() == ["2025-03-13,,,,11,", "2025-03-14,,,,13,"]
    assert [(d["published_at"], d["kind"], d["text"]) for d in stored_documents()] == [
        ("2025-03-13", "news", "One"),
        ("2025-03-13", "news", "Two"),
        ("2025-03-14", "annual_report", "Year"),
        ("2025-03-14", "quarterly_report", "Quarter"),
    ]


@pytest.mark.slow
def test_an_imported_benchmark_is_scored_by_the_challenges_formula(imported, backtest):
    imported(BENCHMARKS["InvestorBench"], name="acme.json")
    metrics = backtest("ACME", "data", protocol="finllm").results().to_dict()["metrics"]
    assert metrics["buy_and_hold"]["cumulative_return"] == pytest.approx(math.log(13 / 11))


def test_a_file_of_several_tickers_imports_each(imported):
    imported(PRICES["yfinance download"])
    assert (stored_prices(), stored_prices("ZED")[0]) == (BARS, "2025-03-13,20,24,18,22,3000000")


def test_vendors_files_are_read_where_they_lie_in_a_dataset(tmp_path):
    for name, content in {
        "prices/acme.xlsx": PRICES["workbook"],
        "documents/ACME.json": json.dumps(NEWS["Finnhub"]).encode(),
        "documents/ACME.csv": b"Date;Headline;Type\n14.03.2025;Results;8-K\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    history = Dataset(tmp_path).history("ACME")
    assert [(bar.open, bar.close) for bar in history.bars] == [(10, 11), (11, 13)]
    assert [(d.title, d.kind) for d in history.documents] == [("Results", "announcement"), (TITLE, "news")]


def test_dates_that_count_back_from_an_unknown_day_are_left_out_and_counted(imported):
    done = imported('Date,Headline\n"JAN 25, 2024",Kept\n14 HOURS AGO,Lost\n2 DAYS AGO,Lost\n', *ACME)
    assert [(d["published_at"], d["title"]) for d in stored_documents()] == [("2024-01-25", "Kept")]
    assert "2 document(s) have no readable date and are left out (first on line 3)" in done.err


def test_a_workbook_with_several_sheets_of_data_needs_one_named(imported):
    book = workbook(Old=FRAME * 2, New=FRAME)
    assert "sheets Old, New" in imported(book, *ACME).err
    imported(book, *ACME, "--sheet", "New")
    assert stored_prices() == BARS


@pytest.mark.parametrize(
    ("content", "name", "options", "kind", "published", "ending"),
    [
        (filings.report(), "k-2025-02-06.htm", (), "annual_report", "2025-02-06", "stocked them."),
        (
            filings.report("10-Q"),
            "q.htm",
            ("--published", "2025-02-05T16:10"),
            "quarterly_report",
            "2025-02-05T16:10:00-05:00",
            "stocked them.",
        ),
        (filings.current_report(), "2025-03-04.htm", (), "announcement", "2025-03-04", "has resigned."),
        (
            filings.exhibit(),
            "ex.htm",
            (*ACME, "--published", "2025-03-04"),
            "announcement",
            "2025-03-04",
            "More follows.",
        ),
        (
            filings.submission("20250704080000", filings.document("8-K", filings.current_report()), filings.exhibit()),
            "all.txt",
            (),
            "announcement",
            "2025-07-04T08:00:00-04:00",
            "More follows.",
        ),
    ],
    ids=["10-K", "10-Q", "8-K", "exhibit", "submission"],
)
def test_a_filing_gives_its_text_and_its_time(imported, content, name, options, kind, published, ending):
    assert imported(content, *options, name=name).status == 0
    (document,) = stored_documents()
    assert (document["kind"], document["published_at"]) == (kind, published)
    assert document["text"].endswith(ending)
    assert "at some length" not in document["text"]


def test_the_end_of_a_filings_period_in_its_name_is_not_taken_for_its_date(imported):
    done = imported(filings.report(), name="acme-2024-12-31.htm")
    assert "does not say when it became public, only that it was signed on 2025-02-05" in done.err


class Running:
    def __reduce__(self):
        return os.mkdir, ("made-by-the-pickle",)


def self_repeating(levels):
    part = ["news"] * 100
    for _ in range(levels):
        part = [part] * 100
    return part


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({date(2025, 3, 3): {"price": Running()}}), "mkdir, which is not plain data"),
        (pickle.dumps(FRAME), "DataFrame, which is not plain data"),
        (pickle.dumps(self_repeating(6)), "repeats its parts"),
        (pickle.dumps(DAYS)[:-20], "damaged pickle"),
        (FRAME.to_parquet()[:-20], "damaged Parquet"),
        (PRICES["workbook"][:-40], "damaged workbook"),
        (b"\x1f\x8b\x08", "compressed with gzip"),
        (b"date,title\n" + bytes(range(256)) * 4, "Save it as UTF-8"),
        ("Sales rose.@positive\nCosts rose, too.@negative\n", "has no columns for a date"),
        ({"cik": "1", "filings": {"recent": {"filingDate": ["2025-03-03"]}}}, "list of a company's filings"),
        ({"Note": "Our rate limit is 25 requests a day."}, "rate limit is 25"),
        ("<!DOCTYPE html><html><body>Please log in</body></html>", "is a web page"),
        ('<!DOCTYPE r [<!ENTITY a "aa">]><rss>&a;</rss>', "not XML that can be read"),
        ("[]", "no prices or documents"),
        ('[{"date": "2025-03-03", "title": "One"},\n', "cut short"),
        ('{"date": "2025-03-03", "title": "One"}\n{"date": "2025-03-03"\n{}', "line 2: not valid JSON"),
        ('date,title\n2025-03-03,"One\n2025-03-04,Two\n2025-03-05,"Three"\n', "line 2: a quote opens here"),
        ("date,close\n2025-03-03 10:00,1\n2025-03-03 11:00,2\n", "bars of an hour"),
        (filings.report(discussion="See the exhibit."), "discussion section (item 7) was not found"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_the_true_cause(imported, content, cause):
    done = imported(content, *ACME, "--published", "2025-03-03")
    assert done.status == 2
    assert cause in done.err
    assert sorted(path.name for path in Path().iterdir() if path.name != "cache") == ["download.dat"]
