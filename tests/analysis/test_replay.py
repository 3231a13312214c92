import json
import shutil
from pathlib import Path

import pytest

from memtrader import Signal, replay_run
from memtrader.market.synth import synthesize
from tests.journals import query
from tests.models import Scripted, ScriptedScorer, decision


@pytest.fixture
def sent(tmp_path, monkeypatch, backtest):
    """A run as a reviewer gets it: with no dataset, cache or embedder."""

    def send(**arguments):
        synthesize(data := tmp_path / "data", seed=1, companies=2, days=36)
        run = backtest(["VELQ", "ORBZ"], data, **{"warmup": 3} | arguments)
        data.rename("moved")
        monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / "nothing"))
        monkeypatch.setattr("memtrader.llm.embeddings.OnnxEncoder.encode", None)
        return run.path.rename("sent")

    return send


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"backend": ScriptedScorer(), "settings": {"memory.shared": True, "portfolio.sizing": "volatility"}},
        {"settings": {"agent.mask": True, "portfolio.stop_loss": 0.01, "run.schedule": "news"}},
        {"protocol": "finllm", "settings": {"agent.preset": "classic"}},
        {"settings": {"run.schedule": "weekly", "agent.placebo": True}},
        {"strategy": "memory"},
        {"strategy": "momentum"},
    ],
    ids=["compact", "full", "classic", "weekly", "memory", "momentum"],
)
def test_a_run_repeats_from_its_folder_alone(sent, cli, arguments):
    path = sent(**arguments)
    before = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    finished = cli("replay", path, "--json")
    replayed = json.loads(finished.out)
    assert (finished.status, replayed["same"]) == (0, True), replayed
    assert [(replayed["decisions"],)] == query(path, "SELECT count(*) FROM days")
    assert {"equity.csv", "trades.csv", "decisions.jsonl"} <= set(replayed["files"])
    assert before == {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    assert not Path("nothing").exists()


def test_an_edited_outcome_is_found(sent):
    lines = sent(end="2024-01-09") / "decisions.jsonl"
    lines.write_text(
        lines.read_text().replace('"return": ', '"return": 1e-3, "was": ', 1).replace(', "was": ', ', "gap": ')
    )
    assert "decisions.jsonl does not follow" in replay_run(lines.parent).reason


@pytest.mark.slow
def test_any_edit_is_found(sent):
    path = sent(backend=Scripted(lambda _: decision("buy")), end="2024-01-31")
    edits = {
        "decision": "UPDATE days SET decision = replace(decision, 'buy', 'sell') WHERE date = '2024-01-17'",
        "request": "UPDATE bars SET close = close * 1.1 WHERE date = '2024-01-17'",
        "outcomes": "UPDATE outcomes SET change = change + 0.05 WHERE date = '2024-01-17'",
    }
    for what, edit in edits.items():
        query(shutil.copytree(path, Path(what)), edit)
        replayed = replay_run(what)
        assert (replayed.same, replayed.difference["what"]) == (False, what)
    equity = (path / "equity.csv").read_text().splitlines()
    day, _, *others = equity[-1].split(",")
    (path / "equity.csv").write_text("\n".join([*equity[:-1], ",".join([day, "999999", *others])]))
    assert "equity.csv does not follow" in (replayed := replay_run(path)).reason
    assert replayed.same is False


def test_a_run_that_inherited_memory_repeats(market, backtest):
    earlier = backtest("VELQ", market, end="2024-02-06")
    assert replay_run(backtest("VELQ", market, memory_from=earlier.path).path).same


class Reader:
    def decide(self, day):
        return {t: Signal("buy" if len(day.documents(t)) % 2 else "sell") for t in day.tickers}


def test_a_strategy_that_reads_documents_needs_the_dataset(sent):
    path = sent(strategy=Reader)
    assert (replayed := replay_run(path, strategy=Reader)).same is None
    assert "--data" in replayed.reason
    assert replay_run(path, strategy=Reader, data="moved").same


def test_with_the_dataset_intake_is_repeated_too(market, backtest):
    run = backtest("VELQ", data := shutil.copytree(market, Path("data")), end="2024-01-12")
    assert replay_run(run.path, data=data).same
    (data / "documents" / "VELQ.jsonl").write_text("")
    assert "changed or gone" in replay_run(run.path, data=data).reason
