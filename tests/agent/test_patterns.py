"""Patterns, on markets whose truth is known, with the real embedder."""

import json
import random
from datetime import date

import pytest

from memtrader import audit_run, explain_decision, resume_run, run_backtest
from memtrader.agent import patterns
from memtrader.errors import ConfigError, RunInterrupted
from memtrader.journal.decisions import action
from memtrader.market.calendar import Calendar
from tests.datasets import DAYS, news, write_dataset
from tests.journals import contents, prompts, query
from tests.models import Scripted, decision

KINDS = {
    "garden": ("{} plants a roof garden", "Gardeners lay out flower beds at {}"),
    "choir": ("{} starts a staff choir", "The choir of {} sings at a concert"),
    "canteen": ("{} changes its canteen's menu", "New lunches are served at {}"),
}
NAMES = '[names]\nACME = "Acme"\nBOLT = "Bolt"\n"7000.T" = "Kappa"\n'


def story(name, days, effect, seed=0, before_open="T08:00Z"):
    """Bars, news and each day's kind of news. `effect` gives a session's move from its number and that kind."""
    rng, close, bars, items, kinds = random.Random(seed), 100.0, [], [], {}
    for n, day in enumerate(days):
        kinds[str(day)] = kind = rng.choice(list(KINDS))
        items.append(news(f"{day}{before_open}", rng.choice(KINDS[kind]).format(name)))
        bars.append((day, close, close := round(close * (1 + effect(n, kind) + rng.gauss(0, 0.008)), 4)))
    return bars, items, kinds


def lasting(_, kind):
    return {"garden": 0.02, "choir": -0.02}.get(kind, 0)


def market_of(folder, effect, days=60):
    bars, items, kinds = story("Acme", DAYS[:days], effect)
    return write_dataset(folder, {"ACME": bars}, {"ACME": items}, NAMES), kinds


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    data, kinds = market_of(folder / "data", lasting)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        patch.setattr("memtrader.llm.session.open_backend", None)
        return run_backtest("ACME", data=data, strategy="memory", warmup=30, out=folder / "run"), kinds


def test_the_memory_strategy_takes_each_patterns_side_and_closes_otherwise(learned):
    run, kinds = learned
    days = [run.decision("ACME", line["date"]) for line in run.decisions()]
    assert {action(day) for day in days if kinds[day["date"]] == "garden"} == {"buy"}
    assert {action(day) for day in days if kinds[day["date"]] == "choir"} == {"sell"}
    for day in days:
        cited = day["decision"]["reflection_memory_index"]
        assert [pattern["id"] for pattern in day["patterns"]] == ([cited] if cited > 0 else [])
        assert day["patterns"] or day["position_after"] == 0
    assert any(not day["patterns"] and day["position"] == 1 for day in days)
    assert (run.results().usage.calls, days[0]["reason_by"]) == (0, "code")


def test_a_patterns_evidence_is_the_settled_days_of_its_kind(learned):
    run, kinds = learned
    today = max(day for day, kind in kinds.items() if kind == "garden")
    (pattern,) = run.decision("ACME", today)["patterns"]
    opens = dict(query(run.path, "SELECT date, open FROM bars"))
    dates = list(opens)
    # The move up to the last open is not known until that bar is complete.
    settled = [day["date"] for day in pattern["evidence"]]
    same = "SELECT date FROM documents WHERE title = ? AND date < ?"
    assert {day for (day,) in query(run.path, same, pattern["news"], dates[dates.index(today) - 1])} <= set(settled)
    assert ({kinds[day] for day in settled}, settled[-1] < dates[dates.index(today) - 1]) == ({"garden"}, True)
    moves = [opens[dates[dates.index(day) + 1]] / opens[day] - 1 for day in settled]
    assert [day["excess"] for day in pattern["evidence"]] == pytest.approx(moves, abs=1e-6)
    assert (
        f"on {sum(m > 0 for m in moves)} of {pattern['days']} days, by {sum(moves) / len(moves):.1%}" in pattern["text"]
    )
    assert pattern["expected_return"] == pytest.approx(0.02, abs=0.007)


def test_the_command_lists_patterns_with_a_record_that_beats_luck(learned, cli):
    listed = json.loads(cli("patterns", learned[0].path, "--json").out)
    assert {pattern["expected_return"] > 0 for pattern in listed["patterns"] if pattern["alive"]} == {True, False}
    assert (listed["record"]["forecasts"], listed["record"]["direction"]["low"] > 0.4) == (29, True)
    assert "more than luck" in cli("patterns", learned[0].path).out
    assert audit_run(learned[0].path, days=3).passed


