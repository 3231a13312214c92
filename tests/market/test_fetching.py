import io
import json
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from memtrader.market.checking import check_data
from memtrader.market.dataset import Dataset
from tests import filings
from tests.datasets import snapshot, stored_documents, stored_prices
from tests.models import Scripted
from tests.publishers import LISTINGS, close_on, days_ago

MARCH = ("--start", "2025-03-03", "--end", "2025-03-14")
ONLY_PRICES = ("--no-filings", "--news", "none")
WEEK_OF_NEWS = [(f"2025-03-{day:02}T15:00:00Z", f"Story {day}") for day in range(3, 11)]


@pytest.fixture
def alpaca(publishers, monkeypatch):
    publishers.news = list(WEEK_OF_NEWS)
    monkeypatch.setenv("APCA_API_KEY_ID", "the-key-id")
    Path(".env").write_text("APCA_API_SECRET_KEY=the-secret-of-the-key\n")


def test_prices_are_adjusted_include_the_end_and_come_with_a_benchmark_and_a_name(fetch, publishers):
    publishers.adjustment = 0.5
    assert fetch("aapl", *MARCH, *ONLY_PRICES).status == 0
    rows, close = stored_prices("AAPL"), close_on(date(2025, 3, 14)) / 2
    assert (len(rows), rows[0][:10]) == (10, "2025-03-03")
    assert rows[-1] == f"2025-03-14,{close - 0.5:g},{close + 1:g},{close - 1:g},{close:g},1000"
    dataset = Dataset(Path("data"))
    assert (dataset.benchmark(["AAPL"]), dataset.history("AAPL").name, dataset.companies) == ("SPY", "Acme", ["AAPL"])


def test_a_later_fetch_asks_only_for_the_end_and_carries_a_dividend_back(fetch, publishers):
    fetch("AAPL", "--start", "2025-01-02", "--end", "2025-03-14", *ONLY_PRICES)
    publishers.adjustment = 0.75
    done = fetch("AAPL", "--end", "2025-03-21", *ONLY_PRICES, "--json")
    assert json.loads(done.out)["tickers"]["AAPL"]["bars"] == 5
    assert (
        int(publishers.asked("/chart/AAPL")[-1].query["period1"])
        > datetime.fromisoformat("2025-02-25T00:00Z").timestamp()
    )
    bars = Dataset(Path("data")).bars("AAPL")
    assert (bars[0].day, [bar.close for bar in bars]) == (date(2025, 1, 2), [0.75 * close_on(bar.day) for bar in bars])


def test_an_earlier_window_is_joined_to_the_prices_without_a_gap(fetch, cli):
    fetch("AAPL", *MARCH, *ONLY_PRICES)
    fetch("AAPL", "--start", "2025-01-02", "--end", "2025-01-10", *ONLY_PRICES)
    assert stored_prices("AAPL")[0].startswith("2025-01-02")
    assert json.loads(cli("data", "check", "data", "--json").out)["findings"] == []


def test_fetching_twice_changes_nothing(fetch, alpaca):
    fetch("AAPL", *MARCH, "--no-filings")
    before = snapshot()
    assert "had every row" in fetch("AAPL", *MARCH, "--no-filings").out
    assert snapshot() == before


@pytest.mark.parametrize(
    ("ticker", "benchmark", "periods", "first_day", "decided_at"),
    [
        ("7203.T", "^N225", 244, "2025-03-03", "2025-03-02T23:30"),
        ("BTC-USD", None, 365, "2025-03-03", "2025-03-03T00:00"),
    ],
)
def test_another_market_gets_its_own_days_hours_benchmark_and_year(
    fetch, backtest, ticker, benchmark, periods, first_day, decided_at
):
    fetch("AAPL", ticker, *MARCH, *ONLY_PRICES)
    dataset = Dataset(Path("data"))
    assert (dataset.benchmark([ticker]), dataset.benchmark(["AAPL"])) == (benchmark, "SPY")
    assert dataset.bars(ticker)[0].close == close_on(date.fromisoformat(first_day))
    run = backtest(ticker, "data")
    assert run.decisions()[0]["made_at"].startswith(decided_at)
    held = run.results().to_dict()["metrics"]["buy_and_hold"]
    assert held["annualized_volatility"] == pytest.approx(held["daily_volatility"] * periods**0.5)


