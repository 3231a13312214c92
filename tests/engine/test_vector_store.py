"""Chroma serves a run's recall, and nothing that befalls its files changes a result."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import memtrader
from memtrader import RunStoppedError, resume_run
from memtrader.errors import RunInterrupted
from memtrader.market.synth import synthesize
from memtrader.memory.store import Neighbours
from tests.journals import contents, query, stored_vectors
from tests.models import Scripted

TICKERS = ["VELQ", "ORBZ"]
DIARIST = """
class Diarist:
    def decide(self, day):
        memory = day.memory("VELQ")
        memory.remember(f"Note of {day.date}")
        return {"VELQ": "buy" if memory.recall("Note")[0].id % 2 else "sell"}
"""


@pytest.fixture
def diarist():
    Path("diarist.py").write_text(DIARIST)
    return "diarist.py:Diarist"


def test_a_users_strategy_recalls_through_chroma(market, backtest, diarist, chroma_queries):
    run = backtest("VELQ", market, end="2024-01-12", strategy=diarist, backend=None)
    assert len(chroma_queries) == len(stored_vectors(run.path)) == len(run.decisions()) == 9
    assert all(answer["ids"][0] for answer in chroma_queries)


def test_a_strategy_without_memory_makes_no_store(market, backtest):
    assert not (backtest("VELQ", market, strategy="momentum", backend=None).path / "memory").exists()


@pytest.mark.slow
def test_two_builds_of_a_long_run_decide_like_a_run_that_scores_every_memory(tmp_path, backtest, monkeypatch):
    synthesize(tmp_path / "data", seed=2, companies=2, days=160)
    first = backtest(TICKERS, tmp_path / "data")
    monkeypatch.setattr("memtrader.memory.store.BATCH", 7)  # The index then grows in other steps.
    second = backtest(TICKERS, tmp_path / "data")
    monkeypatch.setattr(
        "memtrader.memory.store.MemoryStore.neighbours",
        lambda _store, _ticker, live, queries, _count: Neighbours(set(live), [1.0] * len(queries)),
    )
    assert contents(first.path) == contents(second.path) == contents(backtest(TICKERS, tmp_path / "data").path)
    assert len(stored_vectors(first.path)) > 300


def deleted(store, _):
    shutil.rmtree(store)


def damaged(store, _):
    (store / "chroma.sqlite3").write_bytes(b"garbage" * 1000)


def ahead_of_the_journal(store, backtest_to_the_end):
    """The store is that of a longer run with other memories under the same ids."""
    shutil.rmtree(store)
    shutil.copytree(backtest_to_the_end({"intake.max_news": 1, "agent.mask": True}).path / "memory", store)


def of_release_0_2(store, _):
    shutil.rmtree(store)
    with tarfile.open(Path(__file__).parents[1] / "releases/0.2.tar.xz") as archive:
        archive.extractall("old", [each for each in archive if "ablation/full/memory" in each.name], filter="data")
    shutil.move("old/ablation/full/memory", store)


@pytest.mark.slow
@pytest.mark.parametrize("mishap", [deleted, damaged, ahead_of_the_journal, of_release_0_2])
def test_a_store_is_rebuilt_and_the_run_ends_like_an_undisturbed_one(market, backtest, mishap):
    def interrupt(progress):
        if progress.done == 10:
            raise KeyboardInterrupt

    def run(settings=None, **arguments):
        return backtest(TICKERS, market, end="2024-01-26", settings=settings or {}, **arguments)

    with pytest.raises(RunInterrupted):
        run(out="stopped", progress=interrupt)
    mishap(Path("stopped/memory"), run)
    resumed, calm = resume_run("stopped", backend=Scripted()), run()
    assert contents(resumed.path) == contents(calm.path)
    assert stored_vectors(resumed.path) == stored_vectors(calm.path) != []


def test_resuming_a_finished_run_rebuilds_its_deleted_store(market, backtest):
    run = backtest("VELQ", market, end="2024-01-12")
    before = stored_vectors(run.path)
    shutil.rmtree(run.path / "memory")
    assert stored_vectors(resume_run(run.path).path) == before != []


@pytest.mark.slow
@pytest.mark.parametrize("is_agent", [True, False])
def test_a_store_that_cannot_be_written_stops_the_run_with_whole_days(market, backtest, diarist, monkeypatch, is_agent):
    def no_room(*_):
        raise OSError("No space left on device")

    def fill_the_disk(progress):
        if progress.done == 2:
            disk.setattr("chromadb.Collection.add", no_room)

    arguments = {} if is_agent else {"strategy": diarist}
    message = r"memory store .* \(No space left on device\)\. Check that its disk.* To continue: memtrader resume run"
    with monkeypatch.context() as disk, pytest.raises(RunStoppedError, match=message):
        backtest("VELQ", market, out="run", progress=fill_the_disk, **arguments)
    assert 2 <= len(query(Path("run"), "SELECT * FROM days")) < 30
    resumed = resume_run("run", backend=Scripted(), **arguments)
    assert contents(resumed.path) == contents(backtest("VELQ", market, **arguments).path)


@pytest.mark.slow
def test_a_utf_16_env_file_in_the_working_folder_does_not_break_chromas_import(market, diarist):
    Path(".env").write_text("NOTE=1\n", encoding="utf-16")
    command = ["backtest", "VELQ", "--data", market, "--strategy", diarist, "--warmup", "0", "--end", "2024-01-05"]
    ran = subprocess.run(
        [sys.executable, "-m", "memtrader", *command, "--out", "run"],
        env=os.environ | {"PYTHONPATH": str(Path(memtrader.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    Path(".env").unlink()
    assert len(stored_vectors(Path("run"))) == 4
