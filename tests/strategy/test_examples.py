"""The strategies in examples/, and the model and the memory that they are lent."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pydantic import create_model

import memtrader
from memtrader import Reply, RunStoppedError, audit_run, open_run, resume_run
from tests.journals import contents
from tests.models import SMALL_MODEL, Scripted

EXAMPLES = Path(__file__).parents[2] / "examples" / "strategies"
RULE, ONE_PROMPT, DEBATE = (
    f"{EXAMPLES / name}" for name in ("crossover.py:Crossover", "one_prompt.py:OnePrompt", "debate.py:Debate")
)
BOTH, END = ["VELQ", "ORBZ"], "2024-01-12"


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


class Mute(Scripted):
    """About ORBZ."""

    def generate(self, requests):
        for request, reply in zip(requests, super().generate(requests), strict=True):
            yield Reply("I would rather not.") if "ORBZ" in request.text else reply


@pytest.mark.slow
def test_the_rule_is_long_while_its_fast_average_leads(backtest, market, visit):
    run = backtest("VELQ", market, strategy=RULE, settings={"strategy.fast": 2, "strategy.slow": 5})
    closes = [float(line.split(",")[4]) for line in (market / "prices/VELQ.csv").read_text().splitlines()[1:]]
    leads = ["buy" if sum(closes[n - 2 : n]) / 2 > sum(closes[n - 5 : n]) / 5 else "sell" for n in range(5, 30)]
    assert list(run.decisions_frame().action) == ["hold"] * 5 + leads
    page = visit(run.path / "report.html", f"#day/VELQ/{END}")
    expect(page.locator("#panel")).to_contain_text("The fast average is")
    expect(page.locator("#memories")).to_be_hidden()
    assert "agent" not in page.locator("body").inner_text().lower()


@pytest.mark.slow
def test_one_prompt_gets_its_form_from_a_real_model_and_a_repeat_is_free(backtest, market):
    arguments = {"strategy": ONE_PROMPT, "backend": None, "model": SMALL_MODEL, "end": "2024-01-03", "cache": "shared"}
    first, again = (backtest("VELQ", market, **arguments) for _ in range(2))
    assert (first.results().decisions["failed"], first.results().usage.calls > 0) == (0, True)
    assert (again.results().usage.calls, again.decisions()) == (0, first.decisions())


def test_a_ticker_that_the_model_failed_is_failed_and_not_held(backtest, market):
    run = backtest(BOTH, market, strategy=ONE_PROMPT, backend=Mute(), end="2024-01-04")
    asked = [line for line in run.decisions("ORBZ") if run.decision("ORBZ", line["date"])["exchanges"]]
    assert {(line["status"], line["problem"]) for line in asked} == {("failed", "the reply holds no JSON object")}
    assert run.decisions("VELQ", failed=True) == []


@pytest.mark.slow
def test_the_debate_is_capped_resumed_audited_and_shown(backtest, market, server, visit):
    settings = {"llm.model": "openai:scripted", "llm.base_url": server.url}
    arguments = {"strategy": DEBATE, "backend": None, "end": END}
    estimate = memtrader.estimate_backtest(
        settings=settings | {"run.tickers": BOTH, "run.data": market, "run.warmup": 0, "run.end": END}, strategy=DEBATE
    )
    whole = backtest(BOTH, market, **arguments, settings=settings)
    assert whole.results().usage.calls == estimate.usage.calls > 30
    with pytest.raises(RunStoppedError, match="max_calls") as stop:
        backtest(BOTH, market, **arguments, settings=settings | {"llm.max_calls": 20})
    resumed = resume_run(stop.value.path, strategy=DEBATE, settings={"llm.max_calls": None})
    assert contents(resumed.path) == contents(whole.path)
    assert {"rewarded", "penalized"} <= {row[4] for row in contents(whole.path)["memory_events"]}
    assert audit_run(whole.path, strategy=DEBATE, days=2).passed
    day = next(
        day for line in reversed(whole.decisions("VELQ")) if (day := whole.decision("VELQ", line["date"]))["reply"]
    )
    assert (len(day["exchanges"]), day["signal"]["conviction"] > 0) == (3, True)
    assert day["recalled"][0]["text"] in day["prompt"]
    page = visit(whole.path / "report.html", f"#day/VELQ/{day['date']}")
    expect(page.locator("#panel details.request")).to_have_count(3)
    page.locator("#panel .recalled a").first.click()
    expect(page.locator("#panel")).to_contain_text(day["recalled"][0]["text"])


def test_a_strategy_cannot_swallow_a_cap_and_an_uncaught_bad_reply_stops_it(backtest, market):
    class Careless:
        def decide(self, day):
            try:
                return {"VELQ": "buy" if day.model.ask(f"Well, {day.date}?") else "sell"}
            except Exception:
                return {}

    class Trusting:
        def decide(self, day):
            return {"VELQ": day.model.ask("ORBZ?", create_model("Call", action=(str, ...))).action}

    with pytest.raises(RunStoppedError, match="max_calls") as stop:
        backtest("VELQ", market, strategy=Careless, settings={"llm.max_calls": 2})
    assert len(open_run(stop.value.path).decisions()) == 2
    with pytest.raises(RunStoppedError, match=r"test_examples.py, line \d+: ReplyError: .*no JSON object"):
        backtest("VELQ", market, strategy=Trusting, backend=Mute())