def test_yahoos_rate_limit_is_waited_out(fetch, publishers, pauses):
    publishers.faults["/chart/AAPL"] = [(429, "Too Many Requests", {})] * 3
    done = fetch("AAPL", *MARCH, *ONLY_PRICES)
    assert (done.status, len(stored_prices("AAPL"))) == (0, 10)
    assert "rate limit" in done.err
    assert 5 in pauses


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((429, "Too Many Requests", {}), "rate limit is reached, 5 times"),
        ((200, "", {}), "cannot read"),
        ((200, {"chart": {"result": [], "error": None}}, {}), "Yahoo Finance"),
    ],
)
def test_no_prices_is_an_error_and_leaves_no_dataset(fetch, publishers, answer, cause):
    publishers.faults["/chart/"] = [answer] * 50
    done = fetch("AAPL", *MARCH, *ONLY_PRICES)
    assert done.status
    assert cause in done.err
    assert not Path("data").exists()


def test_a_weekend_has_no_prices_and_leaves_no_dataset(fetch):
    done = fetch("AAPL", "--start", "2025-03-08", "--end", "2025-03-09", *ONLY_PRICES)
    assert "no prices for AAPL from 2025-03-08 to 2025-03-09" in done.err
    assert not Path("data").exists()


def test_an_unknown_ticker_is_named_and_the_one_before_it_is_kept(fetch):
    done = fetch("AAPL", "NOPE", *MARCH, *ONLY_PRICES)
    assert done.status == 2
    assert "no prices for NOPE" in done.err
    assert sorted(Dataset(Path("data")).tickers) == ["AAPL", "SPY"]


def test_filings_have_their_headers_times_and_come_from_older_pages_too(fetch, publishers):
    main = filings.document("8-K", filings.current_report())
    publishers.filings = [
        ("4", "2025-03-06", "A director's trade."),
        ("8-K", "2025-03-05", filings.submission("20250305163000", main, filings.exhibit())),
        ("10-Q", "2025-01-31", filings.submission("20250131060100", filings.document("10-Q", filings.report("10-Q")))),
        ("10-K", "2024-08-01", filings.submission("20240801170500", filings.document("10-K", filings.report()))),
        ("10-K", "2023-08-01", "Too old to be asked for."),
    ]
    assert "has no fundamentals" in fetch("AAPL", *MARCH, "--news", "none").err
    annual, quarterly, release = documents = stored_documents("AAPL")
    assert [(d["kind"], d["published_at"]) for d in documents] == [
        ("annual_report", "2024-08-01T17:05:00-04:00"),
        ("quarterly_report", "2025-01-31T06:01:00-05:00"),
        ("announcement", "2025-03-05T16:30:00-05:00"),
    ]
    assert annual["text"].endswith(filings.DISCUSSION.strip())
    assert "financial statements at some length" not in annual["text"] + quarterly["text"]
    assert release["text"] == "Acme reports record sales.\nMore follows."
    assert {r.headers["user-agent"] for r in publishers.requests if r.service == "sec"} == {
        "Test Suite tests@example.com"
    }
    assert not any("tests@example" in str(r.headers) for r in publishers.requests if r.service != "sec")
    publishers.requests.clear()
    fetch("AAPL", *MARCH, "--news", "none")
    assert [request for request in publishers.requests if request.service == "sec"] == []


@pytest.mark.parametrize(
    ("part", "answer", "cause"),
    [
        ("/submissions/", (429, "", {}), "Wait ten minutes"),
        (".txt", (200, "<html>Down for repairs</html>", {}), "is not a filing"),
        ("nothing", None, "list of filings for AAPL is empty"),
    ],
)
def test_a_failure_at_edgar_is_an_error_and_leaves_no_dataset(fetch, publishers, part, answer, cause):
    publishers.filings = [("8-K", "2025-03-05", "")] if answer else []
    publishers.faults[part] = [answer]
    done = fetch("AAPL", *MARCH, "--news", "none")
    assert (done.status, Path("data").exists()) == (1, False)
    assert cause in done.err


