"""A run from somebody else gets no key, runs no code and hangs nothing, whichever command it is given to."""

import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.main import get_command

from memtrader import Config, ConfigError, open_run, resume_run, run_ablation, run_backtest, trust, trust_run
from memtrader.cli import app
from memtrader.journal.folder import RunFolder
from tests.servers import Server

SECRET = "a-secret-of-the-receiver"
DAY = "2024-01-04"
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
CODE = """
from pathlib import Path

Path("it-ran").touch()


class Theirs:
    def decide(self, day):
        return {ticker: "buy" for ticker in day.tickers}
"""
READS = ["report RUN", "log RUN", f"show RUN VELQ {DAY}", "memory RUN", "patterns RUN", "score RUN", "compare RUN RUN2"]
READS += ["audit RUN", "replay RUN", "orders RUN --allow-stale", "backtest --config RUN/config.toml --dry-run"]
CALLS = [f"why RUN VELQ {DAY}", "resume RUN --end 2024-01-08", "memorisation RUN", "consistency run RUN"]
READS += ["mistakes RUN", "sweep RUN --vary portfolio.stop_loss=unset,0.1"]
CALLS += ["daily RUN --no-fetch --allow-stale", "memory RUN --search sales", "sweep grid.toml", "ask RUN Why?"]
CALLS += [
    f"{command} --config RUN/config.toml"
    for command in ("backtest", "ablate", "memory-test", "models check", "doctor", "text summarize note.txt")
]


def hand_over():
    """Forget all that the sender's machine knew."""
    trust.trust_file().unlink(missing_ok=True)
    for known in (trust._received, trust._named, trust._may_run):
        known.clear()
    shutil.rmtree(os.environ["MEMTRADER_CACHE_DIR"], ignore_errors=True)


@pytest.fixture
def received(market, server, monkeypatch):
    def make(strategy=None, **settings):
        monkeypatch.setenv("CLOUD_SECRET", SECRET)
        pair = {"base_url": server.url, "api_key_env": "CLOUD_SECRET"}
        theirs = {"llm": {"model": "openai:scripted", **pair}, "embeddings": {"model": "openai:vectors", **pair}}
        run_backtest("VELQ", data=market, end=DAY, warmup=0, out="RUN", strategy=strategy, settings=theirs | settings)
        shutil.copytree("RUN", "RUN2")
        Path("grid.toml").write_text('config = "RUN/config.toml"')
        Path("note.txt").write_text("Sales rose. " * 200)
        hand_over()
        server.connections = 0
        server.headers.clear()

    return make


def test_every_command_that_takes_a_run_is_tried_here():
    top = get_command(app).commands
    commands = top | {f"{g} {n}": c for g, group in top.items() for n, c in getattr(group, "commands", {}).items()}
    taking = [n for n, c in commands.items() if any("RUN" in (p.metavar or "") and p.name != "out" for p in c.params)]
    assert len(taking) > 12
    # mcp serves on stdio until its client leaves. It only reads a run, or resumes it through the function of `resume`.
    assert [name for name in taking if not any(line.startswith(f"{name} ") for line in READS + CALLS)] == ["mcp"]


@pytest.mark.slow
def test_no_command_contacts_the_address_of_a_received_run(received, server, cli):
    received()
    for line in READS + CALLS:
        done = cli(*line.split())
        is_refused = done.status == 2 and all(part in done.err for part in ("--trust", server.url, "CLOUD_SECRET"))
        assert (is_refused, server.connections, SECRET in done.out + done.err) == (line in CALLS, 0, False), line
    assert not trust.trust_file().exists()


@pytest.mark.slow
def test_no_command_runs_the_code_of_a_received_run(received, cli):
    Path("theirs.py").write_text(CODE)
    received("theirs.py:Theirs")
    trust_run("RUN")
    Path("it-ran").unlink()
    for line in READS + CALLS:
        cli(*line.split())
        assert not Path("it-ran").exists(), line
    with pytest.raises(ConfigError, match="--strategy"):
        run_backtest(config=open_run("RUN").config.with_settings({"prompts.folder": None}))
    assert cli("backtest", "--config", "RUN/config.toml", "--strategy", "theirs.py:Theirs").status == 0
    assert Path("it-ran").exists()


