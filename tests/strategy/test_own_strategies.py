"""A user's strategy, from its file to its audit."""

import json
import os
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import memtrader
from memtrader import ConfigError, RunStoppedError, Signal, audit_run, open_run, resume_run, run_backtest
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import contents
from tests.models import ScriptedScorer
from tests.processes import forked, status_of

PRICES = {"ACME": walk(DAYS[:30]), "BOLT": walk(DAYS[:30], seed=1)}
STREAK = """import os, signal

class Streak:
    def __init__(self, days=2):
        self.days = days

    def decide(self, day):
        if os.environ.get("DIE_ON") == str(day.date):
            os.kill(os.getpid(), signal.SIGKILL)
        print("thinking")
        for ticker in day.tickers:
            last = day.bars(ticker).iloc[-1]
            day.state[ticker] = day.state.get(ticker, 0) + 1 if last.close > last.open else 0
        return {ticker: "buy" if day.state[ticker] >= self.days else "sell" for ticker in day.tickers}
"""
RUN = ("backtest", *PRICES, "--data", "data", "--start", DAYS[1], "--warmup", 0)
MINE = ("--strategy", "mine.py:Streak")


@pytest.fixture(autouse=True)
def _files(_own_cache_and_folder, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_dataset(Path("data"), PRICES)
    Path("mine.py").write_text(STREAK)


def ledger(rows, days):
    """What one unit becomes, in plain arithmetic."""
    cash, shares, streak = 1.0, 0.0, 0
    for (_, opened, closed), (_, price, _) in pairwise(rows):
        streak = streak + 1 if closed > opened else 0
        if streak >= days and not shares:
            cash, shares = 0.0, cash / (price * 1.0005)
        elif streak < days and shares:
            cash, shares = shares * price * 0.9995, 0.0
    return cash + shares * rows[-1][2]


def expected(days):
    return pytest.approx(sum(ledger(rows, days) for rows in PRICES.values()) / 2 - 1, abs=1e-7)


def test_it_is_scored_logged_compared_and_audited(cli):
    summary = json.loads(cli(*RUN, *MINE, "--out", "run", "--json").out)
    assert summary["metrics"]["agent"]["cumulative_return"] == expected(2)
    assert (summary["strategy"], summary["warnings"], summary["statistics"]["memorisation"]) == (
        "Streak",
        [],
        "no_model",
    )
    decision = open_run("run").decisions()[0]["decision"]
    assert (len(decision), list(decision.values())[2:]) == (6, [-1] * 4)
    assert "Recalled" not in cli("show", "run", "ACME", DAYS[4]).out
    other = cli(*RUN, *MINE, "--set", "strategy.days=1", "--out", "other", "--json")
    assert json.loads(other.out)["metrics"]["agent"]["cumulative_return"] == expected(1)
    assert json.loads(cli("compare", "run", "other", "--json").out)["differences"] == {"strategy.days": [None, 1]}
    audit = json.loads(cli("audit", "run", *MINE, "--json").out)
    assert audit["passed"] is True
    assert "What your strategy read outside the dataset" in audit["cannot_see"][0]


@pytest.mark.slow
def test_a_sweep_varies_its_arguments_and_an_edit_makes_a_new_trial():
    Path("grids").mkdir()
    Path("grids/grid.toml").write_text(
        f'data = "../data"\ntickers = [["ACME", "BOLT"]]\nstrategies = ["../mine.py:Streak"]\n'
        f"windows = [{{ start = {DAYS[1]} }}]\n[settings]\nrun.warmup = 0\n[vary]\nstrategy.days = [1, 3]\n"
    )
    sweep = memtrader.run_sweep("grids/grid.toml", jobs=2)
    returns = {run.variant: run.cumulative_return for run in sweep.runs}
    assert returns == {f"Streak, strategy.days={days}": expected(days) for days in (1, 3)}
    assert (len(sweep.plot().data), memtrader.sweep_runs_left("grids/grid.toml")) == (4, [])
    Path("mine.py").write_text(STREAK.replace(">=", ">"))
    assert len(memtrader.sweep_runs_left("grids/grid.toml")) == 2


@pytest.mark.slow
def test_a_killed_run_resumes_with_its_state_and_only_when_given_the_code(cli):
    # The streak of ACME is under way on that day.
    day = next(DAYS[n] for n in range(9, 30) if all(row[2] > row[1] for row in PRICES["ACME"][n - 2 : n]))
    assert status_of(forked(*RUN, *MINE, "--out", "killed", DIE_ON=str(day))) == -signal.SIGKILL
    refused = cli("resume", "killed")
    assert (refused.status, f"--strategy {Path('mine.py').resolve()}:Streak" in refused.err) == (2, True)
    assert "is Streak, not momentum" in cli("resume", "killed", "--strategy", "momentum").err
    Path("mine.py").rename("moved.py")
    assert json.loads(cli("resume", "killed", "--strategy", "moved.py:Streak", "--json").out)["warnings"] == []
    cli(*RUN, "--strategy", "moved.py:Streak", "--out", "whole")
    assert contents(Path("killed")) == contents(Path("whole"))


def test_reading_a_run_never_imports_its_strategy(cli):
    cli(*RUN, *MINE, "--out", "run")
    Path("mine.py").write_text("open('imported', 'w')")
    readers = ("score", "log", "report", "memory", "resume", "memory --search x", f"show ACME {DAYS[3]}", "compare run")
    for command, *rest in map(str.split, readers):
        assert cli(command, "run", *rest).status == 0, command
    assert [cli(*command).status for command in (["audit", "run"], ["why", "run", "ACME", DAYS[3]])] == [2, 2]
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("fault", "line", "message"),
    [
        ("return day.bars('ACME')['Close']", 6, "KeyError: 'Close'"),
        ("return day.bars('ACNE')", 6, "the run has no ticker 'ACNE', only ACME, BOLT"),
        ("raise SystemExit(0)", 6, "SystemExit"),
        ("return {'ACME': memtrader.Signal('buy', conviction=80)}", 6, "a conviction runs from 0 to 1"),
        ("return {'ACME': memtrader.Signal('buy', weight=float('nan'))}", 6, "a weight is a finite number"),
        ("return {'ACNE': 'buy'}", 4, "it returned 'ACNE', but the run trades ACME, BOLT"),
        ("return {'ACME': 1}", 4, "for ACME, an action is buy, sell or hold, not 1"),
        ("return {'ACME': 'long'}", 4, "not 'long'"),
        ("return ['buy']", 4, "it returned ['buy'], and not a dict"),
        ("return None", 4, "it returned None"),
        ("day.state['since'] = day.date", 4, "day.state['since'] holds datetime.date"),
        ("day.state['by'] = {1: 2}", 4, "day.state['by'] holds 1"),
    ],
)
def test_a_fault_names_its_file_line_and_date_and_the_mended_run_goes_on(cli, fault, line, message):
    source = "import memtrader\n\nclass Streak:\n    def decide(self, day):\n        if str(day.date) == '{}':\n"
    source += f"            {fault.replace('{', '{{').replace('}', '}}')}\n        return {{{{}}}}\n"
    Path("mine.py").write_text(source.format(DAYS[5]))
    stopped = cli(*RUN, *MINE, "--end", DAYS[7], "--out", "run")
    assert stopped.status == 1
    for part in (f"mine.py, line {line}: ", str(DAYS[5]), message, "memtrader resume run --strategy"):
        assert part in stopped.err
    Path("mine.py").write_text(source.format("never"))
    resumed = json.loads(cli("resume", "run", *MINE, "--json").out)
    assert (resumed["days"], [notice["code"] for notice in resumed["notices"]]) == (7, ["strategy"])
    assert f"edited before {DAYS[5]}" in resumed["warnings"][0]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("momentom", "", "Did you mean momentum?"),
        ("mine.py", "", "FILE.py:Class"),
        ("yours.py:Streak", "", "yours.py does not exist"),
        ("mine.py:Streek", STREAK, "classes with a decide method: Streak"),
        ("mine.py:Streak", "x = 1\nclass Streak(:", "mine.py, line 2: SyntaxError"),
        ("mine.py:Streak", "import nowhere", "mine.py, line 1: ModuleNotFoundError"),
        ("mine.py:Streak", "class Streak: pass", "a method decide(self, day)"),
        ("mine.py:Streak", STREAK.replace("days=2", "days"), "missing 1 required positional argument: 'days'"),
    ],
)
def test_a_strategy_that_cannot_be_made_is_refused_before_a_run_is(cli, name, source, message):
    Path("mine.py").write_text(source)
    refused = cli(*RUN, "--strategy", name, "--out", "run")
    assert (refused.status, message in refused.err, Path("run").exists()) == (2, True, False), refused.err


