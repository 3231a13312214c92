"""Tests fetching from GDELT, Alpha Vantage and the SEC's facts, and the handling of gaps in their data."""

import csv
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from memtrader import Signal, audit_run
from memtrader.market.view import MarketView
from tests import filings
from tests.datasets import stored_documents, stored_prices
from tests.journals import prompts
from tests.models import Scripted
from tests.publishers import GDELT_WAIT, LISTINGS, YAHOO_FAULTS, days_ago

MARCH = ("--start", "2025-03-03", "--end", "2025-03-28")
OUTDATED = "quarter_figures_are_outdated"
YAHOO_DOWN = (200, "<html><h1>Will be right back...</h1></html>", {"Content-Type": "text/html"})


def stories(count, minutes):
    start = datetime.fromisoformat("2025-03-03T00:15")
    return [(f"{start + timedelta(minutes=minutes * n):%FT%T}Z", f"Story {n}") for n in range(count)]


def stored():
    return sorted((d["published_at"], d["title"]) for d in stored_documents("AAPL"))


def fundamentals(*columns):
    rows = csv.DictReader(Path("data/fundamentals/AAPL.csv").read_text().splitlines())
    return {row["available_at"]: tuple(row[name] for name in columns) for row in rows}


@pytest.mark.slow
def test_a_backtest_with_no_key_at_all_has_dated_news_and_says_why_it_waits(cli, publishers, pauses, monkeypatch):
    monkeypatch.delenv("EDGAR_IDENTITY")
    monkeypatch.setattr("memtrader.llm.session.open_backend", lambda *_: Scripted())
    publishers.news = [(f"{days_ago(n)}T10:15:00Z", f"Acme opens plant number {n}") for n in range(60, 0, -1)]
    publishers.faults["/doc/doc"] = [GDELT_WAIT] * 2
    done = cli("backtest", "AAPL", "--out", "run")
    assert done.status == 0
    assert all(said in done.err for said in ("Fetching GDELT's news", "rate limit", "headlines only"))
    assert "plant number" in list(prompts(Path("run"), "AAPL").values())[-1]
    assert sum(pause >= 5 for pause in pauses) >= len(publishers.asked("/doc/doc")) - 1
    assert publishers.asked("/doc/doc")[0].query["query"].startswith("Acme ")


@pytest.mark.parametrize("source", ["gdelt", "alphavantage"])
def test_an_answer_that_is_full_loses_nothing(fetch, publishers, monkeypatch, source):
    monkeypatch.setenv("ALPHAVANTAGE_API_KEY", "the-key-of-the-test")
    publishers.news = stories(1500, 15)
    assert fetch("AAPL", *MARCH, "--no-filings", "--news", source).status == 0
    assert stored() == publishers.news
    assert not any("sentiment" in document for document in stored_documents("AAPL"))


def test_an_interrupted_fetch_goes_on_where_it_stopped(fetch, publishers, monkeypatch):
    def interrupt(_):
        if len(publishers.asked("/doc/doc")) == 2:
            raise KeyboardInterrupt

    publishers.news = stories(50, 700)
    with monkeypatch.context() as patch:
        patch.setattr("memtrader.market.fetching.web.pause", interrupt)
        assert "goes on from what has been saved" in fetch("AAPL", *MARCH, "--no-filings").err
    assert fetch("AAPL", *MARCH, "--no-filings").status == 0
    assert (stored(), len(publishers.asked("/doc/doc"))) == (publishers.news, 4)


def test_when_gdelt_never_answers_the_prices_stay_and_its_days_are_asked_for_again(fetch, publishers):
    publishers.news, publishers.faults["/doc/doc"] = stories(50, 700), [GDELT_WAIT] * 15
    done = fetch("AAPL", *MARCH, "--no-filings")
    assert (done.status, len(stored_prices("AAPL")), "AAPL lacks some news" in done.err) == (0, 20, True)
    fetch("AAPL", *MARCH, "--no-filings")
    assert stored() == publishers.news


