"""Today's agent takes over the releases' runs, and their old days are checked as far as they can be."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from memtrader import (
    Config,
    InputError,
    RunFolderError,
    audit_run,
    check_consistency,
    explain_decision,
    open_run,
    replay_run,
    resume_run,
    run_backtest,
)
from memtrader.config import flatten
from memtrader.config.upgrades import upgraded
from memtrader.journal.folder import RunFolder
from memtrader.prompts import Templates
from tests.datasets import snapshot
from tests.journals import query
from tests.models import Scripted
from tests.releases import tour
from tests.releases import variants as made
from tests.releases.comparing import differences

BACKENDS = {name: backend for name, (backend, _) in (tour.RUNS | tour.RUNS_OF_0_2).items()} | {"stopped": Scripted}


def runs(of_both, of_0_2):
    cases = [*(("0.1", name) for name in of_both), *(("0.2", name) for name in (*of_both, *of_0_2))]
    return pytest.mark.parametrize(("release", "name"), cases)


def extend(name, backend, end):
    return resume_run(name, end=end, settings={"run.data": "market", "llm.max_calls": None}, backend=backend)


def assert_is_taken_over(release, name, backend, end):
    """Check an old run before and after today's agent has extended it, and return the extended run."""
    path, named = Path(name), f"the agent of memtrader {release}"
    settings = dict(flatten(tomllib.loads((path / "config.toml").read_text())))
    lines = [json.loads(line) for line in (path / "decisions.jsonl").read_text().splitlines()]
    old = query(path, "SELECT date, ticker, decision FROM days ORDER BY 1, 2")
    reached = old[-1][0] if name == "stopped" else settings["run.end"]
    assert list(differences(lines, open_run(name).decisions())) == []
    audit, replayed = audit_run(name, days=1), replay_run(name)
    assert (audit.passed, named in audit.reason, len(audit.checked)) == (None, True, 2), audit
    assert (replayed.same, named in replayed.reason, "decisions.csv" in replayed.files) == (None, True, True), replayed

    run = extend(name, backend, end)
    days = query(path, "SELECT date, ticker, decision FROM days ORDER BY 1, 2")
    later = [day for day in days if day not in old]
    assert (len(days), all(decision for *_, decision in later), bool(later)) == (len(old) + len(later), True, True)
    changed = {key for key, value in settings.items() if run.config.settings().get(key) != value}
    changed -= {"agent.write_reason"} if run.config.agent.prompt != "auto" else set()
    assert changed <= {"run.data", "run.end", "llm.max_calls", "agent.feedback", "intake.fact_tokens"}
    # A run that ranks by words took a report for long by long_tokens. Today that is what fact_tokens decides.
    long_report = settings["intake.long_tokens" if run.config.intake.ranking == "words" else "intake.fact_tokens"]
    assert run.config.intake.fact_tokens == long_report
    if release == "0.1":  # It had no such settings, and worked as these values do.
        assert (run.config.intake.ranking, run.config.memory.patterns) == ("words", False)
    assert run.config.intake.max_labelled == settings.get("intake.max_labelled", settings["intake.max_news"])
    (manifest,) = query(path, "SELECT json ->> '$.earlier_release.name' FROM manifest")
    assert manifest == (release,)
    assert f"The agent of memtrader {release} decided up to {reached}" in "".join(run.results().warnings)

    audit, replayed = audit_run(name, days=1), replay_run(name, data="market" if release == "0.1" else None)
    assert (audit.passed, named in audit.reason, "The later days passed" in audit.reason) == (None, True, True), audit
    assert (replayed.same, replayed.decisions, named in replayed.reason) == (None, len(later), True), replayed
    if run.strategy == "agent":
        with pytest.raises(RunFolderError, match=named):
            explain_decision(name, old[-1][1], old[-1][0], backend=backend)
        day, ticker, decision = later[0]
        assert f'"{explain_decision(name, ticker, day, backend=backend).asked_again.action}"' in decision
    return run


def templates_of(run):
    return {path.name: path.read_text() for path in (run.path / "prompts").iterdir()}