def test_a_module_beside_the_user_and_a_configs_relative_file_are_found(cli):
    Path("beside_the_user.py").write_text(STREAK)
    assert cli(*RUN, "--strategy", "beside_the_user:Streak").status == 0
    Path("configs").mkdir()
    Path("configs/my.toml").write_text('[run]\nstrategy = "../mine.py:Streak"\n[strategy]\ndays = 3\n')
    summary = json.loads(cli(*RUN, "--config", "configs/my.toml", "--json").out)
    assert summary["metrics"]["agent"]["cumulative_return"] == expected(3)


class Scheduled:
    def __init__(self, *signals):
        self.signals, self.positions = dict(zip(DAYS, signals, strict=False)), []

    def decide(self, day):
        self.positions.append(day.account.positions["ACME"])
        return {"ACME": self.signals[day.date]} if day.date in self.signals else {}


def test_a_weight_of_zero_closes_and_any_other_is_a_share_of_the_account():
    strategy = Scheduled(
        Signal("sell", 0.7, -0.25, "Dear."), Signal("failed", reason="no data"), Signal("sell", weight=0)
    )
    settings = {"backtest.allow_short": True, "backtest.cost_bps": 0, "backtest.borrow_rate": 0}
    run = run_backtest("ACME", data="data", strategy=strategy, warmup=0, end=DAYS[4], settings=settings)
    results, rows = run.results(), PRICES["ACME"]
    assert strategy.positions == [0, -1, -1, 0, 0]
    assert results.metrics["agent"].cumulative_return == pytest.approx(0.25 * (1 - rows[2][1] / rows[0][1]))
    assert results.decisions == {"buy": 0, "sell": 2, "hold": 2, "failed": 1}
    assert {notice.code for notice in results.notices} == {"failed"}
    assert run.decisions()[0]["signal"] == {"conviction": 0.7, "weight": -0.25}


