"""What an agent learns and is told, seen through whole runs."""

import json
import re

import numpy as np
import pytest

from memtrader.prompts import estimate_tokens
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import query
from tests.models import Scripted, ScriptedScorer, decision

ROWS = [(DAYS[0], 100, 110), (DAYS[1], 121, 99), (DAYS[2], 90, 108), (DAYS[3], 100, 54)]
HALVED = f'[moves.ACME]\n{DAYS[3]} = "real"'

REPLIES = "SELECT reply FROM exchanges WHERE purpose ="


def always(action, **indexes):
    return Scripted(lambda request: decision(action, **indexes))


@pytest.mark.parametrize(
    ("protocol", "horizon", "opens", "outcomes"),
    [
        ("realistic", 1, True, [(0, 2, 121 / 100), (1, 3, 90 / 121)]),
        ("realistic", 2, True, [(0, 3, 90 / 100)]),
        ("realistic", 1, False, [(0, 2, 99 / 110), (1, 3, 108 / 99)]),
        ("finllm", 1, True, [(0, 1, 99 / 110), (1, 2, 108 / 99), (2, 3, 54 / 108)]),
        ("finllm", 3, True, [(0, 3, 54 / 110)]),
        ("realistic", 4, True, []),
    ],
)
def test_a_decision_settles_once_its_last_bar_is_visible_and_not_before(
    tmp_path, backtest, protocol, horizon, opens, outcomes
):
    data = write_dataset(tmp_path / "data", {"ACME": [(day, opens and o, c) for day, o, c in ROWS]}, {}, HALVED)
    run = backtest("ACME", data, protocol=protocol, settings={"agent.horizon": horizon})
    expected = [(str(DAYS[made]), str(DAYS[settled]), pytest.approx(ratio - 1)) for made, settled, ratio in outcomes]
    assert query(run.path, "SELECT date, settled_on, change FROM outcomes") == expected
    assert query(run.path, "SELECT count(*) FROM memories") == [(len(outcomes),)]


def test_a_reflection_holds_the_facts_of_its_day(tmp_path, backtest):
    data = write_dataset(tmp_path / "data", {"ACME": ROWS}, {"ACME": [news(DAYS[0], "Acme opens a depot")]})
    assert backtest("ACME", data, backend=always("buy")).decision("ACME", DAYS[1])["reflection"] == (
        'After "Acme opens a depot", the stock fell 25.6% from the open to the next. '
        "I chose buy and was long, which earned -25.6%."
    )


@pytest.mark.parametrize(
    ("action", "changes"), [("buy", [("rewarded", 40.5 + 15)]), ("sell", [("penalized", 40.5 - 15)]), ("hold", [])]
)
def test_feedback_reaches_the_cited_memory_alone(tmp_path, backtest, action, changes):
    documents = [news("2025-03-03T10:00Z", "Acme wins an order"), news("2025-03-03T11:00Z", "Acme loses a lawsuit")]
    data = write_dataset(tmp_path / "data", {"ACME": ROWS[:3]}, {"ACME": documents})
    run = backtest("ACME", data, backend=always(action, short=1))
    found = query(run.path, "SELECT memory, change, importance FROM memory_events WHERE change != 'born'")
    assert found == [(1, change, pytest.approx(importance)) for change, importance in changes]


def test_a_lesson_is_recalled_by_the_situation_that_it_was_learned_in(tmp_path, backtest):
    titles = ["Acme moves its office to a new building", "Quarterly profit doubles", "Storm closes the harbour"]
    titles += ["A podcast about pumps", "The firm relocates its headquarters"]
    documents = [news(f"{day}T10:00:00Z", title) for day, title in zip(DAYS, titles, strict=False)]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:5])}, {"ACME": documents})
    recalled = backtest("ACME", data, settings={"memory.reflection.top_k": 1}).decision("ACME", DAYS[4])["recalled"]
    (lesson,) = (memory for memory in recalled if memory["layer"] == "reflection")
    assert titles[0] in lesson["text"]


@pytest.mark.parametrize(
    ("protocol", "risk", "stances"),
    [
        ("realistic", "adaptive", "ssaaass"),
        ("finllm", "adaptive", "saaasss"),
        ("realistic", "seeking", "sssssss"),
        ("realistic", "averse", "aaaaaaa"),
    ],
)
def test_the_adaptive_stance_is_averse_for_three_days_after_a_loss(tmp_path, backtest, protocol, risk, stances):
    prices = [(100, 100), (100, 90), *[(90, 90)] * 5]
    data = write_dataset(tmp_path / "data", {"ACME": [(d, *pair) for d, pair in zip(DAYS, prices, strict=False)]})
    run = backtest("ACME", data, protocol=protocol, backend=always("buy"), settings={"agent.risk": risk})
    assert "".join(re.search(r"risk-(.)", run.decision("ACME", day)["prompt"])[1] for day in DAYS[:7]) == stances


