import json
from datetime import timedelta
from pathlib import Path

import pytest

from memtrader import RunStoppedError, Signal, audit_run, replay_run, resume_run, run_backtest, score_decisions
from memtrader.backtest.weights import Risk
from tests.datasets import DAYS, news, ranging, walk, write_dataset
from tests.journals import contents, prompts, query
from tests.models import Scripted, ScriptedScorer, decision, is_decision

FALLING = [(DAYS[n], 100, 100, 100, 85 if n == 3 else 100) for n in range(7)]
RULES = {
    "portfolio.sizing": "volatility",
    "portfolio.max_weight": 0.6,
    "portfolio.target_volatility": 0.15,
    "portfolio.trailing_stop": 0.02,
    "portfolio.max_drawdown": 0.01,
    "portfolio.cooldown": 2,
}


class BuyWhenFlat:
    """It goes by the account, so that any fault in that changes its signals."""

    def __init__(self, stop_on=None):
        self.stop_on = stop_on

    def decide(self, day):
        assert day.date != self.stop_on
        account = day.account
        return {
            t: Signal("hold" if account.positions[t] else "buy", reason=f"{account.weights[t]:.4f}")
            for t in day.tickers
        }


class Reader:
    def decide(self, day):
        return {t: Signal("buy", reason=", ".join(d.title for d in day.documents(t))) for t in day.tickers}


def reasons(run):
    return {line["date"]: line["decision"]["summary_reason"] for line in run.decisions()}


def everything(run):
    return contents(run.path), query(run.path, "SELECT * FROM limits")


@pytest.fixture
def world():
    """Four markets, whose sessions overlap and cross midnight."""
    weekdays = [day for day in DAYS[:30] if (day.month, day.day) != (3, 20)]
    coin = [DAYS[0] + timedelta(days=n) for n in range(40)]
    days = {"ACME": DAYS[:30], "7203.T": weekdays, "BHP.AX": DAYS[:30], "VOD.L": DAYS[:30], "ETH-USD": coin}
    every = days | dict.fromkeys(("JPY=X", "AUD=X", "GBP=X"), DAYS[:30])
    write_dataset(Path("data"), {ticker: ranging(own, seed) for seed, (ticker, own) in enumerate(every.items())})
    return {"tickers": list(days), "data": "data", "start": DAYS[10], "warmup": 2, "settings": RULES}


def test_the_strategy_is_told_of_a_stop_and_show_gives_it(cli):
    data = write_dataset(Path("data"), {"ACME": FALLING})
    run = run_backtest("ACME", data=data, strategy=BuyWhenFlat, warmup=0, settings={"portfolio.stop_loss": 0.1})
    assert list(run.decisions_frame()["action"]) == ["buy", "hold", "hold", "hold", "buy", "hold", "hold"]
    assert [line["weight"] for line in run.decisions()] == [1] * 7
    assert run.decision("ACME", DAYS[4])["position"] == 0
    shown = " ".join(cli("show", run.path, "ACME", DAYS[3]).out.split())
    assert f"The stop_loss at 90 closed the position on {DAYS[3]}, at 90." in shown
    assert "stop_loss" in (run.path / "round_trips.csv").read_text()


@pytest.mark.parametrize("rules", [{"max_drawdown": 0.1}, {"rebalance": "monthly"}, {}])
def test_show_does_not_credit_the_account_with_a_position_that_it_did_not_hold(cli, rules):
    class Late:
        def decide(self, day):
            return {"ACME": "sell" if day.date == DAYS[0] else "buy"}

    prices = [(DAYS[n], price, price) for n, price in enumerate([100, 100, 80, 80, 88, 88])]
    data, settings = write_dataset(Path("data"), {"ACME": prices}), {f"portfolio.{k}": v for k, v in rules.items()}
    run = run_backtest("ACME", data=data, strategy=Late, warmup=0, settings=settings)
    shown = " ".join(cli("show", run.path, "ACME", DAYS[3]).out.split())
    assert run.decision("ACME", DAYS[3])["weight"] == (0 if rules else 1)
    assert "Outcome +10.0% right" in shown
    assert ("This leaves out the portfolio's rules" in shown) == bool(rules)