def test_a_week_that_comes_back_empty_is_asked_for_again_and_a_bad_escape_loses_nothing(fetch, publishers):
    publishers.news, publishers.faults["/doc/doc"] = stories(50, 700), [(200, {}, {})] * 3
    publishers.gdelt_load = lambda request: "empty" if request.query["enddatetime"] > "20250323" else None
    assert "for 7 days, first on 2025-03-22. They will be asked for again" in fetch("AAPL", *MARCH, "--no-filings").err
    publishers.gdelt_load = lambda request: None
    fetch("AAPL", *MARCH, "--no-filings")
    assert stored() == publishers.news
    publishers.faults["/doc/doc"] = [
        (200, r'{"articles": [{"title": "It\'s up", "seendate": "20250331T101500Z"}]}', {})
    ]
    fetch("AAPL", "--end", "2025-03-31", "--no-filings")
    assert stored()[-1][1] == "It's up"


@pytest.mark.parametrize(("tag", "last_year"), [("Revenues", 2500e6), ("SalesRevenueNet", 3500e6)])
def test_no_fourth_quarter_is_made_of_figures_that_do_not_match(fetch, publishers, tag, last_year):
    publishers.filings, year = [("4", "2020-01-02", "")], ("2023-01-01", "2023-12-31")
    publishers.facts = {
        "Revenues": [
            (*year, 3500e6, "10-K", "2024-03-01"),
            ("2024-01-01", "2024-09-30", 3000e6, "10-Q", "2024-11-01"),
            ("2024-07-01", "2024-09-30", 1000e6, "10-Q", "2024-11-01"),
        ]
    }
    filed = [(*year, last_year, "10-K", "2025-03-05"), ("2024-01-01", "2024-12-31", 3100e6, "10-K", "2025-03-05")]
    publishers.facts.setdefault(tag, []).extend(filed)
    fetch("AAPL", *MARCH, "--news", "none")
    assert fundamentals("quarter_revenue_millions", OUTDATED) == {"2024-11-01": ("1000", ""), "2025-03-05": ("", "1")}


THIRD_QUARTER = ("2024-07-01", "2024-09-30")
CONTRACTS = "RevenueFromContractWithCustomerExcludingAssessedTax"


@pytest.mark.parametrize(
    ("millions", "shown"),
    [
        ({CONTRACTS: 120, "RevenuesNetOfInterestExpense": 700, "NetIncomeLoss": 140}, ("700", "", "0.2")),
        ({"Revenues": 500, CONTRACTS: 5000, "GrossProfit": 1750, "NetIncomeLoss": 600}, ("5000", "0.35", "0.12")),
        ({"Revenues": 500, "GrossProfit": 1750, "NetIncomeLoss": 100}, ("", "", "")),
        ({CONTRACTS: 120, "NetIncomeLoss": 140}, ("", "", "")),
        ({"Revenues": 100, "GrossProfit": 60, "NetIncomeLoss": 300}, ("100", "0.6", "")),
        ({"Revenues": 100, "NetIncomeLoss": -300}, ("100", "", "-3")),
    ],
)
def test_revenue_is_the_largest_total_and_no_margin_exceeds_it(fetch, publishers, millions, shown):
    publishers.filings = [("4", "2020-01-02", "")]
    publishers.facts = {tag: [(*THIRD_QUARTER, value * 1e6, "10-Q", "2024-11-01")] for tag, value in millions.items()}
    fetch("AAPL", *MARCH, "--news", "none")
    assert fundamentals("quarter_revenue_millions", "gross_margin", "net_margin") == {"2024-11-01": shown}


def test_no_fourth_quarter_is_taken_from_a_tag_that_holds_a_small_part_of_the_year(fetch, publishers):
    publishers.filings, year, months = (
        [("4", "2020-01-02", "")],
        ("2024-01-01", "2024-12-31"),
        ("2024-01-01", "2024-09-30"),
    )
    publishers.facts = {
        CONTRACTS: [(*months, 300e6, "10-Q", "2024-11-01"), (*year, 400e6, "10-K", "2025-03-05")],
        "Revenues": [(*year, 4000e6, "10-K", "2025-03-05")],
        "NetIncomeLoss": [(*months, 60e6, "10-Q", "2024-11-01"), (*year, 110e6, "10-K", "2025-03-05")],
    }
    fetch("AAPL", *MARCH, "--news", "none")
    assert fundamentals("quarter_revenue_millions", "quarter_net_income_millions") == {"2025-03-05": ("", "50")}


