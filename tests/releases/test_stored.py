"""What the releases stored opens with the same figures, and reading it changes no file."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from memtrader import ConfigError, RunFolderError, open_run, resume_run, run_backtest, run_sweep, write_report
from memtrader.analysis.sweep.running import sweep_runs_left
from memtrader.market.dataset import Dataset
from memtrader.text.tasks import task_named
from tests.datasets import snapshot
from tests.journals import query
from tests.models import Scripted
from tests.releases import tour
from tests.releases.comparing import differences

pytestmark = pytest.mark.usefixtures("released")
only_0_1 = pytest.mark.parametrize("release", ["0.1"])
only_0_2 = pytest.mark.parametrize("release", ["0.2"])


def stored_files():
    """Read every file but the cache's, and those that `calls evaluate` is meant to write beside its policy."""
    paths = (path for path in Path().glob("*/**/*") if path.parts[0] != "cache" and path.stem != "evaluation")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def own_templates(*names):
    """Return the setting under which the release's built-in templates of these names are a user's own."""
    Path("own").mkdir()
    for name in names:
        shutil.copy(Path("generate-finllm", "prompts", f"{name}.j2"), "own")
    return {"prompts.folder": "own"}


@pytest.mark.slow
def test_everything_reads_as_it_did_then_and_no_file_changes(release, released):
    before = stored_files()
    # A migrated run has its cap on labels written out, and differs in agent.prompt where it differed in a template.
    for key in ("intake.max_labelled", "prompts/decision.j2") * (release != "0.1"):
        del released["compare compact full"][0]["differences"][key]
    if release != "0.1":
        del released["replay wide"][0]["reason"]  # This sentence is for people, and has been reworded.
    for command in tour.READERS + tour.READERS_OF_0_2 * (release != "0.1"):
        # The others have tests of their own, below and in test_extended.py.
        if not command.startswith(("sweep", "replay compact", "replay full", tour.SMALL)):
            upgrade = ("--min-trade", "0") * command.startswith("orders")  # The changelog gives this step.
            assert list(differences(released[command], tour.printed(command, *upgrade))) == [], command
    assert stored_files() == before


def test_a_report_can_be_written_elsewhere_without_a_change_to_the_run():
    before = snapshot("generate-finllm")
    assert tour.printed("report generate-finllm --out elsewhere")
    assert snapshot("generate-finllm") == before


@pytest.mark.slow
def test_the_cache_answers_the_requests_that_are_unchanged():
    settings = own_templates("sentiment") | {"agent.preset": "classic", "intake.ranking": "words"}
    backend = Scripted()
    run = run_backtest(
        "VELQ", data="market", end=tour.END, warmup=2, protocol="finllm", settings=settings, backend=backend
    )
    cached = query(
        run.path, "SELECT DISTINCT purpose, cached FROM exchanges WHERE purpose IN ('sentiment', 'decision')"
    )
    assert sorted(cached) == [("decision", 0), ("sentiment", 1)]


@only_0_2
def test_the_cache_answers_for_a_local_model(released):
    command, _ = f"{tour.SMALL} --set llm.max_calls=0", own_templates("sentiment")
    as_it_was = task_named("sentiment").without_examples()
    Path("sentiment.toml").write_text(tomlkit.dumps(as_it_was.model_dump(exclude_none=True)))
    found = tour.printed(command, "--task", "sentiment.toml", "--set", "prompts.folder=own", "--set", "llm.dtype=auto")
    assert list(differences(released[command], found)) == []


def test_the_cache_has_its_vectors(monkeypatch):
    monkeypatch.setattr("memtrader.llm.embeddings.OnnxEncoder.encode", None)
    assert open_run("generate-finllm").memories(search="earnings")


@pytest.fixture
def grid(released, monkeypatch):
    """Return a function that edits the sweep's grid. A run's name holds its dataset's path, which is gone."""
    data = open_run(next(Path("sweep", "runs").iterdir())).config.run.data
    text = Path("grid.toml").read_text().replace('"market"', json.dumps(str(data)))
    monkeypatch.setattr("memtrader.analysis.sweep.running.Dataset", lambda _: None)

    def edited(old="", new=""):
        assert old in text
        Path("grid.toml").write_text(text.replace(old, new))
        return "grid.toml"

    return edited


