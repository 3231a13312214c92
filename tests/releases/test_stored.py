"""What the releases stored, opened by today's code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from memtrader import audit_run, open_run, resume_run, write_report
from memtrader.market.dataset import Dataset
from tests.datasets import snapshot
from tests.journals import prompts, query
from tests.releases import tour

HERE = Path(__file__).parent
# The figures that release 0.1 got wrong.
CORRECTED = ("random_policies",)


@pytest.fixture(autouse=True)
def released(request, tmp_path, _own_cache_and_folder):
    """What each command printed then, by default in release 0.1. The files are in the current folder."""
    subprocess.run(["tar", "-xf", HERE / f"{getattr(request, 'param', '0.1')}.tar.xz"], check=True)
    # These name a folder by its whole path, so they are mended as a user would mend them after a move.
    for path in (Path("policy", "policy.json"), Path("ablation", "plan.json")):
        path.write_text(re.sub(r'"/[^"]*/stored/', f'"{tmp_path}/', path.read_text()))
    return json.loads(Path("printed.json").read_text())


def differences(then, now, path=""):
    """Keys may be added, and so may warnings, and an outcome where there was none."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - CORRECTED:
            if key == "warnings":
                yield from (f"{path}: no warning {warning}" for warning in then[key] if warning not in now[key])
            elif then[key] is not None or key != "outcome":
                yield from differences(then[key], now.get(key, "missing"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for n, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{n}]")
    elif isinstance(then, str) and "/stored/" in then:
        yield from differences(Path(then).name, Path(now).name, path)
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-4 * ("relevance" in path)) if isinstance(then, float) else then):
        yield f"{path}: {then!r:.100} is now {now!r:.100}"


def go_on(name, run=None, end=None, **settings):
    return resume_run(run or name, end=end, settings={"run.data": "market", **settings}, backend=tour.RUNS[name][0]())


@pytest.mark.parametrize("command", [command for command in tour.READERS if not command.startswith("sweep")])
def test_it_reads_as_it_did_then(released, command):
    assert list(differences(released[command], tour.printed(command))) == []


@pytest.mark.parametrize("released", ["0.2"], indirect=True)
def test_what_release_0_2_stored_reads_and_replays_as_it_did_then(released):
    for command in (*tour.READERS, *tour.READERS_OF_0_2):
        if not command.startswith("sweep"):
            assert list(differences(released[command], tour.printed(command))) == [], command


@pytest.mark.parametrize("released", ["0.2"], indirect=True)
@pytest.mark.parametrize("name", ["compact", "full"])
def test_a_run_of_release_0_2_is_extended_and_audited(released, name):
    backend, settings = tour.RUNS_OF_0_2[name][0](), {"run.data": "market"}
    before = open_run(name).decisions()
    after = resume_run(name, end=tour.LATER_END, settings=settings, backend=backend).decisions()
    assert len(after) > len(before)
    assert [line["decision"] for line in after[: len(before)]] == [line["decision"] for line in before]
    assert audit_run(name, days=2).passed


@pytest.mark.parametrize("name", tour.RUNS)
def test_a_run_is_audited_and_extended_as_if_it_had_been_made_today(name):
    assert audit_run(name, data="market", days=2).passed
    extended = go_on(name, end=tour.LATER_END)
    whole = tour.backtest(name, "whole")
    go_on(name, whole.path, tour.LATER_END)
    assert extended.decisions()[-1]["date"] == tour.LATER_END
    assert list(differences(whole.decisions(), extended.decisions())) == []
    assert audit_run(name, days=1).passed


@pytest.mark.parametrize("name", ["generate-realistic", "calibrated-finllm"])
def test_the_released_agent_is_asked_the_same_byte_for_byte(name):
    """With the release's cached vectors, since their last digits break ties, and differ between processors."""
    today = tour.backtest(name, "today").path
    assert prompts(today, "VELQ") == prompts(Path(name), "VELQ")
    requests = "SELECT request FROM exchanges ORDER BY date, ticker, request"
    assert query(today, requests) == query(Path(name), requests)