@pytest.mark.parametrize(("effect", "placebo"), [(lambda *_: 0, False), (lasting, True)])
def test_noise_and_shuffled_outcomes_establish_nothing(tmp_path, backtest, cli, effect, placebo):
    data, _ = market_of(tmp_path / "data", effect)
    run = backtest("ACME", data, strategy="memory", backend=None, settings={"agent.placebo": placebo})
    assert "Memory has established nothing." in cli("patterns", run.path).out


def test_a_pattern_is_retired_when_its_evidence_fails(tmp_path, backtest):
    data, _ = market_of(tmp_path / "data", lambda n, kind: lasting(n, kind) * (1 if n < 25 else -1), days=65)
    patterns = backtest("ACME", data, strategy="memory", backend=None).patterns().patterns
    early = [pattern for pattern in patterns if pattern["established"] < str(DAYS[25]) < (pattern["retired"] or "9")]
    assert early
    assert not any(pattern["alive"] for pattern in early)


def test_the_markets_move_is_no_pattern(tmp_path, backtest):
    bars, items, _ = story("Acme", DAYS[:50], lasting)
    data = write_dataset(tmp_path / "data", {"ACME": bars, "IDX": bars}, {"ACME": items}, f'benchmark = "IDX"\n{NAMES}')
    assert backtest("ACME", data, strategy="memory", backend=None).patterns().patterns == []


@pytest.mark.parametrize("preset", ["compact", "full"])
def test_the_agent_is_shown_a_pattern_can_cite_it_and_why_finds_it(tmp_path, backtest, preset):
    def follow(request):
        legal = request.schema["properties"]["reflection_memory_index"]["enum"]
        shown = request.prompt[-1].content
        cited = [id_ for id_ in legal if f"[{id_}] After news like" in shown and "beat the market" in shown]
        return decision("buy", reflection=cited[0]) if cited else decision("hold")

    data, kinds = market_of(tmp_path / "data", lasting, days=35)
    run = backtest("ACME", data, backend=Scripted(follow), settings={"agent.preset": preset})
    day = run.decision("ACME", max(day for day, kind in kinds.items() if kind == "garden"))
    (pattern,) = day["patterns"]
    assert (pattern["text"] in day["prompt"], day["decision"]["reflection_memory_index"]) == (True, pattern["id"])
    assert "pattern" not in run.decision("ACME", DAYS[0])["prompt"].rpartition("[user]")[2].lower()
    why = explain_decision(run.path, "ACME", day["date"], backend=Scripted(follow))
    assert [memory.id for memory in why.memories if memory.changes_action] == [pattern["id"]]
    assert pattern["source"] in [memory.id for memory in why.memories]


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_patterns(learned, tmp_path):
    def interrupt(progress):
        if progress.done == 33:
            raise KeyboardInterrupt

    whole = learned[0]
    with pytest.raises(RunInterrupted):
        run_backtest("ACME", data=whole.config.run.data, strategy="memory", warmup=30, out="run", progress=interrupt)
    assert contents(resume_run("run").path) == contents(whole.path)


@pytest.mark.slow
def test_shared_memory_pools_tickers_across_time_zones_and_obeys_the_clock(tmp_path, backtest):
    tokyo = [day for day in Calendar("XTKS", DAYS[0], date(2025, 6, 1)).days if DAYS[0] <= day <= DAYS[29]]
    acme, kappa = story("Acme", DAYS[:30], lasting), story("Kappa", tokyo, lasting, 1, "T06:00+09:00")
    prices = {"ACME": acme[0], "7000.T": kappa[0]}
    in_dollars = f'{NAMES}\n[currencies]\n"7000.T" = "USD"'
    data = write_dataset(tmp_path / "data", prices, {"ACME": acme[1], "7000.T": kappa[1]}, in_dollars)
    both = ["ACME", "7000.T"]
    pooled = backtest(both, data, cache="one", settings={"memory.shared": True})
    assert {day["ticker"] for p in pooled.patterns("7000.T").patterns for day in p["evidence"]} == set(both)
    assert audit_run(pooled.path, days=4).passed
    apart, alone = backtest(both, data, cache="one"), backtest("ACME", data, cache="one")
    assert prompts(apart.path, "ACME") == prompts(alone.path, "ACME") != prompts(pooled.path, "ACME")


