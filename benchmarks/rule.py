"""The README's rule on a dataset, beside the same rule in backtesting.py, and then the run's `audit` and `score`.

    pip install backtesting tomli-w
    python -m benchmarks.rule DATA START END

Every measurement has a process of its own. A call's time leaves out the start of Python and the imports.
"""

import compileall
import importlib
import inspect
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.release import ROOT, cpu_seconds, trees

REPEATS = 3
DAYS = 20
IMPORTED_ON_FIRST_USE = (
    *("memtrader.api.backtests", "memtrader.report.files", "memtrader.analysis.mistakes.finding"),
    *("memtrader.analysis.audit.auditing", "exchange_calendars", "scipy.special"),
)


class Trend:
    def decide(self, day):
        closes = {ticker: day.bars(ticker)["close"] for ticker in day.tickers}
        return {ticker: "buy" if c.iloc[-1] > c.tail(DAYS).mean() else "sell" for ticker, c in closes.items()}


def peer(data: str, start: str, end: str) -> None:
    import pandas as pd
    from backtesting import Backtest, Strategy

    class PeerTrend(Strategy):
        def init(self):
            self.mean = self.I(lambda closes: pd.Series(closes).rolling(DAYS).mean(), self.data.Close)

        def next(self):
            if self.data.Close[-1] <= self.mean[-1]:
                self.position.close()
            elif not self.position:
                self.buy()

    began = time.process_time()
    for ticker in tickers_of(data):
        bars = pd.read_csv(Path(data, "prices", f"{ticker}.csv"), index_col="date", parse_dates=True)
        bars = bars.iloc[max(0, len(bars[:start]) - DAYS - 1) :][:end].rename(columns=str.title)
        Backtest(bars, PeerTrend, cash=100_000, commission=0.001, finalize_trades=True).run()
    print(time.process_time() - began)


def called(job: str, run: str, data: str, start: str, end: str) -> None:
    import memtrader

    for name in IMPORTED_ON_FIRST_USE:
        importlib.import_module(name)
    began = time.process_time()
    if job == "backtest":
        repr(
            memtrader.run_backtest(tickers_of(data), data=data, strategy=Trend, start=start, end=end, out=run).results()
        )
    elif job == "audit":
        assert memtrader.audit_run(run, strategy=Trend).passed
    else:
        repr(memtrader.open_run(run).results({"backtest.cost_bps": 20}))
    print(time.process_time() - began)


def tickers_of(data: str) -> list[str]:
    return sorted({path.name.partition(".")[0] for path in Path(data, "documents").iterdir()})


def measure(folder: str, data: str, start: str, end: str) -> dict[str, float]:
    environment, window = os.environ | {"MEMTRADER_CACHE_DIR": f"{folder}/cache"}, (data, start, end)
    strategy, itself = ("--strategy", "benchmarks.rule:Trend"), ("benchmarks.rule", "--job")
    backtest = ("memtrader", "backtest", *tickers_of(data), "--data", data, "--start", start, "--end", end, *strategy)

    def spent(*command: str) -> tuple[float, str]:
        began = cpu_seconds()
        done = subprocess.run([sys.executable, "-m", *command], env=environment, check=True, capture_output=True)
        return cpu_seconds() - began, done.stdout.decode()

    whole, printed = spent(*itself, "peer", *window)
    return {
        "backtesting.py, as a script": whole,
        "`backtest`, the first on this dataset": spent(*backtest, "--out", f"{folder}/first")[0],
        "`backtest`": spent(*backtest, "--out", f"{folder}/run")[0],
        "`audit`": spent("memtrader", "audit", f"{folder}/run", *strategy)[0],
        "`score`": spent("memtrader", "score", f"{folder}/run", "--set", "backtest.cost_bps=20")[0],
        "backtesting.py, as a call": float(printed),
        "`run_backtest`": float(spent(*itself, "backtest", f"{folder}/called", *window)[1]),
        "`audit_run`": float(spent(*itself, "audit", f"{folder}/called", *window)[1]),
        "`Run.results`": float(spent(*itself, "score", f"{folder}/called", *window)[1]),
    }


def score_of_release(folder: str, environment: dict[str, str], data: str, start: str, end: str) -> float:
    def run(*arguments: str) -> None:
        own = environment | {"MEMTRADER_CACHE_DIR": f"{folder}/cache"}
        subprocess.run([sys.executable, "-m", "memtrader", *arguments], env=own, check=True, capture_output=True)

    if not Path(folder, "run").exists():
        Path(folder, "trend.py").write_text(f"DAYS = {DAYS}\n{inspect.getsource(Trend)}")
        window = ("--data", data, "--start", start, "--end", end, "--strategy", f"{folder}/trend.py:Trend")
        run("backtest", *tickers_of(data), *window, "--out", f"{folder}/run")
    began = cpu_seconds()
    run("score", f"{folder}/run", "--set", "backtest.cost_bps=20")
    return cpu_seconds() - began


def main(*window: str) -> None:
    compileall.compile_dir(ROOT / "memtrader", quiet=1)  # As an install does.
    rounds = []
    for _ in range(REPEATS):
        with TemporaryDirectory() as folder:
            rounds.append(measure(folder, *window))
    with TemporaryDirectory() as folder, trees() as environments:
        for each in rounds:
            each["the last release's `score`"] = score_of_release(folder, environments["release"], *window)
    for name in rounds[0]:
        print(f"| {name} | {statistics.median(each[name] for each in rounds):.2f} s |")


if __name__ == "__main__":
    if sys.argv[1] != "--job":
        main(*sys.argv[1:])
    elif sys.argv[2] == "peer":
        peer(*sys.argv[3:])
    else:
        called(*sys.argv[2:])
