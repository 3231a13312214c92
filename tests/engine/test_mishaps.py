"""What may befall a run on its own machine."""

import json
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from memtrader.llm.cache import Cache
from tests.journals import contents, query
from tests.processes import ERR, OUT, forked, status_of

pytestmark = pytest.mark.slow


@pytest.fixture
def arguments(server, market):
    window = ["--data", market, "--warmup", 0, "--end", "2024-01-22"]
    # Ranking by meaning would fill a small cache with its examples before the first day ends.
    return ["backtest", "VELQ", "ORBZ", "--set", "intake.ranking=words", *window, "--json", *server.flags, "--out"]


@pytest.fixture
def calm(cli, server, arguments, tmp_path, monkeypatch):
    with monkeypatch.context() as own:
        own.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / "cache-calm"))
        cli(*arguments, "calm")
    server.requests.clear()
    return contents(tmp_path / "calm")


def hold_decisions_from(server, count):
    reached, release = threading.Event(), threading.Event()

    def hold(_):
        if len(server.decisions) >= count:
            reached.set()
            release.wait(240)

    server.on_decisions(hold)
    return reached, release


@pytest.mark.parametrize(
    ("stop", "server_answers"), [(signal.SIGINT, True), (signal.SIGTERM, False), (signal.SIGHUP, True)]
)
def test_a_signal_stops_cleanly_scores_the_days_so_far_and_says_how_to_go_on(
    cli, server, arguments, calm, tmp_path, stop, server_answers
):
    reached, release = hold_decisions_from(server, 9)
    process = forked(*arguments, "my run")
    assert reached.wait(120)
    os.kill(process.pid, stop)
    while "Waiting for the replies" not in ERR.read_text():
        assert process.is_alive()
        time.sleep(0.01)
    if server_answers:
        release.set()
    status, out, err = status_of(process), OUT.read_text(), ERR.read_text()
    release.set()
    assert (status, json.loads(out)["days"], "Traceback" in err) == (1, 4, False)
    assert err.endswith("Interrupted. To continue: memtrader resume 'my run'\n")
    assert len((tmp_path / "my run/decisions.jsonl").read_text().splitlines()) == 8
    usage = json.loads(cli("resume", "my run", "--json").out)["usage"]
    assert contents(tmp_path / "my run") == calm
    if server_answers:
        assert usage["calls"] == len(server.requests) == len({json.dumps(body) for body in server.requests})


def test_a_second_writer_is_turned_away_and_the_first_ends_undisturbed(cli, server, arguments, calm, tmp_path):
    reached, release = hold_decisions_from(server, 9)
    process = forked(*arguments, "run")
    assert reached.wait(120)
    second, again = cli("resume", "run"), cli(*arguments, "run")
    assert (second.status, "being written by another process" in second.err) == (2, True)
    assert (again.status, "never overwritten" in again.err) == (2, True)
    assert len(cli("log", "run", "--json").out.splitlines()) == 8
    release.set()
    assert (status_of(process), contents(tmp_path / "run")) == (0, calm)


@pytest.mark.parametrize(("cache", "named"), [("cache-calm", "journal"), ("cache", "cache")])
def test_a_disk_that_takes_no_more_stops_the_run_with_whole_days(
    cli, arguments, calm, tmp_path, monkeypatch, cache, named
):
    """A limit on file sizes stands in for a full disk. The cache has a head start, but a warm one does not grow."""
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / cache))
    with closing(Cache()) as held:
        held.put("head start", bytes(150_000))
        status, err = status_of(forked(*arguments, "run", largest_file=400_000)), ERR.read_text()
    error = err.splitlines()[-1]
    assert (status, "Traceback" in err, error.startswith(f"Error: The {named}")) == (1, False, True)
    assert "disk has room" in error
    assert error.endswith("To continue: memtrader resume run")
    assert query(tmp_path / "run", "PRAGMA integrity_check") == [("ok",)]
    assert 0 < len(query(tmp_path / "run", "SELECT * FROM days")) < len(calm["days"])
    assert (cli("resume", "run").status, contents(tmp_path / "run")) == (0, calm)


def test_a_corrupt_cache_file_is_named_and_the_run_goes_on_without_it(cli, arguments, calm, tmp_path):
    cli(*arguments, "run", "--set", "llm.max_calls=40")
    before, cache = contents(tmp_path / "run"), tmp_path / "cache/cache-1.sqlite"
    whole = cache.read_bytes()
    for damaged in (b"nonsense" * 999, whole[:4096] + b"\xff" * (len(whole) - 4096)):
        cache.write_bytes(damaged)
        ran = cli("resume", "run", "--set", "llm.max_calls=")
        assert (ran.status, f"{cache} is damaged" in ran.err, contents(tmp_path / "run")) == (1, True, before)
    cache.unlink()
    assert (cli("resume", "run", "--set", "llm.max_calls=").status, contents(tmp_path / "run")) == (0, calm)


def test_a_changed_byte_in_the_cache_never_becomes_a_trade(cli, arguments, calm, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / "cache-calm"))
    with closing(sqlite3.connect(tmp_path / "cache-calm/cache-1.sqlite")) as db, db:
        for key, value in db.execute("SELECT * FROM entries").fetchall():
            db.execute("UPDATE entries SET value = ? WHERE key = ?", (value.replace(b"hold", b"sell"), key))
    ran = cli(*arguments, "run")
    assert (ran.err.count("damaged entries"), contents(tmp_path / "run")) == (1, calm)