def test_a_finished_run_takes_other_rules_without_its_dataset_and_says_so(world):
    plain = run_backtest(**world | {"settings": {}}, strategy="momentum", out="plain")
    ruled = run_backtest(**world, strategy="momentum", out="ruled")
    Path("data").rename("gone")
    rescored = plain.results(RULES)
    assert (rescored.metrics, rescored.limits) == (ruled.results().metrics, ruled.results().limits)
    assert rescored.metrics["momentum"] == rescored.metrics["agent"] != plain.results().metrics["agent"]
    assert rescored.metrics["buy_and_hold"] == plain.results().metrics["buy_and_hold"]
    assert "were not made under these portfolio rules" in "".join(rescored.warnings)


@pytest.mark.parametrize("protocol", ["realistic", "finllm"])
def test_a_portfolio_over_several_markets_resumes_as_if_undisturbed_and_passes_its_audit(world, protocol):
    whole = run_backtest(**world, protocol=protocol, strategy=BuyWhenFlat(), out="whole")
    with pytest.raises(RunStoppedError):
        run_backtest(**world, protocol=protocol, strategy=BuyWhenFlat(DAYS[20]), out="stopped")
    assert everything(resume_run("stopped", strategy=BuyWhenFlat())) == everything(whole)
    assert {limit.name for limit in whole.results().limits} >= {"trailing_stop", "max_drawdown", "cooldown"}
    audit = audit_run("whole", strategy=BuyWhenFlat(), days=5)
    assert audit.passed, audit


@pytest.mark.parametrize("protocol", ["realistic", "finllm"])
def test_places_and_holding_periods_over_several_markets_resume_replay_and_rescore(world, protocol):
    class Restless(BuyWhenFlat):
        def decide(self, day):
            return {t: "sell" if day.account.weights[t] else "buy" for t in super().decide(day)}

    world |= {"protocol": protocol, "settings": {"portfolio.max_positions": 2, "portfolio.min_holding_days": 3}}
    whole = run_backtest(**world, strategy=Restless(), out="whole")
    with pytest.raises(RunStoppedError):
        run_backtest(**world, strategy=Restless(DAYS[20]), out="stopped")
    assert everything(resume_run("stopped", strategy=Restless())) == everything(whole)
    assert {limit.name for limit in whole.results().limits} >= {"max_positions", "min_holding_days"}
    assert min(trip.days_held for trip in whole.results().round_trips if trip.exit) == 3
    assert "min_holding_days" not in whole.results({"portfolio.min_holding_days": 0}).to_dict()["limits"]
    assert replay_run("whole", strategy=Restless()).difference is None
    audit = audit_run("whole", strategy=Restless(), days=5)
    assert audit.passed, audit


def test_the_audit_finds_weights_that_see_the_days_own_close(world, monkeypatch):
    honest = Risk.__init__

    def peeking(self, market):
        honest(self, market)
        self.complete(market.bars)

    monkeypatch.setattr(Risk, "__init__", peeking)
    audit = audit_run(run_backtest(**world, strategy=Reader).path, strategy=Reader)
    assert (audit.passed, audit.difference["what"] in ("account", "position")) == (False, True)


def test_the_audit_finds_a_limit_that_is_gone_from_the_journal(world):
    run = run_backtest(**world, strategy=Reader)
    query(run.path, "DELETE FROM limits WHERE name = 'trailing_stop'")
    audit = audit_run(run.path, strategy=Reader, days=1)
    assert (audit.passed, audit.difference["what"]) == (False, "account")


def test_a_strategys_weights_are_traded_and_its_decisions_score_alike_as_a_file():
    class Weighing:
        def decide(self, day):
            return {"ACME": Signal("buy", weight=0.8), "BOLT": Signal("sell", weight=-0.1)}

    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:5]), "BOLT": walk(DAYS[:5], 1)})
    run = run_backtest(["ACME", "BOLT"], data=data, strategy=Weighing, warmup=1)
    assert [line["weight"] for line in run.decisions()] == [0.8, 0] * 4
    assert "backtest.allow_short cut 4 weight(s)" in "".join(run.results().warnings)
    for name in ("decisions.jsonl", "decisions.csv"):
        again = score_decisions(run.path / name, data=data, settings={"backtest.allow_short": False})
        assert again.metrics["agent"] == run.results().metrics["agent"]
        assert "not used" not in "".join(again.warnings)