def test_without_a_contact_the_sec_is_not_asked_and_at_a_terminal_the_user_is(fetch, publishers, monkeypatch):
    publishers.filings = [("4", "2020-01-02", "")]
    monkeypatch.delenv("EDGAR_IDENTITY")
    done = fetch("AAPL", *MARCH, "--news", "none")
    assert (done.status, publishers.asked("/submissions/")) == (2, [])
    assert "EDGAR_IDENTITY" in done.err
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})
    monkeypatch.setattr(sys, "stdin", terminal("Typed In typed@example.com\n"))
    assert "has no 10-K, 10-Q or 8-K" in fetch("AAPL", *MARCH, "--news", "none").err
    assert publishers.asked("/submissions/")[0].headers["user-agent"] == "Typed In typed@example.com"


def test_alpaca_is_paged_paced_and_waited_for_and_later_asked_only_for_new_days(fetch, alpaca, publishers, pauses):
    publishers.faults["/news"] = [(429, "", {"Retry-After": "7"}), (500, "", {})]
    assert fetch("AAPL", *MARCH, "--no-filings").status == 0
    assert [(d["published_at"], d["title"]) for d in stored_documents("AAPL")] == WEEK_OF_NEWS
    assert {7, 10, 1 / 3} < set(pauses)
    assert publishers.asked("/news")[0].headers["apca-api-secret-key"] == "the-secret-of-the-key"
    assert fetch("AAPL", "--end", "2025-03-18", "--no-filings").status == 0
    assert publishers.asked("/news")[-1].query["start"] == "2025-03-15T00:00:00Z"


def test_a_refused_key_is_named_and_never_shown(fetch, alpaca, publishers):
    publishers.faults["/news"] = [(401, "no such key: the-secret-of-the-key", {})]
    done = fetch("AAPL", *MARCH, "--no-filings")
    assert (done.status, Path("data").exists()) == (1, False)
    assert "Check APCA_API_KEY_ID" in done.err
    assert "the-secret" not in done.err


def test_a_failure_on_a_later_page_leaves_the_dataset_as_it_was(fetch, alpaca, publishers):
    fetch("AAPL", "--start", "2025-03-03", "--end", "2025-03-04", "--no-filings")
    before = snapshot()
    page = {"news": [{"headline": "One", "created_at": "2025-03-05T10:00:00Z"}], "next_page_token": "2"}
    publishers.faults["/news"] = [(200, page, {}), *[(503, "", {})] * 5]
    assert fetch("AAPL", *MARCH, "--no-filings").status == 1
    assert snapshot() == before


@pytest.mark.parametrize("source", ["alpaca", "finnhub"])
def test_no_news_at_all_from_an_archive_is_an_error(fetch, alpaca, publishers, monkeypatch, source):
    monkeypatch.setenv("FINNHUB_API_KEY", "key")
    publishers.news = []
    done = fetch("AAPL", *MARCH, "--no-filings", "--news", source)
    assert (done.status, Path("data").exists()) == (1, False)
    assert "has no news of AAPL" in done.err


def test_finnhubs_silent_cut_is_got_round_by_shorter_spans(fetch, publishers, monkeypatch):
    monkeypatch.setenv("FINNHUB_API_KEY", "key")
    start = datetime.fromisoformat("2025-03-03T00:10")
    publishers.news = [(f"{start + timedelta(minutes=25 * n):%FT%T}Z", f"Story {n}") for n in range(600)]
    publishers.faults["/company-news"] = [(429, "", {})]
    fetch("AAPL", *MARCH, "--no-filings")
    stored = [(datetime.fromisoformat(d["published_at"]), d["title"]) for d in stored_documents("AAPL")]
    assert stored == [(datetime.fromisoformat(at), title) for at, title in publishers.news]
    assert not [warning for warning in check_data(Path("data")).findings if warning.problem == "early_time"]


