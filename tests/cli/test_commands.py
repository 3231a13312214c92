import json
import shlex
import subprocess
import sys
from importlib.metadata import version
from unittest.mock import ANY

import pytest
from typer.main import get_command

from memtrader.cli import app
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import SMALL_MODEL, Scripted, decision

METRICS = {"cumulative_return", "sharpe_ratio", "daily_volatility", "annualized_volatility", "max_drawdown"}


@pytest.mark.slow
def test_a_backtest_is_run_scored_listed_and_shown_as_json(cli, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-never-stored")
    assert json.loads(cli("data", "synth", "--out", "data", "--days", 8, "--json").out)["tickers"][:2] == [
        "VELQ",
        "ORBZ",
    ]
    ran = cli("backtest", "velq", "ORBZ", "--data", "data", "--warmup", 3, "--out", "run", "--json", *server.flags)
    summary = json.loads(ran.out)
    assert (ran.status, sum(summary["decisions"].values()), summary["metrics_basis"]) == (0, 10, "backtrader")
    assert all(summary["metrics"][name].keys() >= METRICS for name in ("agent", "buy_and_hold", "benchmark"))
    assert summary["usage"]["calls"] == len(server.requests)
    assert "8/8  2024-01-11  0:00:00 left  VELQ" in ran.err

    assert json.loads(cli("resume", "run", "--json").out) == summary
    assert json.loads(cli("score", "run", "--json").out) | {"run": "run", "stopped": None} == summary
    as_file = cli("score", "run/decisions.jsonl", "--data", "data", "--json")
    assert json.loads(as_file.out)["tickers"] == summary["tickers"]
    part = json.loads(cli("score", "run", "--ticker", "ORBZ", "--start", "2024-01-10", "--json").out)
    assert (list(part["tickers"]), part["days"]) == (["ORBZ"], 2)

    lines = [json.loads(line) for line in cli("log", "run", "--json").out.splitlines()]
    assert [(line["date"], line["ticker"]) for line in lines[:2]] == [("2024-01-05", "ORBZ"), ("2024-01-05", "VELQ")]
    shown = json.loads(cli("show", "run", "ORBZ", "2024-01-05", "--json").out)
    assert shown.items() >= lines[0].items()
    assert json.loads(shown["reply"]) == shown["decision"] | {"conviction": ANY}
    assert {memory["layer"] for memory in shown["recalled"]} == {"short", "middle", "long", "reflection"}
    assert all(f"[{memory['id']}]" in shown["prompt"] for memory in shown["recalled"])
    assert summary["usage"]["calls"] == len(server.requests)
    assert not any(b"sk-never-stored" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.slow
def test_the_demo_runs_a_real_model_and_says_that_the_market_is_fictional(cli):
    ran = cli("demo", "--out", "run", "--model", SMALL_MODEL, "--set", "run.warmup=1", "--set", "run.end=2024-01-04")
    assert ran.status == 0
    assert "This market is fictional" in ran.out
    assert "0 failed" in ran.out
    assert "(calibrated)" in cli("show", "run", "VELQ", "2024-01-04").out
    assert json.loads(cli("trials", "--json").out)["trials"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["NOPE"], "has no prices/NOPE.csv. Its tickers are FICT, ORBZ, VELQ"),
        ([], "No ticker was given"),
        (["VELQ", "--data", "nowhere"], "nowhere is not a folder"),
        (["VELQ", "--data", "."], "it has no prices/TICKER.csv"),
        (["VELQ", "--start", "2024-02-30"], "run.start = '2024-02-30' cannot be used"),
        (["VELQ", "--start", "2024-02-02", "--end", "2024-02-01"], "is after the end"),
        (["VELQ", "--start", "2030-01-01"], "Its prices run from 2024-01-02 to 2024-02-13"),
        (["VELQ", "--warmup", "30"], "leaves none of the 30 to score"),
        (["VELQ", "--warmup", "-1"], "run.warmup = -1 cannot be used"),
        (["VELQ", "--protocol", "fast"], "'realistic' or 'finllm'"),
        (["VELQ", "--model", "gpt"], "provider:name"),
        (["VELQ", "--config", "none.toml"], "none.toml cannot be read"),
        (["VELQ", "--set", "agent.rsik=averse"], "Did you mean agent.risk?"),
        (["VELQ", "--set", "allow_short=true"], "Did you mean backtest.allow_short?"),
        (["VELQ", "--set", "agnet.mode=generate"], "Did you mean agent.mode?"),
        (["VELQ", "--set", "memory.forget_below=60"], "nothing would be remembered"),
        (["VELQ", "--set", "agent.risk"], "Write KEY=VALUE"),
        (["VELQ", "--set", "backtest.cash=nan"], "backtest.cash"),
        (["VELQ", "--model", "anthropic:any", "--set", "agent.mode=calibrated"], "needs probabilities"),
        (["VELQ", "--set", "agent.prompt_tokens=20"], "with no memories at all"),
        (["VELQ", "--set", "prompts.folder=nowhere"], "nowhere is not a folder"),
        (["VELQ", "--set", "llm.base_url=http://me:secret@127.0.0.1/v1"], "llm.base_url cannot be used"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_call(cli, server, market, tmp_path, arguments, message):
    ran = cli("backtest", "--data", market, "--out", "run", *server.flags, *arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert (server.requests, (tmp_path / "run").exists()) == ([], False)


def test_bad_input_loads_no_model_library(market):
    code = (
        "import sys, memtrader\n"
        f"try: memtrader.run_backtest('NOPE', data={str(market)!r})\n"
        "except memtrader.DataError: print({'torch', 'transformers', 'chromadb', 'openai'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_an_existing_folder_is_never_overwritten(cli, server, market, tmp_path):
    command = [
        "backtest",
        "VELQ",
        "--data",
        market,
        "--warmup",
        0,
        "--end",
        "2024-01-03",
        "--out",
        "run",
        *server.flags,
    ]
    (tmp_path / "run").mkdir()
    assert cli(*command).status == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    again = cli(*command)
    assert (again.status, "never overwritten" in again.err) == (2, True)
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("reply", "message"), [((404, {}), "To continue: memtrader resume run"), ("?", "Every decision failed")]
)
def test_a_run_that_cannot_decide_exits_with_status_1(cli, server, market, reply, message):
    server.on_decisions(reply)
    ran = cli("backtest", "VELQ", "--data", market, "--warmup", 0, "--end", "2024-01-03", "--out", "run", *server.flags)
    assert (ran.status, message in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "run", "VELQ", "2024-01-06"], "The nearest is on 2024-01-05"),
        (["show", "run", "ORBZ", "2024-01-05"], "has no ticker ORBZ, only VELQ"),
        (["show", "run", "VELQ", "friday"], "'friday' is not a date"),
        (["log", "nowhere"], "nowhere does not exist"),
        (["resume", "."], "is not a run folder"),
        (["score", "run", "--start", "2024-01-06", "--end", "2024-01-07"], "no scored decision in that window"),
        (["score", "run", "--set", "agent.risk=averse"], "no bearing on scoring"),
        (["score", "run/decisions.jsonl"], "Pass --data"),
    ],
)
def test_a_bad_question_about_a_run_gets_one_line(cli, backtest, market, arguments, message):
    backtest("VELQ", market, end="2024-01-08", out="run")
    ran = cli(*arguments)
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert message in ran.err


def test_outside_text_stays_text_in_the_terminal(cli, backtest, tmp_path):
    hostile = "[/red] [bold]x :smile: \x1b[2J"
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:3])}, {"ACME": [news(DAYS[0], hostile)]})
    backtest("ACME", data, backend=Scripted(lambda request: decision(reason=hostile)), out="run")
    for output in (cli("log", "run").out, cli("show", "run", "ACME", DAYS[1]).out):
        assert r"[/red] [bold]x :smile: \x1b[2J" in output
        assert "\x1b" not in output


def test_the_version_is_shown(cli):
    assert cli("--version").out == f"memtrader {version('memtrader')}\n"


@pytest.mark.slow
def test_help_lists_every_command_by_job_with_the_main_one_first_and_an_example_that_parses(cli):
    root, listed = get_command(app), cli("--help").out
    assert "Run a backtest:\n  backtest " in listed
    assert [name for name in root.commands if f"$ memtrader {name} " not in listed] == []
    for name, command in root.commands.items():
        for inner, leaf in getattr(command, "commands", {"": command}).items():
            words = f"{name} {inner}".split()
            shown = shlex.split(cli(*words, "--help").out.partition("Example: memtrader ")[2])
            assert shown[: len(words)] == words
            leaf.make_context(name, shown[len(words) :])


def test_a_damaged_embedder_is_named(cli, server, market, tmp_path):
    (tmp_path / "embedder/onnx").mkdir(parents=True)
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / "embedder" / name).write_text("half a file")
    ran = cli("backtest", "VELQ", "--data", market, *server.flags, "--set", "embeddings.model=embedder")
    assert (ran.status, "The embedder embedder cannot be loaded" in ran.err) == (1, True)