@pytest.mark.slow
@runs([*tour.RUNS, "stopped"], ["compact", "full"])
def test_todays_agent_and_templates_take_over_a_run(released, release, name):
    run = assert_is_taken_over(release, name, BACKENDS[name](), None if name == "stopped" else tour.LATER_END)
    assert templates_of(run) == Templates().files()


@pytest.mark.slow
@runs(["placebo", "horizon"], made.RUNS_OF_0_2)
def test_a_run_with_unusual_settings_is_taken_over_and_learns_from_every_decision(variants, release, name):
    run = assert_is_taken_over(release, name, made.backend_of(name), made.LATER_END)
    unsettled = "SELECT date FROM days LEFT JOIN outcomes USING (date, ticker) WHERE change IS NULL AND date <= ?"
    assert query(run.path, unsettled, made.END) == []


def test_a_decision_that_was_pending_is_judged_by_the_position_that_it_led_to(variants):
    run = extend("horizon", made.backend_of("horizon"), made.LATER_END)
    days = [run.decision("VELQ", line["date"]) for line in run.decisions(end=made.END)[-5:]]
    assert [f"and was {'long' if day['position_after'] else 'flat'}" in day["reflection"] for day in days] == [True] * 5


@pytest.mark.slow
def test_a_run_of_a_real_model_is_taken_over(variants, release):
    dtype = "auto" if release == "0.1" else open_run("real").config.llm.dtype
    run = extend("real", None, "2024-01-04")
    assert ([line["status"] for line in run.decisions()], run.config.llm.dtype) == (["ok"] * 2, dtype)


def test_a_run_that_stopped_before_its_first_day_is_wholly_todays(variants):
    assert templates_of(extend("unbegun", Scripted(), None)) == Templates().files()
    assert audit_run("unbegun", days=1).passed


@pytest.mark.slow
def test_a_served_run_is_extended_and_tested_for_consistency_on_its_later_days_alone(released, release, server):
    settings = {"run.data": "market", "llm.base_url": server.url}
    with pytest.raises(RunFolderError, match=f"memtrader {release}"):
        check_consistency("served", settings=settings)
    later = resume_run("served", end="2024-01-18", settings=settings).decisions(start="2024-01-13")
    assert 0 < check_consistency("served")["days"] <= len(later) == 3


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.2"])
def test_a_run_of_another_strategy_is_extended_and_checked_in_full(released):
    resume_run("wide", settings={"run.data": "panel"})
    assert (audit_run("wide", days=1).passed, replay_run("wide", data="panel").same) == (True, True)


@pytest.mark.parametrize("release", ["0.2"])
def test_a_tampered_limit_fails_a_run_of_another_strategy_whatever_its_version(released):
    query(Path("wide"), "DELETE FROM limits WHERE rowid = 1")
    assert (audit_run("wide", data="panel").passed, replay_run("wide").same) == (False, False)


def test_a_new_run_starts_from_an_old_runs_memory(released):
    old = {memory["id"]: memory["text"] for memory in open_run("generate-realistic").memories("VELQ")}
    run = run_backtest("VELQ", data="market", memory_from="generate-realistic", backend=Scripted())
    recalled = run.decision("VELQ", "2024-02-07")["recalled"]
    assert {m["layer"] for m in recalled if old.get(m["id"]) == m["text"]} >= {"short", "reflection"}
    assert audit_run(run.path, days=1).passed


@pytest.mark.slow
def test_tampering_with_an_old_or_a_later_day_is_caught(released):
    extend("generate-realistic", Scripted(), tour.LATER_END)
    edits = {
        "read a document": "UPDATE documents SET published_at = date || 'T23:00:00+00:00' WHERE date = '2024-01-17'",
        "published at 2024-01-17.": "UPDATE documents SET published_at = date WHERE date = '2024-01-17'",
        "limits": "INSERT INTO limits VALUES ('2024-01-17', 'VELQ', 'max_weight', 0.5, 0.1, NULL, NULL, NULL)",
        "in the prompt": f"UPDATE days SET prompt = replace(prompt, 'VELQ', 'X') WHERE date > '{tour.END}'",
    }
    for n, (said, edit) in enumerate(edits.items()):
        query(path := shutil.copytree("generate-realistic", Path(f"copy-{n}")), edit)
        audit, replayed = audit_run(path, days=1), replay_run(path, data="market")
        assert (audit.passed, replayed.same) == (False, False), said
        assert all(said in " ".join(str(found).split()) for found in (audit, replayed))