def test_a_filed_quarter_that_the_facts_lack_outdates_the_one_before_and_is_asked_for_again(fetch, publishers):
    report = filings.submission("20250305163000", filings.document("10-Q", filings.report("10-Q")))
    publishers.filings = [("10-Q", "2025-03-05", report), ("4", "2020-01-02", "")]
    publishers.facts = {"Revenues": [(*THIRD_QUARTER, 100e6, "10-Q", "2024-11-01")]}
    assert "lack the report of 2025-03-05" in fetch("AAPL", *MARCH, "--news", "none").err
    assert fundamentals("quarter_revenue_millions", OUTDATED) == {"2024-11-01": ("100", ""), "2025-03-05": ("", "1")}
    publishers.facts["Revenues"].append(("2025-04-01", "2025-06-30", 150e6, "10-Q", "2025-08-01"))
    fetch("AAPL", *MARCH, "--news", "none")
    assert fundamentals("quarter_revenue_millions", OUTDATED)["2025-08-01"] == ("150", "0")


def test_alpha_vantages_daily_limit_is_an_error_that_hides_the_key(fetch, publishers, monkeypatch):
    monkeypatch.setenv("ALPHAVANTAGE_API_KEY", "the-key-of-the-test")
    said = (
        "We have detected your API key as the-key-of-the-test and our standard API rate limit is 25 requests per day."
    )
    publishers.faults["/query"] = [(200, {"Information": said}, {})]
    done = fetch("AAPL", *MARCH, "--no-filings")
    assert (done.status, "25 requests a day" in done.err, "the-key-of" in done.err) == (1, True, False)


@pytest.mark.parametrize("answer", [(403, {"error": "You don't have access to this resource."}, {}), (200, [], {})])
@pytest.mark.parametrize("ticker", ["7203.T", "BTC-USD"])
def test_a_ticker_that_the_news_service_does_not_cover_keeps_its_prices(fetch, publishers, monkeypatch, ticker, answer):
    monkeypatch.setenv("FINNHUB_API_KEY", "key")
    publishers.faults["/company-news"] = [answer]
    done = fetch(ticker, *MARCH, "--no-filings")
    assert (done.status, len(stored_prices(ticker)) > 15, "has prices, but no news" in done.err) == (0, True, True)


@pytest.mark.parametrize(
    ("ticker", "fault"),
    [
        ("ERRA", YAHOO_FAULTS[500]),
        ("ERRB", YAHOO_FAULTS[502]),
        ("ERRC", (200, YAHOO_FAULTS[500][1], {})),
        ("ERRD", (503, {"finance": {}}, {})),
        ("ERRE", YAHOO_DOWN),
    ],
)
def test_yahoos_server_errors_are_tried_again(fetch, publishers, monkeypatch, ticker, fault):
    # yfinance first asks for the time zone of a ticker that is new to it. Both that request and the next one fail.
    monkeypatch.setitem(LISTINGS, ticker, LISTINGS["NFLX"])
    publishers.faults["/chart/"] = [fault, fault, (200, publishers.chart(ticker, {}), {}), fault, fault]
    assert (fetch(ticker, *MARCH, "--no-filings", "--news", "none").status, len(stored_prices(ticker))) == (0, 20)


@pytest.mark.parametrize("status", YAHOO_FAULTS)
def test_a_lasting_server_error_at_yahoo_is_not_blamed_on_the_ticker(fetch, publishers, status):
    publishers.faults["/chart/"] = [YAHOO_FAULTS[status]] * 50
    done = fetch("NFLX", *MARCH, "--no-filings", "--news", "none")
    assert (done.status, f"answered {status}, 5 times" in done.err, "no prices" in done.err) == (1, True, False)


def test_days_before_a_listing_are_not_asked_for_again(fetch, publishers, pauses):
    error = {"code": "Bad Request", "description": "Data doesn't exist for startDate = 1, endDate = 2"}
    publishers.faults["/chart/"] = [(400, {"chart": {"result": None, "error": error}}, {})] * 50
    done = fetch("NFLX", *MARCH, "--no-filings", "--news", "none")
    assert (done.status, "no prices for NFLX" in done.err, sum(pauses)) == (2, True, 0)