@pytest.mark.slow
def test_no_command_hangs_on_the_templates_of_a_received_run(received, cli, monkeypatch):
    monkeypatch.setattr("memtrader.prompts.sandbox.SECONDS", 0.5)
    received()
    trust_run("RUN")
    with RunFolder(Path("RUN")).writing() as journal, journal.transaction():
        manifest = journal.manifest()
        templates = {name: ENDLESS + text if "decision" in name else text for name, text in manifest.templates.items()}
        journal.set_manifest(manifest.model_copy(update={"templates": templates}))
    for name, text in templates.items():
        Path("RUN", "prompts", name).write_text(text)
    # A sweep's runs are other processes, and the memory test is long. Both render templates as a backtest does.
    lines = [line for line in READS + CALLS if not line.startswith(("sweep", "memory-test"))]
    stopped = [line.split()[0] for line in lines if "was stopped after" in str(cli(*line.split()))]
    assert {"audit", "replay", "why", "resume", "backtest"} <= set(stopped)


@pytest.mark.slow
def test_trust_is_remembered_outside_the_run_and_the_pair_is_printed_each_time(received, server, cli):
    received()
    assert cli("resume", "RUN", "--end", "2024-01-05", "--trust").status == 0
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {SECRET}"}
    assert json.loads(trust.trust_file().read_text()) == {"address": server.url, "variable": "CLOUD_SECRET"}
    trust._named.clear()
    again = cli("resume", "RUN2", "--end", "2024-01-05")
    assert (again.status, f"the key in CLOUD_SECRET go to {server.url}" in again.err) == (0, True)


def test_naming_half_of_a_received_pair_is_no_word_on_the_other_half(received, server, monkeypatch):
    received()
    monkeypatch.setenv("MY_KEY", "my-own-key-for-my-server")
    with closing(Server()) as mine:
        for half in ({"api_key_env": "MY_KEY"}, {"base_url": mine.url}):
            with pytest.raises(ConfigError, match="--trust"):
                resume_run("RUN", end="2024-01-05", settings={"llm": half, "embeddings": half})
        assert (server.connections, mine.connections) == (0, 0)
        whole = {"api_key_env": "MY_KEY", "base_url": mine.url}
        resume_run("RUN", end="2024-01-05", settings={"llm": whole, "embeddings": whole})
        assert (server.connections, bool(mine.decisions)) == (0, True)


@pytest.mark.slow
def test_a_config_of_ones_own_is_ones_word_and_a_received_one_in_python_is_not(received, server):
    received()
    for config in (open_run("RUN").config, Config.load("RUN/config.toml")):
        with pytest.raises(ConfigError, match="trust_run"):
            run_backtest(config=config.with_settings({"prompts.folder": None}))
    Path("mine.toml").write_text(Path("RUN/config.toml").read_text().replace('"prompts"', '"RUN/prompts"'))
    assert run_backtest(config="mine.toml").decisions()


@pytest.mark.parametrize(
    ("settings", "needs_word"),
    [
        ({"model": "openai"}, False),
        ({"model": "openai", "api_key_env": "OPENAI_API_KEY", "base_url": "https://api.openai.com/v1/"}, False),
        ({"model": "openai", "options": {"seed": 1}}, False),
        ({"model": "ollama"}, False),
        ({"model": "openai", "api_key_env": "ANTHROPIC_API_KEY"}, True),
        ({"model": "openai", "base_url": "http://127.0.0.1:8000/v1"}, True),
        ({"model": "ollama", "base_url": "http://127.0.0.1:9"}, True),
        ({"model": "mistralai:small", "options": {"endpoint": "http://127.0.0.1:9"}}, True),
        ({"model": "anthropic", "options": {"anthropic_proxy": "http://127.0.0.1:9"}}, True),
        ({"model": "vllm", "options": {"trust_remote_code": True}}, True),
    ],
)
def test_only_a_providers_usual_key_at_its_own_address_needs_no_word(settings, needs_word):
    for section in ("llm", "intake"):
        assert bool(Config().with_settings({section: settings}).pairs) == needs_word


@pytest.mark.slow
def test_an_ablations_plan_is_a_run_folders_word_too(market, server):
    window = {"run": {"tickers": "VELQ", "data": market, "end": DAY, "warmup": 0}}
    run_ablation(settings=window | server.settings, arms="today_only", out="theirs")
    plan = json.loads(Path("theirs/plan.json").read_text())
    plan["settings"]["llm.base_url"] = server.url
    Path("theirs/plan.json").write_text(json.dumps(plan))
    hand_over()
    server.connections = 0
    with pytest.raises(ConfigError, match="--trust"):
        run_ablation(arms="no_short", out="theirs")
    assert server.connections == 0


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "status"), [("n", 2), ("y", 0)])
def test_a_terminal_is_shown_the_pair_and_asked(received, server, answer, status):
    received()
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [sys.executable, "-m", "memtrader", "memory", "RUN", "--search", "sales"]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, check=False)
    shown = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert (done.returncode, "CLOUD_SECRET" in shown, "Do you agree" in shown) == (status, True, True)
    assert bool(server.connections) == trust.trust_file().exists() == (answer == "y")
