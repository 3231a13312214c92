import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from memtrader import audit_run, resume_run
from memtrader.agent import lessons
from memtrader.agent import trader as agent
from memtrader.market.calendar import Calendar
from memtrader.market.view import MarketView
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted, ScriptedScorer, decision

END = "2024-01-19"


def tomorrows_bar(monkeypatch):
    def recent_return(view, days):
        bars = [bar for bar in view._bars if bar.day <= view._today]
        return bars[-1].close / bars[-1 - days].close - 1 if len(bars) > days else None

    monkeypatch.setattr(MarketView, "recent_return", recent_return)


def a_document_two_hours_early(monkeypatch):
    known_by = Calendar.known_by
    monkeypatch.setattr(Calendar, "known_by", lambda *arguments: known_by(*arguments) - timedelta(hours=2))


def a_reflection_settled_early(monkeypatch):
    def settle(decision, view, *others):
        outcome, today = lessons.settle(decision, view, *others), next(b for b in view._bars if b.day == view._today)
        return outcome and replace(outcome, move=outcome.move._replace(stock=today.close / today.open - 1))

    monkeypatch.setattr(agent, "settle", settle)


@pytest.mark.parametrize("leak", [tomorrows_bar, a_document_two_hours_early, a_reflection_settled_early])
def test_a_planted_leak_is_caught_whether_or_not_the_audit_has_it_too(market, backtest, monkeypatch, cli, leak):
    with monkeypatch.context() as leaking:
        leak(leaking)
        run = backtest("VELQ", market, end=END, settings={"agent.horizon": 1})
        done = cli("audit", run.path, "--json")
    found = json.loads(done.out)
    assert (done.status, found["passed"]) == (1, False)
    assert found["reason"].startswith("What came after the decision")
    assert found["difference"]["journal"] != found["difference"]["rebuilt"]
    assert "The audit failed." in (run.path / "report.html").read_text(encoding="utf-8")
    assert audit_run(run.path).passed is not True


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"backend": ScriptedScorer()},
        {"protocol": "finllm", "settings": {"agent.placebo": True, "agent.mask": True, "agent.horizon": 2}},
        {"backend": Scripted(lambda request: "nonsense" if len(request.text) % 3 == 0 else None)},
    ],
    ids=["calibrated", "finllm with every control", "with failures"],
)
def test_a_sound_run_passes_with_no_model_and_no_cache(market, backtest, monkeypatch, tmp_path, arguments):
    run = backtest(["VELQ", "ORBZ"], market, end=END, warmup=2, **arguments)
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / "empty"))
    found = audit_run(run.path, days=3)
    assert (found.passed, len(found.days), str(found.days[-1])) == (True, 3, END)


def test_a_forward_run_with_a_late_document_and_a_split_passes(tmp_path, backtest):
    rows, documents = walk(DAYS[:8]), [news(f"{DAYS[1]}T08:00:00Z", "On time")]
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": rows[:4]}, {"ACME": documents}))
    shutil.rmtree(tmp_path / "data")
    halved = [(day, opening / 2, close / 2) for day, opening, close in rows]
    write_dataset(tmp_path / "data", {"ACME": halved}, {"ACME": [*documents, news(f"{DAYS[2]}T08:00:00Z", "Late")]})
    resume_run(run.path, end=DAYS[8], backend=Scripted())
    with (tmp_path / "data/documents/ACME.jsonl").open("a") as file:
        file.write(json.dumps(news(f"{DAYS[3]}T08:00:00Z", "Added since")))
    assert run.decision("ACME", DAYS[4])["intake"]["late"] == 1
    assert audit_run(run.path, days=9).passed is True


def test_a_run_from_anothers_memory_passes_and_says_what_it_leaves_out(market, backtest):
    run = backtest("VELQ", market, end=END, memory_from=backtest("VELQ", market, end="2024-01-10").path)
    found = audit_run(run.path, days=2)
    assert found.passed is True
    assert "needs its own audit" in found.reason


def test_without_its_data_a_run_is_not_audited_and_does_not_pass(market, backtest, cli, tmp_path):
    run = backtest("VELQ", shutil.copytree(market, tmp_path / "data"), end="2024-01-08")
    (tmp_path / "data").rename(tmp_path / "moved")
    done = cli("audit", run.path, "--json")
    assert (done.status, json.loads(done.out)["passed"]) == (1, None)
    assert cli("audit", run.path, "--data", "moved").status == 0
    (tmp_path / "moved/documents/VELQ.jsonl").write_text("")
    assert "could not be audited" in cli("audit", run.path, "--data", "moved").out


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("prompt", "replace(prompt, 'VELQ', 'ORBZ')"),
        ("decision", "json_set(decision, '$.investment_decision', 'buy')"),
    ],
)
def test_a_journal_that_was_changed_fails(market, backtest, what, change):
    run = backtest("VELQ", market, end="2024-01-08", backend=Scripted(lambda _: decision("sell")))
    with closing(sqlite3.connect(run.path / "journal.sqlite")) as journal, journal:
        journal.execute(f"UPDATE days SET {what} = {change} WHERE date = '2024-01-04'")
    found = audit_run(run.path)
    assert (found.passed, found.difference["date"], found.difference["what"]) == (False, "2024-01-04", what)


def test_a_passed_audit_says_what_it_checked_and_that_it_cannot_see_into_a_backend(backtest, market, cli):
    done = cli("audit", (run := backtest("VELQ", market, end="2024-01-09")).path, "--days", 2)
    assert "decision as it was" not in done.out
    for shown in (" ".join(done.out.split()), (run.path / "report.html").read_text()):
        assert "What your Python backend read besides its prompt" in shown
    assert "All 6 days can be rebuilt" in done.out
