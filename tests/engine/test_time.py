"""No look-ahead, and exact repetition."""

import json
import random
import shutil
from datetime import date, datetime, timedelta

import pytest

from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import contents, prompts, query
from tests.models import Scripted, ScriptedScorer
from tests.processes import forked, status_of

D = "2024-01-24"


def with_another_future(market, folder, decided_at, first_unseen_bar):
    """A copy in which every bar and document that D's decision may not see is different."""
    shutil.copytree(market, folder)
    rng = random.Random(0)
    for path in folder.glob("prices/*.csv"):
        header, *rows = path.read_text().splitlines()
        level = next(float(row.split(",")[4]) for row in rows if row >= first_unseen_bar) * 0.85

        def noise(level=level):
            low, opening, close, high = sorted(level * rng.uniform(0.95, 1.05) for _ in range(4))
            return f"{opening},{high},{low},{close},{rng.randrange(1, 999)}"

        rows = [row if row < first_unseen_bar else f"{row[:10]},{noise()}" for row in rows]
        path.write_text("\n".join([header, *rows]))
    for path in folder.glob("documents/*.jsonl"):
        past = [d for d in map(json.loads, path.read_text().splitlines()) if d["published_at"] <= decided_at]
        moments = [datetime.fromisoformat(decided_at) + timedelta(seconds=1 + n * 40_000) for n in range(40)]
        future = [news(at.isoformat(), f"Leak {at}", kind=rng.choice(["news", "10-K"])) for at in moments]
        path.write_text("\n".join(json.dumps(document) for document in future + past[::-1]))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("model", [Scripted, ScriptedScorer])
@pytest.mark.parametrize(
    ("protocol", "decided_at", "first_unseen_bar"),
    [("realistic", f"{D}T14:00:00Z", D), ("finllm", f"{D}T21:00:00Z", "2024-01-25")],
)
def test_changing_the_future_changes_nothing_up_to_the_decision(
    tmp_path, market, backtest, model, protocol, decided_at, first_unseen_bar
):
    altered = with_another_future(market, tmp_path / "altered", decided_at, first_unseen_bar)
    one, other = (
        backtest(["VELQ", "ORBZ"], data, protocol=protocol, warmup=5, end="2024-01-29", backend=model()).path
        for data in (market, altered)
    )
    for sql in (
        "SELECT date, ticker, hash, prompt, decision, prior, context FROM days WHERE date <= ?",
        "SELECT request, reply FROM exchanges WHERE date <= ?",
        "SELECT * FROM recalled WHERE date <= ?",
        "SELECT * FROM memory_events WHERE date <= ?",
    ):
        assert query(one, sql, D) == query(other, sql, D) != []
    assert prompts(one, "VELQ")["2024-01-25"] != prompts(other, "VELQ")["2024-01-25"]


def test_a_headline_dated_five_days_ahead_is_in_no_request_before_then(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:7])}, {"ACME": [news(f"{DAYS[5]}T10:00Z", "Merger")]})
    sql = "SELECT min(date) FROM exchanges WHERE request LIKE '%Merger%'"
    assert query(backtest("ACME", data).path, sql) == [(str(DAYS[5]),)]


def test_a_document_with_no_date_is_left_out_and_reported(tmp_path, backtest):
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}, {"ACME": [{"title": "Merger"}]}))
    assert "Merger" not in str(contents(run.path))
    assert any("1 document(s) have no readable date" in warning for warning in run.results().warnings)


def test_documents_without_times_bring_a_warning_under_finllm(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}, {"ACME": [news(DAYS[0], "Merger")]})
    assert "after-hours" in backtest("ACME", data, protocol="finllm").results().warnings[0]


@pytest.mark.parametrize("last_bar", [date(2025, 4, 17), date(2025, 4, 25)])
def test_a_window_that_ends_on_a_holiday_weekend_ends_on_the_last_trading_day(tmp_path, backtest, last_bar):
    prices = {"ACME": walk([day for day in DAYS if day <= last_bar])}
    data = write_dataset(tmp_path / "data", prices, {"ACME": [news("2025-04-15", "News")]})
    results = backtest("ACME", data, start="2025-04-14", end="2025-04-20").results()
    assert (results.end, results.warnings) == (date(2025, 4, 17), [])


@pytest.mark.slow
@pytest.mark.parametrize("model", [Scripted, ScriptedScorer])
def test_repeating_a_run_makes_no_model_call(market, backtest, model):
    backends = [model(), model()]
    first, again = (backtest("VELQ", market, cache="shared", backend=backend) for backend in backends)
    assert contents(first.path) == contents(again.path)
    assert (first.results().usage.calls, again.results().usage.calls) == (len(backends[0].requests), 0)
    assert backends[1].requests == []


@pytest.mark.slow
def test_two_runs_in_one_process_share_no_memories(market, backtest):
    first, _, again = (backtest(ticker, market, end="2024-01-12") for ticker in ("VELQ", "ORBZ", "VELQ"))
    assert contents(first.path) == contents(again.path)


@pytest.mark.slow
@pytest.mark.fresh_vectors
def test_adding_a_ticker_changes_no_other_tickers_prompts(market, backtest):
    alone, together = (backtest(tickers, market, backend=ScriptedScorer()) for tickers in ("VELQ", "ORBZ,VELQ"))
    assert prompts(alone.path, "VELQ") == prompts(together.path, "VELQ")


def test_a_ticker_with_gaps_warms_up_alike_with_or_without_others(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"A": walk(DAYS[:12:2]), "B": walk(DAYS[:12])})
    alone, together = (backtest(tickers, data, start=DAYS[8], warmup=3).path for tickers in ("A", "A,B"))
    assert prompts(alone, "A") == prompts(together, "A")
    assert (min(prompts(together, "A")), min(prompts(together, "B"))) == (str(DAYS[2]), str(DAYS[5]))


@pytest.mark.slow
def test_the_machines_time_zone_changes_nothing(tmp_path, server):
    stamps = ["2025-03-04", "2025-03-04 08:00", "2025-03-04 22:30 JST", "1741095000", "2025-03-05T08:00:00-05:00"]
    documents = [news(stamp, f"Item {n}") for n, stamp in enumerate(stamps)]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:5])}, {"ACME": documents})
    for name, zone in (("east", "Asia/Tokyo"), ("west", "America/Los_Angeles")):
        environment = {"TZ": zone, "MEMTRADER_CACHE_DIR": f"cache-{name}"}
        process = forked("backtest", "ACME", "--data", data, "--warmup", 0, "--out", name, *server.flags, **environment)
        assert status_of(process) == 0
    assert contents(tmp_path / "east") == contents(tmp_path / "west")
    assert query(tmp_path / "east", "SELECT count(*) FROM memories WHERE kind = 'news'") == [(5,)]
