import json
import signal
import threading
from concurrent.futures import wait
from pathlib import Path

import pytest

from memtrader import Config, ConfigError, RunStoppedError, estimate_backtest, open_run, resume_run
from memtrader.journal.folder import RunFolder, share_caps
from memtrader.llm.dispatch import in_background
from memtrader.llm.meter import Meter, Price, Tokens
from memtrader.prompts import estimate_tokens
from tests.journals import contents, query
from tests.models import Scripted, ScriptedScorer
from tests.processes import forked, status_of
from tests.servers import DROP, prompt_tokens, refusal

PRICES = {"llm.prompt_price": 2, "llm.output_price": 10}
TICKERS = ["VELQ", "ORBZ"]


@pytest.mark.slow
def test_calls_tokens_and_cost_are_what_the_server_saw(server, market, backtest):
    cheap = {"intake.model": "openai:cheap", "intake.prompt_price": 0.5, "intake.output_price": 0}
    run = backtest(TICKERS, market, backend=None, settings=server.settings | PRICES | cheap)
    read = {name: [prompt_tokens(b) for b in server.requests if b["model"] == name] for name in ("scripted", "cheap")}
    cost = (2 * sum(read["scripted"]) + 10 * 7 * len(read["scripted"]) + 0.5 * sum(read["cheap"])) / 1e6
    usage, calls = run.results().usage, len(server.requests)
    assert (usage.calls, usage.output_tokens, usage.cost) == (calls, 7 * calls, pytest.approx(cost))
    assert usage.prompt_tokens == sum(map(prompt_tokens, server.requests))
    assert query(run.path, "SELECT total(calls), total(cost) FROM spending") == [(calls, pytest.approx(cost))]


@pytest.mark.slow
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
    worst_call = (2 * 1.5 * 1400 + 10 * 400) / 1e6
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def bill(server):
    return sum(2 * prompt_tokens(body) + 10 * 7 for body in server.requests) / 1e6


def flags(server, **llm):
    settings = PRICES | {f"llm.{key}": value for key, value in llm.items()}
    return [*server.flags, *(part for key, value in settings.items() for part in ("--set", f"{key}={value}"))]


def killed_at(server, count, *arguments):
    """Run a command, kill it while the server holds its request number `count`, and return its exit status."""
    wanted, started = len(server.requests) + count, threading.Event()

    def kill(_):
        if len(server.requests) >= wanted and started.wait():
            process.kill()
            return DROP
        return None

    server.intercept = kill
    process = forked(*arguments)
    started.set()
    status, server.intercept = status_of(process), lambda _: None
    return status


def counted(path):
    with RunFolder(Path(path)).journal() as journal:
        return sum(entry.cost for entry in journal.spending())


@pytest.mark.slow
@pytest.mark.parametrize(("concurrency", "kills"), [(1, 10), (4, 3)])
def test_kills_hide_no_call_from_the_cap_or_from_the_reported_cost(cli, server, market, concurrency, kills):
    cap, limits = 0.12, flags(server, max_cost=0.12, concurrency=concurrency, max_output_tokens=50)
    start = ["backtest", *TICKERS, "--data", market, "--warmup", 0, "--out", "run", *limits]
    for kill in range(kills):
        assert killed_at(server, 1 + (kill + 2) % 5, *(["resume", "run"] if kill else start)) == -signal.SIGKILL
        assert counted("run") >= bill(server)
    assert "could pass llm.max_cost" in cli("resume", "run").err
    dearest = max(2 * prompt_tokens(body) + 10 * 7 for body in server.requests) / 1e6
    cost = open_run("run").results().usage.cost
    assert cap / 2 < bill(server) <= cost <= min(cap, bill(server) + kills * concurrency * dearest)
    assert query(Path("run"), "SELECT total(cost) FROM spending") == [(pytest.approx(cost),)]


@pytest.mark.parametrize(("fault", "is_billed"), [(DROP, True), ("hang", True), (refusal(503, "Busy."), False)])
def test_a_call_whose_reply_was_lost_counts_and_one_that_was_turned_away_does_not(
    server, market, backtest, fault, is_billed
):
    server.on_decisions(lambda _: None if server.decisions[1:] else server.hang() if fault == "hang" else fault)
    settings = server.settings | PRICES | {"llm.timeout": 2}
    usage = backtest("VELQ", market, backend=None, end="2024-01-03", settings=settings).results().usage
    assert (usage.calls, usage.cost >= bill(server)) == (len(server.requests) - (not is_billed), is_billed)


@pytest.mark.slow
def test_one_cap_covers_runs_in_several_processes_through_kills_and_repeats(cli, server, market):
    def start(name):
        limits = flags(server, max_cost=0.1, repeat=ord(name), max_output_tokens=50)
        return ["backtest", *TICKERS, "--data", market, "--warmup", 0, "--out", f"study/runs/{name}", *limits]

    Path("study").mkdir()
    share_caps(Path("study"))
    assert killed_at(server, 4, *start("a")) == -signal.SIGKILL
    share_caps(Path("study"))
    assert [status_of(each) for each in [forked(*start("b")), forked(*start("c"))]] == [1, 1]
    assert "The runs in" in cli("resume", "study/runs/a").err
    assert 0.07 < bill(server) <= sum(counted(f"study/runs/{name}") for name in "abc") <= 0.1


def test_a_shared_cap_counts_the_runs_that_were_there_before_it(market, backtest):
    arguments = {"end": "2024-01-03", "settings": {"llm.max_calls": 99}}
    calls = backtest("VELQ", market, out="study/first", **arguments).results().usage.calls
    share_caps(Path("study"))
    arguments["settings"]["llm.max_calls"] = calls + 1
    with pytest.raises(RunStoppedError, match=f"have made {calls + 1} calls"):
        backtest("VELQ", market, out="study/second", **arguments)


def test_a_run_waits_for_another_runs_call_that_may_leave_it_room(tmp_path):
    share_caps(tmp_path)
    first, second = (Meter({"job": Price(1e6, 0)}, max_cost=10) for _ in range(2))
    for meter, name in ((first, "a"), (second, "b")):
        (tmp_path / name).mkdir()
        meter.save_in(tmp_path / name)

    def call():
        with second.allow("job", [("step", Tokens(8, 0))]) as reserved:
            return len(reserved)

    with first.allow("job", [("step", Tokens(8, 0))]):
        waiting = in_background(call)
        assert not wait([waiting], 0.3).done
        first.record("job", "step", Tokens(2, 0))
    assert waiting.result(5) == 1
