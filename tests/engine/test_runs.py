"""Failures, odd data and the config, seen through whole runs."""

import gc
import itertools
import math
from datetime import date, timedelta

import numpy as np
import pytest

from memtrader import Config, ConfigError, Reply, RunStoppedError, open_run, resume_run, run_backtest
from memtrader.garbage import collecting_seldom
from tests.datasets import DAYS, walk, write_dataset
from tests.journals import contents, query
from tests.models import Scripted, decision


def replying(*replies):
    queue = itertools.chain(replies, itertools.repeat(None))
    return Scripted(lambda request: next(queue))


@pytest.mark.parametrize(("protocol", "position"), [("realistic", 1), ("finllm", 0)])
def test_a_failed_decision_is_no_hold_and_is_not_remembered(market, backtest, protocol, position):
    backend = replying(decision("buy"), decision(short=999), decision(short=999))
    run = backtest("VELQ", market, end="2024-01-08", protocol=protocol, backend=backend)
    failed = run.decisions()[1]
    assert (failed["status"], failed["decision"]) == ("failed", None)
    assert "short_memory_index must be one of" in failed["problem"]
    assert run.decision("VELQ", "2024-01-04")["position"] == position
    assert query(run.path, "SELECT date FROM outcomes LIMIT 2") == [("2024-01-02",), ("2024-01-04",)]
    assert run.results().decisions["failed"] == 1
    assert "VELQ: 1 of 5 decisions failed." in run.results().warnings


@pytest.mark.slow
def test_five_failures_in_a_row_stop_the_run_with_advice(tmp_path, market, backtest):
    empty = Reply("", truncated=True)
    backend = replying(*[empty] * 8, decision(), *[empty] * 100)
    with pytest.raises(RunStoppedError, match=r"VELQ failed 5 decisions in a row.*raise llm.max_output_tokens"):
        backtest("VELQ", market, backend=backend, out=tmp_path / "run")
    assert [line["status"] for line in open_run(tmp_path / "run").decisions()] == ["failed"] * 4 + ["ok"] + [
        "failed"
    ] * 5
    assert resume_run(tmp_path / "run", backend=replying(empty, empty)).results().decisions["failed"] == 10


def test_others_trade_on_while_a_ticker_starts_late_or_misses_a_day(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"A": walk(DAYS[:5]), "B": walk([DAYS[2], DAYS[4]])})
    run = backtest(["B", "A"], data)
    assert "".join(line["ticker"] for line in run.decisions()) == "AAABAAB"
    assert any("B: 1 trading day(s) have no bar, first 2025-03-06" in w for w in run.results().warnings)
    assert run.results().tickers["A"]["agent"].cumulative_return == pytest.approx(
        backtest("A", data).results().metrics["agent"].cumulative_return
    )


@pytest.mark.parametrize("protocol", ["realistic", "finllm"])
@pytest.mark.parametrize("settings", ['calendar = "24/7"', ""])
def test_a_seven_day_market_is_annualized_over_365_days(tmp_path, backtest, settings, protocol):
    days = [date(2025, 3, 1) + timedelta(days=n) for n in range(9)]
    run = backtest("BTC", write_dataset(tmp_path / "data", {"BTC": walk(days)}, settings=settings), protocol=protocol)
    held = run.results().metrics["buy_and_hold"]
    assert len(run.decisions()) == 9
    assert held.annualized_volatility == pytest.approx(held.daily_volatility * math.sqrt(365))


def test_a_run_made_at_the_close_and_scored_as_realistic_fills_at_the_next_open(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"ACME": [(DAYS[0], 10, 12), (DAYS[1], 15, 18)]})
    run = backtest("ACME", data, protocol="finllm", backend=replying(decision("buy"), decision("sell")))
    rescored = run.results({"run.protocol": "realistic"})
    assert rescored.metrics["agent"].cumulative_return == pytest.approx(18 / 15 / 1.0005 - 1)


@pytest.mark.slow
def test_a_runs_own_config_repeats_it_with_its_own_templates(tmp_path, market, backtest):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/decision.j2").write_text("What now for {{ name }}?")
    first = backtest("VELQ", market, end="2024-01-09", settings={"prompts.folder": tmp_path / "mine"})
    (tmp_path / "mine/decision.j2").unlink()
    again = run_backtest(config=first.path / "config.toml", backend=Scripted())
    assert contents(again.path) == contents(first.path)
    assert again.decision("VELQ", "2024-01-09")["prompt"] == "[user]\nWhat now for Velquorin?"


@pytest.mark.usefixtures("classic")
def test_intake_may_use_another_model(market, backtest, server):
    settings = {"intake.model": "openai:small", "intake.base_url": server.url}
    run = backtest("VELQ", market, end="2024-01-09", settings=settings)
    labelled = query(run.path, "SELECT count(*) FROM exchanges WHERE purpose = 'sentiment' AND NOT cached")[0][0]
    assert len(server.requests) == labelled > 0


def test_arguments_beat_settings_which_beat_the_file(tmp_path, market, backtest):
    (tmp_path / "config.toml").write_text("[run]\nwarmup = 1\nend = 2024-01-04\n[memory.short]\ntop_k = 7\ndecay = 0.5")
    settings = {"run.warmup": 3, "memory.short.top_k": "8"}
    config = backtest("VELQ", market, config=tmp_path / "config.toml", settings=settings, warmup=2).config
    assert (config.run.warmup, config.run.end, config.memory.short.top_k) == (2, date(2024, 1, 4), 8)
    assert (config.memory.short.decay, config.memory.short.recency_days) == (0.5, Config().memory.short.recency_days)


def test_a_run_on_ones_own_backend_is_never_repeated_on_another_by_accident(market, backtest):
    run = backtest(np.array(["VELQ", "ORBZ"]), market, end="2024-01-02")
    assert (run.config.llm.model, run.config.run.tickers) == ("python:Scripted", ("VELQ", "ORBZ"))
    with pytest.raises(ConfigError, match="Scripted is a backend of your own"):
        run_backtest(config=run.path / "config.toml")


@pytest.mark.parametrize("replies", [["text"], [Reply(None)], [], [Reply("a")] * 99])
def test_a_backend_that_breaks_its_contract_is_told_so(market, backtest, replies):
    backend = Scripted()
    backend.generate = lambda requests: replies
    with pytest.raises(RunStoppedError, match=r"must give one memtrader.Reply for each request.*No day was finished"):
        backtest("VELQ", market, backend=backend)


def test_runs_that_overlap_leave_the_garbage_collector_as_they_found_it():
    before, first, second = gc.get_threshold(), collecting_seldom(), collecting_seldom()
    for run in (first, second):
        run.__enter__()
    assert gc.get_threshold() > before
    for run in (first, second):
        run.__exit__(None, None, None)
    assert gc.get_threshold() == before