@pytest.mark.slow
def test_a_ticker_that_alpha_vantage_calls_invalid_gets_its_news_from_the_next_source(cli, publishers, monkeypatch):
    monkeypatch.delenv("EDGAR_IDENTITY")
    monkeypatch.setenv("ALPHAVANTAGE_API_KEY", "the-key-of-the-test")
    publishers.vantage_tickers = ["MSFT"]
    publishers.news = [(f"{days_ago(n)}T10:15:00Z", f"Story {n}") for n in range(60, 0, -1)]
    assert cli("backtest", "AAPL", "MSFT", "--strategy", "momentum", "--out", "run").status == 0
    sources = {t: {d.get("source") for d in stored_documents(t, "datasets/AAPL-MSFT")} for t in ("AAPL", "MSFT")}
    assert sources == {"AAPL": {None}, "MSFT": {"Wire"}}
    assert [request.query["tickers"] for request in publishers.asked("/query")].count("AAPL") == 1


def test_a_chosen_source_without_news_keeps_the_prices_and_does_not_blame_the_key(fetch, publishers, monkeypatch):
    monkeypatch.setenv("ALPHAVANTAGE_API_KEY", "the-key-of-the-test")
    publishers.vantage_tickers = []
    done = fetch("AAPL", *MARCH, "--no-filings", "--news", "alphavantage")
    assert (done.status, "has no news of AAPL" in done.err, "API_KEY" in done.err) == (1, True, False)
    assert (len(stored_prices("AAPL")), publishers.asked("/doc/doc")) == (20, [])


def test_a_filing_with_no_time_counts_from_its_days_end_and_a_young_cik_brings_a_warning(fetch, publishers):
    submission = filings.submission("", filings.document("8-K", filings.current_report()))
    publishers.filings = [("8-K", "2025-03-05", submission.replace("<ACCEPTANCE-DATETIME>", ""))]
    assert "another CIK" in fetch("AAPL", *MARCH, "--news", "none").err
    assert stored_documents("AAPL")[0]["published_at"] == "2025-03-05T23:59:59-05:00"


class Noting:
    def decide(self, day):
        return {"AAPL": Signal("hold", reason=day.features("AAPL").iloc[-1].to_json())}


@pytest.fixture
def restated(fetch, publishers):
    """The last quarter of 2024 is only in its year. It is filed on March 5, and restated on March 18."""
    publishers.filings = [("4", "2020-01-02", ""), ("4", "2025-03-20", "")]
    year, months = ("2024-01-01", "2024-12-31"), ("2024-01-01", "2024-09-30")
    publishers.facts = {
        "Revenues": [
            ("2023-10-01", "2023-12-31", 200e6, "10-K", "2024-03-01"),
            (*months, 750e6, "10-Q", "2024-11-01"),
            (*THIRD_QUARTER, 200e6, "10-Q", "2024-11-01"),
            (*year, 1000e6, "10-K", "2025-03-05"),
            (*year, 970e6, "10-K/A", "2025-03-18"),
        ],
        "NetIncomeLoss": [(*months, 60e6, "10-Q", "2024-11-01"), (*year, 110e6, "10-K", "2025-03-05")],
    }
    assert fetch("AAPL", *MARCH, "--news", "none").status == 0


def test_a_figure_is_seen_from_its_filing_and_a_restatement_from_its_own(restated, backtest):
    run = backtest("AAPL", "data", backend=None, strategy=Noting())
    seen = {int(line["date"][-2:]): json.loads(line["decision"]["summary_reason"]) for line in run.decisions()}
    assert [seen[day]["quarter_revenue_millions"] for day in (5, 6, 18, 19)] == [200, 250, 250, 220]
    assert [(seen[day]["revenue_growth_over_year"], seen[day]["net_margin"]) for day in (6, 19)] == [
        (0.25, 0.2),
        (0.1, 0.2273),
    ]


@pytest.mark.slow
def test_the_full_preset_reads_fundamentals_and_the_audit_notices_one_that_came_early(restated, backtest, monkeypatch):
    run = backtest("AAPL", "data", settings={"agent.preset": "full"})
    assert "quarter_revenue_millions" in prompts(run.path, "AAPL")["2025-03-06"].replace(" ", "_")
    assert audit_run(run.path).passed
    honest = MarketView.features
    monkeypatch.setattr(
        MarketView, "features", lambda view: honest(MarketView(view._timeline, view.now + timedelta(days=9)))
    )
    assert not audit_run(backtest("AAPL", "data", settings={"agent.preset": "full"}).path).passed