def test_a_loss_that_the_agent_sat_out_leaves_its_stance_alone(tmp_path, backtest):
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": ROWS}), backend=always("sell"))
    assert query(run.path, "SELECT DISTINCT stance FROM days") == [("seeking",)]


@pytest.mark.usefixtures("classic")
def test_the_warm_up_is_learned_from_but_not_scored_and_ends_flat(market, backtest):
    run = backtest("VELQ", market, start="2024-01-05", end="2024-01-08", warmup=20, backend=always("buy"))
    assert query(run.path, "SELECT scored, position FROM days") == [(0, 0), (0, 1), (0, 1), (1, 0), (1, 1)]
    assert [line["date"] for line in run.decisions()] == ["2024-01-05", "2024-01-08"]
    # The third day's outcome ends with the open of the 5th, which follows that day's decision.
    assert sum(m["layer"] == "reflection" for m in run.decision("VELQ", "2024-01-05")["recalled"]) == 2
    assert "VELQ: the prices allow 3 of the 20 warm-up days." in run.results().warnings


@pytest.mark.usefixtures("classic")
def test_a_run_starts_with_the_reports_that_would_still_be_alive(tmp_path, backtest):
    reports = [
        news("2024-08-01", "Faded quarter", kind="10-Q", text="Long. " * 500),
        news("2024-08-01", "Old year", kind="10-K"),
        news("2025-02-13", "Last quarter", kind="10-Q"),
    ]
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": ROWS}, {"ACME": reports}))
    first = run.decision("ACME", DAYS[0])
    found = {m["text"]: (m["layer"], m["age"], m["importance"]) for m in first["recalled"]}
    assert found["Last quarter"] == ("middle", 10, pytest.approx(0.5 * 0.967**10))
    assert set(found) == {"Old year", "Last quarter"}
    assert [exchange["purpose"] for exchange in first["exchanges"]] == ["decision"]


@pytest.mark.slow
@pytest.mark.usefixtures("classic")
def test_every_ten_reflections_bring_an_extended_one_to_the_long_layer(market, backtest):
    run = backtest("VELQ", market)
    sql = """SELECT born, layer FROM memories JOIN memory_events ON memory = memories.id
             WHERE kind = 'extended_reflection' AND change = 'born'"""
    assert query(run.path, sql) == [(11, "long"), (21, "long")]
    requests = query(run.path, "SELECT request FROM exchanges WHERE purpose = 'extended reflection'")
    assert [request.count("- After") for (request,) in requests] == [10, 10]


def test_prompts_hold_neither_price_levels_nor_dates(tmp_path, backtest):
    documents = [news(day, "Routine news") for day in DAYS[:12]]
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:12])}, {"ACME": documents}))
    sent = " ".join(
        m["content"] for (r,) in query(run.path, "SELECT request FROM exchanges") for m in json.loads(r)["prompt"]
    )
    assert "over 5 days" in sent
    assert re.findall(r"\d,?\d{3}|March", sent) == []


@pytest.mark.slow
def test_a_tight_budget_drops_the_lowest_scored_memories_whole(market, backtest):
    by_score_alone = {"memory.patterns": False, "memory.links": 0}
    roomy, tight = (
        backtest("VELQ", market, backend=always("hold"), settings={"agent.prompt_tokens": n, **by_score_alone})
        for n in (5000, 1100)
    )
    full, fitted = (run.decision("VELQ", "2024-02-13") for run in (roomy, tight))
    assert estimate_tokens(fitted["prompt"]) <= 1100 < estimate_tokens(full["prompt"])
    filing = min((m for m in full["recalled"] if m["kind"].endswith("_report")), key=lambda m: m["age"])
    by_priority = sorted(full["recalled"], key=lambda m: (not m["reserved"], m is not filing, -m["score"]))
    assert {m["id"] for m in fitted["recalled"]} == {m["id"] for m in by_priority[: len(fitted["recalled"])]}
    assert all(m["text"] in fitted["prompt"] for m in fitted["recalled"])
    assert any("agent.prompt_tokens" in warning for warning in tight.results().warnings)


def test_calibration_removes_a_standing_lean_and_keeps_raw_scores(market, backtest):
    run = backtest("VELQ", market, backend=ScriptedScorer())
    prior, raw = (
        np.array([json.loads(reply)["log_probabilities"] for (reply,) in query(run.path, f"{REPLIES} '{purpose}'")])
        for purpose in ("prior", "action")
    )
    assert set(raw.argmax(axis=1)) == {1}
    actions = [line["decision"]["investment_decision"] for line in run.decisions()]
    assert actions == [("buy", "sell", "hold")[n] for n in (raw - prior.mean(axis=0)).argmax(axis=1)]
    assert actions.count("sell") < 20
    for line in run.decisions():
        assert line["decision"]["investment_decision"] == max(line["probabilities"], key=line["probabilities"].get)
