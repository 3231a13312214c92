"""Tests scoring when the window, the decisions and a ticker's prices cover different days."""

import json
from datetime import date, timedelta
from pathlib import Path

import pytest

from memtrader import DataError, audit_run, resume_run
from tests.datasets import DAYS, walk, write_dataset
from tests.models import Scripted, decision

FREE = {"backtest.cost_bps": 0}


@pytest.fixture
def scored(cli):
    def score(decisions, *options):
        Path("decisions.csv").write_text(decisions)
        done = cli("score", "decisions.csv", "--data", "data", "--set", "backtest.cost_bps=0", "--json", *options)
        return json.loads(done.out) if done.status == 0 else done.err

    return score


def buying_once():
    actions = iter(["buy"])
    return Scripted(lambda _: decision(next(actions, "hold")))


def test_a_position_is_carried_into_a_later_window(backtest, scored):
    bars = walk(DAYS[:12])
    run = backtest("ACME", write_dataset(Path("data"), {"ACME": bars}), backend=buying_once())
    gain = pytest.approx(bars[-1][2] / bars[6][1] - 1)
    later = run.results({"run.start": DAYS[6], **FREE})
    assert (later.metrics["agent"].cumulative_return, later.decisions["hold"], later.decisions["buy"]) == (gain, 6, 0)
    found = scored(f"date,action\n{DAYS[0]},buy\n", "--start", DAYS[6], "--end", DAYS[11])
    assert found["metrics"]["agent"]["cumulative_return"] == gain


@pytest.mark.parametrize(("step", "size"), [(5, "weekly"), (21, "monthly")])
def test_bars_longer_than_a_day_are_refused(backtest, scored, cli, step, size):
    write_dataset(Path("data"), {"ACME": walk(DAYS[::step][:8])})
    assert f"are {size}" in scored(f"date,action\n{DAYS[0]},buy\n{DAYS[step]},hold\n")
    assert cli("data", "check", "data").status == 1
    with pytest.raises(DataError, match="Only daily bars"):
        backtest("ACME", "data")


@pytest.mark.parametrize(
    ("stock_days", "end", "trades"),
    [(DAYS[:5], "2025-03-09", 1), ([*DAYS[:3], *DAYS[8:12]], "2025-03-11", 1), (DAYS[:3], "2025-03-11", 2)],
    ids=["sunday", "halt", "delisting"],
)
def test_only_a_stock_whose_prices_have_ended_is_sold(backtest, scored, stock_days, end, trades):
    coin = walk([DAYS[0] + timedelta(days=n) for n in range(20)])
    data = write_dataset(Path("data"), {"ACME": walk(stock_days), "ETH-USD": coin})
    run = backtest(["ACME", "ETH-USD"], data, end=end, backend=Scripted(lambda _: decision("buy")))
    assert len(run.results().sleeves["agent"]["ACME"].trades) == trades
    found = scored(f"date,ticker,action\n{DAYS[0]},ACME,buy\n{DAYS[0]},ETH-USD,buy\n", "--end", end)
    assert ("closes out" in "".join(found["warnings"])) == (trades == 2)


def test_a_column_of_sizes_is_named_as_unused(scored):
    write_dataset(Path("data"), {"ACME": walk(DAYS[:5])})
    found = scored(f"date,action,Order size,note\n{DAYS[0]},buy,0.25,x\n")
    assert "The column(s) Order size are not used" in "".join(found["warnings"])


@pytest.mark.slow
def test_a_ticker_with_no_bar_in_the_window_is_left_out_and_takes_no_cash(backtest):
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:12]), "LATE": walk(DAYS[8:12])})
    run, alone = (backtest(tickers, data, end=DAYS[5]) for tickers in (["LATE", "ACME"], "ACME"))
    assert run.results().metrics == alone.results().metrics
    extended = resume_run(run.path, end=DAYS[9], backend=Scripted())
    assert "LATE has no price in the run's window, so it is left out." in extended.results().warnings
    assert audit_run(run.path, days=1).passed


def test_the_last_decision_has_no_outcome_and_the_one_before_has_that_of_a_longer_run(backtest, market):
    short, longer = (backtest("VELQ", market, end=end).decisions() for end in ("2024-01-05", "2024-01-08"))
    assert short[-1]["outcome"] is None
    assert short[-2]["outcome"] == pytest.approx(longer[-3]["outcome"] | {"settled_on": "2024-01-05"})


def test_a_forward_decision_whose_day_gets_no_bar_is_judged_by_the_bar_that_fills_it(backtest):
    bars = walk(DAYS[:6])
    run = backtest("ACME", write_dataset(Path("data"), {"ACME": bars[:3]}))
    assert resume_run(run.path, end=DAYS[3], backend=Scripted()).decisions()[-1]["outcome"] is None
    later = write_dataset(Path("later"), {"ACME": [*bars[:3], *bars[4:]]})
    ahead = resume_run(run.path, end=DAYS[5], settings={"run.data": later}, backend=Scripted()).decisions()[3]
    assert (date.fromisoformat(ahead["date"]), ahead["outcome"]["return"]) == (
        DAYS[3],
        pytest.approx(bars[5][1] / bars[4][1] - 1),
    )


def test_a_time_in_a_column_of_its_own_delays_the_fill(scored):
    write_dataset(Path("data"), {"ACME": [(DAYS[0], 10, 10), (DAYS[1], 10, 11), (DAYS[2], 11, 11)]})
    found = scored(f"date,time,action\n{DAYS[1]},15:30 ET,buy\n", "--made-at", "before-open", "--start", DAYS[0])
    assert found["metrics"]["agent"]["cumulative_return"] == pytest.approx(0)


@pytest.mark.parametrize("after", [195, 56, 68.5])
def test_a_split_is_refused_though_the_stock_moved_that_day(scored, after):
    write_dataset(Path("data"), {"ACME": [(DAYS[0], 100, 100), (DAYS[1], 100, 100), (DAYS[2], after, after)]})
    assert "for a split" in scored(f"date,action\n{DAYS[0]},buy\n{DAYS[2]},hold\n")


@pytest.mark.parametrize(("step", "count", "daily"), [(7, 10, 30), (30, 3, 0)])
def test_a_stretch_of_weekly_bars_or_a_few_monthly_ones_are_refused(scored, step, count, daily):
    days = [DAYS[0] - timedelta(days=step * n) for n in range(count, 0, -1)] + DAYS[:daily]
    write_dataset(Path("data"), {"ACME": walk(days)})
    assert "Only daily bars" in scored(f"date,action\n{days[0]},buy\n{days[-1]},hold\n")
