import json
import random
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from memtrader import ConfigError, DataError, ModelError, RunFolderError, RunStoppedError, open_run, resume_run
from memtrader.journal.folder import RunFolder
from tests.journals import contents, query, stored_vectors
from tests.models import Scripted, ScriptedScorer
from tests.processes import forked, status_of

TICKERS = ["VELQ", "ORBZ"]


def failing_at(count, model=Scripted):
    seen = []

    def decide(request):
        seen.append(request)
        if len(seen) == count:
            raise ModelError("The server is down.")

    return model(decide)


@pytest.fixture
def stopped(tmp_path, market, backtest):
    """A run of both tickers, stopped halfway through its 13th day, on its own copy of the data."""
    shutil.copytree(market, tmp_path / "data")
    with pytest.raises(RunStoppedError, match=r"The server is down. To continue: memtrader resume .*stopped"):
        backtest(TICKERS, tmp_path / "data", backend=failing_at(26), out=tmp_path / "stopped")
    return tmp_path / "stopped"


@pytest.mark.slow
def test_a_run_killed_at_random_moments_ends_like_an_undisturbed_one(tmp_path, market, server):
    def start(cache, *arguments):
        return forked(*arguments, MEMTRADER_CACHE_DIR=cache)

    backtest = ["backtest", *TICKERS, "--data", market, "--warmup", 5, *server.flags, "--out"]
    assert status_of(start("cache-calm", *backtest, "calm")) == 0
    total, rng, reached = len(server.requests), random.Random(0), []
    for kill in range(6):
        # Counting requests spreads the kills over the run on any machine; the pause moves them off the requests.
        wanted = len(server.requests) + rng.randrange(1, total // 7)
        process = start("cache-killed", *(["resume"] if kill else backtest), "killed")
        while len(server.requests) < wanted and process.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        assert status_of(process) == -signal.SIGKILL
        reached += query(tmp_path / "killed", "SELECT count(*) FROM days")[0]
    assert status_of(start("cache-killed", "resume", "killed")) == 0
    assert len(set(reached)) >= 3
    calm, killed = tmp_path / "calm", tmp_path / "killed"
    assert contents(killed) == contents(calm)
    assert (killed / "decisions.jsonl").read_text() == (calm / "decisions.jsonl").read_text()
    assert stored_vectors(killed) == stored_vectors(calm) != []


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["compact", "classic"])
def test_a_resumed_run_keeps_its_priors_and_pending_decisions(tmp_path, market, backtest, preset):
    arguments = {"warmup": 5, "settings": {"agent.horizon": 3, "agent.preset": preset}}
    calm = backtest(TICKERS, market, backend=ScriptedScorer(), **arguments)
    with pytest.raises(RunStoppedError):
        backtest(TICKERS, market, backend=failing_at(26, ScriptedScorer), out=tmp_path / "stopped", **arguments)
    resumed = resume_run(tmp_path / "stopped", backend=ScriptedScorer())
    assert contents(resumed.path) == contents(calm.path)
    assert stored_vectors(resumed.path) == stored_vectors(calm.path)


def test_a_transport_error_commits_nothing_of_its_day_and_the_rest_can_be_scored(stopped):
    assert query(stopped, "SELECT count(*), max(date) FROM days") == [(24, "2024-01-18")]
    assert query(stopped, "SELECT max(date) FROM memory_events UNION SELECT max(date) FROM bars") == [("2024-01-18",)]
    results = open_run(stopped).results()
    assert (results.days, "not finished" in results.warnings[-1]) == (12, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "error", "message"),
    [
        (
            "stopped/config.toml",
            "feedback = 15.0",
            "feedback = 1.0",
            ConfigError,
            "memory.feedback was 15.0, and is now 1.0",
        ),
        ("stopped/prompts/decision_detailed.j2", "Answer in", "Reply in", ConfigError, "detailed.j2 has changed"),
        ("data/prices/ORBZ.csv", "2024-01-05,", "2024-01-06,", DataError, "ORBZ.*bar of 2024-01-05 is gone"),
    ],
)
def test_resuming_refuses_what_has_changed(tmp_path, stopped, file, old, new, error, message):
    before = contents(stopped)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(error, match=message):
        resume_run(stopped, backend=Scripted())
    assert contents(stopped) == before


@pytest.mark.slow
def test_resuming_refuses_another_model(stopped):
    other = Scripted()
    other.identity = lambda: {"model": "other"}
    with pytest.raises(ConfigError, match="its model was scripted, and is now other"):
        resume_run(stopped, backend=other)


@pytest.mark.slow
def test_a_run_and_its_dataset_may_move_and_limits_may_change(tmp_path, stopped):
    moved, data = stopped.rename(tmp_path / "moved"), (tmp_path / "data").rename(tmp_path / "elsewhere")
    run = resume_run(moved, backend=Scripted(), settings={"run.data": data, "llm.timeout": 9})
    assert (len(run.decisions()), run.config.llm.timeout) == (60, 9)


@pytest.mark.slow
def test_a_finished_run_is_read_scored_and_resumed_without_its_dataset(tmp_path, stopped):
    before = resume_run(stopped, backend=Scripted()).results()
    shutil.rmtree(tmp_path / "data")
    assert open_run(stopped).results() == resume_run(stopped).results() == before
    lines = (stopped / "decisions.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == open_run(stopped).decisions()


def test_a_second_writer_is_refused_while_readers_work(stopped):
    with RunFolder(stopped).lock():
        with pytest.raises(RunFolderError, match="being written by another process"):
            resume_run(stopped, backend=Scripted())
        assert len(open_run(stopped).decisions()) == 24


def test_a_journal_of_a_later_format_is_refused(stopped):
    with closing(sqlite3.connect(stopped / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(RunFolderError, match="needs a later memtrader"):
        open_run(stopped)