def test_the_evidence_is_a_bounded_window(tmp_path, backtest, monkeypatch):
    monkeypatch.setattr("memtrader.agent.patterns.WINDOW", 20)
    data, kinds = market_of(tmp_path / "data", lasting, days=50)
    today = max(day for day, kind in kinds.items() if kind == "garden")
    (pattern,) = backtest("ACME", data, strategy="memory", backend=None).decision("ACME", today)["patterns"]
    assert pattern["evidence"][0]["date"] >= str(DAYS[DAYS.index(date.fromisoformat(today)) - 21])


def test_under_finllm_the_memory_strategy_stays_out_with_a_hold_and_warns_of_no_prompt(learned, backtest):
    run = backtest("ACME", learned[0].config.run.data, strategy="memory", protocol="finllm", end=DAYS[29])
    assert {action(line) for line in run.decisions() if line["signal"]["weight"] == 0} == {"hold"}
    assert "dropped" not in [notice.code for notice in learned[0].results().notices]


def test_the_memory_strategy_needs_patterns(market, backtest):
    with pytest.raises(ConfigError, match=r"needs memory\.patterns"):
        backtest("VELQ", market, strategy="memory", settings={"agent.preset": "classic"})


@pytest.mark.slow
def test_a_long_run_fits_far_less_often_than_daily_and_resumes_to_the_same(tmp_path, monkeypatch):
    fits, regression = [], patterns.NewsRegression
    monkeypatch.setattr(patterns, "NewsRegression", lambda *days: fits.append(days) or regression(*days))
    write_dataset(tmp_path / "data", *({"ACME": part} for part in story("Acme", DAYS[:130], lasting)[:2]), NAMES)
    arguments = {"data": "data", "strategy": "memory", "warmup": 0}
    whole = run_backtest("ACME", **arguments, out="whole")
    assert 30 < len(fits) < 50
    resumed = resume_run(run_backtest("ACME", **arguments, end=DAYS[109], out="parts").path, end=DAYS[129])
    assert contents(resumed.path) == contents(whole.path)


@pytest.mark.slow
@pytest.mark.parametrize("does_news_tell", [False, True])
def test_the_record_of_size_credits_what_news_tells_and_not_which_stock_moves_most(tmp_path, backtest, does_news_tell):
    rng = random.Random(3)
    steady = story("Acme", DAYS[:90], lambda *_: rng.choice([-0.05, 0.05]))
    is_jump = (lambda _, kind: kind == "garden") if does_news_tell else (lambda n, _: n % 8 == 0)
    jumpy = story("Bolt", DAYS[:90], lambda *day: rng.choice([-0.12, 0.12]) * is_jump(*day), seed=1)
    data = write_dataset(
        tmp_path / "data", {"ACME": steady[0], "BOLT": jumpy[0]}, {"ACME": steady[1], "BOLT": jumpy[1]}, NAMES
    )
    size = backtest(["ACME", "BOLT"], data, strategy="memory", backend=None).patterns().record.size
    assert (size.low > 0) == does_news_tell


def patterns_of(backtest, folder, bars, items):
    run = backtest("ACME", write_dataset(folder, {"ACME": bars}, {"ACME": items}, NAMES), strategy="memory")
    return run, [run.decision("ACME", line["date"])["patterns"] for line in run.decisions()]


@pytest.mark.parametrize("seed", range(3))
def test_one_huge_day_makes_no_pattern_of_the_news_that_came_with_it(backtest, tmp_path, seed):
    bars, items, _ = story("Acme", DAYS[:50], lambda n, _: 0.11 * (n == 20), seed)
    for title in ("A fund lists Acme among its holdings", "Acme raises its outlook", "Acme hires a new auditor"):
        days = random.Random(f"{seed} {title}").sample(range(21, 50), 6)
        items += [news(f"{DAYS[n]}T08:{n:02}Z", title) for n in (20, *days)]
    assert not any(patterns_of(backtest, tmp_path / "data", bars, items)[1])


def test_two_kinds_of_news_that_always_come_together_make_one_pattern(backtest, tmp_path):
    bars, items, kinds = story("Acme", DAYS[:60], lambda _, kind: 0.025 * (kind == "garden"))
    items += [news(f"{day}T08:05Z", "Acme files its tax return") for day, kind in kinds.items() if kind == "garden"]
    run, shown = patterns_of(backtest, tmp_path / "data", bars, items)
    rises = [[pattern for pattern in day if pattern["expected_return"] > 0] for day in shown]
    assert max(map(len, rises)) == 1
    assert sum(p["alive"] and p["expected_return"] > 0 for p in run.patterns().patterns) == 1
