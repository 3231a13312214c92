import dataclasses
import json
import re
import runpy
import tomllib
from pathlib import Path

import pytest

import memtrader
from memtrader.analysis.consistency.result import AgentConsistency, Lapse, Score
from memtrader.config.changes import MAY_CHANGE
from memtrader.fintrust.probe import Probe
from memtrader.stats.shares import Share
from memtrader.text.tasks import built_in
from memtrader.text_benchmarks.finetune import Training
from memtrader.text_benchmarks.leakage import Leakage, Measure
from memtrader.text_benchmarks.suite import SuitePlan
from tests.live_calls import planted
from tests.models import Scripted
from tests.texts import tiny_encoder, write_lines

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PYTHON = "reference/python.md"


def read(*pages):
    return "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)


def undocumented(names, *pages):
    text = read(PYTHON, *pages)
    return sorted(name for name in names if f"`{name}`" not in text)


@pytest.mark.parametrize("page", ["config.md", "commands.md", "python.md"])
def test_the_references_match_the_code(page):
    written = runpy.run_path(str(DOCS / "generate.py"))["PAGES"][page]()
    assert read(f"reference/{page}") == written, "run: make docs"
    assert "| None" not in written


def test_the_version_is_the_same_everywhere():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\n## {version.removesuffix('.0')}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_every_public_name_and_json_key_is_documented(market, backtest):
    run = backtest("VELQ", market, end="2024-01-04")
    summary, day = run.results().to_dict(), run.decision("VELQ", "2024-01-03")
    names = {*summary, *summary["metrics"]["agent"], *day, *day["recalled"][0], *day["intake"]}
    assert undocumented(names) == []
    assert [name for name in memtrader.__all__ if f"### {name}\n" not in read(PYTHON)] == []
    assert all(getattr(memtrader, name).__name__ == name for name in memtrader.__all__)


@pytest.mark.slow
def test_every_key_of_a_dry_run_and_a_model_check_and_each_that_may_change_is_documented(market):
    estimate = memtrader.estimate_backtest(settings={"run.tickers": "VELQ", "run.data": market}, backend=Scripted())
    checkup = memtrader.check_models(backend=Scripted()).to_dict()
    names = {*estimate.to_dict(), *estimate.to_dict()["usage"], *checkup, *checkup["models"][0]}
    assert undocumented(names) == []
    faults = read("guides/faults.md")
    assert [key for key in MAY_CHANGE if f"{key.partition('.')[2]}`" not in faults] == []


def test_every_key_of_a_memory_a_comparison_and_the_tables_is_documented(market, backtest):
    run = backtest("VELQ", market, end="2024-01-04")
    memory, tables = run.memory("VELQ", 1), (run.decisions_frame(), run.trades_frame(), run.equity_frame())
    names = {*memory, *memory["life"][0], *memtrader.compare_runs(run, run).to_dict()}
    names |= {name for table in tables for name in table if not name.endswith(("_index", "_sell", "_hold"))}
    assert undocumented(names) == []


def test_the_readmes_links_lead_somewhere():
    """Building the site checks the manual's own."""
    links = re.findall(r"\]\(([^):#]+)[)#]", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert len(links) > 10
    assert [link for link in links if not (ROOT / link).exists()] == []


@pytest.mark.slow
def test_every_key_of_the_statistics_is_documented(market, backtest):
    found = backtest("VELQ", market).results().to_dict()["statistics"]
    names = {*found, *found["return_gap"], *found["random_policies"], *found["years"][0]}
    assert undocumented(names) == []


def test_the_text_pages_files_load_and_every_key_is_documented(cli, server):
    pages = [read("guides/text.md"), read("guides/text-training.md")]
    (task,), (suite,) = (re.findall(r"```toml\n(.*?)```", page, re.DOTALL) for page in pages)
    Path("task.toml").write_text(task)
    Path("test.csv").write_text("text,topic\nAcme buys Bolt,M&A\nAcme moves,other\n")
    found = json.loads(cli("text", "evaluate", "test.csv", "--task", "task.toml", "--json", *server.flags).out)
    row = json.loads(cli("text", "classify", "test.csv", "--task", "fomc", "--json", *server.flags).out.split("\n")[0])
    assert found["confusion"].keys() == {"merger", "other"}
    assert len(SuitePlan.model_validate(tomllib.loads(suite)).models) == 2
    fields = {field.name for kind in (Training, Measure, Leakage) for field in dataclasses.fields(kind)}
    names = {*found, *found["metrics"], *row, *built_in(), *fields}
    assert undocumented(names, "guides/text.md") == ["topic"]


def test_every_key_of_the_consistency_commands_is_documented(cli):
    rows = [
        {"date": f"2017-{n:02}-03", "text": "Sales rose", "close": 2, "close_3": 1 + n % 2 * 2} for n in range(1, 11)
    ]
    options = ["--horizons", "3", "--forecasters", "always_up", "--json"]
    found = json.loads(cli("consistency", "forecast", write_lines("a.jsonl", rows), *options).out)
    own = found["forecasters"]["always_up"]["3"]
    names = {
        *found,
        *found["horizons"]["3"],
        *found["baselines"]["3"],
        *own,
        *own["metrics"],
        *own["metrics"]["original"],
    }
    names |= {name for kind in (AgentConsistency, Score, Lapse, Share, Probe) for name in kind.model_fields}
    assert undocumented(names, "guides/consistency.md") == []


def test_every_key_of_the_calls_commands_is_documented(cli, tmp_path):
    brief = ["--encoder", tiny_encoder("encoder"), "--steps", 64, "--rollout", 64, "--json"]
    trained = json.loads(cli("calls", "train", planted(tmp_path, 0, count=3), "--out", "policy", *brief).out)
    found = json.loads(cli("calls", "evaluate", "policy", "--sentiment-model", "none", "--json").out)
    names = {*trained, *trained["updates"][0], *found, *found["policies"][0], *found["baselines"], *found["replay"]}
    names |= found["replay"]["steps"][0].keys()
    assert undocumented(names) == []