def test_yahoos_news_is_collected_from_fetch_to_fetch(fetch, publishers):
    stories = [(f"{days_ago(2)}T{hour:02}:00:00Z", f"Story {hour}") for hour in range(1, 10)]
    publishers.news, latest = stories[:5], ("--no-filings", "--news", "yahoo")
    assert f"goes back only to {days_ago(2)}" in fetch("AAPL", "--start", days_ago(20), *latest).err
    publishers.news = stories[3:]
    fetch("AAPL", *latest)
    assert [(d["published_at"], d["title"]) for d in stored_documents("AAPL")] == stories


@pytest.mark.slow
def test_a_backtest_without_data_fetches_it_and_says_what_it_found_before_the_model_is_called(
    cli, publishers, monkeypatch, capsys
):
    filed, said = days_ago(60), []
    annual = filings.submission(f"{filed:%Y%m%d}170000", filings.document("10-K", filings.report()))
    publishers.filings = [("10-K", filed, annual)]

    class Listening(Scripted):
        def generate(self, requests):
            if requests and not said:
                said.append(capsys.readouterr().err)
            return super().generate(requests)

    monkeypatch.setattr("memtrader.llm.session.open_backend", lambda *_: Listening())
    done = cli("backtest", "AAPL", "--json", "--out", "run")
    results = json.loads(done.out)
    assert 17 <= sum(results["decisions"].values()) <= 23
    assert results["metrics"]["benchmark"]
    assert "1 filing(s) and no news" in said[0]
    assert "after 20 of warm-up" in said[0]
    assert "It should take roughly" in said[0]
    assert any("has no news" in warning for warning in results["warnings"])
    assert cli("resume", "run").status == 0


def test_what_was_dropped_or_deleted_is_fetched_again_and_replace_spares_the_benchmark(fetch, alpaca):
    fetch("AAPL", *MARCH, "--no-filings")
    whole = snapshot()
    fetch("AAPL", "--start", "2025-03-12", "--end", "2025-03-14", "--replace", *ONLY_PRICES)
    assert (len(stored_prices("AAPL")), len(stored_prices("SPY"))) == (3, 10)
    Path("data/documents/AAPL.jsonl").unlink()
    fetch("AAPL", *MARCH, "--no-filings")
    assert whole.items() <= snapshot().items()


def test_days_for_which_an_archive_sent_nothing_are_asked_for_again(fetch, alpaca, publishers):
    fetch("AAPL", "--start", "2025-03-03", "--end", "2025-03-04", "--no-filings")
    publishers.faults["/news"] = [(200, {"news": []}, {})]
    assert "no news of AAPL from 2025-03-05 to 2025-03-14" in fetch("AAPL", *MARCH, "--no-filings").err
    fetch("AAPL", *MARCH, "--no-filings")
    assert len(stored_documents("AAPL")) == len(WEEK_OF_NEWS)


def test_a_second_currency_brings_its_rates_and_a_fund_with_dividends(fetch, monkeypatch):
    monkeypatch.setitem(LISTINGS, "1321.T", ("XTKS", "Asia/Tokyo", "ETF", "Index Fund"))
    fetch("7203.T", *MARCH, *ONLY_PRICES)
    assert Dataset(Path("data")).tickers == ["1321.T", "7203.T"]
    fetch("AAPL", *MARCH, *ONLY_PRICES)
    dataset, day = Dataset(Path("data")), date(2025, 3, 3)
    assert (dataset.benchmark(["7203.T"]), dataset.is_unit_assumed("7203.T")) == ("1321.T", False)
    assert dataset.rates("7203.T", "USD", [day]) == {day: pytest.approx(1 / (close_on(day) - 1))}


def test_a_crash_is_not_doubted_in_fetched_prices_until_they_are_replaced(fetch, imported, monkeypatch):
    monkeypatch.setattr("tests.publishers.close_on", lambda day: 100 if day.day < 10 else 50)
    fetch("AAPL", *MARCH, *ONLY_PRICES)
    assert check_data("data").passed
    imported(Path("data/prices/AAPL.csv").read_text(), "--ticker", "AAPL", "--replace")
    assert not check_data("data").passed