@pytest.mark.slow
def test_the_agents_conviction_is_the_probability_of_its_action(backtest, market):
    run = backtest("VELQ", market, backend=ScriptedScorer(), settings={"portfolio.sizing": "conviction"})
    buys = [line for line in run.decisions() if line["decision"]["investment_decision"] == "buy"]
    assert [line["weight"] for line in buys] == pytest.approx([b["probabilities"]["buy"] for b in buys], abs=1e-6) != []


@pytest.mark.parametrize(
    ("schedule", "decided"),
    [("weekly", [2, 5, 10, 15, 20]), ("monthly", [2, 21]), ("news", [3, 4, 11, 23])],
)
def test_a_schedule_decides_on_its_days_with_every_document_since_the_last(schedule, decided):
    arrivals = [3, 4, 11, 23]
    documents = [news(f"{DAYS[n]}T10:{n:02}:00Z", f"item {n}") for n in arrivals]
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:25])}, {"ACME": documents})
    settings = {"data": data, "strategy": Reader, "start": DAYS[2], "warmup": 0, "settings": {"run.schedule": schedule}}
    run = run_backtest("ACME", **settings, out="whole")
    spans = zip([-1, *decided], decided, strict=False)
    read = {str(DAYS[last]): ", ".join(f"item {n}" for n in arrivals if first < n <= last) for first, last in spans}
    assert reasons(run) == {day: titles or "No reason was given." for day, titles in read.items()}
    assert (run.results().days, run.results().warnings) == (23, [])
    assert audit_run(run.path, strategy=Reader, days=2).passed
    parts = run_backtest("ACME", **settings, end=DAYS[7], out="parts")
    for end in (8, 13, 24):
        resume_run(parts.path, end=DAYS[end], strategy=Reader)
    assert everything(parts) == everything(run)


def test_a_late_document_brings_a_decision_under_the_news_schedule():
    first = [news(f"{DAYS[2]}T10:00:00Z", "first")]
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:10])}, {"ACME": first})
    run = run_backtest("ACME", data=data, strategy=Reader, warmup=1, end=DAYS[6], settings={"run.schedule": "news"})
    with (data / "documents" / "ACME.jsonl").open("a") as file:
        file.write(json.dumps(news(f"{DAYS[4]}T10:00:00Z", "late")) + "\n")
    resume_run(run.path, end=DAYS[9], strategy=Reader)
    assert reasons(run) == {str(DAYS[2]): "first", str(DAYS[7]): "late"}
    assert audit_run(run.path, strategy=Reader).passed


def test_a_weekly_agent_is_asked_a_fifth_as_often_remembers_all_and_learns_from_the_whole_week(backtest):
    rows = walk(DAYS[:25], 3)
    documents = [
        news(f"{day}T10:0{k}:00Z", f"Acme opens plant {10 * n + k}")
        for n, day in enumerate(DAYS[:21])
        for k in range(3)
    ]
    data, model = write_dataset(Path("data"), {"ACME": rows}, {"ACME": documents}), Scripted(lambda _: decision("buy"))
    run = backtest("ACME", data, backend=model, settings={"run.schedule": "weekly"})
    assert sum(is_decision(request.schema) for request in model.requests) == 5
    assert query(run.path, "SELECT count(memory) FROM documents") == [(63,)]
    outcomes = [line["outcome"] for line in run.decisions()]
    weeks = [rows[n + 5][1] / rows[n][1] - 1 for n in (0, 5, 10, 15)]
    for key in ("return", "earned"):
        assert [outcome[key] for outcome in outcomes[:4]] == pytest.approx(weeks)
    assert (
        f"{abs(outcomes[0]['earned']):.1%} from the open over 5 trading days"
        in run.decision("ACME", DAYS[0])["reflection"]
    )
    assert "Each week you get a briefing" in prompts(run.path, "ACME")[str(DAYS[5])]
    assert audit_run(run.path, days=2).passed


def test_between_weekly_decisions_a_finllm_position_stays(backtest):
    data, model = write_dataset(Path("data"), {"ACME": walk(DAYS[:10])}), Scripted(lambda _: decision("buy"))
    results = backtest("ACME", data, backend=model, protocol="finllm", settings={"run.schedule": "weekly"}).results()
    assert results.metrics["agent"] == results.metrics["buy_and_hold"]