def test_a_sweep_keeps_its_runs_and_its_figures(released, grid):
    before, then = snapshot("sweep/runs"), released["sweep grid.toml --out sweep"]
    assert sweep_runs_left(grid(), out="sweep") == []
    assert list(differences(then, tour.printed("sweep grid.toml --out sweep"))) == []
    (run,) = run_sweep(grid('"seeking", '), out="sweep").runs
    assert run.name == then[0]["runs"][1]["name"]
    assert snapshot("sweep/runs") == before


def test_a_changed_grid_takes_no_old_run_and_adds_none_of_todays_agent(grid):
    for old, new in [
        ('"averse"', '"averse", "adaptive"'),
        ('"run.warmup" = 0\n', ""),
        ('"agent.risk" = ["seeking", "averse"]\n', ""),
        ("2024-01-10", "2024-01-11"),
        ("windows = [{ end = 2024-01-10 }]", ""),
        ("[700]", "[800]"),
        ("[settings]", "repeats = 2\n[settings]"),
        ("[settings]", '[settings]\n"prompts.folder" = "stopped/prompts"\n"agent.preset" = "compact"'),
    ]:
        with pytest.raises(RunFolderError, match="cannot be compared"):
            sweep_runs_left(grid(old, new), out="sweep")


def test_a_sweep_takes_no_run_that_todays_agent_has_extended(grid, server):
    run = next(Path("sweep", "runs").iterdir())
    resume_run(run, end="2024-01-12", settings={"run.data": "market", "llm.base_url": server.url})
    with pytest.raises(RunFolderError, match="cannot be compared"):
        sweep_runs_left(grid(), out="sweep")


def test_another_strategy_can_join_an_old_sweep(grid):
    left = sweep_runs_left(grid("[settings]", 'strategies = ["agent", "momentum"]\n[settings]'), out="sweep")
    assert [line.partition("-")[0] for line in left] == ["momentum"] * 2


def test_an_ablation_keeps_its_arms_and_its_figures(released):
    before = [snapshot(f"ablation/{arm}") for arm in ("full", "today_only")]
    found = tour.printed(tour.ABLATION.replace("--data market ", ""), "--model", "openai:scripted")
    assert list(differences(released[tour.ABLATION], found)) == []
    assert [snapshot(f"ablation/{arm}") for arm in ("full", "today_only")] == before


@pytest.mark.slow
def test_an_ablation_never_mixes_two_agents_or_two_settings(cli, server):
    assert "cannot be compared" in cli(*tour.ABLATION.replace("today_only", "placebo").split()).err
    assert "portfolio.stop_loss = None, not 0.1" in cli(*tour.ABLATION.split(), "--set", "portfolio.stop_loss=0.1").err
    resume_run("ablation/today_only", end="2024-01-12", settings={"run.data": "market", "llm.base_url": server.url})
    assert "cannot be compared" in cli(*tour.ABLATION.split()).err


@only_0_2
def test_the_removed_setting_is_refused_with_its_reason_outside_a_run():
    with pytest.raises(ConfigError, match=r"agent\.feedback is no longer a setting"):
        run_backtest("VELQ", config=shutil.copy("full/config.toml", "copied.toml"))


def test_a_runs_findings_and_a_suites_table_are_still_read(released):
    assert "The audit passed." in write_report("generate-finllm")[0].read_text()
    assert "negat" in write_report("served")[0].read_text()
    command = "text evaluate suite.toml --out suite"
    then, now = (found[0]["cells"][0]["evaluation"]["metrics"] for found in (released[command], tour.printed(command)))
    assert now == pytest.approx(then)


@only_0_1
def test_news_that_the_release_fetched_from_finnhub_is_warned_of():
    dataset = Dataset(Path("fetched"))
    assert len(dataset.history("AAPL").documents) == 3
    assert "3 document(s) may have been fetched from Finnhub by release 0.1" in "".join(dataset.warnings)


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
    resumed = resume_run("stopped", settings={"run.data": "market", "llm.max_calls": None}, backend=Scripted())
    assert resumed.decisions()[-1]["date"] == tour.END


@only_0_1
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
