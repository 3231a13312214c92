"""Uses every part of memtrader that stores or prints something, on fictional data, in the current folder.

make.py runs it with a release's code, to write that release's fixtures. The tests run it with today's. So what the
first release lacked stands apart.
"""

import io
import json
import os
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

import pytest

import memtrader
from memtrader.cli import main
from tests.datasets import DAYS, walk, write_dataset
from tests.live_calls import START, planted
from tests.models import SMALL_MODEL, Scripted, ScriptedScorer, decision
from tests.publishers import Publishers
from tests.servers import Server
from tests.texts import labelled, tiny_encoder, write_lines

RUNS = {
    "generate-realistic": (Scripted, "realistic"),
    "generate-finllm": (Scripted, "finllm"),
    "calibrated-realistic": (ScriptedScorer, "realistic"),
    "calibrated-finllm": (ScriptedScorer, "finllm"),
}
# Release 0.1 has no presets.
RELEASED_AGENT = {"agent.preset": "classic"} if "agent.preset" in memtrader.Config().settings() else {}
END, LATER_END = "2024-02-06", "2024-02-09"
WIDE = [f"T{letter}" for letter in "ABCDEFGHIJ"]
GRID = """data = "market"
tickers = ["VELQ"]
windows = [{{ end = 2024-01-10 }}]
[settings]
"run.warmup" = 0
"llm.model" = "openai:scripted"
"llm.base_url" = "{url}"
[vary]
"agent.risk" = ["seeking", "averse"]
"llm.max_output_tokens" = [700]
"""
SUITE = """[[models]]
name = "tuned"
model = "tuned"
[[sets]]
name = "sentiment"
task = "sentiment"
file = "test.jsonl"
"""
ABLATION = "ablate VELQ --data market --end 2024-01-10 --warmup 0 --arms full,today_only --out ablation"
SMALL = f"text classify two.jsonl --task sentiment --model {SMALL_MODEL}"
READERS = [
    *(f"{command} {run}" for run in (*RUNS, "stopped") for command in ("score", "log")),
    "show generate-realistic VELQ 2024-01-24",
    "show calibrated-finllm VELQ 2024-01-24",
    "memory generate-realistic ORBZ",
    "memory generate-realistic VELQ 2",
    "memory generate-finllm --search earnings",
    "compare generate-realistic calibrated-realistic",
    "score generate-realistic/decisions.jsonl --data market",
    "data check market",
    "sweep grid.toml --out sweep --dry-run",
    "text classify test.jsonl --model tuned",
    "text evaluate test.jsonl --model tuned",
    "calls evaluate policy --calls prepared --sentiment-model none",
    f"{SMALL} --set llm.max_calls=0",
]
# What release 0.2 added: each run's backend and settings, and the commands that read them.
PORTFOLIO = {"run.strategy": "momentum", "strategy.days": 3}
PORTFOLIO |= {"portfolio.sizing": "volatility", "portfolio.max_weight": 0.2, "portfolio.stop_loss": 0.02}
RUNS_OF_0_2 = {
    "compact": (ScriptedScorer, {"run.tickers": ["VELQ", "ORBZ"], "run.data": "market"}),
    "full": (Scripted, {"run.tickers": "VELQ", "run.data": "market", "run.schedule": "news"}),
    "wide": (lambda: None, {"run.tickers": WIDE, "run.data": "panel", **PORTFOLIO}),
}
READERS_OF_0_2 = [
    *(f"{command} {run}" for run in RUNS_OF_0_2 for command in ("score", "log", "replay")),
    "show compact VELQ 2024-02-05",
    "patterns compact",
    "compare compact full",
    "orders wide --allow-stale",
]
READERS_OF_0_3 = ["mistakes compact", "mistakes wide", "memory noted VELQ --layer long"]
HAS_NOTES = hasattr(memtrader, "edit_memory")


def backtest(name, out=None, settings=None):
    backend, protocol = RUNS[name]
    settings = {"run.protocol": protocol, **RELEASED_AGENT, **(settings or {})}
    tickers = ["VELQ", "ORBZ"] if name == "generate-realistic" else "VELQ"
    window = {"warmup": 2, "end": END}
    return memtrader.run_backtest(
        tickers, data="market", **window, settings=settings, backend=backend(), out=out or name
    )


def printed(command, *more):
    """As a list of the JSON values, since some commands print one on each line."""
    with redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as stop:
        main([*command.split(), *more, "--json"])
    assert not stop.value.code, command
    with suppress(ValueError):
        return [json.loads(out.getvalue())]
    return [json.loads(line) for line in out.getvalue().splitlines()]


