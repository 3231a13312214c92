"""Tests GDELT's titles and queries, and fetching from it while it is overloaded."""

import json
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from memtrader.market.dataset import Dataset
from tests.datasets import stored_documents, stored_prices
from tests.journals import prompts
from tests.models import Scripted
from tests.publishers import GDELT_WAIT, LISTINGS, days_ago, tokenised

MARCH = ("--start", "2025-03-01", "--end", "2025-03-28", "--no-filings")
LAST_WEEK = ("--start", "2025-03-22", "--end", "2025-03-28", "--no-filings")
SEEN = "20250303T101500Z"
SPACED, PLAIN = "Coca - Cola ( NYSE : KO ) Down 3 . 9 %", "Coca-Cola (NYSE:KO) Down 3.9%"


def stories(count, minutes, start="2025-03-01T00:15"):
    first = datetime.fromisoformat(start)
    return [(f"{first + timedelta(minutes=minutes * n):%FT%T}Z", f"Story {n}") for n in range(count)]


def stored(ticker="AAPL", folder="data"):
    return sorted((d["published_at"], d["title"]) for d in stored_documents(ticker, folder))


def starts(publishers):
    """Return the first day that each request to GDELT asked for."""
    moments = (
        datetime.strptime(f"{r.query['startdatetime']}Z", "%Y%m%d%H%M%S%z") for r in publishers.asked("/doc/doc")
    )
    return [str((moment + timedelta(seconds=1)).date()) for moment in moments]


def in_turn(*loads):
    waiting = iter(loads)
    return lambda request: next(waiting, None)


def test_titles_are_imported_as_their_publishers_wrote_them(imported):
    titles = [
        PLAIN,
        "Acme, Inc. (NASDAQ:ACM.B) CEO Sells $4,583,700.36 in Stock; Should You?",
        "U.S. Stocks Slip as S&P 500 Hits a 52-Week Low, AT&T and Johnson & Johnson Rise",
        "Amazon.com and J.P. Morgan Back an AI-powered T-Mobile Rival at 10:30",
        "Acme Posts EPS of -0.12 (-3.5%) on March 3, 2025: 5 Things to Know",
        "Acme Fell in 2024. 3 Reasons It May Grow 10%-15% in Q1, 100 Analysts Say",
        "Acme raises its full-year outlook after COVID-19 - Investors cheer",
        "Acme Stock Is Up 2% - Time to Sell?",
        "Acme Beats Estimates - Why It Fell",
        "Acme Cuts Its P/E in Half - Daily Ledger",
        "Daily Ledger - Acme Opens a Plant",
    ]
    items = [{"title": tokenised(t), "seendate": SEEN, "url": "https://www.dailyledger.com/a"} for t in titles]
    imported({"articles": items}, "--ticker", "AAPL")
    assert [document["title"] for document in stored_documents("AAPL")] == sorted(titles)


@pytest.mark.parametrize(
    ("content", "title"),
    [
        (f"URL,MobileURL,Date,Title\nhttps://example.com/a,,2025-03-03 10:15:00,{SPACED}\n", PLAIN),
        (f"url,title,seendate\nhttps://example.com/a,{SPACED},{SEEN}\n", PLAIN),
        (f"url,title,date\nhttps://example.com/a,{SPACED},2025-03-03\n", SPACED),
    ],
)
def test_only_gdelts_titles_are_respaced(imported, content, title):
    imported(content, "--ticker", "AAPL")
    assert [document["title"] for document in stored_documents("AAPL")] == [title]


@pytest.mark.parametrize("time", [{"published_at": "2025-03-03T10:15:00Z"}, {"seendate": SEEN}])
def test_a_stored_title_stays_as_it_is_and_is_not_added_again(fetch, imported, publishers, time):
    fetch("AAPL", *MARCH, "--news", "none")
    Path("data/documents").mkdir()
    Path("data/documents/AAPL.jsonl").write_text(json.dumps({**time, "title": SPACED}) + "\n")
    publishers.news = [("2025-03-03T10:15:00Z", PLAIN), ("2025-03-04T10:15:00Z", "Up 1.5%")]
    fetch("AAPL", *MARCH)
    assert imported([{"seendate": SEEN, "title": SPACED}], "--ticker", "AAPL").status == 0
    assert [document.title for document in Dataset(Path("data")).history("AAPL").documents] == [SPACED, "Up 1.5%"]