def test_a_stopped_run_resumes_to_what_its_finished_twin_has():
    assert len(prompts(Path("stopped"), "VELQ")) < len(prompts(Path("generate-realistic"), "VELQ"))
    resumed = go_on("generate-realistic", "stopped", **{"llm.max_calls": None})
    assert resumed.decisions() == open_run("generate-realistic").decisions()


def test_the_cache_answers_a_whole_run():
    assert tour.backtest("generate-finllm", "again", {"llm.offline": True}).results().usage.calls == 0


def test_a_sweep_keeps_its_folders_and_an_ablation_its_arms(released, cli):
    # A run's folder is named for its settings, among which is the dataset's whole path.
    data = open_run(next(Path("sweep", "runs").iterdir())).config.run.data
    Path("grid.toml").write_text(Path("grid.toml").read_text().replace('"market"', json.dumps(str(data))))
    assert tour.printed(command := "sweep grid.toml --out sweep --dry-run") == released[command]
    for run in released["sweep grid.toml --out sweep"][0]["runs"]:
        folder = Path("sweep", "runs", run["name"])
        assert open_run(folder).results().metrics["agent"].cumulative_return == pytest.approx(run["cumulative_return"])
    address = open_run("ablation/full").config.llm.base_url
    again = tour.ABLATION.replace("--data market ", "")
    found = tour.printed(again, "--model", "openai:scripted", "--set", f"llm.base_url={address}")
    assert list(differences(released[tour.ABLATION], found)) == []


def test_a_runs_findings_and_a_suites_table_are_still_read(released):
    assert "The audit passed." in write_report("generate-finllm")[0].read_text()
    assert "negat" in write_report("served")[0].read_text()
    command = "text evaluate suite.toml --out suite"
    then, now = (found[0]["cells"][0]["evaluation"]["metrics"] for found in (released[command], tour.printed(command)))
    assert now == pytest.approx(then)


def test_news_that_the_release_fetched_from_finnhub_is_warned_of():
    dataset = Dataset(Path("fetched"))
    assert len(dataset.history("AAPL").documents) == 3
    assert "3 document(s) may have been fetched from Finnhub by release 0.1" in "".join(dataset.warnings)


def test_reading_an_old_run_changes_none_of_its_files():
    before = snapshot("generate-finllm")
    for command in ("score", "log", "memory", "memory --search earnings", "report --out elsewhere"):
        first, *options = command.split()
        assert tour.printed(f"{first} generate-finllm", *options)
    assert snapshot("generate-finllm") == before


def test_an_old_run_that_was_killed_in_a_day_is_read_without_a_change_and_then_resumes():
    die = """import os, sqlite3
db = sqlite3.connect("stopped/journal.sqlite")
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE days SET decision = NULL, prompt = prompt || prompt")
os._exit(0)"""
    decided = open_run("stopped").decisions()
    subprocess.run([sys.executable, "-c", die], check=True)
    before = snapshot("stopped")
    assert "journal.sqlite-journal" in before
    assert open_run("stopped").decisions() == decided
    assert snapshot("stopped") == before
    assert go_on("generate-realistic", "stopped", **{"llm.max_calls": None}).decisions()[-1]["date"] == tour.END


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("market/dataset.toml", "data check market"),
        ("fetched/fetched.json", "data fetch AAPL --no-filings --news none --out fetched"),
        ("ablation/plan.json", "ablate VELQ --out ablation"),
        ("tuned/finetune.json", "text classify test.jsonl --model tuned"),
        ("policy/policy.json", "calls evaluate policy"),
        ("stopped/journal.sqlite", "log stopped"),
        ("stopped/journal.sqlite", "resume stopped"),
    ],
)
def test_a_later_format_is_refused_as_such(cli, publishers, name, command):
    if name.endswith(".sqlite"):
        query(Path("stopped"), "PRAGMA user_version = 99")
    else:
        Path(name).write_text(re.sub(r'(format"?\s*[=:]\s*)1', r"\g<1>99", Path(name).read_text(), count=1))
    done = cli(*command.split())
    assert (done.status, bool(re.search("later (memtrader|version)", done.err))) == (2, True), done.err
