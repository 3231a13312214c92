"""Makes runs with unusual settings in the current folder. make.py runs it with a release's code, after the tour."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import memtrader
from memtrader.market.synth import synthesize
from tests.models import SMALL_MODEL, Scripted, ScriptedScorer

END, LATER_END = "2024-01-17", "2024-01-30"
MARK = "Edited by its user."
HAS_PRESETS = "agent.preset" in memtrader.Config().settings()
# Each run's backend and settings. Release 0.1 made only the first table's.
RUNS_OF_0_1 = {
    "unbegun": (Scripted, {"llm.max_calls": 0}),  # It comes first, or the cache would answer for it.
    "placebo": (Scripted, {"agent.placebo": True}),
    "horizon": (ScriptedScorer, {"agent.horizon": 5}),
    "real": (lambda: None, {"llm.model": SMALL_MODEL, "agent.write_reason": False, "intake.summarize": False}),
}
RUNS_OF_0_2 = {
    "weekly": (Scripted, {"run.schedule": "weekly", "agent.placebo": True, "agent.horizon": 2}),
    "classic-weekly": (Scripted, {"run.schedule": "weekly", "agent.preset": "classic", "intake.max_news": 1}),
    "stops": (Scripted, {"portfolio.stop_loss": 0.005, "backtest.allow_short": True}),
    "patterns": (lambda: None, {"run.strategy": "memory"}),
    "lagging": (Scripted, {"run.tickers": ["VELQ", "ORBZ"], "run.data": "lagging-market"}),
}
EDITED = {"edited": ScriptedScorer, "edited-compact": ScriptedScorer, "edited-full": Scripted}


def backend_of(name):
    return (EDITED.get(name) or (RUNS_OF_0_1 | RUNS_OF_0_2)[name][0])()


def backtest(name, out, settings):
    settings = {"run.tickers": "VELQ", "run.data": "market", "run.warmup": 1, "run.end": END, **settings}
    return memtrader.run_backtest(settings=settings, backend=backend_of(name), out=out)


def write():
    synthesize(Path("market"), seed=1, companies=2, days=30)
    prices = shutil.copytree(Path("market"), Path("lagging-market")) / "prices" / "ORBZ.csv"
    heading, *rows = prices.read_text().splitlines(keepends=True)
    prices.write_text("".join([heading, *(row for row in rows if row < "2024-01-12")]))
    for name, (_, settings) in (RUNS_OF_0_1 | (RUNS_OF_0_2 if HAS_PRESETS else {})).items():
        with suppress(*[memtrader.RunStoppedError] * (name == "unbegun")):
            backtest(name, name, settings | ({"run.end": "2024-01-03"} if name == "real" else {}))
    for name in EDITED if HAS_PRESETS else ["edited"]:
        preset = {"agent.preset": name.partition("-")[2] or "classic"} if HAS_PRESETS else {}
        plain = backtest(name, "plain", preset | {"run.end": "2024-01-03"}).path
        for path in shutil.move(plain / "prompts", Path(f"{name}-prompts")).iterdir():
            path.write_text(f"{path.read_text()}\n{MARK}\n")
        shutil.rmtree(plain)
        backtest(name, name, preset | {"prompts.folder": f"{name}-prompts"})


if __name__ == "__main__":
    os.environ["MEMTRADER_CACHE_DIR"] = str(Path("cache").resolve())
    write()
    shutil.rmtree("cache")
