import json
from pathlib import Path

import pytest

from memtrader import Config, ConfigError, RunStoppedError, estimate_backtest, open_run, resume_run
from memtrader.prompts import estimate_tokens
from tests.journals import contents, query
from tests.models import Scripted, ScriptedScorer
from tests.servers import prompt_tokens

PRICES = {"llm.prompt_price": 2, "llm.output_price": 10}
TICKERS = ["VELQ", "ORBZ"]


def test_calls_tokens_and_cost_are_what_the_server_saw(server, market, backtest):
    cheap = {"intake.model": "openai:cheap", "intake.prompt_price": 0.5, "intake.output_price": 0}
    run = backtest(TICKERS, market, backend=None, settings=server.settings | PRICES | cheap)
    read = {name: [prompt_tokens(b) for b in server.requests if b["model"] == name] for name in ("scripted", "cheap")}
    cost = (2 * sum(read["scripted"]) + 10 * 7 * len(read["scripted"]) + 0.5 * sum(read["cheap"])) / 1e6
    usage, calls = run.results().usage, len(server.requests)
    assert (usage.calls, usage.output_tokens, usage.cost) == (calls, 7 * calls, pytest.approx(cost))
    assert usage.prompt_tokens == sum(map(prompt_tokens, server.requests))
    assert query(run.path, "SELECT total(calls), total(cost) FROM spending") == [(calls, pytest.approx(cost))]


@pytest.mark.parametrize("served", [True, False])
def test_a_cap_on_calls_is_met_exactly_and_nothing_is_paid_twice(server, market, backtest, tmp_path, served):
    backend, settings = (None, server.settings) if served else (ScriptedScorer(), {})
    calm = backtest(TICKERS, market, backend=backend, settings=settings, end="2024-01-12")
    requests = server.requests if served else backend.requests
    total = len(requests)
    with pytest.raises(RunStoppedError, match=r"has made 7 calls.*--set llm.max_calls=MORE") as stop:
        backtest(TICKERS, market, backend=backend, settings=settings | {"llm.max_calls": 7}, end="2024-01-12")
    assert len(requests) - total == 7
    with pytest.raises(RunStoppedError):
        resume_run(stop.value.path, backend=backend, settings={"llm.max_calls": total - 1})
    assert len(requests) - total == open_run(stop.value.path).results().usage.calls == total - 1
    run = resume_run(stop.value.path, backend=backend, settings={"llm.max_calls": total})
    assert (len(requests) - total, contents(run.path)) == (total, contents(calm.path))


@pytest.mark.parametrize("served", [True, False])
def test_a_cap_on_money_is_never_passed_also_where_a_model_reports_no_tokens(server, market, backtest, served):
    settings = PRICES | {"llm.max_cost": 0.03} | (server.settings if served else {})
    with pytest.raises(RunStoppedError, match=r"could pass llm.max_cost") as stop:
        backtest(TICKERS, market, backend=None if served else Scripted(), settings=settings)
    worst_call = (2 * 1400 + 10 * 400) / 1e6
    assert 0.03 - worst_call < open_run(stop.value.path).results().usage.cost <= 0.03


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm.max_cost": 5}, "needs llm.prompt_price"),
        ({"llm.prompt_price": 1}, "needs both"),
        (PRICES | {"intake.model": "anthropic:any"}, "Set intake.prompt_price"),
        (PRICES | {"embeddings.model": "openai:any"}, "Set embeddings.prompt_price"),
    ],
)
def test_a_cost_that_would_leave_something_out_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        Config().with_settings(settings)


def test_prices_set_after_a_run_has_finished_cover_it(market, backtest):
    run = backtest("VELQ", market, end="2024-01-05")
    before, after = run.results().usage, resume_run(run.path, settings=PRICES).results().usage
    assert (before.cost, after.cost) == (
        None,
        pytest.approx((2 * before.prompt_tokens + 10 * before.output_tokens) / 1e6),
    )


@pytest.mark.usefixtures("classic")
def test_a_dry_run_calls_and_writes_nothing_and_comes_close(cli, server, market):
    flags = ["--set", "llm.prompt_price=2", "--set", "llm.output_price=0", "--json", *server.flags]
    backtest = ["backtest", *TICKERS, "--data", market, "--warmup", 5, "--out", "run", *flags]
    estimate = json.loads(cli(*backtest, "--dry-run").out)
    assert (server.requests, Path("run").exists(), estimate["days"], estimate["warmup_days"]) == ([], False, 25, 5)
    usage = json.loads(cli(*backtest).out)["usage"]
    # This server gives no probabilities, so it is never asked about the six anchors.
    assert estimate["usage"]["calls"] == usage["calls"] + 6
    sent = sum(estimate_tokens(message["content"]) for body in server.requests for message in body["messages"])
    assert estimate["usage"]["cost"] == pytest.approx(2 * sent / 1e6, rel=0.25)
    again = json.loads(cli(*backtest, "--dry-run").out)["usage"]
    assert (again["calls"], again["cost"]) == (0, 0)


def test_a_dry_run_needs_no_key_and_says_when_a_cap_is_too_low(cli, market):
    ran = cli("backtest", "VELQ", "--data", market, "--model", "anthropic:any", "--set", "llm.max_calls=3", "--dry-run")
    assert (ran.status, "would take about" in ran.out, "llm.max_calls is 3" in ran.err) == (0, True, True)


def test_a_dry_run_counts_the_steps_of_calibration(market, backtest):
    settings = {"run.tickers": "VELQ", "run.data": market, "run.warmup": 0}
    steps = {step.purpose: step.calls for step in estimate_backtest(settings=settings, backend=ScriptedScorer()).steps}
    real = dict(query(backtest("VELQ", market, backend=ScriptedScorer()).path, "SELECT purpose, calls FROM spending"))
    assert steps == pytest.approx(real, rel=0.3, abs=3)


def test_offline_replays_without_the_server_or_its_key_and_stops_at_a_miss(server, market, backtest, monkeypatch):
    monkeypatch.setenv("MY_KEY", "any")
    hosted = {"embeddings.model": "openai:small", "embeddings.base_url": server.url, "llm.api_key_env": "MY_KEY"}
    arguments = {"backend": None, "cache": "shared", "settings": server.settings | hosted}
    first = backtest(TICKERS, market, end="2024-01-12", **arguments)
    monkeypatch.delenv("MY_KEY")
    server.requests.clear()
    arguments["settings"] |= {"llm.offline": True}
    assert contents(backtest(TICKERS, market, end="2024-01-12", **arguments).path) == contents(first.path)
    with pytest.raises(RunStoppedError, match=r"llm.offline is on, and the cache has no reply") as stop:
        backtest(TICKERS, market, **arguments)
    assert (open_run(stop.value.path).decisions(), server.requests) == (first.decisions(), [])
