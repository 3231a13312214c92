"""The user's edits of a run's memory hold from the next decision on, and the run can still be checked."""

import json

import pytest

from memtrader import InputError, audit_run, edit_memory, open_run, replay_run, resume_run, run_backtest
from memtrader.market.synth import synthesize
from tests.datasets import DAYS, news, snapshot, walk, write_dataset
from tests.journals import contents, prompts
from tests.models import Scripted

FADING = {"memory.short.decay": 0.2, "memory.short.top_k": 0, "memory.reflection.top_k": 0, "memory.links": 0}


@pytest.fixture
def data(tmp_path):
    items = [news(f"{DAYS[1]}T12:00Z", "Acme wins an order"), news(f"{DAYS[2]}T12:00Z", "Acme loses a lawsuit")]
    prices = {"ACME": walk(DAYS[:9]), "BOLT": walk(DAYS[:9], 1)}
    return write_dataset(tmp_path / "data", prices, {"ACME": items}, '[names]\nACME = "Acme"')


@pytest.fixture
def run(backtest, data):
    return backtest(["ACME", "BOLT"], data, end=DAYS[2], settings=FADING).path


def go_on(path, n):
    return resume_run(path, end=DAYS[n], backend=Scripted())


def id_of(path, text):
    return next(m["id"] for m in open_run(path).memories("ACME", forgotten=True) if m["text"].startswith(text))


def shown(path, text, ticker="ACME"):
    """Return a mark for each day, which says whether its prompt holds the text."""
    days = (open_run(path).decision(ticker, line["date"]) for line in open_run(path).decisions(ticker))
    return "".join("x" if text in day["prompt"] else "." for day in days)


@pytest.mark.slow
def test_a_note_and_a_pin_hold_from_the_next_decision_until_they_are_taken_back(run, cli):
    before, order = prompts(run, "ACME"), id_of(run, "Acme wins")
    done = cli("memory", run, "acme", "--note", "The founder is ill.", "--pin", order)
    assert f"after {DAYS[2]} will pin memory {order}" in done.out
    assert "The founder is ill" in cli("memory", run).out
    go_on(run, 4), go_on(run, 5)
    assert edit_memory(run) == []
    assert [m["text"] for m in open_run(run).memories() if m["pinned"]] == ["The founder is ill.", "Acme wins an order"]
    edit_memory(run, "ACME", forget=id_of(run, "The founder"), unpin=[order])
    warnings = go_on(run, 7).results().warnings
    marks = [shown(run, "The founder"), shown(run, "Acme wins an order"), shown(run, "The founder", "BOLT")]
    assert marks == ["...xxx..", ".x.xxx..", "........"]
    assert (prompts(run, "ACME").items() >= before.items(), "edited 4 time(s)" in "".join(warnings)) == (True, True)
    assert (audit_run(run).passed, replay_run(run).same) == (True, True)
    assert cli("report", run).status == cli("memory", run, "ACME", order).status == 0


@pytest.mark.slow
def test_a_forgotten_memory_is_never_recalled_again(backtest, data):
    kept, edited = (backtest("ACME", data, end=DAYS[2], settings={"memory.reflection.top_k": 0}).path for _ in "ab")
    edit_memory(edited, forget=id_of(edited, "Acme loses"))
    go_on(kept, 4), go_on(edited, 4)
    assert (shown(kept, "loses a lawsuit"), shown(edited, "loses a lawsuit")) == ("..xxx", "..x..")
    assert replay_run(edited).same


@pytest.mark.slow
def test_a_forgotten_pattern_does_not_come_back_from_the_same_days(tmp_path, backtest):
    ticker, *_ = synthesize(tmp_path / "market", companies=1, days=90)
    made = backtest(ticker, tmp_path / "market", strategy="memory", backend=None, end="2024-04-15")
    pattern = max((p for p in made.patterns().patterns if p["alive"]), key=lambda p: p["times_shown"])
    edit_memory(made.path, forget=pattern["id"])
    later = resume_run(made.path, end="2024-05-09")
    days = [later.decision(ticker, line["date"]) for line in later.decisions(start="2024-04-16")]
    used = {day["date"] for each in days for found in each["patterns"] for day in found["evidence"]}
    assert (bool(used), used & {day["date"] for day in pattern["evidence"]}) == (True, set())


def test_a_note_without_a_ticker_is_for_all_and_the_mask_covers_it(backtest, data):
    path = backtest(["ACME", "BOLT"], data, end=DAYS[1], settings={"agent.mask": True}).path
    edit_memory(path, note="Acme reports on March 20, 2025.")
    go_on(path, 2)
    assert (shown(path, "the company reports on [date]"), shown(path, "reports on [date]", "BOLT")) == ("..x", "..x")


@pytest.mark.slow
def test_a_waiting_edit_can_be_cancelled(run, cli, backtest, data):
    edit_memory(run, note="A slip.")
    assert json.loads(cli("memory", run, "--cancel", "--json").out) == {"edits": []}
    calm = backtest(["ACME", "BOLT"], data, end=DAYS[2], settings=FADING).path
    assert contents(go_on(run, 3).path) == contents(go_on(calm, 3).path)


@pytest.mark.slow
def test_another_run_inherits_neither_notes_nor_pins(run, backtest, data):
    edit_memory(run, "ACME", note="The founder is ill.", pin=id_of(run, "Acme loses"))
    heir = backtest("ACME", data, memory_from=go_on(run, 3).path)
    assert [m for m in heir.memories(forgotten=True) if m["pinned"] or m["kind"] == "note"] == []


@pytest.mark.parametrize(
    ("ticker", "edit", "says"),
    [
        ("ACNE", {"note": "Hello."}, "no ticker ACNE. It trades ACME, BOLT"),
        ("ACME", {"note": "Hello.", "pin": 999}, "no memory 999 of ACME"),
        ("ACME", {"pin": 2, "forget": 2}, "pin memory 2 is already given"),
        (None, {"forget": 1}, "name the ticker"),
        ("ACME", {"unpin": 2}, "is not pinned"),
        ("ACME", {"note": " \n"}, "this one has 0"),
        ("ACME", {"note": "x" * 1001}, "this one has 1,001"),
    ],
)
def test_a_wrong_edit_names_its_cause_and_changes_nothing(run, ticker, edit, says):
    before = snapshot(run)
    with pytest.raises(InputError, match=says):
        edit_memory(run, ticker, **edit)
    assert snapshot(run) == before


def test_a_strategy_without_memory_has_none_to_edit(data):
    with pytest.raises(InputError, match="uses no memory"):
        edit_memory(run_backtest("ACME", data=data, strategy="momentum", warmup=0).path, note="Hello.")