@pytest.mark.parametrize(
    ("ticker", "listed", "printed", "other"),
    [
        ("DIS", "The Walt Disney Company", "Disney", "Walt Whitman"),
        ("MRK", "Merck & Co., Inc.", "Merck", "Pfizer"),
        ("WFC", "Wells Fargo & Company", "Wells Fargo", "oil wells"),
        ("LLY", "Eli Lilly and Company", "Lilly", "Eli Manning"),
        ("GS", "The Goldman Sachs Group, Inc.", "Goldman Sachs", "Goldman Prize"),
        ("UBER", "Uber Technologies, Inc.", "Uber", "technologies"),
        ("SO", "The Southern Company", "Southern Company", "southern Europe"),
        ("MTCH", "Match Group, Inc.", "Tinder", "a match"),
        ("GOOGL", "Alphabet Inc.", "Google", "letters"),
        ("T", "AT&T Inc.", "AT&T stock", "at"),
        ("PM", "Palladium Mines Ltd.", "Palladium Mines", "Philip Morris"),
    ],
)
def test_a_company_is_found_by_the_names_that_articles_print(
    fetch, publishers, monkeypatch, ticker, listed, printed, other
):
    monkeypatch.setitem(LISTINGS, ticker, ("XNYS", "America/New_York", "EQUITY", listed))
    publishers.article = "Its shares rose."
    publishers.news = [("2025-03-24T10:15:00Z", f"News of {printed}"), ("2025-03-25T10:15:00Z", f"News of {other}")]
    fetch(ticker, *LAST_WEEK)
    assert stored(ticker) == publishers.news[:1]


def test_a_datasets_own_names_are_searched_for_as_far_as_the_query_has_room(fetch, publishers):
    aliases = ["Roadrunner", *(f"Brand Number {n}" for n in range(30))]
    Path("data").mkdir()
    Path("data/dataset.toml").write_text(f'[names]\nAAPL = "Acme &"\n[aliases]\nAAPL = {json.dumps(aliases)}\n')
    publishers.article = "Its shares rose."
    publishers.news = [("2025-03-24T10:15:00Z", "Acme grows"), ("2025-03-25T10:15:00Z", "Roadrunner grows")]
    fetch("AAPL", *LAST_WEEK)
    assert stored() == publishers.news


def test_a_failed_week_is_tried_again_after_the_others(fetch, publishers):
    publishers.news, publishers.gdelt_load = stories(55, 700), in_turn(*["refused"] * 5)
    assert "lacks" not in fetch("AAPL", *MARCH).err
    assert stored() == publishers.news
    assert starts(publishers) == [*["2025-03-22"] * 5, "2025-03-15", "2025-03-08", "2025-03-01", "2025-03-22"]


def test_a_week_that_always_fails_costs_no_other_and_is_all_that_a_repeat_asks_for(fetch, publishers):
    publishers.news = stories(55, 700)
    publishers.gdelt_load = lambda request: "refused" if request.query["enddatetime"] > "20250323" else None
    assert "AAPL lacks some news" in fetch("AAPL", *MARCH).err
    assert stored() == [story for story in publishers.news if story[0] < "2025-03-22"]
    publishers.requests, publishers.gdelt_load = [], in_turn()
    fetch("AAPL", *MARCH)
    assert (stored(), starts(publishers)) == (publishers.news, ["2025-03-22"])


def test_an_outage_is_waited_for_once_however_many_tickers_there_are(fetch, publishers):
    publishers.gdelt_load = lambda request: "refused"
    done = fetch("AAPL", "MSFT", "NFLX", *MARCH)
    assert (done.status, done.err.count("lacks some news"), len(starts(publishers))) == (0, 3, 15)


@pytest.mark.parametrize("load", ["refused", "empty", "wrong span"])
def test_the_pages_before_a_bad_one_are_kept_and_only_the_other_days_are_asked_for_again(fetch, publishers, load):
    week = stories(330, 30, "2025-03-22T00:15")
    publishers.news, publishers.gdelt_load = [("2025-03-01T10:15:00Z", "Old"), *week], in_turn(None, *[load] * 99)
    assert "AAPL lacks some news" in fetch("AAPL", *LAST_WEEK).err
    assert stored() == week[:250]
    publishers.requests, publishers.gdelt_load = [], in_turn()
    fetch("AAPL", *LAST_WEEK)
    assert (stored(), starts(publishers)) == (week, ["2025-03-27"])


@pytest.mark.parametrize(
    "answer",
    [
        (200, GDELT_WAIT[1], {}),
        (200, "", {}),
        (200, "<html>Down for repairs</html>", {}),
        (200, '{"articles": [{"title": "Cut of', {}),
        (200, {"articles": [{"title": "Much later", "seendate": "20250601T101500Z"}]}, {}),
        (200, {"articles": [{"title": "Story 0", "seendate": "20250322T001500Z"}, {"seendate": SEEN}]}, {}),
        (200, {"articles": [{"title": "Undated", "seendate": ""}]}, {}),
    ],
)
def test_a_throttled_answer_with_a_good_status_is_a_passing_fault(fetch, publishers, answer):
    publishers.news, publishers.faults["/doc/doc"] = stories(12, 700, "2025-03-22T00:15"), [answer]
    fetch("AAPL", *LAST_WEEK)
    assert (stored(), len(starts(publishers))) == (publishers.news, 2)