def write():
    """What each command printed."""
    said = {}

    def run(command, *more):
        said[command] = printed(command, *more)

    run("data synth --out market --seed 1 --companies 2 --days 30")
    with pytest.raises(memtrader.RunStoppedError):
        backtest("generate-realistic", "stopped", {"llm.max_calls": 40})
    for name in RUNS:
        backtest(name)
    run("audit generate-finllm --days 1")
    run("report generate-finllm")
    with closing(Server()) as server:
        run("models check", *server.flags)
        run("backtest VELQ --data market --dry-run", *server.flags)
        usual = server.intercept
        server.on_decisions(decision("buy"))  # Only a trade tests negation.
        run("backtest VELQ --data market --warmup 0 --end 2024-01-10 --out served", *server.flags)
        run("resume served --end 2024-01-12")
        run("why served VELQ 2024-01-09")
        run("consistency run served")
        server.intercept = usual
        run(ABLATION, *server.flags)
        Path("grid.toml").write_text(GRID.format(url=server.url))
        run("sweep grid.toml --out sweep")
        _write_texts(run, server)
    _write_datasets(run)
    planted(Path(), 0, count=3, sentences=12)
    run("calls prepare raw/VELQ-00.tsv --bars raw/VELQ-00.csv --out one-call --starts-at", START.isoformat())
    run("calls train prepared --out policy --encoder encoder --steps 64 --rollout 64")
    run("calls evaluate policy --sentiment-model none --out evaluation")
    if RELEASED_AGENT:
        _write_runs_of_0_2(run)
    if HAS_NOTES:
        _write_runs_of_0_3(run)
    return said


def _write_runs_of_0_2(run):
    write_dataset(Path("panel"), {ticker: walk(DAYS[:30], seed) for seed, ticker in enumerate(WIDE)})
    for name, (backend, settings) in RUNS_OF_0_2.items():
        end = END if settings["run.data"] == "market" else None
        memtrader.run_backtest(settings=settings, warmup=2, end=end, backend=backend(), out=name)
    Path("own-prompts").mkdir()
    Path("own-prompts", "situation.j2").write_text("{{ name }}")
    backtest("generate-finllm", "own-template", {"prompts.folder": "own-prompts"})
    run("compare generate-finllm own-template")
    run(f"resume wide --end {DAYS[30]}")
    with closing(Server()) as server:
        run("memorisation --data market", *server.flags)


def _write_runs_of_0_3(run):
    memtrader.run_backtest("VELQ", data="market", warmup=0, end="2024-01-05", backend=Scripted(), out="noted")
    run("memory noted VELQ --note Dividends")
    memtrader.resume_run("noted", end="2024-01-09", backend=Scripted())
    run("sweep wide --vary backtest.cost_bps=0,20")
    run(f"daily live {' '.join(WIDE[:2])} --data panel --strategy momentum --no-fetch --allow-stale")
    run("memory-test --dry-run --decisions 2 --layers short")
    run("trials")


def _write_texts(run, server):
    _as_an_archive_keeps_it(tiny_encoder("encoder"))
    for name, rows in (("train", labelled(48)), ("test", labelled(9, seed=1)), ("two", labelled(2, seed=2))):
        write_lines(f"{name}.jsonl", rows)
    run("text finetune train.jsonl --model encoder --out tuned --learning-rate 5e-3 --batch-size 8 --epochs 6")
    _as_an_archive_keeps_it("tuned")
    Path("suite.toml").write_text(SUITE)
    run("text evaluate suite.toml --out suite")
    run(SMALL)
    run("text entities two.jsonl", *server.flags)
    run("text summarize two.jsonl", *server.flags)
    run(f"text leakage two.jsonl test.jsonl --reference none --model {SMALL_MODEL}")
    run("consistency transform test.jsonl --kind negation")
    calls = [
        {"date": f"2017-{n:02}-03", "text": "Sales rose", "close": 2, "close_3": 1 + n % 2 * 2} for n in range(1, 11)
    ]
    write_lines("calls.jsonl", calls)
    run("consistency forecast calls.jsonl --horizons 3 --forecasters always_up --out forecast")


def _as_an_archive_keeps_it(model):
    """A model's folder is known by the times of its files, to the nanosecond."""
    for path in Path(model).iterdir():
        os.utime(path, (10**9, 10**9))


def _write_datasets(run):
    Path("wire.csv").write_text("time,headline\n2025-03-04T13:07:00Z,Acme opens a plant\n2025-03-05,Acme hires\n")
    Path("bars.csv").write_text("date,open,close\n2025-03-03,10,11\n2025-03-04,11,12\n2025-03-05,12,11\n")
    run("data import wire.csv bars.csv --ticker ACME --out imported")
    with closing(Publishers()) as site, pytest.MonkeyPatch.context() as patch:
        site.receive(patch)
        patch.setenv("FINNHUB_API_KEY", "key")
        site.news = [(f"2025-03-0{day}T1{day}:12:00Z", f"Story {day}") for day in (3, 4, 5)]
        run("data fetch AAPL --start 2025-03-03 --end 2025-03-07 --no-filings --out fetched")


if __name__ == "__main__":
    os.environ["MEMTRADER_CACHE_DIR"] = str(Path("cache").resolve())
    written = write()
    readers = READERS + READERS_OF_0_2 * bool(RELEASED_AGENT) + READERS_OF_0_3 * HAS_NOTES
    read = {command: printed(command) for command in readers}
    Path("printed.json").write_text(json.dumps(written | read))