def test_a_tampered_document_time_is_caught_before_any_migration(released):
    query(Path("generate-finllm"), "UPDATE documents SET published_at = '2024-01-18' WHERE date = '2024-01-17'")
    assert (audit_run("generate-finllm").passed, replay_run("generate-finllm").same) == (False, False)


@pytest.mark.slow
@runs(["edited"], ["edited-compact", "edited-full"])
def test_a_users_templates_survive_a_resume_and_render_in_a_new_run(variants, release, name):
    own, backend = {path.name: path.read_text() for path in Path(f"{name}-prompts").iterdir()}, made.backend_of(name)
    extended = assert_is_taken_over(release, name, backend, made.LATER_END)
    assert templates_of(extended) == Templates().files() | own
    settings = {"prompts.folder": f"{name}-prompts", "agent.preset": extended.config.agent.preset}
    new = run_backtest("VELQ", data="market", warmup=0, settings=settings, backend=backend)
    for run in (extended, new):
        day = run.decision("VELQ", "2024-01-24")
        assert (day["status"], made.MARK in day["prompt"], made.MARK in day["reflection"]) == ("ok", True, True)


@pytest.mark.parametrize("release", ["0.1"])
def test_a_run_of_0_1_that_0_2_only_opened_keeps_its_settings(released):
    with RunFolder(Path("stopped")).journal() as journal:
        expected = journal.manifest().config.settings()
    ((stored,),) = query(Path("stopped"), "SELECT json FROM manifest")
    settings = dict(flatten(json.loads(stored)["config"])) | {"agent.preset": "classic"}
    assert Config().with_settings(upgraded(settings)).settings() == expected


def test_a_resume_that_is_refused_or_has_nothing_to_do_leaves_the_journal_to_its_release(released):
    def own_files():
        return {name: data for name, data in snapshot("generate-finllm").items() if name.endswith((".j2", "l.sqlite"))}

    before, later = own_files(), {"end": tour.LATER_END, "backend": Scripted()}
    for refused in ({"run.data": "nowhere"}, {"run.data": "market", "agent.risk": "averse"}):
        with pytest.raises(InputError):
            resume_run("generate-finllm", settings=refused, **later)
    with pytest.raises(InputError, match="backend of your own"):
        resume_run("generate-finllm", end=tour.LATER_END, settings={"run.data": "market"})
    resume_run("generate-finllm")
    assert "journal.sqlite" in before
    assert own_files() == before


def test_an_old_run_may_raise_its_prompt_budget_as_todays_agent_takes_over_and_not_later(released):
    settings = {"run.data": "market", "agent.prompt_tokens": 3000}
    run = resume_run("generate-finllm", end=tour.LATER_END, settings=settings, backend=Scripted())
    assert run.config.agent.prompt_tokens == 3000
    with pytest.raises(InputError, match="cannot change"):
        resume_run("generate-finllm", settings={"agent.prompt_tokens": 4000}, backend=Scripted())


@pytest.mark.parametrize("release", ["0.2"])
def test_the_model_takes_over_the_reasons_that_code_wrote_and_old_days_keep_their_verdicts(released, cli):
    def verdicts(lines):
        return [(line["reason_by"], line["outcome"]["return"], line["outcome"]["right"]) for line in lines]

    before = open_run("compact").decisions()
    after = extend("compact", BACKENDS["compact"](), tour.LATER_END).decisions()
    assert verdicts(after[: len(before)]) == verdicts(before)
    assert ({line["reason_by"] for line in before}, {line["reason_by"] for line in after[len(before) :]}) == (
        {"code"},
        {"model"},
    )
    assert f"Up to {tour.END}, an earlier release decided" in cli("log", "compact").out