def test_an_unrepeatable_strategy_fails_the_audit():
    run = run_backtest("ACME", data="data", strategy=Scheduled("buy"), warmup=0, end=DAYS[2])
    audit = audit_run(run.path, strategy=Scheduled("sell"))
    assert (audit.passed, "same arguments" in audit.reason) == (False, True)


def test_a_signal_for_a_ticker_that_is_not_trading_is_named():
    write_dataset(Path("halted"), {"ACME": walk([DAYS[0], DAYS[2]]), "BOLT": walk(DAYS[:3])})
    run = run_backtest(list(PRICES), data="halted", strategy=Scheduled("hold", "buy"), warmup=0)
    assert "ACME got signals while it was not in day.tickers" in "".join(run.results().warnings)
    assert run.results().metrics["agent"].trades == 0


def test_five_failures_in_a_row_stop_any_strategy():
    with pytest.raises(RunStoppedError, match="ACME failed 5 decisions in a row"):
        run_backtest("ACME", data="data", strategy=Scheduled(*["failed"] * 9), warmup=0)


def test_a_warmup_begins_once_there_is_a_bar_and_an_empty_frame_is_explained(cli):
    assert run_backtest("ACME", data="data", strategy="mine.py:Streak").results().warnings == []
    assert "ACME has no complete bar yet" in cli("backtest", "ACME", "--data", "data", "--warmup", 0, *MINE).err


def test_only_the_agent_can_be_ablated():
    with pytest.raises(ConfigError, match="use a sweep"):
        memtrader.run_ablation(settings={"run.tickers": "ACME", "run.data": "data", "run.strategy": "momentum"})


@pytest.mark.parametrize("protocol", ["realistic", "finllm"])
def test_the_momentum_strategy_is_the_momentum_baseline(protocol):
    metrics = run_backtest(list(PRICES), data="data", strategy="momentum", protocol=protocol).results().metrics
    assert metrics["agent"] == metrics["momentum"] != metrics["buy_and_hold"]


def test_sentiment_follows_the_datasets_labels_and_asks_a_model_only_for_the_rest():
    labels = {1: ["positive", "positive", "negative"], 2: ["negative"], 3: ["neutral"], 5: [None]}
    stories = [
        news(f"{DAYS[n]}T0{k}:12:00Z", f"Story {n}{k}", sentiment=label)
        for n, of_day in labels.items()
        for k, label in enumerate(of_day)
    ]
    write_dataset(Path("labelled"), {"ACME": PRICES["ACME"]}, {"ACME": stories})
    model = ScriptedScorer()
    run = run_backtest("ACME", data="labelled", strategy="sentiment", warmup=0, end=DAYS[4], backend=model)
    assert (list(run.decisions_frame().action), model.requests) == (["hold", "buy", "sell", "hold", "hold"], [])
    resume_run(run.path, end=DAYS[5], backend=model)
    assert {f"Story {n}0" in "".join(r.text for r in model.requests) for n in (1, 2, 3)} == {False}
    assert "Story 50" in "".join(request.text for request in model.requests)
    assert audit_run(run.path).passed


@pytest.mark.slow
def test_a_run_with_no_model_loads_and_downloads_none(tmp_path):
    script = """import sys, memtrader
run = memtrader.run_backtest("ACME", data="data", strategy="mine.py:Streak", start="2025-04-08", warmup=0)
assert memtrader.audit_run(run.path, strategy="mine.py:Streak").passed
heavy = {"torch", "transformers", "onnxruntime", "chromadb", "langchain_core", "openai"} & set(sys.modules)
sys.exit(str(heavy) if heavy else 0)"""
    environment = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "hub").exists()) == (0, False), done.stderr