def test_answers_that_run_a_few_hours_past_their_end_are_cut_to_it(fetch, publishers):
    publishers.news, publishers.gdelt_overshoot = stories(1500, 30), timedelta(hours=20)
    fetch("AAPL", *MARCH)
    assert stored() == [story for story in publishers.news if story[0] < "2025-03-29"]


@pytest.mark.parametrize(("source", "status"), [("gdelt", 1), ("auto", 0)])
def test_a_refusal_in_plain_text_stops_at_once_with_its_cause(fetch, publishers, source, status):
    publishers.news = [("2017-01-02T10:15:00Z", "The first story")]
    done = fetch("AAPL", "--start", "2016-11-01", "--end", "2017-01-04", "--no-filings", "--news", source)
    assert (done.status, len(starts(publishers)), stored()) == (status, 2, publishers.news)
    assert all(said in done.err for said in ("Invalid query start date", "begins in 2017"))
    assert not any(said in done.err for said in ("again", "goes on"))
    assert stored_prices("AAPL")[0].startswith("2016-11-01")


@pytest.fixture
def no_key(publishers, monkeypatch):
    monkeypatch.delenv("EDGAR_IDENTITY")
    monkeypatch.setattr("memtrader.llm.session.open_backend", lambda *_: Scripted())


@pytest.mark.slow
def test_every_tickers_window_is_fetched_before_the_days_that_lead_up_to_it(cli, publishers, no_key):
    publishers.news, publishers.gdelt_load = stories(200, 700, "2025-01-01T00:15"), in_turn(*["refused"] * 5)
    window = ("--start", "2025-03-19", "--end", "2025-03-28")
    assert cli("backtest", "AAPL", "NFLX", *window, "--strategy", "momentum", "--out", "run").status == 0
    assert starts(publishers)[5:9] == ["2025-03-22", "2025-03-19", "2025-03-19", "2025-03-22"]
    assert max(starts(publishers)[9:]) < "2025-03-19"


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "strategy"), [(1, "agent"), (2, "momentum"), (3, "momentum")])
def test_a_backtest_gets_every_week_from_a_gdelt_that_fails_most_requests(cli, publishers, no_key, seed, strategy):
    chance, publishers.article = random.Random(seed), "Its shares moved."
    publishers.gdelt_load = lambda request: chance.choices(["refused", "wrong span", None], [5, 1, 4])[0]
    publishers.news = [(f"{days_ago(n)}T10:15:00Z", f"Disney (NYSE:DIS) Down 3.{n}%") for n in range(100, 0, -1)]
    done = cli("backtest", "DIS", "--strategy", strategy, "--out", "run")
    assert (done.status, stored("DIS", "datasets/DIS")) == (0, publishers.news)
    if strategy == "agent":
        assert "Down 3." in list(prompts(Path("run"), "DIS").values())[-1]
        assert "(100%)" in done.out
    publishers.requests.clear()
    assert cli("backtest", "DIS", "--strategy", "momentum", "--out", "again").status == 0
    assert set(starts(publishers)) == {str(days_ago(1))}


class Reading:
    def decide(self, day):
        return {ticker: "buy" if day.documents(ticker) else "hold" for ticker in day.tickers}


@pytest.mark.slow
def test_the_verdict_says_how_many_days_had_news_if_the_strategy_reads_it(fetch, publishers, backtest, cli):
    publishers.news = [(f"2025-03-{day}T10:{day}:00Z", "A story") for day in (11, 12, 13, 15, 17)]
    fetch("AAPL", *MARCH)
    fetch("MSFT", *MARCH, "--news", "none")

    def coverage(tickers, strategy, **settings):
        run = backtest(tickers, "data", backend=None, strategy=strategy, start="2025-03-10", settings=settings)
        return run, run.results().to_dict()["news_coverage"]

    run, both = coverage(["AAPL", "MSFT"], Reading())
    assert both == {"days": 30, "with_news": 4, "share": pytest.approx(4 / 30)}
    assert "had news on 4 of the 30 ticker-days on which it could decide (13%)" in " ".join(
        cli("score", run.path).out.split()
    )
    assert coverage("AAPL", Reading(), **{"run.schedule": "news"})[1]["days"] == 15
    assert coverage("AAPL", Reading(), **{"run.schedule": "weekly"})[1]["share"] == pytest.approx(1 / 3)
    assert coverage("AAPL", "momentum")[1] is None
