"""What a run prints in the terminal."""

import re
from pathlib import Path

import pytest

from memtrader import Signal
from memtrader.strategy.momentum import Momentum
from tests.datasets import DAYS, walk, write_dataset

TICKERS = [f"T{first}{second}" for first in "ABCD" for second in "ABCDEFGHIJ"]


@pytest.fixture
def wide(cli):
    rows = {ticker: walk(DAYS[: 45 - seed % 9], seed) for seed, ticker in enumerate([*TICKERS, "SPY"])}
    data = write_dataset(Path("data"), rows, settings='benchmark = "SPY"')
    flags = ("--strategy", "momentum", "--warmup", 21, "--set", "portfolio.stop_loss=0.02", "--out", "run")
    return cli("backtest", *TICKERS, "--data", data, *flags)


def test_a_wide_summary_begins_with_its_verdict_groups_its_warnings_and_fits(wide, cli):
    assert wide.out.splitlines()[1].startswith("The strategy returned")
    assert len((wide.out + wide.err).splitlines()) <= 60
    assert max(len(line) for line in wide.err.splitlines() if re.match(r"\d+/\d+ ", line)) < 80
    assert "more like this" in wide.err
    assert not re.search("a year|Annual return", wide.out)
    full = cli("score", "run", "--full")
    assert all(ticker in full.out for ticker in TICKERS)
    assert full.err.count("Warning:") > 30


@pytest.mark.slow
def test_a_wide_summary_still_fits_with_a_sentence_on_conviction(wide, cli, monkeypatch):
    def signal(_, change):
        change = change or 0
        return Signal("buy" if change > 0 else "sell", min(1, abs(change)))

    monkeypatch.setattr(Momentum, "_signal", signal)
    flags = ("--strategy", "momentum", "--warmup", 21, "--set", "portfolio.stop_loss=0.02", "--out", "sure")
    sure = cli("backtest", *TICKERS, "--data", "data", *flags)
    assert "Its surer calls" in sure.out
    assert len((sure.out + sure.err).splitlines()) <= 60


@pytest.mark.slow
def test_routine_caps_are_counted_and_are_no_warnings(cli, market, backtest):
    run = backtest(["VELQ", "ORBZ"], market, end="2024-01-19", settings={"intake.max_news": 1})
    over = sum(run.decision(line["ticker"], line["date"])["intake"]["over_cap"] for line in run.decisions())
    scored = cli("score", run.path)
    assert (f"{over} news item(s) over the daily cap" in scored.out, "cap" in scored.err, over > 0) == (
        True,
        False,
        True,
    )


def test_show_prints_each_memory_once(cli, eventful, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    day, shown = eventful.decision("ACME", DAYS[20]), cli("show", eventful.path, "ACME", DAYS[20]).out
    texts = [memory["text"] for memory in day["recalled"] if day["prompt"].count(memory["text"]) == 1 and memory["age"]]
    assert {shown.count(text) for text in texts} == {1}
